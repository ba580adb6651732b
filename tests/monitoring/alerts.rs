use std::cell::Cell;
use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use cacheable_runtime::AlertKind::{AbsentSurge, HitRatioDrop};
use cacheable_runtime::{Alert, AlertKind, Alerts, Cache, Guard, cacheable};

use crate::service::{ABSENT, INVALID, Service};
use crate::support::Gate;

const WINDOW: Duration = Duration::from_secs(10);

impl Service {
    #[cacheable(ttl = "never", skip(who), caller = who, validate = id != INVALID)]
    fn watched(&self, who: &str, id: u64) -> Option<u64> {
        (id < ABSENT).then_some(id)
    }

    #[cacheable(capacity = 10, skip(token))]
    fn counted(&self, id: u64, token: &Arc<()>) -> Option<Arc<()>> {
        (id < ABSENT).then(|| Arc::clone(token))
    }

    #[cacheable(batch = watched, validate = ids.len() < 1_000)]
    fn many_watched(&self, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().filter(|&&id| id < ABSENT).map(|&id| (id, id)).collect()
    }
}

/// Of every hundred calls, how many ask for a made-up id and how many for a row that is not cached.
#[derive(Clone, Copy)]
struct Mix {
    absent: u64,
    cold: u64,
}

const CALM: Mix = Mix { absent: 2, cold: 3 };
const ONLY_HITS: Mix = Mix { absent: 0, cold: 0 };
const HALF_ABSENT: Mix = Mix { absent: 50, cold: 3 };
const COLD: Mix = Mix { absent: 2, cold: 80 };
const FLOOD: Mix = Mix { absent: 95, cold: 0 };

struct Watched {
    service: Service,
    alerts: Receiver<Alert>,
    last_id: Cell<u64>,
}

impl Watched {
    fn new() -> Self {
        Self::with(|alerts| alerts)
    }

    fn with(configure: fn(Alerts) -> Alerts) -> Self {
        let (sender, alerts) = mpsc::channel();
        let watch = configure(Alerts::new(move |alert| sender.send(alert.clone()).unwrap()));
        Self {
            service: Service::with(Cache::builder().alerts(watch)),
            alerts,
            last_id: Cell::new(1),
        }
    }

    fn warm() -> Self {
        let watched = Self::new();
        assert_eq!(watched.run(5, CALM), []);
        watched
    }

    /// Spreads 500 calls over each window, and returns the alerts that they raise.
    fn run(&self, windows: u64, mix: Mix) -> Vec<AlertKind> {
        for call in 0..windows * 500 {
            self.last_id.set(self.last_id.get() + 1);
            let id = match call * 37 % 100 {
                draw if draw < mix.absent => ABSENT + self.last_id.get(),
                draw if draw < mix.absent + mix.cold => self.last_id.get(),
                _ => 1,
            };
            self.service.watched("anyone", id);
            self.service.clock.advance(WINDOW / 500);
        }
        self.alerts.try_iter().map(|alert| alert.kind).collect()
    }

    /// One caller repeats one absent id, among many callers with one each.
    fn attacked(&self) -> Alert {
        for id in 1..300 {
            self.service.watched("mallory\nERROR", ABSENT);
            self.service.watched(&format!("user {id}"), ABSENT + id);
        }
        self.alerts.try_recv().unwrap()
    }
}

#[test]
fn a_cold_start_and_steady_traffic_raise_nothing() {
    let watched = Watched::new();
    assert_eq!(watched.run(2, COLD), []);
    assert_eq!(watched.run(20, CALM), []);
}

#[test]
fn each_episode_raises_one_alert() {
    for (trouble, kind) in [(FLOOD, AbsentSurge), (COLD, HitRatioDrop)] {
        let watched = Watched::warm();
        for _ in 0..3 {
            assert_eq!(watched.run(6, trouble), [kind]);
            assert_eq!(watched.run(2, CALM), []);
        }
    }
}

#[test]
fn an_alert_does_not_wait_for_its_window_to_end() {
    let watched = Watched::warm();
    let alert = watched.attacked();
    assert_eq!((&*alert.method, alert.kind), ("Service::watched", AbsentSurge));
    assert!(alert.calls >= 100 && alert.absent_ratio >= 0.3 && alert.hit_ratio < 0.7, "{alert}");
}

#[test]
fn an_episode_ends_even_if_only_hits_or_silence_follow() {
    let watched = Watched::warm();
    assert_eq!(watched.run(2, FLOOD), [AbsentSurge]);
    assert_eq!(watched.run(2, ONLY_HITS), []);
    assert_eq!(watched.run(2, FLOOD), [AbsentSurge]);
    watched.service.clock.advance(2 * WINDOW);
    assert_eq!(watched.run(2, FLOOD), [AbsentSurge]);
}

#[test]
fn traffic_that_hovers_at_the_threshold_is_one_episode() {
    let watched = Watched::warm();
    let hover = |_| [36, 26].map(|absent| watched.run(2, Mix { absent, cold: 3 })).concat();
    assert_eq!((0..4).flat_map(hover).count(), 1);
}

#[test]
fn a_service_that_is_always_half_absent_is_still_watched() {
    let watched = Watched::new();
    assert_eq!(watched.run(5, HALF_ABSENT), [AbsentSurge], "it has no history yet");
    for _ in 0..2 {
        assert_eq!(watched.run(2, FLOOD), [AbsentSurge]);
        assert_eq!(watched.run(3, HALF_ABSENT), []);
    }
}

#[test]
fn a_lasting_change_becomes_the_usual_level() {
    let watched = Watched::warm();
    assert_eq!(watched.run(35, HALF_ABSENT), [AbsentSurge]);
    assert_eq!(watched.run(2, FLOOD), [AbsentSurge]);
}

#[test]
fn a_low_hit_ratio_does_not_hide_a_surge() {
    let watched = Watched::warm();
    assert_eq!(watched.run(2, COLD), [HitRatioDrop]);
    assert_eq!(watched.run(2, FLOOD), [AbsentSurge]);
}

#[test]
fn one_batch_in_busy_traffic_is_no_surge() {
    let watched = Watched::new();
    let hits = || (0..5_000).for_each(|_| assert!(watched.service.watched("anyone", 1).is_some()));
    hits();
    for window in 0..3 {
        watched.service.clock.advance(WINDOW);
        watched
            .service
            .many_watched(&Vec::from_iter((0..200).map(|id| ABSENT + 200 * window + id)));
        hits();
    }
    assert!(watched.alerts.try_recv().is_err());
}

#[test]
fn a_few_calls_raise_nothing() {
    let watched = Watched::with(|alerts| alerts.min_calls(600));
    assert_eq!(watched.run(5, FLOOD), []);
}

#[test]
fn a_surge_is_seen_whichever_layer_answers_it() {
    let floods: [fn(&Service); 3] = [
        |service| (0..200).for_each(|_| assert_eq!(service.watched("m", INVALID), None)),
        |service| assert!(service.many_watched(&[1; 1_000]).is_empty()),
        |service| {
            service.watched_cache().load_guard(Guard::exact(WINDOW)).finish().unwrap();
            (0..200).for_each(|id| assert_eq!(service.watched("m", ABSENT + id), None));
        },
    ];
    for flood in floods {
        let watched = Watched::warm();
        watched.service.clock.advance(2 * WINDOW);
        flood(&watched.service);
        assert_eq!(watched.alerts.try_recv().map(|alert| alert.kind), Ok(AbsentSurge));
    }
}

#[test]
fn callers_are_named_and_keys_are_not() {
    let alert = Watched::new().attacked();
    assert_eq!(alert.top_callers[0].0, "mallory\nERROR");
    assert!(alert.top_callers[0].1 >= 50 && alert.top_callers.len() == 10);
    let shown = format!("{alert} {alert:?}");
    assert!(alert.top_keys.is_empty() && !shown.contains(&ABSENT.to_string()));
    assert!(!shown.contains('\n'), "a caller must not forge a log line");
}

#[test]
fn keys_appear_where_they_are_asked_for() {
    let alert = Watched::with(Alerts::with_keys).attacked();
    assert_eq!(alert.top_keys[0].0, ABSENT.to_string());
}

#[test]
fn a_flood_of_distinct_keys_and_long_callers_takes_fixed_memory() {
    let watched = Watched::with(Alerts::with_keys);
    watched.service.watched_cache().load_guard(Guard::exact(WINDOW)).finish().unwrap();
    let padding = "é".repeat(500);
    let memory = allocation_counter::measure(|| {
        for id in 1..100_000 {
            watched.service.watched(&format!("{id}{padding}"), id);
        }
    });
    assert!(memory.bytes_max < 64 << 10, "{memory:?}");
    assert_eq!(watched.alerts.try_iter().count(), 1);
}

#[test]
fn a_callback_may_use_the_cache_and_its_panic_fails_no_call() {
    let (sender, seen) = mpsc::channel();
    let slot = Arc::new(OnceLock::<Service>::new());
    let service = Arc::downgrade(&slot);
    let alerts = Alerts::new(move |_| {
        let service = service.upgrade().unwrap();
        let service = service.get().unwrap();
        service.watched("callback", ABSENT + 1);
        service.cache.clear();
        sender.send(service.watched_cache().stats().calls()).unwrap();
        panic!("the pager is down");
    });
    let service = slot.get_or_init(|| Service::with(Cache::builder().alerts(alerts)));
    (0..200).for_each(|_| assert_eq!(service.watched("m", ABSENT), None));
    assert!(seen.try_recv().unwrap() >= 100);
}

#[test]
fn a_slow_callback_keeps_nothing_from_being_freed() {
    let (gate, token) = (Gate::default(), Arc::new(()));
    let pager = gate.clone();
    let alerts = Alerts::new(move |_| _ = pager.pass_blocking());
    let service = Service::with(Cache::builder().alerts(alerts));
    let alive = thread::scope(|threads| {
        threads.spawn(|| (0..200).for_each(|_| drop(service.counted(ABSENT, &token))));
        gate.wait_for_arrivals(1);
        (0..2_000).for_each(|id| drop(service.counted(id, &token)));
        (Arc::strong_count(&token), gate.open()).0
    });
    assert!(alive < 40, "{alive}");
}
