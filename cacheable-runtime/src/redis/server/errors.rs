//! Turns the `redis` crate's errors into ones that name a fix and hold no password.

use std::io;

use redis::ErrorKind;

use super::url::Settings;
use crate::tier::RedisError;

pub(super) const IS_A_CLUSTER: &str = "this server is a node of a Cluster; start the URL with \
    `redis+cluster://` (`rediss+cluster://` for TLS)";

const IS_NO_CLUSTER: &str = "this server is not in a Cluster; remove `+cluster` from the URL";

const SETUP: &str = "set-up";

/// A failure that [`explain`] passes on as [`RedisError::Setup`].
pub(super) fn setup(fix: impl Into<String>) -> redis::RedisError {
    (ErrorKind::InvalidClientConfig, SETUP, fix.into()).into()
}

pub(super) fn timed_out() -> redis::RedisError {
    io::Error::from(io::ErrorKind::TimedOut).into()
}

pub(super) fn explain(error: &redis::RedisError, settings: &Settings) -> RedisError {
    let (text, address) = (error.to_string(), settings.address());
    let mentions = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    let fix = match error.detail() {
        Some(fix) if text.starts_with(SETUP) => Some(fix),
        _ if mentions(&["not allowed in cluster mode"]) => Some(IS_A_CLUSTER),
        _ if mentions(&["cluster support disabled"]) => Some(IS_NO_CLUSTER),
        _ => None,
    };
    if let Some(fix) = fix {
        return RedisError::Setup(format!("cannot use Redis at {address}: {fix}"));
    }

    // A server that does not know a command repeats its arguments, and may cut them short.
    let mut cause = text.split(", with args beginning").next().unwrap_or_default().to_owned();
    for password in settings.credentials.passwords() {
        cause = cause.replace(&password, "***");
    }
    let about_login = error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM"))
        || mentions(&["NOAUTH", "WRONGPASS", "AuthenticationFailed"])
        || mentions(&["ACL failure", "The user executing"]);
    if about_login {
        return RedisError::Denied(format!("{address}: {cause}"));
    }
    let hint = if mentions(&["peer certificate", "fatal alert"]) {
        "; check the certificates"
    } else if settings.is_tls() && error.is_connection_dropped() && !error.is_connection_refusal() {
        // Under TLS 1.3 a refused client certificate can show as no more than this.
        "; if this goes on, check the client certificate"
    } else {
        ""
    };
    RedisError::Unavailable(format!("{address}: {cause}{hint}"))
}
