//! The Markdown table.

use super::{Row, Target, Unit, Who};
use crate::harness::{cores, counted, with_commas};

/// Prints each row as soon as it has been measured, and gives them back.
pub fn print(rows: impl IntoIterator<Item = Row>, is_quick: bool) -> Vec<Row> {
    println!("{}", head());
    let rows: Vec<Row> = rows.into_iter().inspect(|row| println!("{}", line(row))).collect();
    println!("\n{}", foot(&rows, is_quick));
    rows
}

fn head() -> String {
    let names = Who::LIBRARIES.map(|who| format!("`{}`", who.name())).join(" | ");
    format!("| Work | {names} | Other | Ratio | Target | Met |\n|---|{}---|---|", "--:|".repeat(6))
}

fn line(row: &Row) -> String {
    let cell = |who| row.figure(who).map(|figure| show(figure, row.unit)).unwrap_or_default();
    let libraries = Who::LIBRARIES.map(cell).join(" | ");
    let other = row.best(|who| matches!(who, Who::Other(_)));
    let other = other.map(|(who, _)| format!("{}: {}", who.name(), cell(who))).unwrap_or_default();
    let ratio = row.ratio().map(|ratio| format!("{ratio:.2}x")).unwrap_or_default();
    let met = row.is_met().map_or("", |is_met| if is_met { "yes" } else { "**no**" });
    format!("| {} | {libraries} | {other} | {ratio} | {} | {met} |", row.work, target(row))
}

fn foot(rows: &[Row], is_quick: bool) -> String {
    let verdicts: Vec<bool> = rows.iter().filter_map(Row::is_met).collect();
    format!(
        "{} of {} met, on {}. The ratio is to the best other figure in the row; above 1, \
         `cacheable` is ahead.{}",
        verdicts.iter().filter(|&&is_met| is_met).count(),
        counted(verdicts.len() as u64, "target"),
        counted(cores() as u64, "core"),
        if is_quick { " This was a quick run, so its times are rough." } else { "" },
    )
}

fn target(row: &Row) -> String {
    match row.target {
        Target::None => String::new(),
        Target::Ahead(times) => format!("ratio ≥ {times}x"),
        Target::Within(1.0, who) => format!("≤ {}", who.name()),
        Target::Within(times, who) => format!("≤ {times} × {}", who.name()),
        Target::Points(0.0) => "≥ best peer".to_owned(),
        Target::Points(points) => format!("≥ best peer − {points}"),
        Target::Reach(figure) if row.unit == Unit::HitRatio => format!("≥ {figure}%"),
        Target::Reach(0.0) => "0".to_owned(),
        Target::Reach(figure) => format!("≤ {}", show(figure, row.unit)),
    }
}

pub fn show(figure: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanos if figure.is_infinite() => "hangs".to_owned(),
        Unit::Nanos => scaled(figure, 1_000.0, &["ns", "µs", "ms", "s"]),
        Unit::Bytes => scaled(figure, 1_024.0, &["B", "KiB", "MiB", "GiB"]),
        Unit::Count => rounded(figure),
        Unit::Percent => format!("{}%", rounded(figure)),
        Unit::HitRatio => format!("{figure:.2}%"),
    }
}

fn scaled(figure: f64, step: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if figure >= step && !larger.is_empty() => {
            scaled(figure / step, step, larger)
        }
        _ => format!("{} {}", rounded(figure), units[0]),
    }
}

/// Whole numbers in full, and others to about three digits.
fn rounded(figure: f64) -> String {
    match figure {
        ..0.0 => format!("−{}", rounded(-figure)),
        _ if figure >= 100.0 || figure.fract() == 0.0 => with_commas(figure.round() as u64),
        10.0.. => format!("{figure:.1}"),
        1.0.. => format!("{figure:.2}"),
        _ => format!("{figure:.3}"),
    }
}
