//! Reads the URL that holds a connection's settings.
//!
//! The `redis` crate parses one server's URL, so a list of hosts is cut into one URL for each. No
//! error repeats any part of the URL, since a mistyped one can have its password anywhere; that is
//! why the crate's own errors are not passed on.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, parse_redis_url};

use super::credentials::{CredentialSource, Login, PemFiles};
use crate::tier::RedisError;

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(250);

/// A password may hold these as they are, but a URL parser would drop them or stop at them.
const LOST_IN_PARSING: &AsciiSet = &CONTROLS.add(b'#');

/// Has no `Debug`, because it holds passwords.
pub(crate) struct Settings {
    pub topology: Topology,
    pub hosts: Vec<Host>,
    pub credentials: CredentialSource,
    pub database: i64,
    pub timeout: Duration,
    pub direct_reads: bool,
}

pub(crate) enum Topology {
    Single,
    Sentinel { master: String },
    Cluster,
}

pub(crate) type Host = ConnectionAddr;

impl Settings {
    pub fn parse(url: &str) -> Result<Self, RedisError> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (topology, servers, mut query) = match scheme {
            "unix" | "redis+unix" | "valkey+unix" => unix_socket(url)?,
            _ => tcp_servers(scheme, rest)?,
        };
        let redis = servers[0].redis_settings();
        let login = Login {
            user: redis.username().map(Into::into),
            password: redis.password().map(Into::into),
        };
        let sentinel_login = match topology {
            Topology::Sentinel { .. } => Login {
                user: query.take("sentinel_user"),
                password: query.take("sentinel_password"),
            },
            Topology::Single | Topology::Cluster => Login::default(),
        };
        let files = match servers[0].addr() {
            Host::TcpTls { .. } => pem_files(&mut query)?,
            _ => PemFiles::default(),
        };
        let settings = Self {
            topology,
            hosts: servers.iter().map(|server| server.addr().clone()).collect(),
            credentials: CredentialSource::new(login, sentinel_login, files),
            database: redis.db(),
            timeout: timeout(&mut query)?,
            direct_reads: cfg!(panic = "unwind"),
        };
        query.finish()?;
        match settings.topology {
            _ if settings.database < 0 => Err(bad_database()),
            Topology::Single if settings.hosts.len() > 1 => {
                Err(bad("several hosts need `redis+cluster://` or `redis+sentinel://`"))
            }
            Topology::Cluster if settings.database != 0 => {
                Err(bad("a Cluster has only database 0; remove the path or `db`"))
            }
            _ => Ok(settings),
        }
    }

    /// The hosts, for messages.
    pub fn address(&self) -> String {
        let hosts = self.hosts.iter().map(|host| match host {
            // A mistyped `?` makes the password a part of the path.
            Host::Unix(_) => "Unix socket".into(),
            _ => host.to_string(),
        });
        Vec::from_iter(hosts).join(",")
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.hosts[0], Host::TcpTls { .. })
    }

    /// Connecting takes several round trips, and no call waits for it.
    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(1).max(self.timeout * 2)
    }
}

type Parts<'a> = (Topology, Vec<ConnectionInfo>, Query<'a>);

fn unix_socket(url: &str) -> Result<Parts<'_>, RedisError> {
    let mut query = Query::parse(url.split_once('?').unwrap_or_default().1)?;
    for read_by_the_crate in ["db", "user", "pass"] {
        query.take(read_by_the_crate);
    }
    match url.into_connection_info() {
        Ok(server) if !url.contains('#') => Ok((Topology::Single, vec![server], query)),
        _ => Err(bad("write a Unix socket as `redis+unix:///path?user=name&pass=password&db=0`, \
             with `#` as `%23`")),
    }
}

fn tcp_servers<'a>(scheme: &str, rest: &'a str) -> Result<Parts<'a>, RedisError> {
    let (protocol, topology) = scheme.split_once('+').unwrap_or((scheme, ""));
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut query = Query::parse(query)?;

    let (topology, database, default_port) = match topology {
        _ if !["redis", "rediss", "valkey", "valkeys"].contains(&protocol) => Err(bad_scheme())?,
        "" => (Topology::Single, path, 6379),
        "cluster" => (Topology::Cluster, path, 6379),
        "sentinel" => match path.split_once('/').unwrap_or((path, "")) {
            ("", _) => Err(bad("name the master, as in `redis+sentinel://host:26379/mymaster`"))?,
            (master, database) => {
                (Topology::Sentinel { master: unescape(master)? }, database, 26379)
            }
        },
        _ => Err(bad_scheme())?,
    };
    // The crate takes `db` only for a Unix socket.
    let database = match database {
        "" => query.take("db").unwrap_or_default(),
        _ => database.to_owned(),
    };
    check_login(login)?;
    let start = format!("{protocol}://{}@", utf8_percent_encode(login, LOST_IN_PARSING));
    let servers = hosts.split(',').map(|host| tcp_server(&start, host, default_port, &database));
    Ok((topology, servers.collect::<Result<_, _>>()?, query))
}

fn tcp_server(
    start: &str,
    host: &str,
    default_port: u16,
    database: &str,
) -> Result<ConnectionInfo, RedisError> {
    let bad_host = || bad("write each host as `name`, `name:port` or `[::1]:port`");
    // A host appears in messages, so it must not be a mistyped login.
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    let url = parse_redis_url(&format!("{start}{host}"));
    let mut url = url.filter(|url| is_plain && url.port() != Some(0)).ok_or_else(bad_host)?;
    // The crate refuses the wildcard addresses, which as a destination mean this machine.
    match url.host_str() {
        Some("0.0.0.0") => _ = url.set_host(Some("127.0.0.1")),
        Some("[::]") => _ = url.set_host(Some("[::1]")),
        _ => {}
    }
    url.set_port(url.port().or(Some(default_port))).map_err(|()| bad_host())?;
    url.set_path(&format!("/{database}"));
    url.into_connection_info().map_err(|_| bad_database())
}

/// Catches mistakes that would send a password as a user's name, or cut it short.
fn check_login(text: &str) -> Result<(), RedisError> {
    if text.contains(['/', '?']) {
        return Err(bad("write `/`, `?` and `@` in a password as `%2F`, `%3F` and `%40`"));
    }
    let (user, password) = text.split_once(':').unwrap_or((text, ""));
    if !user.is_empty() && password.is_empty() {
        return Err(bad("write the login as `user:password@` or `:password@`"));
    }
    unescape(text).map(drop)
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

    fn finish(self) -> Result<(), RedisError> {
        if self.0.is_empty() {
            return Ok(());
        }
        Err(bad("unknown or repeated parameter; there are `db` and `timeout_ms`, with `rediss` \
             also `ca`, `cert` and `key`, with `+sentinel` also `sentinel_user` and \
             `sentinel_password`, and with `+unix` also `user` and `pass`"))
    }
}

fn pem_files(query: &mut Query) -> Result<PemFiles, RedisError> {
    // They are read again later, perhaps from another working directory.
    let mut path = |name| {
        let path = PathBuf::from(query.take(name)?);
        Some(std::path::absolute(&path).unwrap_or(path))
    };
    let client = match (path("cert"), path("key")) {
        (Some(cert), Some(key)) => Some((cert, key)),
        (None, None) => None,
        _ => return Err(bad("give both `cert` and `key`, or neither")),
    };
    Ok(PemFiles { ca: path("ca"), client })
}

fn timeout(query: &mut Query) -> Result<Duration, RedisError> {
    match query.take("timeout_ms").map(|text| text.parse()) {
        None => Ok(DEFAULT_TIMEOUT),
        Some(Ok(millis @ 1..=60_000)) => Ok(Duration::from_millis(millis)),
        Some(_) => Err(bad("`timeout_ms` must be a number from 1 to 60000")),
    }
}

fn unescape(text: &str) -> Result<String, RedisError> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into).map_err(|_| bad("a `%` escape is not UTF-8"))
}

fn bad_scheme() -> RedisError {
    bad("start it with `redis://`, `redis+sentinel://` or `redis+cluster://` (`rediss` for TLS), \
         or with `redis+unix://`")
}

fn bad_database() -> RedisError {
    bad("the path or `db` must be a database number, such as `/0`")
}

pub(super) fn bad(fix: &str) -> RedisError {
    RedisError::Setup(format!("bad Redis URL: {fix}"))
}
