//! A call that starts after a write has returned never sees a value that was read before it.

use cacheable_runtime::{Handle, cacheable, key::Owned};

use crate::repo::{ABSENT, Down, LOCK_TIMEOUT, Repo, SECOND, assert_all_get, crowd};
use crate::support::{Task, now, settle};

type Write = fn(&Repo, Handle<Owned<u64>, Option<u64>>);

/// Each way to tell the cache that row 1 is now at version 2.
const WRITES: [Write; 5] = [
    |_, handle| drop(handle.invalidate(1)),
    |_, handle| drop(handle.invalidate_on_drop(1)),
    |_, handle| drop(handle.put(1, Some(2))),
    |_, handle| drop(handle.clear()),
    |repo, _| drop(repo.cache.clear()),
];

impl Repo {
    #[cacheable(lock = false)]
    async fn unlocked(&self, id: u64) -> Result<Option<u64>, Down> {
        self.query(id).await
    }

    #[cacheable(ttl = "1s", stale = "1h")]
    async fn or_stale(&self, id: u64) -> Result<Option<u64>, Down> {
        self.query(id).await
    }
}

#[test]
fn a_write_replaces_a_stored_value() {
    for write in WRITES {
        let repo = Repo::new();
        assert_eq!(now(repo.by_id(1)), Ok(Some(1)));
        repo.update();
        write(&repo, repo.by_id_cache());
        assert_eq!(now(repo.by_id(1)), Ok(Some(2)));
    }
}

#[test]
fn a_load_that_began_before_a_write_is_never_stored() {
    for write in WRITES.repeat(4) {
        let repo = Repo::gated();
        let early = Task::start(repo.by_id(1));
        repo.update();
        write(&repo, repo.by_id_cache());
        repo.gate.open();
        assert_eq!(early.finish(), Ok(Some(1)));
        assert_eq!(now(repo.by_id(1)), Ok(Some(2)));
    }
}

#[test]
fn a_later_caller_does_not_join_a_load_that_began_before_a_write() {
    for write in WRITES {
        let repo = Repo::gated();
        let early = crowd(3, || repo.by_id(1));
        repo.update();
        write(&repo, repo.by_id_cache());
        let late = crowd(3, || repo.by_id(1));
        repo.gate.open();
        assert_all_get(early, Ok(Some(1)));
        assert_all_get(late, Ok(Some(2)));
    }
}

#[test]
fn an_old_load_that_ends_last_does_not_replace_the_new_value() {
    for write in WRITES {
        let repo = Repo::gated();
        let early = Task::start(repo.by_id(1));
        repo.update();
        write(&repo, repo.by_id_cache());
        repo.gate.release(2);
        assert_eq!(now(repo.by_id(1)), Ok(Some(2)));
        repo.gate.open();
        assert_eq!(early.finish(), Ok(Some(1)));
        assert_eq!(repo.by_id_cache().peek(1), Some(Some(2)));
    }
}

#[test]
fn a_write_beats_every_loader_that_lock_timeout_added() {
    for write in WRITES {
        let repo = Repo::gated();
        let mut early = crowd(2, || repo.by_id(1));
        repo.clock.advance(LOCK_TIMEOUT);
        settle(&mut early);
        assert_eq!(repo.queries.count(), 2);
        repo.update();
        write(&repo, repo.by_id_cache());
        repo.gate.open();
        assert_all_get(early, Ok(Some(1)));
        assert_eq!(now(repo.by_id(1)), Ok(Some(2)));
    }
}

#[test]
fn a_write_beats_loads_that_take_no_lock() {
    for write in WRITES {
        let repo = Repo::gated();
        let early = crowd(3, || repo.unlocked(1));
        repo.update();
        write(&repo, repo.unlocked_cache());
        repo.gate.open();
        assert_all_get(early, Ok(Some(1)));
        assert_eq!(now(repo.unlocked(1)), Ok(Some(2)));
    }
}

#[test]
fn a_write_beats_a_preload() {
    for write in WRITES {
        let repo = Repo::new();
        let mut preload = repo.by_id_cache().preload();
        repo.update();
        write(&repo, repo.by_id_cache());
        preload.add(1, Some(1));
        assert_eq!(preload.finish(), 0);
        assert_eq!(now(repo.by_id(1)), Ok(Some(2)));
    }
}

#[test]
fn a_write_drops_the_stale_copy() {
    for write in WRITES {
        let repo = Repo::new();
        assert_eq!(now(repo.or_stale(1)), Ok(Some(1)));
        repo.clock.advance(SECOND);
        repo.set_down(true);
        assert_eq!(now(repo.or_stale(1)), Ok(Some(1)));
        write(&repo, repo.or_stale_cache());
        assert_ne!(now(repo.or_stale(1)), Ok(Some(1)));
    }
}

#[test]
fn a_null_that_was_read_before_a_write_is_not_stored() {
    let repo = Repo::gated();
    let early = Task::start(repo.by_id(ABSENT));
    repo.by_id_cache().invalidate(ABSENT);
    repo.gate.open();
    assert_eq!(early.finish(), Ok(None));
    assert_eq!(repo.by_id_cache().peek(ABSENT), None);
}

#[test]
fn a_write_leaves_the_loads_of_other_keys_alone() {
    let repo = Repo::gated();
    let other = Task::start(repo.by_id(2));
    repo.by_id_cache().invalidate(1);
    repo.gate.open();
    assert_eq!(other.finish(), Ok(Some(1)));
    assert_eq!(repo.by_id_cache().peek(2), Some(Some(1)));
}

#[test]
fn a_writer_does_not_wait_for_a_blocked_thread() {
    for write in WRITES {
        let repo = Repo::gated();
        std::thread::scope(|threads| {
            threads.spawn(|| repo.blocking(1));
            repo.gate.wait_for_arrivals(1);
            repo.update();
            write(&repo, repo.blocking_cache());
            repo.gate.open();
        });
        assert_eq!(repo.blocking(1), Some(2));
    }
}
