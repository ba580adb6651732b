//! Samples a method's calls, window by window, for the alerts.
//!
//! There is no thread, and a hit does nothing: misses and absent lookups pay for the watching. As a
//! window fills, ever fewer of them are sampled, so a flood costs next to nothing per call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::detector::{Detector, Traffic};
use super::top::Top;
use super::{Alert, AlertKind, Alerts, Meter};
use crate::time::Nanos;

/// After this many samples, the chance of being sampled halves.
const SAMPLES_PER_STEP: u64 = 1024;
/// However large the flood was, one call in this many looks at the clock for the window's end.
const LONGEST_STRIDE: u64 = 256;
/// An open window is judged once in this many samples.
const SAMPLES_PER_CHECK: u64 = 16;

/// Gives the text of a key or of a caller, if it is wanted.
pub(crate) type Describe<'a> = &'a dyn Fn() -> Option<String>;

pub(crate) struct Watch {
    alerts: Alerts,
    /// One call in this many is sampled. A power of two.
    stride: AtomicU64,
    /// Until then, a mismatch raises no further alert.
    quiet_until: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    window: Window,
    detector: Detector,
}

#[derive(Default)]
struct Window {
    /// None until the method's first sample.
    started_at: Option<Nanos>,
    /// The method's totals when the window began, and when it was last judged.
    at_start: Traffic,
    at_last_check: Traffic,
    samples: u64,
    keys: Top,
    callers: Top,
}

impl Watch {
    pub fn new(alerts: Alerts) -> Self {
        Self {
            alerts,
            stride: AtomicU64::new(1),
            quiet_until: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }

    /// If this call is sampled, the number of calls that it stands for.
    #[inline]
    pub fn sample(&self) -> Option<u64> {
        let stride = self.stride.load(Relaxed);
        (fastrand::u64(..) & (stride - 1) == 0).then_some(stride)
    }

    /// Whether alerts show keys, which are otherwise never turned into text.
    pub fn shows_keys(&self) -> bool {
        self.alerts.with_keys
    }

    /// Takes a sampled call into account. The key and the caller are those of an absent lookup.
    pub fn record(&self, meter: &Meter, weight: u64, key: Option<String>, caller: Option<String>) {
        // A sample is not worth waiting for.
        let Some(mut state) = self.state.try_lock() else { return };
        let now = meter.clock.now();
        let mut alert = None;
        // The hits that came before the first sample count as one window.
        let age = state.window.started_at.map_or(self.alerts.window, |at| now.saturating_sub(at));
        if age >= self.alerts.window {
            alert = self.next_window(&mut state, meter, now, age);
        }
        let State { window, detector } = &mut *state;
        key.into_iter().for_each(|key| window.keys.add(key, weight));
        caller.into_iter().for_each(|caller| window.callers.add(caller, weight));
        window.samples += 1;
        if window.samples % SAMPLES_PER_STEP == 0 {
            self.stride.store((2 * weight).min(LONGEST_STRIDE), Relaxed);
        }
        if window.samples % SAMPLES_PER_CHECK == 0 {
            window.at_last_check = Traffic::of(&meter.counted());
            let traffic = window.at_last_check.since(window.at_start);
            let kind = detector.open_window(traffic, &self.alerts);
            alert = kind.map(|kind| window.alert(meter, kind, traffic));
        }
        drop(state);
        if let Some(alert) = alert {
            self.raise(&alert);
        }
    }

    /// Raises one alert in a window at most, since one bug can spoil many entries.
    pub fn record_mismatch(&self, meter: &Meter) {
        let now = meter.clock.now();
        let next = |until| (until <= now).then(|| now.saturating_add(self.alerts.window));
        if self.quiet_until.fetch_update(Relaxed, Relaxed, next).is_ok() {
            let traffic = Traffic::of(&meter.counted());
            self.raise(&Window::default().alert(meter, AlertKind::AuditMismatch, traffic));
        }
    }

    fn raise(&self, alert: &Alert) {
        // The panic hook has reported a panic, and the call that happened to notice is blameless.
        drop(catch_unwind(AssertUnwindSafe(|| (self.alerts.callback)(alert))));
    }

    fn next_window(
        &self,
        state: &mut State,
        meter: &Meter,
        now: Nanos,
        age: Nanos,
    ) -> Option<Alert> {
        let State { window, detector } = state;
        let totals = Traffic::of(&meter.counted());
        let windows = age as f64 / self.alerts.window as f64;
        let mut alert = None;
        if windows < 2.0 {
            let traffic = totals.since(window.at_start);
            let kind = detector.closed_window(traffic, windows, &self.alerts);
            alert = kind.map(|kind| window.alert(meter, kind, traffic));
        } else {
            // A whole window has passed with nothing but hits, so whatever came before it is over.
            detector.closed_window(window.at_last_check.since(window.at_start), 1.0, &self.alerts);
            detector.closed_window(totals.since(window.at_last_check), windows - 1.0, &self.alerts);
            detector.end_episode();
        }
        *window = Window {
            started_at: Some(now),
            at_start: totals,
            at_last_check: totals,
            ..Window::default()
        };
        self.stride.store(1, Relaxed);
        alert
    }
}

impl Window {
    fn alert(&self, meter: &Meter, kind: AlertKind, traffic: Traffic) -> Alert {
        Alert {
            method: meter.name.clone(),
            kind,
            calls: traffic.calls,
            hit_ratio: traffic.hit_ratio(),
            absent_ratio: traffic.absent_ratio(),
            top_keys: self.keys.report(),
            top_callers: self.callers.report(),
        }
    }
}
