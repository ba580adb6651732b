//! The names of Redis keys. Users' text cannot forge a separator or a Cluster hash tag.

use std::fmt::Write;

/// Makes a namespace or a method's name safe to join with others.
pub(crate) fn escape(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for c in name.chars() {
        match c {
            ':' | '#' | '{' | '}' => push_escaped(&mut escaped, c),
            _ => push_visible(&mut escaped, c),
        }
    }
    escaped
}

/// Pushes `c`, escaped if it could be mistaken for an escape or could break a line.
pub(super) fn push_visible(text: &mut String, c: char) {
    if c == '%' || c == ' ' || c.is_ascii_control() {
        push_escaped(text, c);
    } else {
        text.push(c);
    }
}

pub(super) fn push_escaped(text: &mut String, ascii: char) {
    let _ = write!(text, "%{:02X}", ascii as u8);
}

pub(crate) fn entry(namespace: &str, method: &str, key: &str) -> String {
    [namespace, ":", method, ":", key].concat()
}

pub(crate) fn generation(namespace: &str, method: &str) -> String {
    format!("{namespace}:{method}#generation")
}

/// The lease to refresh the entry that has this token.
pub(crate) fn refresh(namespace: &str, method: &str, token: u64) -> String {
    format!("{namespace}:{method}#refresh:{token:016x}")
}

/// One piece of a shared guard. `bound` is the text of the key parts that it was built under.
pub(crate) fn guard(namespace: &str, method: &str, bound: &str, piece: usize) -> String {
    format!("{namespace}:{method}#guard:{piece}:{bound}")
}

/// Every namespace's stream has the same hash tag, so that one command can wait on them all.
pub(crate) fn stream(namespace: &str) -> String {
    format!("{namespace}:#writes{{cacheable}}")
}

/// Holds the id of the stream's last message, so that a read can fetch that along with its entries.
pub(crate) fn head(namespace: &str) -> String {
    format!("{namespace}:#head{{cacheable}}")
}

/// Lasts for as long as some write is in doubt.
pub(crate) fn doubt(namespace: &str) -> String {
    format!("{namespace}:#doubt{{cacheable}}")
}

/// The lease to read the feed for the whole fleet.
pub(crate) fn reader(namespace: &str) -> String {
    format!("{namespace}:#reader")
}
