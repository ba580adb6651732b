//! One load per key, and who loads next when a loader fails or leaves.

use shuttle::future::{block_on, yield_now};

use super::{Count, cache, cancel, check, race};
use crate::{Cache, cacheable};

struct Origin {
    cache: Cache,
    started: Count,
    finished: Count,
    errors_seen: Count,
}

struct Unshareable;

impl Origin {
    fn new() -> Self {
        let [started, finished, errors_seen] = Default::default();
        Self { cache: cache(), started, finished, errors_seen }
    }

    #[cacheable]
    fn quick(&self) -> Option<u64> {
        Some(self.started.up())
    }

    #[cacheable]
    async fn slow(&self) -> Option<u64> {
        yield_now().await;
        Some(self.finished.up())
    }

    #[cacheable]
    fn failing_once(&self) -> Result<Option<u64>, Unshareable> {
        if self.started.up() == 1 { Err(Unshareable) } else { Ok(Some(7)) }
    }

    #[cacheable]
    fn failing(&self) -> Result<Option<u64>, Unshareable> {
        self.started.up();
        Err(Unshareable)
    }

    #[cacheable]
    fn failing_aloud(&self) -> Result<Option<u64>, u64> {
        Err(self.started.up())
    }
}

#[test]
fn callers_of_one_key_share_one_load() {
    check(|| {
        let read: fn(&Origin) = |origin| assert_eq!(origin.quick(), Some(1));
        assert_eq!(race(Origin::new(), &[read; 4]).started.get(), 1);
    });
}

#[test]
fn cancelled_callers_neither_strand_the_others_nor_cause_a_second_load() {
    check(|| {
        let read: fn(&Origin) = |origin| assert_eq!(block_on(origin.slow()), Some(1));
        let leave: fn(&Origin) = |origin| cancel(origin.slow());
        assert_eq!(race(Origin::new(), &[leave, read, leave, read]).finished.get(), 1);
    });
}

#[test]
fn an_error_that_cannot_be_shared_reaches_only_its_own_caller() {
    check(|| {
        let read: fn(&Origin) = |origin| match origin.failing_once() {
            Ok(value) => assert_eq!(value, Some(7)),
            Err(Unshareable) => assert_eq!(origin.errors_seen.up(), 1),
        };
        let origin = race(Origin::new(), &[read; 4]);
        assert_eq!(origin.errors_seen.get(), 1);
        assert!(origin.started.get() <= 3, "one failure starts a wave of two");
    });
}

#[test]
fn every_caller_of_a_failing_origin_gets_a_turn() {
    check(|| {
        let read: fn(&Origin) = |origin| assert!(origin.failing().is_err());
        assert_eq!(race(Origin::new(), &[read; 5]).started.get(), 5);
    });
}

#[test]
fn a_shared_error_is_not_given_to_a_later_call() {
    check(|| {
        let read_twice: fn(&Origin) = |origin| {
            let first = origin.failing_aloud().unwrap_err();
            assert!(origin.failing_aloud().unwrap_err() > first);
        };
        race(Origin::new(), &[read_twice; 3]);
    });
}
