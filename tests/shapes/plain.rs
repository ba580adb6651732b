//! Values that have no null, returned as they are or in a `Result`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cacheable_runtime::key::Owned;
use cacheable_runtime::{Cache, Guard, GuardError, Handle, cacheable};

use crate::support::eventually;
use crate::{Failed, assert_cached, sent};

crate::repo!();

#[derive(Clone, Debug, PartialEq)]
struct Row(u8);

#[derive(Clone, Debug, PartialEq)]
struct Page<T>(Vec<T>);

type Outcome<T> = Result<T, Failed>;
type RowOrError = Result<Row, Failed>;
type MaybeRow = Option<Row>;
type Count = i64;

impl Repo {
    fn loaded<T>(&self, value: T) -> T {
        self.found(value).unwrap()
    }
}

/// Checks a type as it is, in a `Result` and in an alias of one, each with its handle.
macro_rules! values {
    ($($name:ident: $ty:ty = $value:expr;)*) => {$(
        #[test]
        fn $name() {
            struct Reads(Repo);

            impl Reads {
                #[cacheable(cache = self.0.cache)]
                fn bare(&self) -> $ty {
                    self.0.loaded($value)
                }

                #[cacheable(cache = self.0.cache)]
                async fn fallible(&self) -> Result<$ty, Failed> {
                    Ok(self.0.loaded($value))
                }

                #[cacheable(cache = self.0.cache)]
                fn aliased(&self) -> Outcome<$ty> {
                    Ok(self.0.loaded($value))
                }
            }

            let reads = Reads(Repo::new());
            assert_cached(&reads.0.calls, $value, || reads.bare());
            assert_cached(&reads.0.calls, Ok($value), || sent(reads.fallible()));
            assert_cached(&reads.0.calls, Ok($value), || reads.aliased());
            for handle in [reads.bare_cache(), reads.fallible_cache(), reads.aliased_cache()] {
                let handle: Handle<(), $ty> = handle;
                assert_eq!((handle.stats().entries, handle.stats().null_entries), (1, 0));
                handle.invalidate(());
                assert_eq!(handle.peek(()), None);
                handle.put((), $value);
                assert_eq!(handle.peek(()), Some($value));
            }
        }
    )*};
}

values! {
    a_row_is_cached: Row = Row(1);
    zero_is_cached: i64 = 0;
    an_alias_of_a_number_is_cached: Count = 7;
    false_is_cached: bool = false;
    the_unit_is_cached: () = ();
    a_tuple_is_cached: (Row, Option<u8>) = (Row(1), None);
    an_empty_map_is_cached: HashMap<u8, Row> = HashMap::new();
    an_ordered_map_is_cached: BTreeMap<u8, Row> = BTreeMap::from([(1, Row(1))]);
    a_shared_slice_is_cached: Arc<[Row]> = Arc::from([Row(1)]);
    a_static_string_is_cached: &'static str = "text";
}

impl Repo {
    #[cacheable]
    fn behind_alias(&self, id: u8) -> RowOrError {
        self.loaded((id > 0).then_some(Row(id)).ok_or(Failed))
    }

    #[cacheable]
    fn maybe(&self) -> MaybeRow {
        self.loaded(None)
    }

    #[cacheable(plain)]
    fn page(&self) -> Page<Row> {
        self.loaded(Page(vec![Row(1)]))
    }

    #[cacheable]
    fn warm(&self) {
        self.calls.record();
    }

    #[cacheable(ttl = |count| Duration::from_secs(*count), weigh = |count| *count, capacity = 10)]
    fn count(&self, count: u64) -> u64 {
        self.loaded(count)
    }

    #[cacheable(batch = count)]
    fn counts(&self, ids: &[u64]) -> HashMap<u64, u64> {
        self.loaded(ids.iter().filter(|id| **id != 9).map(|id| (*id, *id)).collect())
    }

    #[cacheable(ttl = "1s", stale = "1m")]
    fn first_run(&self) -> Outcome<usize> {
        self.loaded((self.calls.count() == 0).then_some(1).ok_or(Failed))
    }

    #[cacheable(refresh = "1s")]
    fn earlier_runs(&self) -> u64 {
        self.loaded(self.calls.count())
    }
}

#[test]
fn an_alias_without_arguments_is_seen_through() {
    let repo = Repo::new();
    assert_eq!((repo.behind_alias(0), repo.behind_alias(0)), (Err(Failed), Err(Failed)));
    assert_eq!(repo.calls.count(), 2);
    assert_cached(&repo.calls, Ok(Row(1)), || repo.behind_alias(1));
    assert_eq!(repo.behind_alias_cache().peek(1), Some(Row(1)));
    assert_cached(&repo.calls, None, || repo.maybe());
    assert_eq!(repo.maybe_cache().stats().null_entries, 1);
}

#[test]
fn a_function_need_not_return_anything() {
    let repo = Repo::new();
    assert_cached(&repo.calls, (), || repo.warm());
}

#[test]
fn the_closures_of_options_are_given_the_value() {
    let repo = Repo::new();
    assert_eq!((repo.count(2), repo.count(11)), (2, 11));
    assert_eq!((repo.count_cache().peek(2), repo.count_cache().peek(11)), (Some(2), None));
    repo.clock.advance(Duration::from_secs(2));
    assert_eq!(repo.count_cache().peek(2), None);
}

#[test]
fn a_batch_stores_nothing_for_a_key_that_it_leaves_out() {
    let repo = Repo::new();
    assert_eq!(repo.counts(&[1, 9]), HashMap::from([(1, 1)]));
    assert_eq!((repo.count(1), repo.calls.count()), (1, 1));
    assert_eq!((repo.count(9), repo.calls.count()), (9, 2));
}

#[test]
fn a_preload_takes_the_value() {
    let repo = Repo::new();
    let mut preload = repo.count_cache().preload();
    preload.add(1, 5);
    assert_eq!((preload.finish(), repo.count(1), repo.calls.count()), (1, 5, 0));
}

#[test]
fn a_guard_is_refused_where_nothing_means_not_found() {
    let repo = Repo::new();
    let guard = repo.count_cache().load_guard(Guard::exact(Duration::from_secs(60)));
    assert_eq!(guard.finish(), Err(GuardError::NoNull));
    assert_eq!(repo.count(1), 1);
}

#[test]
fn a_stale_value_stands_in_for_an_error() {
    let repo = Repo::new();
    assert_eq!(repo.first_run(), Ok(1));
    repo.clock.advance(Duration::from_secs(2));
    assert_eq!((repo.first_run(), repo.calls.count()), (Ok(1), 2));
}

#[test]
fn a_value_is_refreshed() {
    let repo = Repo::new();
    assert_eq!(repo.earlier_runs(), 0);
    repo.clock.advance(Duration::from_secs(2));
    assert_eq!(repo.earlier_runs(), 0);
    eventually("the refresh lands", || repo.earlier_runs_cache().peek(()) == Some(1));
}

#[cacheable]
impl Repo {
    #[cacheable]
    fn page_in_block(&self) -> Page<Row> {
        self.loaded(Page(vec![]))
    }
}

#[cacheable]
fn free_page(_name: &str) -> Page<Row> {
    Page(vec![Row(2)])
}

#[test]
fn a_type_with_arguments_needs_plain_only_where_they_could_be_generic() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Page(vec![Row(1)]), || repo.page());
    assert_cached(&repo.calls, Page(vec![]), || repo.page_in_block());
    assert_eq!(Some(free_page("a")), free_page_cache().peek("a"));
}

type Lookup<T> = Result<Option<T>, Failed>;
type Maybe<T> = Option<T>;

struct Table<Item> {
    cache: Cache,
    repo: Repo,
    item: Item,
}

impl<Item: Clone + Send + Sync + 'static> Table<Item> {
    fn of(item: Item) -> Self {
        Self { cache: Cache::new(), repo: Repo::new(), item }
    }

    #[cacheable(plain)]
    fn item(&self) -> Item {
        self.repo.loaded(self.item.clone())
    }

    #[cacheable]
    fn page(&self) -> Outcome<Page<Item>> {
        Ok(self.repo.loaded(Page(vec![self.item.clone()])))
    }

    #[cacheable]
    fn shared(&self) -> Arc<[Item]> {
        self.repo.loaded(Arc::from([self.item.clone()]))
    }

    #[cacheable]
    fn lookup(&self) -> Lookup<Item> {
        Ok(self.repo.loaded(None))
    }

    #[cacheable]
    fn maybe(&self) -> Maybe<Item> {
        self.repo.loaded(None)
    }

    #[cacheable]
    fn row(&self) -> Row {
        self.repo.loaded(Row(1))
    }
}

#[test]
fn generic_code_caches_values_and_keeps_its_nulls() {
    let table = Table::of(7);
    let calls = &table.repo.calls;
    assert_cached(calls, 7, || table.item());
    assert_cached(calls, Ok(Page(vec![7])), || table.page());
    assert_cached(calls, Arc::from([7]), || table.shared());
    assert_cached(calls, Row(1), || table.row());
    assert_cached(calls, Ok(None), || table.lookup());
    assert_cached(calls, None, || table.maybe());
    assert_eq!(
        table.lookup_cache().stats().null_entries + table.maybe_cache().stats().null_entries,
        2
    );
}

#[test]
fn a_parameter_that_is_an_option_is_a_value_like_any_other() {
    let table = Table::of(None::<u8>);
    assert_cached(&table.repo.calls, None, || table.item());
    table.item_cache().put((), Some(1));
    assert_eq!((table.item(), table.item_cache().peek(())), (Some(1), Some(Some(1))));
}

trait Named: Send + Sync {
    fn name(&self) -> u8;
}

impl Named for Row {
    fn name(&self) -> u8 {
        self.0
    }
}

#[cacheable]
#[mockall::automock]
#[async_trait]
trait Rows: Sync {
    #[cacheable]
    async fn row(&self, id: u8) -> Row;

    #[cacheable]
    async fn named(&self) -> Outcome<Arc<dyn Named>>;
}

#[async_trait]
impl Rows for Repo {
    #[cacheable]
    async fn row(&self, id: u8) -> Row {
        self.loaded(Row(id))
    }

    #[cacheable(not_found = Failed)]
    async fn named(&self) -> Outcome<Arc<dyn Named>> {
        Ok(self.loaded(Arc::new(Row(3))))
    }
}

#[test]
fn a_trait_declares_the_handle_of_a_value() {
    let repo = Repo::new();
    let rows: &dyn Rows = &repo;
    assert_cached(&repo.calls, Row(1), || sent(rows.row(1)));
    assert_cached(&repo.calls, 3, || sent(rows.named()).unwrap().name());
    assert_eq!(rows.row_cache().peek(1), Some(Row(1)));

    let mut mock = MockRows::new();
    mock.expect_row_cache().returning(Handle::<Owned<u8>, Row>::disabled);
    mock.row_cache().put(1, Row(1));
    assert_eq!(mock.row_cache().peek(1), None);
}

trait Registry<Entry> {
    #[cacheable]
    fn entry(id: u8) -> Lookup<Entry>;
}

impl<Entry: From<u8> + Clone + Send + Sync + 'static> Registry<Entry> for Row {
    #[cacheable(handle = Registry<Entry>)]
    fn entry(id: u8) -> Lookup<Entry> {
        Ok(Some(id.into()))
    }
}

#[test]
fn a_generic_trait_declares_an_associated_function_with_an_alias() {
    assert_eq!(Row::entry(1), Ok(Some(1_u16)));
    assert_eq!(Row::entry_cache().peek(1), Some(Some(1_u16)));
}
