//! Lock-free reads among many threads, short-lived threads and heavy churn.

use std::cell::RefCell;
use std::sync::{Arc, Barrier};
use std::thread;

use cacheable_runtime::cacheable;

use crate::repo::{Repo, SECOND};
use crate::support::Gate;

/// Owns heap memory that says whose it is, so that a read after it is freed is likely to show.
struct Page {
    text: String,
    token: Arc<()>,
    /// Called halfway through a clone, while the cache must keep the original alive.
    pause: Arc<dyn Fn() + Send + Sync>,
}

impl Clone for Page {
    fn clone(&self) -> Self {
        (self.pause)();
        Self { text: self.text.clone(), token: self.token.clone(), pause: self.pause.clone() }
    }
}

fn text_of(key: &str) -> String {
    key.repeat(8)
}

/// Now and then lets other threads run in the middle of a read.
fn page(key: &str, token: &Arc<()>) -> Page {
    let pause = || (fastrand::u8(..16) == 0).then(thread::yield_now).unwrap_or_default();
    Page { text: text_of(key), token: token.clone(), pause: Arc::new(pause) }
}

impl Repo {
    #[cacheable(capacity = 64, ttl = "2s", skip(token))]
    fn page(&self, key: &str, token: &Arc<()>) -> Option<Page> {
        Some(page(key, token))
    }

    #[cacheable(jitter = "1s")]
    fn jittery(&self, id: u64) -> Option<u64> {
        self.row(id)
    }

    fn churn(&self, seed: u64, operations: usize, token: &Arc<()>) {
        let (handle, mut random) = (self.page_cache(), fastrand::Rng::with_seed(seed));
        for _ in 0..operations {
            let keys = if random.bool() { 4 } else { 200 };
            let key = &format!("key {}", random.u32(..keys));
            match random.u32(..1_000) {
                0..2 => drop(handle.clear()),
                2..5 => self.clock.advance(SECOND),
                5..8 => assert!(handle.stats().entries <= 64),
                8..120 => drop(handle.invalidate(key)),
                120..240 => drop(handle.put(key, Some(page(key, token)))),
                240..340 => {
                    assert!(handle.peek(key).flatten().is_none_or(|page| page.text == text_of(key)))
                }
                _ => assert_eq!(self.page(key, token).unwrap().text, text_of(key)),
            }
        }
    }
}

fn check_churn(threads: u64, operations: usize) {
    let (repo, token, all) = (Repo::new(), Arc::new(()), Barrier::new(threads as usize));
    thread::scope(|scope| {
        for seed in 0..threads {
            let (repo, token, all) = (&repo, &token, &all);
            scope.spawn(move || {
                repo.page("key 0", token);
                all.wait();
                repo.churn(seed, operations, token);
            });
        }
    });
    let entries = repo.page_cache().stats().entries;
    assert_eq!(Arc::strong_count(&token) as u64 - 1, entries, "only the entries are left");
    drop(repo);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn churn_on_a_few_threads_never_shows_freed_memory_or_leaks() {
    check_churn(4, 20_000);
}

#[test]
fn churn_on_a_hundred_and_fifty_threads_never_shows_freed_memory_or_leaks() {
    check_churn(150, 300);
}

#[test]
fn a_value_outlives_its_removal_for_as_long_as_a_reader_is_cloning_it() {
    let (repo, token, gate) = (Repo::new(), Arc::new(()), Gate::default());
    let (handle, in_clone) = (repo.page_cache(), gate.clone());
    let pause = Arc::new(move || assert_eq!(in_clone.pass_blocking(), 1));
    handle.put("held", Some(Page { pause, ..page("held", &token) }));
    thread::scope(|threads| {
        let reader = threads.spawn(|| repo.page("held", &token).unwrap().text);
        gate.wait_for_arrivals(1);
        handle.invalidate("held");
        repo.churn(0, 2_000, &Arc::new(()));
        let copies = Arc::strong_count(&token) - 1;
        gate.open();
        assert_eq!(copies, 1);
        assert_eq!(reader.join().unwrap(), text_of("held"));
    });
    handle.stats();
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn removed_values_do_not_pile_up_behind_an_idle_thread() {
    let (repo, token, gate) = (Repo::new(), Arc::new(()), Gate::default());
    thread::scope(|threads| {
        threads.spawn(|| {
            repo.page("idle", &token);
            gate.pass_blocking();
        });
        gate.wait_for_arrivals(1);
        let in_memory = |id: u32| {
            repo.page(&id.to_string(), &token);
            Arc::strong_count(&token) - 1
        };
        let most = (0..2_000).map(in_memory).max();
        gate.open();
        assert!(most <= Some(64 + 64 / 2), "{most:?} values were in memory");
    });
}

#[test]
fn no_hit_goes_uncounted_among_many_threads() {
    let (repo, all) = (Repo::new(), Barrier::new(150));
    repo.blocking(1);
    thread::scope(|threads| {
        for _ in 0..150 {
            threads.spawn(|| {
                repo.blocking(1);
                all.wait();
                (1..200).for_each(|_| assert_eq!(repo.blocking(1), Some(1)));
            });
        }
    });
    assert_eq!(repo.blocking_cache().stats().hits, 150 * 200);
}

#[test]
fn the_hits_of_threads_that_have_ended_still_count() {
    let repo = Arc::new(Repo::new());
    for _ in 0..500 {
        let repo = repo.clone();
        assert_eq!(thread::spawn(move || repo.blocking(1)).join().unwrap(), Some(1));
    }
    let stats = repo.blocking_cache().stats();
    assert_eq!((stats.misses, stats.hits), (1, 499));
}

#[test]
fn a_thread_local_destructor_may_hit_and_load() {
    struct OnExit(Arc<Repo>);

    impl Drop for OnExit {
        fn drop(&mut self) {
            assert_eq!([1, 2].map(|id| self.0.jittery(id)), [Some(1); 2]);
        }
    }

    thread_local!(static ON_EXIT: RefCell<Option<OnExit>> = const { RefCell::new(None) });

    let repo = Arc::new(Repo::new());
    let shared = repo.clone();
    let work = move || {
        // Set first, so that it is destroyed after the cache's own thread-locals.
        ON_EXIT.set(Some(OnExit(shared.clone())));
        shared.jittery(1);
    };
    thread::spawn(work).join().unwrap();
    assert_eq!(repo.queries.count(), 2);
}

#[test]
fn threads_that_hit_in_a_destructor_leave_nothing_behind() {
    struct OnExit(Arc<Repo>);

    impl Drop for OnExit {
        fn drop(&mut self) {
            self.0.blocking(1);
        }
    }

    thread_local!(static ON_EXIT: RefCell<Option<OnExit>> = const { RefCell::new(None) });

    let repo = Arc::new(Repo::new());
    let allocates = |_: &u32| {
        let repo = repo.clone();
        let work = move || {
            ON_EXIT.set(Some(OnExit(repo.clone())));
            allocation_counter::measure(|| _ = repo.blocking(1)).count_total > 0
        };
        thread::spawn(work).join().unwrap()
    };
    // A thread takes over the state of one that has ended, unless another test's thread got to it.
    assert!((0..1_000).filter(allocates).count() < 500);
}

#[test]
fn a_key_that_is_being_replaced_is_never_seen_to_be_missing() {
    let repo = Repo::new();
    let handle = repo.blocking_cache();
    handle.put(1, Some(0));
    thread::scope(|threads| {
        let writer = threads
            .spawn(|| (0..50_000).for_each(|n| _ = handle.put(1, Some(n).filter(|n| n % 3 > 0))));
        while !writer.is_finished() {
            assert!(handle.peek(1).is_some());
        }
    });
}
