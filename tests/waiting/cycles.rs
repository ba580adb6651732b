//! Loads that wait for each other are found out at once, without a timer.

use std::collections::HashMap;
use std::sync::Barrier;
use std::thread;

use cacheable_runtime::cacheable;

use crate::scene::{Scene, longest};
use crate::support::without_hanging;

impl Scene {
    /// Each row looks up the one at `parent`.
    #[cacheable(batch = by_id, skip(parent))]
    async fn with_parent(&self, ids: &[u64], parent: u64) -> HashMap<u64, u64> {
        self.query().await;
        self.by_id(parent).await;
        ids.iter().map(|&id| (id, id)).collect()
    }

    /// The first load of each of `size` keys asks for the next.
    #[cacheable(skip(size, all_loading))]
    fn ring(&self, id: u64, size: u64, all_loading: &Barrier) -> Option<u64> {
        if self.queries.record() > size {
            return Some(7);
        }
        all_loading.wait();
        self.ring((id + 1) % size, size, all_loading)
    }
}

#[test]
fn two_batches_may_each_look_up_a_row_that_the_other_is_loading() {
    let took = |scene: Scene| {
        let batches = [scene.with_parent(&[1, 2], 3), scene.with_parent(&[3, 4], 1)];
        longest(&scene.time.run(batches.map(|batch| scene.time.after(0, batch))))
    };
    assert_eq!(took(Scene::new(&[20])), took(Scene::new(&[20]).uncached()));
}

#[test]
fn keys_may_call_each_other_across_threads() {
    for size in [2, 5] {
        without_hanging(move || {
            let (scene, all_loading) = (&Scene::new(&[]), &Barrier::new(size as usize));
            thread::scope(|threads| {
                for id in 0..size {
                    threads.spawn(move || assert_eq!(scene.ring(id, size, all_loading), Some(7)));
                }
            });
        });
    }
}
