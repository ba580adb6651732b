//! Redis as a second tier that many nodes share.
//!
//! A [`server`] is the connection, a [`namespace`] is one `Cache`'s share of it, and a [`method`]
//! is one method's. Only the last knows the types of keys and values; [`format`] has the bytes.

mod format;
mod method;
mod namespace;
mod server;

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use futures_channel::oneshot;

pub(crate) use self::method::Sharing;
pub use self::method::{SharedKey, SharedValue};
pub(crate) use self::namespace::Namespace;
pub use self::server::RedisCredentials;
use self::server::{Server, Settings};
use crate::tier::RedisError;

/// A Redis server, Sentinel group or Cluster, for [`CacheBuilder::redis`](crate::CacheBuilder::redis).
///
/// Clones, and every `Cache` that is given one, share one I/O thread and two connections to each
/// server. They serve sync callers and any async executor, and end when the last user is dropped.
/// Up to 16 Tokio runtimes each get one more connection, for reads.
#[derive(Clone)]
pub struct Redis(Arc<Started>);

struct Started {
    server: Arc<Server>,
    _stop: oneshot::Sender<()>,
}

impl Redis {
    /// Starts connecting in the background, so that a service can start while Redis is down.
    /// [`Cache::catch_up`](crate::Cache::catch_up) says whether that has worked.
    ///
    /// | Set-up | URL |
    /// |---|---|
    /// | One server | `redis://user:password@host:6379/0` |
    /// | Unix socket | `redis+unix:///run/redis.sock?user=user&pass=password&db=0` |
    /// | Sentinel | `redis+sentinel://user:password@host1:26379,host2:26379/master/0` |
    /// | Cluster | `redis+cluster://user:password@host1:6379,host2:6379` |
    /// | TLS | `rediss://`, `rediss+sentinel://` or `rediss+cluster://` |
    ///
    /// The login, ports and database are optional. The parameters are `db`, `timeout_ms` (250),
    /// the PEM files `ca`, `cert` and `key`, which are read again at each reconnect, and
    /// `sentinel_user` and `sentinel_password`.
    ///
    /// # Errors
    /// If the URL is not of these forms, or names a file that is not a certificate or key.
    pub fn open(url: &str) -> Result<Self, RedisError> {
        Self::builder(url).open()
    }

    /// Like [`Self::open`], with settings that a URL cannot hold.
    pub fn builder(url: &str) -> RedisBuilder {
        RedisBuilder(Settings::parse(url))
    }
}

/// Sets up a [`Redis`]; made by [`Redis::builder`].
#[must_use]
pub struct RedisBuilder(Result<Settings, RedisError>);

impl RedisBuilder {
    /// Calls `renew` before connecting and at each reconnect, to replace any of the URL's
    /// credentials with current ones.
    ///
    /// It runs on a thread of its own and may block. While it fails, panics or hangs, Redis is
    /// skipped and it is asked again. Its error is not shown anywhere, as it may hold a secret.
    ///
    /// ```no_run
    /// # use cacheable_runtime::Redis;
    /// let redis = Redis::builder("rediss://cache.internal")
    ///     .credentials(|credentials| {
    ///         let token = std::fs::read_to_string("/run/secrets/redis-token")?;
    ///         credentials.user("shop").password(token.trim());
    ///         Ok(())
    ///     })
    ///     .open()?;
    /// # Ok::<(), cacheable_runtime::RedisError>(())
    /// ```
    pub fn credentials<F>(mut self, renew: F) -> Self
    where
        F: Fn(&mut RedisCredentials) -> Result<(), Box<dyn Error + Send + Sync>>,
        F: Send + Sync + 'static,
    {
        if let Ok(settings) = &mut self.0 {
            settings.credentials.set_callback(Arc::new(renew));
        }
        self
    }

    /// Whether async callers on Tokio read on their own runtime, which is faster than through the
    /// I/O thread.
    ///
    /// Tokio reveals that a runtime has no I/O driver only by a panic. That is caught and fails no
    /// call, but the panic hook sees it. So this is on by default except under `panic = "abort"`,
    /// where it is safe to turn on if every runtime has I/O enabled.
    pub fn direct_reads(mut self, enabled: bool) -> Self {
        if let Ok(settings) = &mut self.0 {
            settings.direct_reads = enabled;
        }
        self
    }

    /// Starts connecting in the background.
    ///
    /// # Errors
    /// As for [`Redis::open`].
    pub fn open(self) -> Result<Redis, RedisError> {
        let (server, _stop) = Server::start(self.0?)?;
        Ok(Redis(Arc::new(Started { server, _stop })))
    }
}

impl fmt::Debug for RedisBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisBuilder").finish_non_exhaustive()
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.0.server.settings.address();
        f.debug_tuple("Redis").field(&address).finish()
    }
}
