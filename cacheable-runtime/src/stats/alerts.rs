//! What users ask to be told, and what they are told.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::time::{Nanos, SECOND, nanos};

/// A callback for when a method comes under attack. Give it to [`CacheBuilder::alerts`](crate::CacheBuilder::alerts).
///
/// It is called once per episode, on the thread of a call that noticed, so it should be quick. An
/// episode ends with a window in which things are normal again, or after 30 windows, when the new
/// level counts as usual.
#[derive(Clone)]
pub struct Alerts {
    pub(super) callback: Arc<dyn Fn(&Alert) + Send + Sync>,
    pub(super) window: Nanos,
    pub(super) min_calls: u64,
    pub(super) hit_ratio_drop: f64,
    pub(super) absent_rise: f64,
    pub(super) with_keys: bool,
}

impl Alerts {
    /// Alerts with the default thresholds, and without keys.
    pub fn new(callback: impl Fn(&Alert) + Send + Sync + 'static) -> Self {
        Self {
            callback: Arc::new(callback),
            window: 10 * SECOND,
            min_calls: 100,
            hit_ratio_drop: 0.3,
            absent_rise: 0.3,
            with_keys: false,
        }
    }

    /// Includes the most requested absent keys, as `Debug` shows them. They may be personal data.
    pub fn with_keys(mut self) -> Self {
        self.with_keys = true;
        self
    }

    /// The stretch of time that is compared with those before it. The default is 10 seconds.
    ///
    /// # Panics
    /// If `window` is zero.
    #[track_caller]
    pub fn window(mut self, window: Duration) -> Self {
        assert!(!window.is_zero(), "an alert's `window` cannot be zero; use some seconds");
        self.window = nanos(window);
        self
    }

    /// A window with fewer calls than this raises no alert. The default is 100.
    pub fn min_calls(mut self, calls: u64) -> Self {
        self.min_calls = calls.max(1);
        self
    }

    /// How far below its usual level the hit ratio must fall. The default is 0.3, as from 90% to 60%.
    ///
    /// # Panics
    /// Unless `drop` is above 0 and at most 1.
    #[track_caller]
    pub fn hit_ratio_drop(mut self, drop: f64) -> Self {
        self.hit_ratio_drop = fraction("hit_ratio_drop", drop);
        self
    }

    /// How far above its usual level the share of absent lookups must rise. The default is 0.3.
    ///
    /// # Panics
    /// Unless `rise` is above 0 and at most 1.
    #[track_caller]
    pub fn absent_rise(mut self, rise: f64) -> Self {
        self.absent_rise = fraction("absent_rise", rise);
        self
    }
}

#[track_caller]
fn fraction(option: &str, value: f64) -> f64 {
    assert!(
        value > 0.0 && value <= 1.0,
        "`{option}` is {value}; give a fraction, such as 0.3 for 30 points"
    );
    value
}

impl fmt::Debug for Alerts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alerts").field("with_keys", &self.with_keys).finish_non_exhaustive()
    }
}

/// What an [`Alert`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AlertKind {
    /// Far more of the calls than usual ask for rows that do not exist.
    AbsentSurge,
    /// Far fewer of the calls than usual are answered with a cached value.
    HitRatioDrop,
    /// The [audit](crate::CacheBuilder::audit) found a wrong entry. It is raised once in a window at
    /// most, with the method's figures since its first use.
    AuditMismatch,
}

/// The start of an episode, with the figures of the window so far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Alert {
    /// The method's name, as in its statistics.
    pub method: String,
    /// What has changed.
    pub kind: AlertKind,
    /// The number of calls.
    pub calls: u64,
    /// The share of them that were answered with a cached value. Null markers do not count.
    pub hit_ratio: f64,
    /// The share of them that were answered with null, by any layer.
    pub absent_ratio: f64,
    /// The most requested absent keys and their estimated counts, given [`Alerts::with_keys`].
    pub top_keys: Vec<(String, u64)>,
    /// The callers with the most absent lookups and their estimated counts, given `caller = ..`.
    pub top_callers: Vec<(String, u64)>,
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            AlertKind::AbsentSurge => "absent lookups surged",
            AlertKind::HitRatioDrop => "the hit ratio fell",
            AlertKind::AuditMismatch => "a cached value was wrong, and no write reached it",
        };
        let (hits, absent) = (self.hit_ratio * 100.0, self.absent_ratio * 100.0);
        write!(
            f,
            "{}: {what}: {} calls, {hits:.0}% hits, {absent:.0}% absent",
            self.method, self.calls
        )?;
        for (title, top) in [("keys", &self.top_keys), ("callers", &self.top_callers)] {
            for (rank, (text, count)) in top.iter().enumerate() {
                let lead = if rank == 0 { format!("; top {title}: ") } else { ", ".into() };
                // Escaped, so that a caller's text cannot forge a log line.
                write!(f, "{lead}{text:?} x{count}")?;
            }
        }
        Ok(())
    }
}
