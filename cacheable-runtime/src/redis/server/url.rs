//! Reads the URL that holds all of a connection's settings.
//!
//! No error repeats any part of the URL, since a mistyped one can have its password anywhere.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::{ClientTlsConfig, TlsCertificates};

use crate::tier::RedisError;

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(250);

/// Has no `Debug`, because it holds passwords.
pub(crate) struct Settings {
    pub topology: Topology,
    pub hosts: Vec<Host>,
    pub login: Login,
    pub database: i64,
    pub tls: Option<TlsCertificates>,
    pub timeout: Duration,
}

pub(crate) enum Topology {
    Single,
    Sentinel { master: String, login: Login },
    Cluster,
}

pub(crate) type Host = (String, u16);

#[derive(Default)]
pub(crate) struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, RedisError> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (protocol, topology) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let mut query = Query::parse(query)?;

        let tls = match protocol {
            "redis" | "valkey" => None,
            "rediss" | "valkeys" => Some(certificates(&mut query)?),
            _ => return Err(bad_scheme()),
        };
        let (topology, database, default_port) = match topology {
            "" => (Topology::Single, path, 6379),
            "cluster" => (Topology::Cluster, path, 6379),
            "sentinel" => {
                let (master, database) = path.split_once('/').unwrap_or((path, ""));
                (sentinel(master, &mut query)?, database, 26379)
            }
            _ => return Err(bad_scheme()),
        };
        let settings = Self {
            topology,
            login: Login::parse(login)?,
            hosts: hosts
                .split(',')
                .map(|host| parse_host(host, default_port))
                .collect::<Result<_, _>>()?,
            database: parse_database(database)?,
            tls,
            timeout: timeout(&mut query)?,
        };
        query.finish()?;
        match settings.topology {
            Topology::Single if settings.hosts.len() > 1 => {
                Err(bad("several hosts need `redis+cluster://` or `redis+sentinel://`"))
            }
            Topology::Cluster if settings.database != 0 => {
                Err(bad("a Cluster has only database 0; remove the path"))
            }
            _ => Ok(settings),
        }
    }

    /// The hosts, for messages.
    pub fn address(&self) -> String {
        let hosts = self.hosts.iter();
        let hosts: Vec<_> = hosts.map(|(host, port)| format!("{host}:{port}")).collect();
        hosts.join(",")
    }

    pub fn passwords(&self) -> impl Iterator<Item = &String> {
        let sentinel = match &self.topology {
            Topology::Sentinel { login, .. } => login.password.as_ref(),
            Topology::Single | Topology::Cluster => None,
        };
        self.login.password.iter().chain(sentinel).filter(|password| !password.is_empty())
    }

    /// Connecting takes several round trips, and no call waits for it.
    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(1).max(self.timeout * 2)
    }
}

impl Login {
    fn parse(text: &str) -> Result<Self, RedisError> {
        if text.contains(['/', '?']) {
            return Err(bad("write `/`, `?` and `@` in a password as `%2F`, `%3F` and `%40`"));
        }
        let (user, password) = text.split_once(':').unwrap_or((text, ""));
        if !user.is_empty() && password.is_empty() {
            return Err(bad("write the login as `user:password@` or `:password@`"));
        }
        let given = |text: &str| (!text.is_empty()).then(|| unescape(text)).transpose();
        Ok(Self { user: given(user)?, password: given(password)? })
    }
}

/// The parameters that have not been used yet.
struct Query<'a>(Vec<(&'a str, String)>);

impl<'a> Query<'a> {
    fn parse(text: &'a str) -> Result<Self, RedisError> {
        let pairs = text.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok((name, unescape(value)?))
        });
        pairs.collect::<Result<_, _>>().map(Self)
    }

    fn take(&mut self, wanted: &str) -> Option<String> {
        let index = self.0.iter().position(|(name, _)| *name == wanted)?;
        Some(self.0.remove(index).1)
    }

    fn take_file(&mut self, name: &str) -> Result<Option<Vec<u8>>, RedisError> {
        let contents = self.take(name).map(std::fs::read).transpose();
        contents.map_err(|error| bad(&format!("cannot read the `{name}` file: {error}")))
    }

    fn finish(self) -> Result<(), RedisError> {
        if self.0.is_empty() {
            return Ok(());
        }
        Err(bad("unknown or repeated parameter; there are `timeout_ms`, with `rediss` also `ca`, \
             `cert` and `key`, and with `+sentinel` also `sentinel_user` and `sentinel_password`"))
    }
}

fn sentinel(master: &str, query: &mut Query) -> Result<Topology, RedisError> {
    if master.is_empty() {
        return Err(bad("name the master, as in `redis+sentinel://host:26379/mymaster`"));
    }
    Ok(Topology::Sentinel {
        master: unescape(master)?,
        login: Login {
            user: query.take("sentinel_user"),
            password: query.take("sentinel_password"),
        },
    })
}

fn certificates(query: &mut Query) -> Result<TlsCertificates, RedisError> {
    let client_tls = match (query.take_file("cert")?, query.take_file("key")?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => return Err(bad("give both `cert` and `key`, or neither")),
    };
    let root_cert = query.take_file("ca")?;
    let has_certificate =
        |pem: &Vec<u8>| String::from_utf8_lossy(pem).contains("BEGIN CERTIFICATE");
    if !root_cert.iter().all(has_certificate) {
        return Err(bad("`ca` must name a PEM file of certificates"));
    }
    Ok(TlsCertificates { client_tls, root_cert })
}

fn timeout(query: &mut Query) -> Result<Duration, RedisError> {
    match query.take("timeout_ms").map(|text| text.parse()) {
        None => Ok(DEFAULT_TIMEOUT),
        Some(Ok(millis @ 1..=60_000)) => Ok(Duration::from_millis(millis)),
        Some(_) => Err(bad("`timeout_ms` must be a number from 1 to 60000")),
    }
}

fn parse_host(text: &str, default_port: u16) -> Result<Host, RedisError> {
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) if !text.ends_with(']') => (name, port.parse().ok()),
        _ => (text, Some(default_port)),
    };
    let ipv6 = name.strip_prefix('[').and_then(|n| n.strip_suffix(']'));
    let valid = match ipv6 {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
            !name.is_empty() && name.chars().all(allowed)
        }
    };
    match port {
        Some(port @ 1..) if valid => Ok((ipv6.unwrap_or(name).to_owned(), port)),
        _ => Err(bad("write each host as `name`, `name:port` or `[::1]:port`")),
    }
}

fn parse_database(text: &str) -> Result<i64, RedisError> {
    match text.parse::<u32>() {
        Ok(number) => Ok(number.into()),
        Err(_) if text.is_empty() => Ok(0),
        Err(_) => Err(bad("the path must be a database number, such as `/0`")),
    }
}

fn unescape(text: &str) -> Result<String, RedisError> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into).map_err(|_| bad("a `%` escape is not UTF-8"))
}

fn bad_scheme() -> RedisError {
    bad("start it with `redis://`, `redis+sentinel://` or `redis+cluster://` (`rediss` for TLS)")
}

pub(super) fn bad(fix: &str) -> RedisError {
    RedisError::Setup(format!("bad Redis URL: {fix}"))
}
