//! The `metrics` feature. A hit pays nothing for it: counts are copied from `Stats` on request.
//!
//! Methods of one name, in one `Cache` or several, are one series. So each adds its change since it
//! last published to a total for the process, and that total is what the recorder is told.

use std::collections::BTreeMap;
use std::iter;
use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, Unit};
use parking_lot::Mutex;

use super::Stats;
use super::counters::{FIGURES, Figure};
use crate::time::Nanos;

const LOAD_DURATION: &str = "cacheable_load_duration_seconds";
static SOURCE: Metadata<'static> = Metadata::new("cacheable", Level::INFO, Some(module_path!()));
static TOTALS: Mutex<BTreeMap<String, [u64; FIGURES.len()]>> = Mutex::new(BTreeMap::new());

pub(super) struct Exporter {
    method: String,
    load_duration: Key,
    published: Mutex<Option<Stats>>,
}

impl Exporter {
    pub fn new(method: &str) -> Self {
        Self {
            method: method.into(),
            load_duration: series(LOAD_DURATION.into(), method),
            published: Mutex::default(),
        }
    }

    pub fn record_load(&self, elapsed: Nanos) {
        metrics::with_recorder(|recorder| {
            recorder.register_histogram(&self.load_duration, &SOURCE)
        })
        .record(Duration::from_nanos(elapsed));
    }

    pub fn publish(&self, stats: &Stats) {
        metrics::describe_histogram!(LOAD_DURATION, Unit::Seconds, "The time that a load took.");
        // Held throughout, so that an older total cannot reach the recorder after a newer one.
        let mut totals = TOTALS.lock();
        let totals = totals.entry(self.method.clone()).or_insert([0; FIGURES.len()]);
        let mut published = self.published.lock();
        let published = published.get_or_insert_default();
        let mut stats = *stats;
        for (figure, total) in iter::zip(FIGURES, totals) {
            let (old, new) = ((figure.field)(published), *(figure.field)(&mut stats));
            // Counts never fall, not even when two publishers cross.
            let new = if figure.is_level() { new } else { new.max(*old) };
            *total = *total - *old + new;
            *old = new;
            self.send(figure, *total);
        }
    }

    fn send(&self, figure: &Figure, total: u64) {
        let (name, help) = (figure.name, figure.help.trim());
        metrics::with_recorder(|recorder| match name {
            // The sum of the histogram says it, in seconds.
            "load_nanos" => {}
            _ if figure.is_level() => {
                let name = format!("cacheable_{name}");
                recorder.describe_gauge(name.clone().into(), None, help.into());
                recorder.register_gauge(&series(name, &self.method), &SOURCE).set(total as f64);
            }
            _ => {
                let name = format!("cacheable_{name}_total");
                recorder.describe_counter(name.clone().into(), None, help.into());
                recorder.register_counter(&series(name, &self.method), &SOURCE).absolute(total);
            }
        });
    }
}

impl Drop for Exporter {
    /// A method that is gone holds no entries. What it counted stays in the totals.
    fn drop(&mut self) {
        if self.published.get_mut().is_some() {
            self.publish(&Stats::default());
        }
    }
}

impl Figure {
    /// Whether it says how things stand now, and so can fall.
    fn is_level(&self) -> bool {
        !self.is_counted && !matches!(self.name, "evictions" | "expirations")
    }
}

fn series(name: String, method: &str) -> Key {
    Key::from_parts(name, vec![Label::new("method", method.to_owned())])
}
