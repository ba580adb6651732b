//! The handle's methods, and those of `Cache`.

use cacheable_runtime::{Cache, Handle, cacheable, key::Owned};

use crate::repo::{ABSENT, Repo, SECOND};
use crate::support::{Task, now};

impl Repo {
    #[cacheable]
    fn search(&self, shop: u32, text: &str, tag: Option<&str>) -> Vec<String> {
        vec![format!("{shop} {text} {tag:?}")]
    }
}

#[test]
fn peek_tells_a_value_from_a_marker_from_nothing_and_neither_loads_nor_counts() {
    let repo = Repo::new();
    let handle = repo.blocking_cache();
    repo.blocking(1);
    repo.blocking(ABSENT);
    let before = handle.stats();
    assert_eq!([1, ABSENT, 2].map(|id| handle.peek(id)), [Some(Some(1)), Some(None), None]);
    assert_eq!(handle.stats(), before);
}

#[test]
fn peek_does_not_wait_for_a_load() {
    let repo = Repo::gated();
    let _loading = Task::start(repo.by_id(1));
    assert_eq!(repo.by_id_cache().peek(1), None);
}

#[test]
fn put_stores_a_value_or_a_marker_for_its_usual_life() {
    let repo = Repo::new();
    let handle = repo.blocking_cache();
    handle.put(1, Some(9));
    handle.put(2, None);
    assert_eq!([1, 2].map(|id| repo.blocking(id)), [Some(9), None]);
    repo.clock.advance(30 * SECOND);
    assert_eq!([1, 2].map(|id| handle.peek(id)), [Some(Some(9)), None]);
    repo.clock.advance(270 * SECOND);
    assert_eq!((handle.peek(1), repo.queries.count()), (None, 0));
}

#[test]
fn several_arguments_are_passed_as_a_tuple() {
    let repo = Repo::new();
    let handle = repo.search_cache();
    handle.put((1, "tea", None), vec!["put".into()]);
    assert_eq!(repo.search(1, "tea", None), ["put"]);
    assert_eq!(handle.peek((1, "tea", Some("green"))), None);
    handle.invalidate((1, "tea", None));
    assert_eq!(repo.search(1, "tea", None), ["1 tea None"]);
}

#[test]
fn clearing_a_method_spares_the_others_and_clearing_the_cache_does_not() {
    let repo = Repo::new();
    let read = || (repo.blocking(1), repo.blocking(ABSENT), now(repo.by_id(1)));
    assert_eq!(repo.queries_in(read), 3);
    repo.blocking_cache().clear();
    assert_eq!(repo.queries_in(read), 2);
    repo.cache.clear();
    assert_eq!(repo.queries_in(read), 3);
}

#[test]
fn stats_count_each_kind_of_call() {
    let repo = Repo::new();
    for id in [1, 1, 1, 2, ABSENT, ABSENT] {
        now(repo.by_id(id)).unwrap();
    }
    repo.set_down(true);
    now(repo.by_id(3)).unwrap_err();
    let stats = repo.by_id_cache().stats();
    assert_eq!((stats.hits, stats.null_hits, stats.misses, stats.calls()), (2, 1, 4, 7));
    assert_eq!((stats.loads, stats.load_errors, stats.coalesced), (4, 1, 0));
    assert_eq!((stats.entries, stats.null_entries, stats.evictions), (2, 1, 0));
    assert_eq!(repo.cache.stats().get("Repo::by_id"), Some(&stats));
}

#[test]
fn receipts_are_ready_at_once_without_redis() {
    let repo = Repo::new();
    assert!(repo.by_id_cache().invalidate(1).wait().is_ok());
    assert!(now(repo.by_id_cache().put(1, None)).is_ok());
    assert!(now(repo.cache.flush()).is_ok());
}

#[test]
fn a_handle_works_on_another_thread_after_its_repository_is_gone() {
    let repo = Repo::new();
    repo.blocking(1);
    let handle: Handle<Owned<u64>, Option<u64>> = repo.blocking_cache();
    drop(repo);
    assert_eq!(std::thread::spawn(move || handle.peek(1)).join().unwrap(), Some(Some(1)));
}

#[test]
fn a_disabled_cache_runs_every_body_and_keeps_nothing() {
    let mut repo = Repo::gated();
    repo.cache = Cache::disabled();
    repo.by_id_cache().put(1, Some(9));
    let calls = [(); 3].map(|()| Task::start(repo.by_id(1)));
    assert_eq!(repo.queries.count(), 3);
    repo.gate.open();
    assert!(calls.map(Task::finish).iter().all(|answer| *answer == Ok(Some(1))));
    assert_eq!(repo.by_id_cache().peek(1), None);
}

#[test]
fn two_hundred_thousand_keys_can_be_joined_from_either_side() {
    for is_reversed in [false, true] {
        let repo = Repo::new();
        let handle = repo.blocking_cache();
        let usage = allocation_counter::measure(|| {
            let writes = (0..200_000).map(|id| handle.invalidate_on_drop(id));
            drop(writes.reduce(|all, one| if is_reversed { one.and(all) } else { all.and(one) }));
        });
        assert_eq!(handle.stats().invalidations, 200_000);
        assert!(usage.bytes_total < 200_000 * 1_000, "{usage:?}");
    }
}
