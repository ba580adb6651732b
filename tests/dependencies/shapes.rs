//! The places that `reads`, `tenant` and patterns can take their values from.

use std::cell::Cell;

use async_trait::async_trait;
use cacheable_runtime::{Cache, Rows, Table, cache_evict, cache_transaction, cacheable, rows};

use crate::support::now;

#[derive(Clone, Debug, PartialEq, Table)]
#[table(name = "orders", by(id, shop, status, r#type))]
struct Order {
    id: u64,
    shop: u32,
    status: String,
    r#type: u8,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Filter {
    shop: u32,
    status: Option<String>,
}

struct Session {
    cache: Cache,
    shop: u32,
}

thread_local! {
    static SHOP: Cell<u32> = const { Cell::new(1) };
}

struct Orders<'a> {
    cache: Cache,
    status: &'a str,
}

#[cacheable]
impl Orders<'_> {
    #[cacheable(reads(Order { shop: filter.shop, status: filter.status.as_deref() }), tenant = filter.shop)]
    fn search(&self, filter: Filter) -> u32 {
        filter.shop
    }

    #[cacheable(skip(session), key(shop: u32 = session.shop), reads(Order { shop }, Order { shop: session.shop }))]
    fn of_session(&self, session: &Session) -> u32 {
        session.shop
    }

    #[cacheable(reads(Order { shop: SHOP.get(), status: self.status }))]
    fn ambient(&self) -> u32 {
        SHOP.get()
    }

    #[cacheable(reads(for id in ids { Order { id } }))]
    fn several(&self, ids: &[u64]) -> usize {
        ids.len()
    }

    #[cacheable(reads(Order { id: u64::from(id), r#type: 1, status: |order| order.status }))]
    fn narrow(&self, id: u32) -> Result<Option<Order>, ()> {
        Ok(Some(Order { id: id.into(), shop: 1, status: "open".into(), r#type: 1 }))
    }

    #[cache_evict(for id in ids { Order { id }; self.narrow(id as u32) })]
    fn close(&self, ids: Vec<u64>) -> Vec<u64> {
        ids
    }
}

fn orders() -> Orders<'static> {
    Orders { cache: Cache::new(), status: "open" }
}

/// Checks that `read` survives one write and not the other.
#[track_caller]
fn assert_reads(read: impl Fn(&Orders), unrelated: Rows, related: Rows) {
    let orders = orders();
    let loads =
        || (read(&orders), orders.cache.stats().iter().map(|(_, it)| it.loads).sum::<u64>()).1;
    let first = loads();
    orders.cache.invalidate(unrelated);
    let second = loads();
    orders.cache.invalidate(related);
    assert_eq!([first, second, loads()], [1, 1, 2]);
}

#[test]
fn values_come_from_arguments_key_parts_self_and_the_surroundings() {
    let filter = || Filter { shop: 1, status: Some("open".into()) };
    let session = Session { cache: Cache::disabled(), shop: 1 };
    let paid = || rows!(Order { status: "paid" });
    let (own, other) = (|| rows!(Order { shop: 1 }), || rows!(Order { shop: 2 }));
    assert_reads(|it| _ = it.search(filter()), paid(), own());
    assert_reads(|it| _ = it.of_session(&session), other(), own());
    assert_reads(|it| _ = it.ambient(), paid(), own());
    assert_reads(|it| _ = it.several(&[1, 2]), rows!(Order { id: 3 }), rows!(Order { id: 2 }));
    assert_reads(|it| _ = it.narrow(1), paid(), rows!(Order { id: 1, .. }));
}

#[test]
fn a_value_from_the_surroundings_is_part_of_the_key() {
    let orders = orders();
    assert_eq!([1, 2].map(|shop| (SHOP.set(shop), orders.ambient()).1), [1, 2]);
}

#[test]
fn a_tenant_can_be_among_the_arguments() {
    let (orders, filters) = (orders(), [1, 2].map(|shop| Filter { shop, status: None }));
    filters.iter().for_each(|filter| _ = orders.search(filter.clone()));
    orders.cache.clear_tenant(1);
    assert_eq!(filters.map(|filter| orders.search_cache().peek(filter)), [None, Some(2)]);
}

#[test]
fn a_loop_leaves_its_argument_to_the_body() {
    let orders = orders();
    orders.several(&[1]);
    assert_eq!((orders.close(vec![1]), orders.several_cache().peek(&[1])), (vec![1], None));
}

#[cacheable(skip(session), cache = session.cache, tenant = session.shop, reads(Order { shop: session.shop, id }))]
async fn total(session: &Session, id: u64) -> u64 {
    id * u64::from(session.shop)
}

#[cache_evict(cache = session.cache, Order { shop: session.shop, id })]
fn pay(session: &Session, id: u64) {}

#[test]
fn a_tenant_from_a_skipped_argument_is_an_argument_of_the_handle() {
    let cache = Cache::new();
    let sessions = [1, 2].map(|shop| Session { cache: cache.clone(), shop });
    assert_eq!(sessions.each_ref().map(|session| now(total(session, 3))), [3, 6]);
    pay(&sessions[0], 3);
    assert_eq!(sessions.each_ref().map(|session| total_cache(session).peek(3)), [None, Some(6)]);
}

#[async_trait]
trait Store: Send + Sync {
    #[cacheable]
    async fn status(&self, id: u64) -> String;

    async fn ship(&self, id: u64);
}

#[async_trait]
impl Store for Session {
    #[cacheable(tenant = self.shop, reads(Order { shop: self.shop, id }))]
    async fn status(&self, id: u64) -> String {
        id.to_string()
    }

    #[cache_transaction]
    #[cache_evict(Order { shop: self.shop, id })]
    async fn ship(&self, id: u64) {
        self.status(id).await;
    }
}

#[test]
fn all_of_it_works_behind_a_trait() {
    let store: Box<dyn Store> = Box::new(Session { cache: Cache::new(), shop: 1 });
    [1, 2].into_iter().for_each(|id| drop(now(store.status(id))));
    now(store.ship(1));
    assert_eq!([1, 2].map(|id| store.status_cache().peek(id).is_some()), [false, true]);
}

struct Draft {
    id: u64,
}

struct Archive {
    cache: Cache,
    other: Cache,
}

#[cacheable(cache = self.other)]
impl Archive {
    #[cacheable(tenant = shop.unwrap_or_else(|| SHOP.get()), reads(Order { id: 1 }))]
    fn shop(&self, shop: Option<u32>) -> u32 {
        shop.unwrap_or_else(|| SHOP.get())
    }

    #[cache_evict(for draft in drafts { Order { id: draft.id, status } })]
    fn file(&self, drafts: Vec<Draft>, status: &mut String) {
        status.extend(drafts.iter().map(|_| '.'));
    }
}

#[test]
fn a_tenant_that_needs_more_than_the_arguments_is_part_of_the_key() {
    let archive = Archive { cache: Cache::new(), other: Cache::new() };
    assert_eq!([1, 2].map(|shop| (SHOP.set(shop), archive.shop(None)).1), [1, 2]);
}

#[test]
fn patterns_go_to_the_cache_of_their_block() {
    let archive = Archive { cache: Cache::new(), other: Cache::new() };
    archive.shop(Some(1));
    archive.file(vec![Draft { id: 1 }], &mut String::new());
    assert_eq!(
        (archive.shop_cache(Some(1)).peek(Some(1)), archive.cache.stats().iter().count()),
        (None, 0)
    );
}
