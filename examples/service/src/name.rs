//! The rule for names and logins.

use crate::error::{Error, Result};

/// PostgreSQL answers a NUL with an error, which could trip the breaker. Another program may have
/// stored any other name.
pub fn can_exist(name: &str) -> bool {
    !name.contains('\0')
}

pub fn check(name: &str) -> Result<()> {
    let rule = Error::Invalid("a name must be 1 to 100 bytes, without control characters");
    let is_valid = (1..=100).contains(&name.len()) && !name.contains(char::is_control);
    is_valid.then_some(()).ok_or(rule)
}
