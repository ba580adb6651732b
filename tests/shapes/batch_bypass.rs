//! A batch obeys the `bypass` of its single method.

use std::cell::Cell;
use std::collections::HashMap;

use async_trait::async_trait;
use cacheable_runtime::key::Owned;
use cacheable_runtime::{Cache, Handle, cacheable};

use crate::sent;

type Rows = HashMap<u8, u8>;

fn rows(ids: &[u8]) -> Rows {
    ids.iter().map(|id| (*id, *id)).collect()
}

/// Borrows, as a driver's transaction does.
struct Connection<'a>(&'a bool);

impl Connection<'_> {
    fn in_transaction(&mut self) -> bool {
        *self.0
    }
}

struct Db(bool);

trait Executor {
    fn in_transaction(&self) -> bool;
}

impl Executor for bool {
    fn in_transaction(&self) -> bool {
        *self
    }
}

#[derive(Default)]
struct Repo {
    cache: Cache,
    is_off: Cell<bool>,
    checks: Cell<u8>,
}

impl Repo {
    fn is_off(&self) -> bool {
        self.checks.set(self.checks.get() + 1);
        self.is_off.get()
    }

    #[cacheable(skip(db, fresh), bypass = self.is_off() || db.in_transaction() || fresh || id == 0)]
    fn one(&self, db: &mut Connection<'_>, id: u8, fresh: bool) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = one)]
    fn without_arguments(&self, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(batch = one, skip(db, _fresh))]
    fn with_connection(&self, ids: &[u8], db: &mut Connection<'_>, _fresh: bool) -> Rows {
        db.in_transaction();
        rows(ids)
    }

    #[cacheable(batch = one, skip(_conn, fresh), bypass = ids.len() > 9)]
    fn renamed(&self, _conn: &mut Connection<'_>, mut fresh: bool, ids: &[u8]) -> Rows {
        fresh = !fresh;
        rows(&ids[usize::from(fresh && ids.is_empty())..])
    }

    #[cacheable(batch = one, skip(_db, _cached))]
    fn with_another_flag(&self, _db: &mut Connection<'_>, _cached: bool, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(batch = generic, skip(conn), bypass = conn.in_transaction())]
    fn repeating_renamed(&self, conn: &impl Executor, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(batch = generic, skip(_conn))]
    fn unsure_renamed(&self, _conn: &impl Executor, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(skip(db), bypass = db.0 && id != 0)]
    fn mixed(&self, db: &Db, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = mixed, skip(_db))]
    fn many_mixed(&self, _db: &Db, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(bypass = [self.is_off.get()].iter().any(|id| *id))]
    fn shadowing(&self, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = shadowing)]
    fn many_shadowing(&self, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(skip(db), bypass = db.in_transaction())]
    fn generic(&self, db: &impl Executor, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = generic, skip(_db), bypass = ids.len() > 9)]
    fn unsure(&self, _db: &impl Executor, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(batch = generic, skip(db), bypass = db.in_transaction())]
    fn repeating(&self, db: &impl Executor, ids: &[u8]) -> Rows {
        rows(ids)
    }
}

/// Whether a batch stores what it loads.
fn stores(handle: &Handle<Owned<u8>, Option<u8>>, batch: impl FnOnce(&[u8]) -> Rows) -> bool {
    handle.clear();
    assert_eq!(batch(&[1]), rows(&[1]));
    handle.peek(1).is_some()
}

#[test]
fn a_batch_obeys_what_uses_no_argument() {
    let repo = Repo::default();
    assert!(stores(&repo.one_cache(), |ids| repo.without_arguments(ids)));
    repo.is_off.set(true);
    assert!(!stores(&repo.one_cache(), |ids| repo.without_arguments(ids)));
    assert!(!stores(&repo.one_cache(), |ids| repo.renamed(&mut Connection(&false), false, ids)));
}

#[test]
fn a_batch_obeys_what_uses_the_arguments_that_it_has() {
    let repo = Repo::default();
    for is_on in [false, true] {
        let db = &mut Connection(&is_on);
        assert_eq!(stores(&repo.one_cache(), |ids| repo.with_connection(ids, db, false)), !is_on);
        assert_eq!(stores(&repo.one_cache(), |ids| repo.renamed(db, false, ids)), !is_on);
        let db = &mut Connection(&false);
        assert_eq!(stores(&repo.one_cache(), |ids| repo.renamed(db, is_on, ids)), !is_on);
    }
}

#[test]
fn a_bypassed_batch_does_not_read_the_cache_either() {
    let repo = Repo::default();
    repo.one_cache().put(1, Some(7));
    assert_eq!(repo.one(&mut Connection(&false), 1, false), Some(7));
    assert_eq!(repo.with_connection(&[1], &mut Connection(&true), false), rows(&[1]));
}

#[test]
fn only_a_batch_makes_the_handle_evaluate_it() {
    let repo = Repo::default();
    repo.without_arguments(&[1]);
    repo.one_cache().invalidate(1);
    assert_eq!(repo.checks.get(), 1);
}

#[test]
fn a_batch_that_cannot_evaluate_it_is_bypassed_unless_it_repeats_it() {
    let repo = Repo::default();
    assert_eq!(repo.generic(&false, 1), Some(1));
    assert!(!stores(&repo.generic_cache(), |ids| repo.unsure(&false, ids)));
    assert!(stores(&repo.generic_cache(), |ids| repo.repeating(&false, ids)));
    assert!(!stores(&repo.generic_cache(), |ids| repo.repeating(&true, ids)));
}

#[test]
fn a_batch_may_repeat_it_under_another_name() {
    let repo = Repo::default();
    assert!(!stores(&repo.generic_cache(), |ids| repo.unsure_renamed(&false, ids)));
    assert!(stores(&repo.generic_cache(), |ids| repo.repeating_renamed(&false, ids)));
    assert!(!stores(&repo.generic_cache(), |ids| repo.repeating_renamed(&true, ids)));
}

#[test]
fn a_flag_is_not_matched_by_its_type() {
    let (repo, db) = (Repo::default(), &mut Connection(&false));
    assert!(!stores(&repo.one_cache(), |ids| repo.with_another_flag(db, false, ids)));
}

#[test]
fn a_batch_obeys_a_term_that_uses_the_key_too() {
    let repo = Repo::default();
    assert_eq!(repo.mixed(&Db(true), 1), Some(1));
    assert!(stores(&repo.mixed_cache(), |ids| repo.many_mixed(&Db(false), ids)));
    assert!(!stores(&repo.mixed_cache(), |ids| repo.many_mixed(&Db(true), ids)));
}

#[test]
fn the_variable_of_a_closure_is_not_the_key() {
    let repo = Repo::default();
    assert_eq!(repo.shadowing(1), Some(1));
    assert!(stores(&repo.shadowing_cache(), |ids| repo.many_shadowing(ids)));
    repo.is_off.set(true);
    assert!(!stores(&repo.shadowing_cache(), |ids| repo.many_shadowing(ids)));
}

#[async_trait]
trait Store: Sync {
    #[cacheable(skip(transaction))]
    async fn one(&self, transaction: Option<&(dyn Executor + Sync)>, id: u8) -> Option<u8>;

    #[cacheable(batch = one, skip(_transaction))]
    async fn many(&self, _transaction: Option<&(dyn Executor + Sync)>, ids: &[u8]) -> Rows {
        rows(ids)
    }
}

#[async_trait]
impl Store for Cache {
    #[cacheable(cache = self, skip(transaction), bypass = transaction.is_some_and(|transaction| transaction.in_transaction()))]
    async fn one(&self, transaction: Option<&(dyn Executor + Sync)>, id: u8) -> Option<u8> {
        Some(id + u8::from(transaction.is_some()))
    }
}

#[test]
fn a_batch_obeys_it_through_a_trait() {
    let store: &dyn Store = &Cache::new();
    assert_eq!(sent(store.one(None, 1)), Some(1));
    assert!(stores(&store.one_cache(), |ids| sent(store.many(None, ids))));
    assert!(!stores(&store.one_cache(), |ids| sent(store.many(Some(&true), ids))));
}

#[cacheable(skip(db), cache = Cache::global(), bypass = db.in_transaction())]
fn free(db: &dyn Executor, id: u8) -> Option<u8> {
    Some(id)
}

#[cacheable(batch = free, skip(_db))]
fn free_many(_db: &dyn Executor, ids: &[u8]) -> Rows {
    rows(ids)
}

#[test]
fn a_free_batch_obeys_it() {
    assert_eq!(free(&false, 1), Some(1));
    assert!(stores(&free_cache(), |ids| free_many(&false, ids)));
    assert!(!stores(&free_cache(), |ids| free_many(&true, ids)));
}

/// Its parameter need not be `'static`, and the attribute cannot tell it from a type.
struct Over<Db> {
    cache: Cache,
    db: Db,
}

impl<Db: Executor> Over<Db> {
    #[cacheable(skip(db), bypass = db.in_transaction())]
    fn one(&self, db: &Db, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = one, skip(_db))]
    fn many(&self, _db: Option<&Db>, ids: &[u8]) -> Rows {
        rows(ids)
    }
}

#[test]
fn a_connection_may_be_a_parameter_of_the_impl() {
    let over = Over { cache: Cache::new(), db: true };
    assert_eq!(over.one(&over.db, 1), Some(1));
    assert!(!stores(&over.one_cache(), |ids| over.many(Some(&over.db), ids)));
}

#[derive(Default)]
struct Session {
    cache: Cache,
    depth: Option<u8>,
}

impl Session {
    async fn is_busy(&self, _id: u8) -> bool {
        false
    }

    #[cacheable(bypass = self.depth.is_none() || self.depth.unwrap() > 0 || self.is_busy(id).await)]
    async fn one(&self, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = one, bypass = ids.is_empty())]
    fn many(&self, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(bypass = self.depth.as_mut().is_some())]
    fn exclusive(&mut self, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = exclusive)]
    fn many_exclusive(&mut self, ids: &[u8]) -> Rows {
        rows(ids)
    }
}

#[test]
fn a_term_is_evaluated_only_if_those_before_it_are_false() {
    for (depth, is_stored) in [(None, false), (Some(0), true), (Some(1), false)] {
        let session = Session { depth, ..Session::default() };
        assert_eq!(sent(session.one(2)), Some(2));
        assert_eq!(stores(&session.one_cache(), |ids| session.many(ids)), is_stored);
    }
}

#[test]
fn a_term_that_needs_mut_self_bypasses_the_batch() {
    let mut session = Session::default();
    assert_eq!(session.exclusive(1), Some(1));
    assert!(!stores(&session.exclusive_cache(), |ids| session.many_exclusive(ids)));
}

/// Arguments that cannot be passed from a batch to a term. It is enough that these compile.
#[allow(dead_code)]
mod not_lent {
    use super::*;

    const SIZE: usize = 4;
    struct Pool<const N: usize>;
    struct Client<S>(S, bool);
    trait Runs<D> {}

    impl<Stream: Unpin> Over<Stream> {
        #[cacheable(skip(db), bypass = db.1)]
        fn streamed(&self, db: &mut Client<Stream>, id: u8) -> Option<u8> {
            Some(id)
        }

        #[cacheable(batch = streamed, skip(_pool, _db))]
        fn pooled(&self, _pool: &Pool<SIZE>, _db: &dyn Runs<Stream>, ids: &[u8]) -> Rows {
            rows(ids)
        }

        #[cacheable(skip(token), bypass = token.is_some_and(|token| token.0))]
        fn consuming(&self, token: Option<Db>, id: u8) -> Option<u8> {
            Some(id)
        }

        #[cacheable(batch = consuming, skip(token))]
        fn many_consuming(&self, token: Option<Db>, ids: &[u8]) -> Rows {
            rows(&ids[usize::from(token.is_some())..])
        }
    }

    #[cacheable]
    impl<Stream: Unpin> Over<Stream> {
        #[cacheable(skip(db), bypass = size_of_val(db) == 0)]
        fn bare(&self, db: &mut Stream, id: u8) -> Option<u8> {
            Some(id)
        }
    }

    impl<'p> Over<&'p u8> {
        fn is_open(db: &Connection<'p>) -> bool {
            *db.0
        }

        #[cacheable(skip(db), bypass = Self::is_open(db))]
        fn borrowing(&self, db: &Connection<'p>, id: u8) -> Option<u8> {
            Some(id)
        }
    }
}

#[derive(Default)]
struct UnitOfWork {
    cache: Cache,
    dirty: Cell<Option<u8>>,
}

impl UnitOfWork {
    #[cacheable(bypass = self.dirty.get().is_some() && id != 0)]
    fn any_dirty(&self, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = any_dirty)]
    fn many_any_dirty(&self, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(bypass = self.dirty.get() == Some(id))]
    fn this_dirty(&self, id: u8) -> Option<u8> {
        Some(id)
    }

    #[cacheable(batch = this_dirty)]
    fn unsure(&self, ids: &[u8]) -> Rows {
        rows(ids)
    }

    #[cacheable(batch = this_dirty, bypass = self.dirty.get().is_some())]
    fn sure(&self, ids: &[u8]) -> Rows {
        rows(ids)
    }
}

#[test]
fn a_term_about_self_and_the_key_keeps_a_batch_from_storing_what_the_method_would_not() {
    let work = UnitOfWork::default();
    let entries = || [work.any_dirty_cache(), work.this_dirty_cache()].map(|it| it.stats().entries);
    let call_all = || [work.many_any_dirty(&[1]), work.unsure(&[1, 2]), work.sure(&[1])];
    work.dirty.set(Some(1));
    call_all();
    assert_eq!(entries(), [0, 0]);
    work.dirty.set(None);
    call_all();
    assert_eq!(entries(), [1, 1]);
    assert_eq!((work.any_dirty(1), work.this_dirty(1)), (Some(1), Some(1)));
}
