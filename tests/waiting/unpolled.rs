//! Nothing stays reserved for a future that is not being polled.

use std::collections::HashMap;
use std::pin::pin;

use cacheable_runtime::{Cache, cacheable};
use futures::{StreamExt, poll, stream};

use crate::scene::Scene;
use crate::support::{Task, without_hanging};

#[test]
fn a_loop_may_ask_for_a_key_that_its_stream_has_started() {
    let scene = Scene::new(&[10, 30]);
    let ((), took) = scene.time.time(async {
        let mut rows = stream::iter(0..8).map(|id| scene.by_id(id)).buffered(4);
        while let Some(id) = rows.next().await.flatten() {
            assert_eq!(scene.by_id(id + 1).await, Some(id + 1));
        }
    });
    assert!(took < 500, "{took} ms");
}

#[test]
fn a_loop_may_need_a_permit_that_its_stream_holds() {
    let scene = Scene::new(&[10, 30]).limited(|limits| limits.max_concurrent(2));
    scene.time.time(async {
        let mut rows = stream::iter(0..8).map(|id| scene.limited_by_id(id)).buffered(4);
        while let Some(row) = rows.next().await {
            let id = 100 + row.unwrap().unwrap();
            assert_eq!(scene.limited_by_id(id).await, Ok(Some(id)));
        }
    });
}

#[test]
fn a_cancelled_load_does_not_wait_for_a_waiter_that_is_not_polled() {
    let scene = Scene::new(&[10]);
    let (leader, _idle) = (Task::start(scene.by_id(1)), Task::start(scene.by_id(1)));
    drop(leader);
    assert_eq!(scene.time.time(scene.by_id(1)), (Some(1), 10));
}

#[test]
fn a_waiter_is_not_held_up_by_newer_ones_that_are_not_polled() {
    let scene = Scene::new(&[10]);
    let leader = Task::start(scene.by_id(1));
    let (answer, took) = scene.time.time(async {
        let mut waiter = pin!(scene.by_id(1));
        assert!(poll!(&mut waiter).is_pending());
        let _idle: Vec<_> = (0..100).map(|_| Task::start(scene.by_id(1))).collect();
        drop(leader);
        waiter.await
    });
    assert!(answer == Some(1) && took < 200, "{took} ms");
}

struct Mixed {
    cache: Cache,
}

impl Mixed {
    #[cacheable(lock_timeout = "1h")]
    async fn by_id(&self, id: u64) -> Option<u64> {
        tokio::task::yield_now().await;
        Some(id)
    }

    #[cacheable(batch = by_id)]
    fn by_ids(&self, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().map(|&id| (id, id)).collect()
    }
}

#[test]
fn a_sync_call_does_not_wait_for_a_task_that_it_keeps_from_running() {
    without_hanging(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let repo = Mixed { cache: Cache::new() };
            let mut load = pin!(repo.by_id(1));
            assert!(poll!(&mut load).is_pending());
            assert_eq!(repo.by_ids(&[1])[&1], 1);
            assert_eq!(load.await, Some(1));
        });
    });
}
