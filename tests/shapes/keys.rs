//! The forms that arguments take, and what of them is the key.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::path::Path;

use cacheable_runtime::{Cache, cacheable};

use crate::assert_cached;
use crate::support::Calls;

crate::repo!();

#[derive(Clone, PartialEq, Eq, Hash)]
struct Point {
    x: u8,
    y: u8,
}

struct Session {
    user: u32,
}

impl Repo {
    #[cacheable]
    fn none(&self) -> Option<u8> {
        self.found(1)
    }

    #[cacheable]
    fn pair(&self, left: &str, right: String) -> Option<String> {
        self.found(format!("{left}|{right}"))
    }

    #[cacheable]
    fn borrowed(&self, ids: &[u8], point: &Point, path: &Path) -> Option<usize> {
        self.found(ids.len() + usize::from(point.x) + path.iter().count())
    }

    #[cacheable]
    fn optional<'a>(&'a self, tag: Option<&'a str>) -> Option<String> {
        self.found(format!("{tag:?}"))
    }

    #[cacheable]
    fn mutated(&self, mut id: u8, mut name: &str) -> Option<usize> {
        id += 1;
        name = name.trim();
        self.found(usize::from(id) + name.len())
    }

    #[cacheable(validate = x > 0)]
    fn patterns(
        &self,
        Point { x, y: down }: Point,
        (a, mut b): (u8, u8),
        &c: &u8,
        _: u8,
    ) -> Option<u8> {
        b += 1;
        self.found(x + down + a + b + c)
    }

    #[cacheable]
    #[allow(clippy::too_many_arguments)]
    fn clashing(
        &self,
        key: u8,
        cache: u8,
        inner: u8,
        value: u8,
        __key: u8,
        __method: u8,
        __load: u8,
        __types: u8,
    ) -> Option<u8> {
        self.found(key + cache + inner + value + __key + __method + __load + __types)
    }

    #[cacheable(skip(r#ref))]
    fn r#match(&self, r#type: u8, r#ref: u8) -> Option<u8> {
        self.found(r#type + r#ref)
    }

    #[cacheable(skip(session), key(tenant: u32 = self.tenant, user: u32 = session.user))]
    fn inbox(&self, session: &Session, page: u32) -> Option<[u32; 3]> {
        self.found([self.tenant, session.user, page])
    }

    #[cacheable(skip(name), key(name: String = name.as_ref().to_lowercase()))]
    fn folded(&self, name: impl AsRef<str>) -> Option<usize> {
        self.found(name.as_ref().len())
    }

    #[cacheable(skip(name), key(name: &str = name.trim()))]
    fn trimmed(&self, name: &str) -> Option<usize> {
        self.found(name.trim().len())
    }

    #[cacheable(skip(scratch))]
    fn with_scratch(&self, scratch: &mut Vec<u8>, id: u8) -> Option<u8> {
        scratch.push(id);
        self.found(id)
    }

    #[cacheable(skip(fresh), bypass = fresh)]
    fn maybe_fresh(&self, id: u8, fresh: bool) -> Option<u8> {
        self.found(id)
    }

    #[cacheable]
    fn by_colliding(&self, key: &Colliding) -> Option<u8> {
        self.found(key.0)
    }
}

thread_local!(static CLONES: Cell<u32> = const { Cell::new(0) });

/// Every value hashes alike, and clones are counted.
#[derive(PartialEq, Eq)]
struct Colliding(u8);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Clone for Colliding {
    fn clone(&self) -> Self {
        CLONES.set(CLONES.get() + 1);
        Self(self.0)
    }
}

#[test]
fn a_method_without_arguments_has_one_entry() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || repo.none());
    repo.none_cache().invalidate(());
    assert_cached(&repo.calls, Some(1), || repo.none());
}

#[test]
fn parts_of_a_key_do_not_run_together() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("ab|c".into()), || repo.pair("ab", "c".into()));
    assert_cached(&repo.calls, Some("a|bc".into()), || repo.pair("a", "bc".into()));
    assert_eq!(repo.pair_cache().peek(("a", "bc".into())), Some(Some("a|bc".into())));
}

#[test]
fn borrowed_arguments_are_compared_by_what_they_point_to() {
    let repo = Repo::new();
    let (point, path) = (Point { x: 1, y: 2 }, Path::new("a/b"));
    assert_cached(&repo.calls, Some(5), || repo.borrowed(&[1, 2], &point.clone(), path));
    assert_cached(&repo.calls, Some(4), || repo.borrowed(&[1], &point, path));
    assert_eq!(repo.borrowed_cache().peek((&[1, 2], &point, path)), Some(Some(5)));
}

#[test]
fn an_absent_argument_differs_from_an_empty_one() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("None".into()), || repo.optional(None));
    assert_cached(&repo.calls, Some(r#"Some("")"#.into()), || repo.optional(Some("")));
    repo.optional_cache().invalidate(None);
    assert_eq!(repo.optional_cache().peek(None), None);
    assert!(repo.optional_cache().peek(Some("")).is_some());
}

#[test]
fn keys_that_hash_alike_are_told_apart() {
    let repo = Repo::new();
    for id in 0..20 {
        assert_cached(&repo.calls, Some(id), || repo.by_colliding(&Colliding(id)));
    }
}

#[test]
fn a_hit_does_not_clone_a_borrowed_key() {
    let repo = Repo::new();
    repo.by_colliding(&Colliding(1));
    CLONES.set(0);
    assert_eq!(repo.by_colliding(&Colliding(1)), Some(1));
    assert_eq!(CLONES.get(), 0);
}

#[test]
fn a_mut_argument_is_keyed_by_the_value_that_was_passed() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(3), || repo.mutated(1, " a "));
    assert_eq!(repo.mutated_cache().peek((1, " a ")), Some(Some(3)));
    assert_eq!(repo.mutated_cache().peek((2, "a")), None);
}

#[test]
fn pattern_arguments_are_keyed_whole_and_visible_to_options() {
    let repo = Repo::new();
    let call = |x, ignored| repo.patterns(Point { x, y: 2 }, (3, 4), &5, ignored);
    assert_cached(&repo.calls, Some(16), || call(1, 0));
    assert_cached(&repo.calls, Some(16), || call(1, 1));
    assert_eq!((call(0, 0), repo.calls.count()), (None, 2));
}

#[test]
fn arguments_may_have_the_names_of_generated_variables() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(255), || repo.clashing(1, 2, 4, 8, 16, 32, 64, 128));
}

#[test]
fn raw_identifiers_name_methods_and_arguments() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(3), || repo.r#match(1, 2));
    assert_eq!(repo.match_cache().peek(1), Some(Some(3)));
    assert!(format!("{:?}", repo.match_cache()).contains("Repo::match"));
}

#[test]
fn a_handle_binds_the_parts_that_use_no_argument_and_takes_the_rest_last() {
    let first = Repo::new();
    let second = Repo { tenant: 2, ..first.clone() };
    assert_cached(&first.calls, Some([0, 7, 1]), || first.inbox(&Session { user: 7 }, 1));
    assert_cached(&first.calls, Some([0, 8, 1]), || first.inbox(&Session { user: 8 }, 1));
    assert_cached(&first.calls, Some([2, 7, 1]), || second.inbox(&Session { user: 7 }, 1));

    first.inbox_cache().invalidate((1, 7));
    assert_eq!(first.inbox_cache().peek((1, 7)), None);
    assert_eq!(first.inbox_cache().peek((1, 8)), Some(Some([0, 8, 1])));
    assert_eq!(second.inbox_cache().peek((1, 7)), None, "a bound part is a view of the same row");
}

#[test]
fn a_key_part_can_stand_in_for_a_skipped_argument() {
    let repo = Repo::new();
    assert_eq!(repo.folded("Ada"), repo.folded(String::from("ADA")));
    assert_eq!(repo.trimmed(" a"), repo.trimmed("a "));
    assert_eq!(repo.calls.count(), 2);
    assert_eq!(repo.folded_cache().peek("ada".into()), Some(Some(3)));
    assert_eq!(repo.trimmed_cache().peek("a"), Some(Some(1)));
}

#[test]
fn a_skipped_argument_can_be_a_mutable_borrow() {
    let (repo, mut scratch) = (Repo::new(), Vec::new());
    assert_cached(&repo.calls, Some(1), || repo.with_scratch(&mut scratch, 1));
    assert_eq!(scratch, [1]);
}

#[test]
fn a_bypassed_call_neither_reads_nor_stores() {
    let repo = Repo::new();
    repo.maybe_fresh(1, true);
    assert_cached(&repo.calls, Some(1), || repo.maybe_fresh(1, false));
    repo.maybe_fresh(1, true);
    assert_eq!(repo.calls.count(), 3);
}

#[derive(Default)]
struct Db {
    rows: Cache,
    calls: Calls,
}

#[cacheable(skip(db), cache = db.rows)]
fn count(db: &Db, _table: &str) -> Option<u64> {
    Some(db.calls.record())
}

#[test]
fn a_cache_that_comes_from_an_argument_is_passed_to_the_handle_too() {
    let (first, second) = (Db::default(), Db::default());
    assert_cached(&first.calls, Some(1), || count(&first, "users"));
    assert_cached(&second.calls, Some(1), || count(&second, "users"));
    count_cache(&first).invalidate("users");
    assert_eq!((count(&first, "users"), count(&second, "users")), (Some(2), Some(1)));
}

impl Repo {
    #[cacheable(key(zoom: f32 = 1.5))]
    fn by_float(&self, number: f64) -> Option<u64> {
        self.found(number.to_bits())
    }

    #[cacheable]
    fn near(&self, point: (f64, f64), radius: Option<f32>, color: [f32; 3]) -> Option<String> {
        self.found(format!("{point:?} {radius:?} {color:?}"))
    }
}

#[test]
fn floats_are_compared_by_their_bits() {
    let repo = Repo::new();
    for number in [0.0, -0.0, 0.1, f64::NAN, f64::INFINITY] {
        for _ in 0..2 {
            assert_cached(&repo.calls, Some(number.to_bits()), || repo.by_float(number));
            repo.by_float_cache().invalidate(number);
        }
    }
}

#[test]
fn floats_can_be_in_options_tuples_and_arrays() {
    let repo = Repo::new();
    for radius in [None, Some(0.5)] {
        let expected = Some(format!("(1.0, 2.0) {radius:?} [0.0, 0.0, 0.0]"));
        assert_cached(&repo.calls, expected.clone(), || repo.near((1.0, 2.0), radius, [0.0; 3]));
        assert_eq!(repo.near_cache().peek(((1.0, 2.0), radius, [0.0; 3])), Some(expected));
    }
}

#[cacheable(skip(cache), bypass = cache.is_none(), cache = cache.unwrap())]
fn maybe_cached(cache: Option<&cacheable_runtime::Cache>, id: u8) -> u8 {
    id
}

#[test]
fn bypass_guards_the_expression_of_the_cache() {
    assert_eq!(maybe_cached(None, 1), 1);
}
