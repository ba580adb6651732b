//! A key as text: its JSON, respelled to read well in `redis-cli` and to hold no braces.

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::names::{push_escaped, push_visible};

const MAX_BYTES: usize = 64 * 1024;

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

/// How many strings its JSON has, apart from the names of fields.
pub(crate) fn texts_in(key: &impl Serialize) -> Option<usize> {
    fn count(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(fields) => fields.values().map(count).sum(),
            other => other.is_string().into(),
        }
    }
    serde_json::to_value(key).ok().as_ref().map(count)
}
