//! Where the server is and how to log in, from a URL.

use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::Url;

use super::tls;
use crate::problem::{Problem, ProblemKind, Result};

pub(crate) struct Address {
    /// A name, an IP address, or the folder of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: Option<String>,
    pub(super) database: String,
    pub(super) options: String,
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(super) requires_tls: bool,
}

/// No part of the URL goes into the message: in a malformed one, any part may be the password.
pub(super) fn invalid(why: impl fmt::Display) -> Problem {
    Problem::new(ProblemKind::Url, format!("the feed's URL is not valid: {why}"))
}

fn decode(part: &str) -> Result<String> {
    Ok(percent_decode_str(part).decode_utf8().map_err(invalid)?.into_owned())
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        const FORM: &str = "write `postgres://user:password@host:port/database`, with one host, \
                            and percent-encode any of `@/?#` in the password";
        let url = Url::parse(url).map_err(|_| invalid(FORM))?;
        let is_cut_short = url.path().contains('@') || url.fragment().is_some();
        let host = url.host_str().unwrap_or("localhost");
        if !matches!(url.scheme(), "postgres" | "postgresql") || is_cut_short || host.contains(',')
        {
            return Err(invalid(FORM));
        }
        let mut this = Self {
            host: decode(host.trim_matches(['[', ']']))?,
            port: url.port().unwrap_or(5432),
            user: decode(url.username())?,
            password: url.password().map(decode).transpose()?,
            database: decode(url.path().trim_start_matches('/'))?,
            options: String::new(),
            tls: None,
            requires_tls: false,
        };
        let mut tls = tls::Options::default();
        // Not `query_pairs`, which takes the `+` in a password for a space.
        for pair in url.query().unwrap_or_default().split_terminator('&') {
            let (name, value) = pair.split_once('=').ok_or_else(|| invalid(FORM))?;
            this.set(name, decode(value)?, &mut tls)?;
        }
        if this.user.is_empty() {
            return Err(invalid(format_args!("it names no user; {FORM}")));
        }
        this.requires_tls = tls.is_required();
        this.tls = tls.config()?;
        Ok(this)
    }

    fn set(&mut self, name: &str, value: String, tls: &mut tls::Options) -> Result<()> {
        match name {
            "host" => self.host = value,
            "port" => self.port = value.parse().map_err(|_| invalid("`port` is not a number"))?,
            "user" => self.user = value,
            "password" => self.password = Some(value),
            "dbname" => self.database = value,
            "options" => self.options = value,
            "sslmode" => tls.mode = Some(value.parse()?),
            "sslrootcert" => tls.roots = Some(value),
            "sslcert" => tls.certificate = Some(value),
            "sslkey" => tls.key = Some(value),
            "channel_binding" if value == "require" => {
                return Err(invalid("channel binding is not supported; use `sslmode=verify-full`"));
            }
            // The feed has its own, but may share a URL with the application.
            "application_name" | "channel_binding" | "connect_timeout" => {}
            // Ignoring one could ignore a misspelt `sslmode`.
            _ => {
                return Err(invalid(
                    "it has a parameter other than `host`, `port`, `user`, `password`, `dbname`, \
                     `options`, `sslmode`, `sslrootcert`, `sslcert` and `sslkey`",
                ));
            }
        }
        Ok(())
    }
}
