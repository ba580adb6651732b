//! Learns what a method's traffic usually looks like, and says when an episode begins.

use std::mem;

use super::{AlertKind, Alerts, Stats};

/// The weight of the latest window in what counts as usual.
const SMOOTHING: f64 = 0.3;
/// After this many unusual windows in a row, they are the new usual. Otherwise a lasting change
/// would be one endless episode, which would hide every attack after it.
const LASTING: u32 = 30;
/// The same for a method that has looked unusual ever since its first call.
const LASTING_FROM_THE_START: u32 = 3;
/// An episode goes on down to this part of the thresholds, so that it does not flicker.
const STILL_UNUSUAL: f64 = 0.5;
/// A window that is still open is judged once it has this part of the usual calls. Before that,
/// one large batch would look like a surge.
const EARLY_VOLUME: f64 = 0.25;

/// The calls of some stretch of time.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub calls: u64,
    hits: u64,
    absent: u64,
}

impl Traffic {
    pub fn of(stats: &Stats) -> Self {
        Self { calls: stats.calls(), hits: stats.hits, absent: stats.absent() }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn hit_ratio(self) -> f64 {
        self.hits as f64 / self.calls as f64
    }

    /// A miss counts as absent only when it ends, which may be in a later window.
    pub fn absent_ratio(self) -> f64 {
        (self.absent as f64 / self.calls as f64).min(1.0)
    }

    fn combine(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            calls: combine(self.calls, other.calls),
            hits: combine(self.hits, other.hits),
            absent: combine(self.absent, other.absent),
        }
    }
}

/// The default stands in for a history: a cold cache's misses are normal, and absent rows are not.
#[derive(Clone, Copy, Default)]
struct Usual {
    calls: f64,
    hit_ratio: f64,
    absent_ratio: f64,
}

#[derive(Default)]
pub(super) struct Detector {
    usual: Option<Usual>,
    episode: Option<AlertKind>,
    unusual_windows: u32,
    /// The calls of windows that were too small to learn from, kept until they add up.
    pending: Traffic,
}

impl Detector {
    /// Judges the calls so far of the current window.
    pub fn open_window(&mut self, traffic: Traffic, alerts: &Alerts) -> Option<AlertKind> {
        if (traffic.calls as f64) < EARLY_VOLUME * self.usual.unwrap_or_default().calls {
            return None;
        }
        let kind = self.anomaly(traffic, alerts, 1.0)?;
        // Absent keys lower the hit ratio too. If they are the cause, the surge is about to show.
        let (hit_drop, absent_rise) = self.change(traffic);
        if kind == AlertKind::HitRatioDrop && absent_rise > hit_drop / 2.0 {
            return None;
        }
        self.raise(kind)
    }

    /// Judges and learns from calls that took the time of `windows` windows.
    pub fn closed_window(
        &mut self,
        traffic: Traffic,
        windows: f64,
        alerts: &Alerts,
    ) -> Option<AlertKind> {
        let lingers =
            self.episode.filter(|_| self.anomaly(traffic, alerts, STILL_UNUSUAL).is_some());
        if let Some(kind) = self.anomaly(traffic, alerts, 1.0).or(lingers) {
            self.unusual_windows += 1;
            if self.unusual_windows < self.usual.map_or(LASTING_FROM_THE_START, |_| LASTING) {
                return self.raise(kind);
            }
            self.usual = None;
        }
        self.end_episode();
        self.pending = self.pending.combine(traffic, u64::saturating_add);
        if self.pending.calls >= alerts.min_calls {
            self.learn(windows);
        }
        None
    }

    pub fn end_episode(&mut self) {
        self.episode = None;
    }

    fn learn(&mut self, windows: f64) {
        let traffic = mem::take(&mut self.pending);
        let weight = self.usual.map_or(1.0, |_| 1.0 - (1.0 - SMOOTHING).powf(windows));
        let usual = self.usual.get_or_insert_default();
        usual.calls += weight * (traffic.calls as f64 / windows - usual.calls);
        usual.hit_ratio += weight * (traffic.hit_ratio() - usual.hit_ratio);
        usual.absent_ratio += weight * (traffic.absent_ratio() - usual.absent_ratio);
        self.unusual_windows = 0;
    }

    /// How far the hit ratio has fallen, and how far the share of absent lookups has risen.
    fn change(&self, traffic: Traffic) -> (f64, f64) {
        let usual = self.usual.unwrap_or_default();
        (usual.hit_ratio - traffic.hit_ratio(), traffic.absent_ratio() - usual.absent_ratio)
    }

    fn anomaly(&self, traffic: Traffic, alerts: &Alerts, scale: f64) -> Option<AlertKind> {
        if traffic.calls < alerts.min_calls {
            return None;
        }
        let (hit_drop, absent_rise) = self.change(traffic);
        if absent_rise >= scale * alerts.absent_rise {
            return Some(AlertKind::AbsentSurge);
        }
        (hit_drop >= scale * alerts.hit_ratio_drop).then_some(AlertKind::HitRatioDrop)
    }

    /// A surge is news even while the hit ratio is low, since it has somebody behind it.
    fn raise(&mut self, kind: AlertKind) -> Option<AlertKind> {
        match (self.episode, kind) {
            (None, _) | (Some(AlertKind::HitRatioDrop), AlertKind::AbsentSurge) => {
                self.episode = Some(kind);
                self.episode
            }
            _ => None,
        }
    }
}
