//! The rule for names and logins.

use crate::error::{Error, Result};

/// PostgreSQL answers a NUL with an error, so an unchecked name could trip the breaker.
pub fn is_valid(name: &str) -> bool {
    (1..=100).contains(&name.len()) && !name.contains(char::is_control)
}

pub fn check(name: &str) -> Result<()> {
    let rule = Error::Invalid("a name must be 1 to 100 bytes, without control characters");
    is_valid(name).then_some(()).ok_or(rule)
}
