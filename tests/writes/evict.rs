//! `#[cache_evict]` in each form and on each exit, and `invalidate_on_drop`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::{cache_evict, cacheable};

use crate::support::{Gate, Task, now};
use crate::table::{Down, Names};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

struct User {
    id: u64,
    name: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Normal,
    Return,
    Error,
    Panic,
}

/// Reads `greeting` when it is dropped, which is in the middle of the step that evicts it.
struct Tripwire(Arc<Names>);

impl Drop for Tripwire {
    fn drop(&mut self) {
        self.0.greeting(1);
    }
}

impl Names {
    #[cache_evict(self.name(id))]
    fn rename(&self, id: u64, name: &'static str, exit: Exit) -> Result<u64, Down> {
        self.set(id, name);
        match exit {
            Exit::Normal => {}
            Exit::Return => return Ok(0),
            Exit::Error => Err(Down)?,
            Exit::Panic => panic!("the write panics"),
        }
        Ok(id)
    }

    #[cache_evict(self.name(id))]
    async fn rename_slowly(&self, id: u64, name: &'static str, commit: &Gate) -> Result<(), Down> {
        commit.pass().await;
        self.set(id, name);
        if name.is_empty() { Err(Down) } else { Ok(()) }
    }

    #[cache_evict(self.name(user.id), self.id_of(user.name))]
    fn save(&self, mut user: User) -> User {
        self.set(user.id, user.name);
        user.id = 2;
        user
    }

    #[cache_evict(self.name(..))]
    async fn rename_all(&self, commit: &Gate) {
        commit.pass().await;
        (1..=9).for_each(|id| self.set(id, "x"));
    }

    #[cache_evict(|user| self.name(user.id), self.id_of(name))]
    fn insert(&self, name: &'static str) -> Result<User, Down> {
        if name.is_empty() {
            return Err(Down);
        }
        self.set(9, name);
        Ok(User { id: 9, name })
    }

    #[cache_evict(|id| self.name(*id))]
    async fn insert_unfailingly(&self, name: &'static str) -> u64 {
        self.set(9, name);
        9
    }

    #[cacheable]
    fn greeting(&self, id: u64) -> Option<String> {
        Some(format!("hello {}", self.name(id)?))
    }

    #[cacheable]
    fn tripwire(self: &Arc<Self>) -> Option<Arc<Tripwire>> {
        Some(Arc::new(Tripwire(self.clone())))
    }

    #[cache_evict(self.greeting(id), self.tripwire(), self.name(id))]
    fn rename_and_regreet(self: &Arc<Self>, id: u64, name: &'static str) {
        self.set(id, name);
    }

    /// Whether a call of `name(id)` leaves its answer in the cache.
    fn stores(&self, id: u64) -> bool {
        self.name(id);
        self.name_cache().peek(id).is_some()
    }
}

#[cacheable]
fn square(n: u64) -> Option<u64> {
    n.checked_mul(n)
}

#[cache_evict(square(n))]
fn forget_square(n: u64) {}

#[test]
fn the_key_is_invalidated_however_the_body_returns() {
    for (exit, result) in [(Exit::Normal, Ok(1)), (Exit::Return, Ok(0)), (Exit::Error, Err(Down))] {
        let names = Names::new();
        assert!(names.stores(1) && names.stores(2));
        assert_eq!(names.rename(1, "eve", exit), result);
        assert_eq!([1, 2].map(|id| names.name_cache().peek(id)), [None, Some(Some("bob"))]);
        assert_eq!(names.name(1), Some("eve"));
        assert!(names.stores(1));
    }
}

#[test]
fn a_row_that_is_read_during_an_async_write_is_gone_after_it() {
    for (name, result) in [("eve", Ok(())), ("", Err(Down))] {
        let (names, commit) = (Names::new(), Gate::default());
        let write = Task::start(names.rename_slowly(1, name, &commit));
        assert_eq!(names.name(1), Some("ada"));
        commit.open();
        assert_eq!(write.finish(), result);
        assert_eq!(names.name(1), Some(name));
        assert!(names.stores(1));
    }
}

#[test]
fn after_a_panic_the_key_is_not_stored_until_lock_timeout() {
    let names = Names::new();
    names.name(1);
    assert!(catch_unwind(AssertUnwindSafe(|| names.rename(1, "eve", Exit::Panic))).is_err());
    assert_eq!(names.name(1), Some("eve"));
    assert!(!names.stores(1) && names.stores(2));
    names.clock.advance(LOCK_TIMEOUT);
    assert!(names.stores(1));
}

#[test]
fn a_commit_that_lands_after_its_task_was_cancelled_is_seen() {
    let names = Names::new();
    names.name(1);
    drop(Task::start(names.rename_slowly(1, "eve", &Gate::default())));
    names.clock.advance(LOCK_TIMEOUT - Duration::from_millis(1));
    assert_eq!(names.name(1), Some("ada"));
    names.name_cache().put(1, Some("ada"));
    names.name_cache().preload().add(1, Some("ada"));
    names.set(1, "eve");
    assert_eq!(names.name(1), Some("eve"));
    names.clock.advance(Duration::from_millis(1));
    assert!(names.stores(1));
}

#[test]
fn a_load_that_begins_while_a_write_is_in_doubt_is_not_stored_even_if_it_ends_later() {
    let names = Names::new();
    let panicking = || {
        let _invalidation = names.by_id_cache().invalidate_on_drop(1);
        panic!("the transaction panics");
    };
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    names.gate.close();
    let reads = [(); 3].map(|()| Task::start(names.by_id(1)));
    assert_eq!(names.queries(), [[1]], "callers still share a load");
    names.set(1, "eve");
    names.clock.advance(LOCK_TIMEOUT);
    names.gate.open();
    assert!(reads.map(Task::finish).iter().all(|read| *read == Ok(Some("ada"))));
    assert_eq!(now(names.by_id(1)), Ok(Some("eve")));
}

#[test]
fn a_write_that_is_never_polled_invalidates_nothing() {
    let names = Names::new();
    names.name(1);
    drop(names.rename_slowly(1, "eve", &Gate::default()));
    assert_eq!(names.name_cache().peek(1), Some(Some("ada")));
}

#[test]
fn keys_are_taken_before_the_body_changes_or_consumes_its_arguments() {
    let names = Names::new();
    assert_eq!((names.name(1), names.id_of("eve")), (Some("ada"), None));
    names.name(2);
    names.save(User { id: 1, name: "eve" });
    assert_eq!((names.name(1), names.id_of("eve")), (Some("eve"), Some(1)));
    assert!(names.name_cache().peek(2).is_some());
}

#[test]
fn two_dots_invalidate_every_key_of_that_method_only() {
    let names = Names::new();
    assert_eq!([1, 9].map(|id| names.name(id)), [Some("ada"), None]);
    names.id_of("ada");
    now(names.rename_all(&Gate::opened()));
    assert_eq!([1, 9].map(|id| names.name(id)), [Some("x"); 2]);
    assert!(names.id_of_cache().peek("ada").is_some());
}

#[test]
fn a_cancelled_write_of_every_key_holds_every_key() {
    let names = Names::new();
    drop(Task::start(names.rename_all(&Gate::default())));
    assert!(!names.stores(1) && !names.stores(9));
    names.clock.advance(LOCK_TIMEOUT);
    assert!(names.stores(1));
}

#[test]
fn an_insert_removes_the_null_marker_of_its_generated_id() {
    let names = Names::new();
    assert_eq!((names.name(9), names.id_of("eve")), (None, None));
    assert_eq!(names.insert("eve").map(|user| user.id), Ok(9));
    assert_eq!((names.name(9), names.id_of("eve")), (Some("eve"), Some(9)));
}

#[test]
fn the_closure_also_sees_a_value_that_is_not_a_result() {
    let names = Names::new();
    assert_eq!(names.name(9), None);
    assert_eq!(now(names.insert_unfailingly("eve")), 9);
    assert_eq!(names.name(9), Some("eve"));
}

#[test]
fn a_failed_write_invalidates_the_keys_that_it_knows_and_all_that_it_could_have_named() {
    let names = Names::new();
    names.id_of("");
    names.name(1);
    assert!(names.insert("").is_err());
    assert_eq!(names.id_of_cache().peek(""), None);
    assert_eq!(names.name_cache().peek(1), None);
}

#[test]
fn a_free_function_evicts_from_a_free_function() {
    assert_eq!([3, 4].map(square), [Some(9), Some(16)]);
    forget_square(3);
    assert_eq!([3, 4].map(|n| square_cache().peek(n)), [None, Some(Some(16))]);
}

fn check_one_step(rename: fn(&Arc<Names>)) {
    let names = Arc::new(Names::new());
    assert_eq!(names.greeting(1).unwrap(), "hello ada");
    names.tripwire();
    rename(&names);
    assert_eq!(names.greeting_cache().stats().loads, 2, "the tripwire read in mid-step");
    assert_eq!(names.greeting(1).unwrap(), "hello eve");
}

#[test]
fn a_target_does_not_refill_from_a_later_target() {
    check_one_step(|names| names.rename_and_regreet(1, "eve"));
}

#[test]
fn joined_invalidations_are_one_step_too() {
    check_one_step(|names| {
        let _invalidation = (names.greeting_cache().invalidate_on_drop(1))
            .and(names.tripwire_cache().invalidate_on_drop(()))
            .and(names.name_cache().invalidate_on_drop(1));
        names.set(1, "eve");
    });
}

#[test]
fn invalidate_on_drop_does_nothing_until_it_is_dropped_wherever_that_is() {
    let names = Names::new();
    let invalidation = names.name_cache().invalidate_on_drop(1);
    assert!(names.stores(1));
    std::thread::spawn(move || drop(invalidation)).join().unwrap();
    assert_eq!(names.name_cache().peek(1), None);
    assert!(names.stores(1));
}

#[test]
fn finishing_an_invalidation_gives_its_receipt() {
    let names = Names::new();
    names.name(1);
    assert!(names.name_cache().invalidate_on_drop(1).finish().wait().is_ok());
    assert_eq!(names.name_cache().peek(1), None);
}
