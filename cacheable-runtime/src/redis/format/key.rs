//! A key as text: its JSON, respelled to read well in `redis-cli` and to hold no braces.

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::names::{push_escaped, push_visible};

const MAX_BYTES: usize = 64 * 1024;

/// How many of a key's strings and numbers are tried in other spellings.
const PARTS_TRIED: usize = 16;

/// The text of `key`, provided that no unequal key has the same.
pub(crate) fn encode<K>(key: &K) -> Result<String, &'static str>
where
    K: Serialize + DeserializeOwned + PartialEq,
{
    let json = serde_json::to_string(key).map_err(|_| "a key that JSON cannot express")?;
    if json.len() > MAX_BYTES {
        return Err("a key of over 64 KiB");
    }
    if !serde_json::from_str(&json).is_ok_and(|decoded: K| decoded == *key) {
        return Err("a key that does not decode back to an equal key");
    }
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '"' => text.push('\''),
            '{' => text.push('('),
            '}' => text.push(')'),
            '\'' | '(' | ')' => push_escaped(&mut text, c),
            _ => push_visible(&mut text, c),
        }
    }
    Ok(text)
}

pub(crate) fn decode<K: DeserializeOwned>(text: &str) -> Option<K> {
    let respelled = text.chars().map(|c| match c {
        '\'' => '"',
        '(' => '{',
        ')' => '}',
        _ => c,
    });
    let respelled: String = respelled.collect();
    serde_json::from_str(&percent_decode_str(&respelled).decode_utf8().ok()?).ok()
}

/// Whether an equal key with different text exists; a write to one would miss the other's entry.
///
/// No test can settle that for any `Eq`. This one respells each part of the key in the ways that
/// an `Eq` tends to overlook: case, padding, a trailing slash or zero, or the whole field.
pub(crate) fn has_other_spellings<K>(key: &K) -> bool
where
    K: Serialize + DeserializeOwned + PartialEq,
{
    let Ok(json) = serde_json::to_string(key) else {
        return false;
    };
    parts(&json).take(PARTS_TRIED).any(|(start, end)| {
        let part = &json[start..end];
        respellings(part).iter().filter(|s| *s != part).any(|part| {
            let respelled = [&json[..start], part, &json[end..]].concat();
            serde_json::from_str(&respelled).is_ok_and(|other: K| {
                other == *key && serde_json::to_string(&other).is_ok_and(|text| text != json)
            })
        })
    })
}

fn respellings(part: &str) -> Vec<String> {
    let Ok(text) = serde_json::from_str::<String>(part) else {
        let other = match part {
            "true" => "false",
            "false" => "true",
            "0" => "1",
            _ => "0",
        };
        return vec![other.into()];
    };
    let texts = [
        text.to_ascii_lowercase(),
        text.to_ascii_uppercase(),
        text.to_lowercase(),
        text.to_uppercase(),
        format!("{text} "),
        format!("{text}/"),
        format!("{text}0"),
    ];
    texts.iter().filter_map(|text| serde_json::to_string(text).ok()).collect()
}

/// The byte ranges of the strings, numbers and words in `json`, field names aside.
fn parts(json: &str) -> impl Iterator<Item = (usize, usize)> {
    let bytes = json.as_bytes();
    let is_punctuation = |byte: &u8| b"[]{},:".contains(byte);
    let mut end = 0;
    let all = std::iter::from_fn(move || {
        let start = end + bytes.get(end..)?.iter().position(|b| !is_punctuation(b))?;
        end = start + 1;
        if bytes[start] == b'"' {
            while *bytes.get(end)? != b'"' {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            end += 1;
        } else {
            end += bytes[end..].iter().take_while(|b| !is_punctuation(b)).count();
        }
        Some((start, end))
    });
    all.filter(move |&(_, end)| bytes.get(end) != Some(&b':'))
}
