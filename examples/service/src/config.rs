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
    pub caching: Caching,
    pub ttl: Duration,
    pub guard_period: Duration,
}

#[derive(PartialEq)]
pub enum Caching {
    On,
    Off,
    /// Each hit is checked against the database.
    Audit,
}

impl Config {
    pub fn from_env() -> Result<Self> {
        let listen = variable_or("LISTEN", "127.0.0.1:3000")?
            .parse()
            .context("LISTEN must be an IP address and a port, such as 127.0.0.1:3000")?;
        Ok(Self {
            listen,
            database_url: variable_or("DATABASE_URL", "sqlite://shop.db?mode=rwc")?,
            redis_url: variable("REDIS_URL")?,
            caching: match variable_or("CACHE", "on")?.as_str() {
                "on" => Caching::On,
                "off" => Caching::Off,
                "audit" => Caching::Audit,
                other => bail!("CACHE must be on, off or audit, not {other:?}"),
            },
            ttl: seconds_or("CACHE_TTL", "60")?,
            guard_period: seconds_or("GUARD_PERIOD", "60")?,
        })
    }

    pub fn is_sqlite(&self) -> bool {
        self.database_url.starts_with("sqlite:")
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

fn seconds_or(name: &str, default: &str) -> Result<Duration> {
    let seconds: NonZeroU32 = variable_or(name, default)?
        .parse()
        .with_context(|| format!("{name} must be a number of seconds above zero, such as 60"))?;
    Ok(Duration::from_secs(seconds.get().into()))
}
