//! `CacheStats` as a table for people.

use std::{fmt, iter};

use super::{CacheStats, Stats};

type Column = (&'static str, fn(&Stats) -> String);

const COLUMNS: [Column; 12] = [
    ("calls", |stats| stats.calls().to_string()),
    ("hit %", |stats| or_dash(stats.hit_ratio().map(|ratio| format!("{:.1}", ratio * 100.0)))),
    ("null hits", |stats| stats.null_hits.to_string()),
    ("invalid", |stats| stats.validate_rejections.to_string()),
    ("guarded", |stats| stats.guard_rejections.to_string()),
    ("misses", |stats| stats.misses.to_string()),
    ("loads", |stats| stats.loads.to_string()),
    ("failed", |stats| (stats.load_errors + stats.timeouts).to_string()),
    ("refused", |stats| stats.refusals().to_string()),
    ("stale", |stats| stats.stale_hits.to_string()),
    ("mean load", |stats| or_dash(stats.mean_load_time().map(|mean| format!("{mean:.1?}")))),
    ("entries", |stats| stats.entries.to_string()),
];

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".into())
}

impl fmt::Display for CacheStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ("method".to_owned(), COLUMNS.map(|(title, _)| title.to_owned()));
        let methods = self.iter().map(|(name, stats)| {
            (name.replace(char::is_control, " "), COLUMNS.map(|(_, cell)| cell(stats)))
        });
        let rows: Vec<_> = iter::once(titles).chain(methods).collect();
        let name_width = widest(rows.iter().map(|(name, _)| name));
        let widths: [usize; COLUMNS.len()] =
            std::array::from_fn(|column| widest(rows.iter().map(|(_, cells)| &cells[column])));
        for (line, (name, cells)) in rows.iter().enumerate() {
            write!(f, "{}{name:name_width$}", if line == 0 { "" } else { "\n" })?;
            for (cell, width) in iter::zip(cells, widths) {
                write!(f, "  {cell:>width$}")?;
            }
        }
        Ok(())
    }
}

fn widest<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
}
