//! Weakens one fence or ordering at a time, by the place in the source that asks for it.

use std::collections::BTreeSet;
use std::env;
use std::panic::Location;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, Mutex};

const VARIABLE: &str = "CACHEABLE_WEAKEN";

static WEAKENED: LazyLock<Option<String>> = LazyLock::new(|| env::var(VARIABLE).ok());
static PLACES_SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn is_weakened(place: &str) -> bool {
    let mut seen = PLACES_SEEN.lock().unwrap();
    if !seen.contains(place) {
        seen.insert(place.to_owned());
    }
    WEAKENED.as_deref() == Some(place)
}

#[track_caller]
pub fn weaken(order: Ordering) -> Ordering {
    match order != Ordering::Relaxed && is_weakened(&Location::caller().to_string()) {
        true => Ordering::Relaxed,
        false => order,
    }
}

/// Each weakened model runs in a process of its own, as one that fails may abort or crash.
#[test]
fn the_model_passes_and_fails_with_any_one_fence_or_ordering_weakened() {
    crate::races::check_all();
    if WEAKENED.is_some() {
        return;
    }
    let places = PLACES_SEEN.lock().unwrap().clone();
    assert!(places.len() >= 15, "the races reach only {places:?}");
    let still_passes = |place: &&String| {
        let mut child = std::process::Command::new(env::current_exe().unwrap());
        child.env(VARIABLE, place).env("RUST_BACKTRACE", "0").output().unwrap().status.success()
    };
    assert_eq!(Vec::from_iter(places.iter().filter(still_passes)), [""; 0]);
}
