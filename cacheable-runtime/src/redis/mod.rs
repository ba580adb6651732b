//! Redis as a second tier that many nodes share.
//!
//! A [`server`] is the connection, a [`namespace`] is one `Cache`'s share of it, and a [`method`]
//! is one method's. Only the last knows the types of keys and values; [`format`] has the bytes.

mod format;
mod method;
mod namespace;
mod server;

use std::fmt;
use std::sync::Arc;

use futures_channel::oneshot;

pub(crate) use self::method::Sharing;
pub use self::method::{SharedKey, SharedValue};
pub(crate) use self::namespace::Namespace;
use self::server::Server;
use crate::tier::RedisError;

/// A Redis server, Sentinel group or Cluster, for [`CacheBuilder::redis`](crate::CacheBuilder::redis).
///
/// Clones, and every `Cache` that is given one, share one I/O thread and two connections to each
/// server. They serve sync callers and any async executor, and end when the last user is dropped.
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
    /// | Sentinel | `redis+sentinel://user:password@host1:26379,host2:26379/master/0` |
    /// | Cluster | `redis+cluster://user:password@host1:6379,host2:6379` |
    /// | TLS | `rediss://`, `rediss+sentinel://` or `rediss+cluster://` |
    ///
    /// The login, ports and database are optional. The parameters are `timeout_ms` (250), the PEM
    /// files `ca`, `cert` and `key`, and `sentinel_user` and `sentinel_password`.
    ///
    /// # Errors
    /// If the URL is not of these forms, or names a file that is not a certificate or key.
    pub fn open(url: &str) -> Result<Self, RedisError> {
        let (server, _stop) = Server::start(url)?;
        Ok(Self(Arc::new(Started { server, _stop })))
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.0.server.settings.address();
        f.debug_tuple("Redis").field(&address).finish()
    }
}
