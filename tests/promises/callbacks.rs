//! A value's `Clone` and `Drop` may call back into the cache, and may panic.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use cacheable_runtime::cacheable;
use futures::FutureExt;

use crate::repo::{Repo, SECOND, answers, crowd};
use crate::support::without_hanging;

/// Something to do, once.
#[derive(Default)]
struct Hook(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Hook {
    fn set(&self, action: impl FnOnce() + Send + 'static) {
        *self.0.lock().unwrap() = Some(Box::new(action));
    }

    fn run(&self) {
        let action = self.0.lock().unwrap().take();
        action.into_iter().for_each(|action| action());
    }

    fn has_run(&self) -> bool {
        self.0.lock().unwrap().is_none()
    }
}

struct Scene {
    repo: Repo,
    on_clone: Arc<Hook>,
    on_drop: Arc<Hook>,
}

struct Meddler {
    on_clone: Arc<Hook>,
    on_drop: Arc<Hook>,
}

impl Clone for Meddler {
    fn clone(&self) -> Self {
        self.on_clone.run();
        Self { on_clone: self.on_clone.clone(), on_drop: self.on_drop.clone() }
    }
}

impl Drop for Meddler {
    fn drop(&mut self) {
        self.on_drop.run();
    }
}

impl Scene {
    fn new() -> Arc<Self> {
        Arc::new(Self { repo: Repo::new(), on_clone: Arc::default(), on_drop: Arc::default() })
    }

    fn value(&self) -> Meddler {
        Meddler { on_clone: self.on_clone.clone(), on_drop: self.on_drop.clone() }
    }

    #[cacheable(cache = self.repo.cache, capacity = 1, ttl = "1s")]
    fn one(&self, _id: u64) -> Option<Meddler> {
        Some(self.value())
    }

    #[cacheable(batch = one)]
    fn many(&self, ids: &[u64]) -> HashMap<u64, Meddler> {
        ids.iter().map(|&id| (id, self.value())).collect()
    }

    #[cacheable(cache = self.repo.cache)]
    async fn slow(&self) -> Option<Meddler> {
        self.repo.gate.pass().await;
        Some(self.value())
    }

    fn use_everything(&self) {
        assert!([3, 2, 1].iter().all(|&id| self.one(id).is_some()));
        self.one_cache().put(1, Some(self.value()));
        self.one_cache().invalidate(1);
        self.repo.cache.clear();
        self.repo.cache.stats();
    }
}

/// With key 1 cached, runs each of `actions` while the hook is set to use the whole cache.
fn check_calling_back(hook: fn(&Scene) -> &Hook, actions: &[fn(&Scene)]) {
    for &action in actions {
        without_hanging(move || {
            let scene = Scene::new();
            scene.one(1);
            let inner = scene.clone();
            hook(&scene).set(move || inner.use_everything());
            action(&scene);
            assert!(hook(&scene).has_run());
            scene.use_everything();
        });
    }
}

#[test]
fn a_drop_may_use_the_cache_however_its_value_leaves() {
    check_calling_back(
        |scene| &scene.on_drop,
        &[
            |scene| drop(scene.one_cache().invalidate(1)),
            |scene| drop(scene.one_cache().put(1, Some(scene.value()))),
            |scene| drop(scene.one_cache().clear()),
            |scene| drop(scene.repo.cache.clear()),
            |scene| drop(scene.one(2)),
            |scene| drop(scene.many(&[2, 3])),
            |scene| {
                scene.repo.clock.advance(SECOND);
                assert_eq!(scene.one_cache().stats().expirations, 1);
            },
        ],
    );
}

#[test]
fn a_clone_may_use_the_cache_whether_its_value_is_read_or_stored() {
    check_calling_back(
        |scene| &scene.on_clone,
        &[
            |scene| drop(scene.one(1)),
            |scene| drop(scene.one_cache().peek(1)),
            |scene| drop(scene.one(2)),
            |scene| drop(scene.many(&[2, 3])),
        ],
    );
}

#[test]
fn a_panicking_clone_fails_one_caller_and_strands_none() {
    let scene = Scene::new();
    scene.repo.gate.close();
    let calls = crowd(5, || AssertUnwindSafe(scene.slow()).catch_unwind());
    scene.on_clone.set(|| panic!("a clone panics"));
    scene.repo.gate.open();
    assert_eq!(answers(calls).iter().filter(|answer| answer.is_err()).count(), 1);
}

#[test]
fn a_panicking_drop_leaves_the_cache_cleared_and_working() {
    without_hanging(|| {
        let scene = Scene::new();
        scene.one(1);
        scene.repo.blocking(1);
        scene.on_drop.set(|| panic!("a drop panics"));
        assert!(catch_unwind(AssertUnwindSafe(|| scene.repo.cache.clear())).is_err());
        assert_eq!(scene.repo.blocking_cache().peek(1), None);
        scene.one(1);
        assert!(scene.one_cache().peek(1).is_some());
    });
}

/// Invalidates its own key when it is dropped.
struct Tidy(u64, Weak<Repo>);

impl Drop for Tidy {
    fn drop(&mut self) {
        self.1.upgrade().inspect(|repo| _ = repo.tidy_cache().invalidate(self.0));
    }
}

impl Repo {
    #[cacheable(capacity = 100_000, skip(this))]
    fn tidy(&self, id: u64, this: &Weak<Self>) -> Option<Arc<Tidy>> {
        Some(Arc::new(Tidy(id, this.clone())))
    }
}

#[test]
fn drops_that_write_to_their_cache_do_not_nest() {
    let repo = Arc::new(Repo::new());
    let this = Arc::downgrade(&repo);
    (0..100_000).for_each(|id| drop(repo.tidy(id, &this)));
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let clearing = small_stack.spawn(move || (repo.tidy_cache().clear(), repo).1).unwrap();
    let _repo = clearing.join().unwrap();
    assert_eq!(this.weak_count(), 1);
}
