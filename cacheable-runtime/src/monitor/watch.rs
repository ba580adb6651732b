//! Notices the episodes that alerts are about.
//!
//! There is no thread, and a hit does nothing: misses and absent lookups pay for the watching. As a
//! window fills, ever fewer of them are sampled, so a flood costs next to nothing per call.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::top::Top;
use super::{Alert, AlertKind, Alerts, Stats};
use crate::method::Core;
use crate::time::Nanos;

/// After this many samples, the chance of being sampled halves.
const SAMPLES_PER_STEP: u64 = 1024;
/// However large the flood was, one call in this many looks at the clock for the window's end.
const LONGEST_STRIDE: u64 = 256;
/// An open window is judged once in this many samples.
const SAMPLES_PER_CHECK: u64 = 16;
/// The weight of the latest window in what counts as usual.
const SMOOTHING: f64 = 0.3;

/// Says on demand who or what was asked for.
pub(crate) type Describe<'a> = &'a dyn Fn() -> Option<String>;

pub(crate) struct Watch {
    alerts: Alerts,
    /// One call in this many is sampled. A power of two.
    stride: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    window: Window,
    usual: Option<Shares>,
    in_episode: bool,
}

#[derive(Default)]
struct Window {
    ends_at: Nanos,
    before: Stats,
    samples: u64,
    keys: Top,
    callers: Top,
}

#[derive(Clone, Copy)]
struct Shares {
    hits: f64,
    absent: f64,
}

impl Watch {
    pub fn new(alerts: Alerts) -> Self {
        Self { alerts, stride: AtomicU64::new(1), state: Mutex::default() }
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
    pub fn record(&self, core: &Core, weight: u64, key: Option<String>, caller: Option<String>) {
        // A sample is not worth waiting for.
        let Some(mut state) = self.state.try_lock() else { return };
        let now = core.context.clock.now();
        let mut alert = None;
        if now >= state.window.ends_at {
            let before = core.counted();
            alert = self.judge(&mut state, core, &before, true);
            state.window = Window {
                ends_at: now.saturating_add(self.alerts.window),
                before,
                ..Window::default()
            };
            self.stride.store(1, Relaxed);
        }
        let window = &mut state.window;
        key.into_iter().for_each(|key| window.keys.add(key, weight));
        caller.into_iter().for_each(|caller| window.callers.add(caller, weight));
        window.samples += 1;
        if window.samples % SAMPLES_PER_STEP == 0 {
            self.stride.store((2 * weight).min(LONGEST_STRIDE), Relaxed);
        }
        if window.samples % SAMPLES_PER_CHECK == 0 && !state.in_episode {
            alert = self.judge(&mut state, core, &core.counted(), false);
        }
        drop(state);
        if let Some(alert) = alert {
            (self.alerts.callback)(&alert);
        }
    }

    fn judge(
        &self,
        state: &mut State,
        core: &Core,
        totals: &Stats,
        window_is_over: bool,
    ) -> Option<Alert> {
        let before = &state.window.before;
        let calls = totals.calls() - before.calls();
        if calls < self.alerts.min_calls {
            state.in_episode &= !window_is_over;
            return None;
        }
        let shares = Shares {
            hits: (totals.hits - before.hits) as f64 / calls as f64,
            absent: ((totals.absent() - before.absent()) as f64 / calls as f64).min(1.0),
        };
        // With no history, a cold cache's misses are normal and absent rows are not.
        let usual = state.usual.unwrap_or(Shares { hits: 0.0, absent: 0.0 });
        let kind = if shares.absent - usual.absent >= self.alerts.absent_rise {
            AlertKind::AbsentSurge
        } else if usual.hits - shares.hits >= self.alerts.hit_ratio_drop {
            AlertKind::HitRatioDrop
        } else {
            if window_is_over {
                state.in_episode = false;
                state.usual = Some(state.usual.map_or(shares, |usual| Shares {
                    hits: usual.hits + SMOOTHING * (shares.hits - usual.hits),
                    absent: usual.absent + SMOOTHING * (shares.absent - usual.absent),
                }));
            }
            return None;
        };
        (!std::mem::replace(&mut state.in_episode, true)).then(|| Alert {
            method: core.name.clone(),
            kind,
            calls,
            hit_ratio: shares.hits,
            absent_ratio: shares.absent,
            top_keys: state.window.keys.report(),
            top_callers: state.window.callers.report(),
        })
    }
}
