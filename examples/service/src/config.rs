//! The settings, from the environment. They have no `Debug`, because the URLs may hold passwords.

use std::env::{self, VarError};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, bail};

pub struct Config {
    pub listen: SocketAddr,
    pub database_url: String,
    pub redis_url: Option<String>,
    pub caching: bool,
    pub ttl: Duration,
}

impl Config {
    pub fn from_env() -> Result<Self> {
        let listen = variable_or("LISTEN", "127.0.0.1:3000")?
            .parse()
            .context("LISTEN must be an IP address and a port, such as 127.0.0.1:3000")?;
        let ttl: NonZeroU32 = variable_or("CACHE_TTL", "60")?
            .parse()
            .context("CACHE_TTL must be a number of seconds above zero, such as 60")?;
        Ok(Self {
            listen,
            database_url: variable_or("DATABASE_URL", "sqlite://shop.db?mode=rwc")?,
            redis_url: variable("REDIS_URL")?,
            caching: match variable_or("CACHE", "on")?.as_str() {
                "on" => true,
                "off" => false,
                other => bail!("CACHE must be on or off, not {other:?}"),
            },
            ttl: Duration::from_secs(ttl.get().into()),
        })
    }
}

fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} must be UTF-8"),
    }
}

fn variable_or(name: &str, default: &str) -> Result<String> {
    Ok(variable(name)?.unwrap_or_else(|| default.to_owned()))
}
