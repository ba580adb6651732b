//! Slow, stuck and cancelled loads.

use cacheable_runtime::{Unavailable, cacheable};

use crate::scene::{NEVER, Row, Scene, longest};

impl Scene {
    #[cacheable(timeout = "500ms")]
    async fn timed(&self) -> Row {
        Ok(Some(self.query().await))
    }
}

#[test]
fn one_query_that_outlasts_its_callers_deadline_fails_only_a_few_others() {
    let failures = |scene: Scene| {
        let (scene, time) = (&scene, &scene.time);
        let calls = (0..400).map(|nth| time.after(10 * nth, time.within(1_000, scene.by_id(1))));
        time.run(calls).iter().filter(|(answer, _)| answer.is_none()).count()
    };
    assert_eq!(failures(Scene::new(&[1_500, 100]).uncached()), 1);
    assert!(failures(Scene::new(&[1_500, 100])) <= 11);
}

#[test]
fn a_slow_but_healthy_load_stays_one_query() {
    let scene = Scene::new(&[[1; 50].as_slice(), &[3_000]].concat());
    scene.time.run((1..=50).map(|id| scene.by_id(id)));
    let calls = scene.time.run((0..1_000).map(|nth| scene.time.after(2 * nth, scene.by_id(0))));
    assert_eq!((scene.queries.count(), longest(&calls)), (51, 3_000));
}

#[test]
fn a_key_answers_again_however_many_of_its_loads_hang() {
    let scene = Scene::new(&[[NEVER; 6].as_slice(), &[10]].concat());
    let (scene, time) = (&scene, &scene.time);
    let calls = (0..7).map(|nth| time.after(10_000 * nth, time.within(20_000, scene.by_id(1))));
    assert_eq!(time.run(calls)[6].0, Some(Some(1)));
}

#[test]
fn a_caller_that_joins_a_stuck_load_late_has_a_timeout_of_its_own() {
    for (second_query, answer, took) in
        [(100, Ok(Some(2)), 130), (NEVER, Err(Unavailable::TimedOut), 500)]
    {
        let scene = Scene::new(&[NEVER, second_query]);
        let calls = scene.time.run([0, 470].map(|delay| scene.time.after(delay, scene.timed())));
        assert_eq!(calls, [(Err(Unavailable::TimedOut), 500), (answer, took)]);
    }
}
