//! The hit rows as an SVG: a grid of small bar charts, each on its own scale.

use super::table::show;
use super::{Row, Who};

const COLUMNS: usize = 2;
const MARGIN: usize = 24;
const HEADER: usize = 76;
const PANEL_WIDTH: usize = 410;
const PANEL_HEIGHT: usize = 122;
const LABEL_WIDTH: usize = 88;
const LONGEST_BAR: f64 = 230.0;
const BAR_STEP: usize = 20;

const STYLE: &str = "
text { font: 13px system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #59636e }
.title { font-size: 18px }
.title, .work, text.ours { font-weight: 600; fill: #1f2328 }
.page { fill: #ffffff }
rect.peer { fill: #c3cad2 }
rect.ours { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #9198a1 }
  .title, .work, text.ours { fill: #f0f6fc }
  .page { fill: #0d1117 }
  rect.peer { fill: #4a525c }
  rect.ours { fill: #4493f8 }
}";

/// Gives nothing if no row belongs in the chart.
pub fn draw(rows: &[Row]) -> Option<String> {
    let charted = rows.iter().filter(|row| row.charted);
    let panels: Vec<String> = charted.enumerate().map(|(place, row)| panel(place, row)).collect();
    if panels.is_empty() {
        return None;
    }
    let width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
    let height = HEADER + panels.len().div_ceil(COLUMNS) * PANEL_HEIGHT;
    let panels = panels.concat();
    Some(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>The time of a cache hit, by library</title>
<style>{STYLE}</style>
<rect class="page" width="100%" height="100%" rx="8"/>
<text class="title" x="{MARGIN}" y="34">The time of a cache hit</text>
<text x="{MARGIN}" y="55">Median per call and thread; shorter is better. Each panel has its own scale.</text>
{panels}</svg>
"#
    ))
}

fn panel(place: usize, row: &Row) -> String {
    let figures = Who::LIBRARIES.into_iter().filter_map(|who| Some((who, row.figure(who)?)));
    let slowest = figures.clone().map(|(_, figure)| figure).fold(0.0, f64::max);
    let bar = |(line, (who, figure)): (usize, (Who, f64))| {
        let class = if who == Who::Ours { "ours" } else { "peer" };
        let (name, time) = (who.name(), show(figure, row.unit));
        let length = figure / slowest * LONGEST_BAR;
        let (top, end) = (22 + line * BAR_STEP, LABEL_WIDTH as f64 + length + 6.0);
        let baseline = top + 11;
        format!(
            r#"<text class="{class}" y="{baseline}">{name}</text>
<rect class="{class}" x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="14" rx="2"/>
<text class="{class}" x="{end:.1}" y="{baseline}">{time}</text>
"#
        )
    };
    let bars: String = figures.enumerate().map(bar).collect();
    let work = row.work.replace('`', "").replace('&', "&amp;");
    let (x, y) = (MARGIN + place % COLUMNS * PANEL_WIDTH, HEADER + place / COLUMNS * PANEL_HEIGHT);
    format!(
        r#"<g transform="translate({x} {y})">
<text class="work" y="13">{work}</text>
{bars}</g>
"#
    )
}
