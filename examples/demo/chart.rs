//! Draws query counts as a table with bars.

use std::fmt;

const BAR_WIDTH: usize = 30;

pub struct Chart {
    pub title: &'static str,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub label: &'static str,
    pub queries: u64,
    /// The share of calls that got the right answer, where some may not.
    pub right: Option<f64>,
}

impl Row {
    pub fn new(label: &'static str, queries: u64) -> Self {
        Self { label, queries, right: None }
    }
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        let most = self.rows.iter().map(|row| row.queries).max().unwrap_or(0).max(1);
        for Row { label, queries, right } in &self.rows {
            let bar = bar(*queries, most);
            write!(f, "  {label:<21}{queries:>6} ")?;
            match right {
                Some(share) => writeln!(f, "{bar:<BAR_WIDTH$} {:>3.0}% right", share * 100.0)?,
                None => writeln!(f, "{bar}")?,
            }
        }
        Ok(())
    }
}

/// Rounds up to an eighth of a cell, so that only zero is invisible.
fn bar(count: u64, most: u64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (count * 8 * BAR_WIDTH as u64).div_ceil(most) as usize;
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}
