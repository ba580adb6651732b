//! Duration literals. `humantime` reads them; what it would misread is refused first.

use std::time::Duration;

const EXAMPLES: &str = r#"write it like "30s", "5m", "1h 30m" or "250ms""#;

pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    match text.strip_prefix(['P', 'p']) {
        Some(rest) => from_iso_8601(&rest.to_lowercase()).map_or_else(
            || Err(format!(r#""{text}" is not an ISO 8601 duration of fixed length; write it like "PT11M" or "P1DT12H", without years or months"#)),
            |units| with_units(&units),
        ),
        None => with_units(text),
    }
}

/// Respells what follows the `P`: `1dt2h30m` is `1d2h30m`. Months, the `m` before the `t`, vary.
fn from_iso_8601(text: &str) -> Option<String> {
    let (days, time) = text.split_once('t').unwrap_or((text, ""));
    let has_only = |part: &str, units: &str| {
        part.split_inclusive(char::is_alphabetic).all(|amount| {
            let number = amount.strip_suffix(|unit| units.contains(unit));
            number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
        })
    };
    let units = format!("{days}{time}").replace(',', ".");
    (has_only(days, "wd") && has_only(time, "hms") && !units.is_empty()).then_some(units)
}

fn with_units(text: &str) -> Result<Duration, String> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let words: Vec<_> = text.split_whitespace().collect();
    if text.is_empty() {
        return Err(format!("this duration is empty; {EXAMPLES}"));
    }
    if text.starts_with('-') {
        return Err("a duration cannot be negative; remove the `-`".into());
    }
    if text.chars().all(is_numeric) && text != "0" {
        return Err(format!(
            r#""{text}" has no unit; write "{text}s" for seconds or "{text}m" for minutes"#
        ));
    }
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(
            r#"`M` could be minutes or months; write "m" for minutes, or count in days with "d""#
                .into(),
        );
    }
    if words.windows(2).any(|pair| pair[0].ends_with(is_numeric) && pair[1].starts_with(is_numeric))
    {
        return Err(format!(r#""{text}" has a number without a unit; {EXAMPLES}"#));
    }
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration.as_nanos() < u128::from(u64::MAX / 2) => Ok(duration),
        Ok(_) | Err(humantime::DurationError::NumberOverflow) => {
            Err(r#"this duration overflows; keep it under 292 years, or write `ttl = "never"`"#
                .into())
        }
        Err(_) => Err(format!(r#""{text}" is not a duration; {EXAMPLES}"#)),
    }
}
