//! `Limits` hold for loads that are nested in other loads, and deadlock none of them.

use std::sync::atomic::Ordering::SeqCst;

use cacheable_runtime::{Unavailable, cacheable};
use futures::future::{join, join_all, join3};

use crate::scene::{NEVER, Row, Scene};
use crate::support::Task;

impl Scene {
    #[cacheable(limits = self.limits)]
    async fn list(&self, id: u64, items: u64) -> Row {
        let items = join_all((0..items).map(|item| self.limited_by_id(id * items + item))).await;
        items.into_iter().sum()
    }

    #[cacheable(limits = self.limits)]
    async fn page(&self, _id: u64) -> Row {
        self.time.sleep(5).await;
        self.list(0, 20).await
    }

    #[cacheable(limits = self.limits, lock_timeout = "200ms")]
    async fn locked(&self) -> Row {
        Ok(Some(self.query().await))
    }

    #[cacheable(limits = self.limits, lock = false)]
    async fn unlocked(&self) -> Row {
        Ok(Some(self.query().await))
    }

    async fn child(&self, lock: bool) -> Row {
        if lock { self.locked().await } else { self.unlocked().await }
    }

    #[cacheable(limits = self.limits)]
    async fn slow_parent(&self) -> Row {
        self.time.sleep(30).await;
        (self.locked().await, self.time.sleep(1_000).await).0
    }

    #[cacheable(limits = self.limits)]
    async fn parent(&self, lock: bool) -> Row {
        self.time.sleep(30).await;
        self.child(lock).await
    }
}

#[test]
fn lists_that_load_their_items_keep_to_the_cap_and_the_rate() {
    let scene = Scene::new(&[5]).limited(|limits| limits.max_concurrent(8).per_second(100));
    let lists = scene.time.run((0..50).map(|id| scene.list(id, 100)));
    // A list may be refused before it starts, but none of its items is.
    let answered = lists.iter().filter(|list| list.is_ok()).count() as u64;
    assert!(answered > 1 && answered == scene.list_cache().stats().loads, "{lists:?}");
    assert_eq!((scene.queries.count(), scene.most_at_once.load(SeqCst)), (100 * answered, 8));
    assert!(scene.queries.count() <= 100 + scene.time.now() / 10, "{} ms", scene.time.now());
}

#[test]
fn a_list_uses_the_permits_that_nobody_else_wants() {
    let scene = Scene::new(&[10]).limited(|limits| limits.max_concurrent(5));
    assert_eq!(scene.time.time(scene.list(0, 20)), (Ok(Some(190)), 40));
}

#[test]
fn a_healthy_nested_load_stays_one_although_its_waiters_hold_every_permit() {
    let scene = Scene::new(&[20]).limited(|limits| limits.max_concurrent(16));
    assert_eq!(scene.time.run((0..16).map(|id| scene.page(id))), [Ok(Some(190)); 16]);
    assert_eq!((scene.list_cache().stats().loads, scene.queries.count()), (1, 20));
}

#[test]
fn a_queued_load_goes_on_when_a_nested_one_has_overtaken_it_and_hangs() {
    for lock in [true, false] {
        let scene = Scene::new(&[100, NEVER, 10]).limited(|limits| limits.max_concurrent(2));
        let (time, parent) = (&scene.time, scene.parent(lock));
        let queued = time.after(10, scene.child(lock));
        let ((_, _, (answer, took)), _) =
            time.time(join3(scene.limited_by_id(0), time.within(1_000, parent), queued));
        assert!(answer == Ok(Some(3)) && took < 300, "{answer:?} after {took} ms");
    }
}

#[test]
fn a_refused_call_does_not_keep_trying_for_the_sake_of_a_load_that_is_not_polled() {
    let scene = Scene::new(&[10]).limited(|limits| limits.per_second(1));
    let _idle = Task::start(scene.limited_by_id(1));
    let (answer, took) = scene.time.time(scene.limited_by_id(1));
    assert!(answer == Err(Unavailable::RateLimited) && took < 200, "{answer:?} after {took} ms");
    assert_eq!(scene.limited_by_id_cache().stats().refusals(), 1);
}

#[test]
fn a_call_that_queued_in_vain_takes_the_value_that_came_meanwhile() {
    let wait = std::time::Duration::from_millis(200);
    let scene = Scene::new(&[10]).limited(|limits| limits.max_concurrent(1).max_wait(wait));
    let queued = scene.time.after(10, scene.locked());
    let ((_, (answer, _)), _) = scene.time.time(join(scene.slow_parent(), queued));
    assert_eq!(answer, Ok(Some(1)));
}
