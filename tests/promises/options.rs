//! The options that choose the key, the cache and whether to use it.

use std::time::Duration;

use cacheable_runtime::{Cache, cacheable};

use crate::repo::{Repo, SECOND, answers, crowd};
use crate::support::{Calls, Task};

struct User {
    id: u64,
}

impl Repo {
    #[cacheable(lock = false)]
    async fn lockless(&self) -> Option<u64> {
        Some(self.gate.pass().await)
    }

    #[cacheable(skip(user, note), key(id: u64 = user.id))]
    fn by_user(&self, user: &User, note: &str) -> Option<String> {
        Some(format!("{} {note}", user.id))
    }

    #[cacheable(skip(in_transaction), bypass = in_transaction)]
    async fn bypassable(&self, in_transaction: bool) -> Option<u64> {
        Some(self.gate.pass().await)
    }

    #[cacheable(name = "users", crate = ::cacheable_runtime, handle = false)]
    fn labelled(&self) -> Option<u64> {
        self.row(1)
    }

    /// The name is free, as there is no handle.
    fn labelled_cache(&self) -> u64 {
        self.cache.stats().get("users").unwrap().hits
    }

    /// Its names are those that generated code might want.
    #[cacheable]
    fn awkward(&self, key: u64, cache: u64, mut inner: u64, (a, b): (u64, u64)) -> Option<u64> {
        if key == 0 {
            return self.row(1);
        }
        inner += self.row(key)?;
        Some(cache + inner + a + b)
    }
}

struct Configured {
    repo: Repo,
    ttl: Duration,
    capacity: usize,
}

impl Configured {
    #[cacheable(cache = self.repo.cache, ttl = self.ttl, capacity = self.capacity)]
    fn by_id(&self, id: u64) -> Option<u64> {
        self.repo.row(id)
    }
}

#[cacheable]
fn doubled(n: u64) -> Option<u64> {
    n.checked_mul(2)
}

#[cacheable(cache = cache, skip(cache, calls), handle = false)]
fn counted(cache: &Cache, calls: &Calls) -> Option<u64> {
    Some(calls.record())
}

#[test]
fn without_the_lock_every_caller_loads_and_the_first_to_finish_is_kept() {
    let repo = Repo::gated();
    let mut calls = crowd(3, || repo.lockless());
    repo.gate.release(2);
    assert!(calls[1].is_done());
    repo.gate.open();
    assert_eq!(answers(calls), [1, 2, 3].map(Some));
    assert_eq!(repo.lockless_cache().peek(()), Some(Some(2)));
}

#[test]
fn skip_leaves_an_argument_out_and_key_adds_a_part() {
    let repo = Repo::new();
    let read = |id, note| repo.by_user(&User { id }, note).unwrap();
    assert_eq!([read(1, "a"), read(1, "b"), read(2, "c")], ["1 a", "1 a", "2 c"]);
    repo.by_user_cache().invalidate(1);
    assert_eq!([read(1, "d"), read(2, "e")], ["1 d", "2 c"]);
}

#[test]
fn a_bypassing_call_neither_reads_nor_stores_nor_shares_a_load() {
    let repo = Repo::gated();
    let calls = [true, false, true].map(|bypass| Task::start(repo.bypassable(bypass)));
    repo.gate.open();
    assert_eq!(calls.map(Task::finish), [1, 2, 3].map(Some));
    let calls = [true, false].map(|bypass| Task::start(repo.bypassable(bypass)));
    assert_eq!(calls.map(Task::finish), [4, 2].map(Some));
}

#[test]
fn name_labels_a_method_that_has_no_handle() {
    let repo = Repo::new();
    assert_eq!(repo.labelled(), repo.labelled());
    assert_eq!(repo.labelled_cache(), 1);
}

#[test]
fn durations_and_sizes_may_come_from_the_receiver() {
    let configured = Configured { repo: Repo::new(), ttl: 7 * SECOND, capacity: 3 };
    (0..10).for_each(|id| assert!(configured.by_id(id).is_some()));
    configured.repo.clock.advance(6 * SECOND);
    assert_eq!(configured.by_id_cache().stats().entries, 3);
    configured.repo.clock.advance(SECOND);
    assert_eq!(configured.by_id_cache().stats().entries, 0);
}

#[test]
fn a_free_function_uses_the_global_cache() {
    assert_eq!([doubled(2), doubled(2)], [Some(4); 2]);
    assert_eq!(doubled_cache().peek(2), Some(Some(4)));
    let stats = Cache::global().stats();
    assert!(stats.iter().any(|(name, stats)| name.ends_with("doubled") && stats.hits == 1));
}

#[test]
fn a_free_function_may_be_handed_its_cache() {
    let (first, second, calls) = (Cache::new(), Cache::new(), Calls::default());
    assert_eq!([&first, &second, &first].map(|cache| counted(cache, &calls)), [1, 2, 1].map(Some));
}

#[test]
fn a_body_keeps_its_own_names_patterns_and_early_returns() {
    let repo = Repo::new();
    for _ in 0..2 {
        assert_eq!(repo.awkward(0, 0, 0, (0, 0)), Some(1));
        assert_eq!(repo.awkward(1, 10, 100, (1_000, 10_000)), Some(11_111));
        assert_eq!(repo.awkward(u64::MAX, 0, 0, (0, 0)), None);
    }
    assert_eq!(repo.queries.count(), 3);
}
