//! Asks Sentinel which server is the master.
//!
//! The `redis` crate's Sentinel client cannot do this job. Its timeouts are fixed, and for each
//! answer it opens a connection to the master and sends `ROLE` or `INFO`, which the documented
//! ACL does not allow.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, RedisResult};

use super::connection::{self, untimed, within};
use super::url::{Host, Settings, Topology};

const POLL_EVERY: Duration = Duration::from_secs(1);

/// The master, and the Sentinel that named it.
type Answer = RedisResult<(MultiplexedConnection, Host)>;

impl Settings {
    /// The server that takes writes now. For a Cluster it is only the first seed.
    pub(super) async fn find_master(&self) -> RedisResult<Host> {
        match &self.topology {
            Topology::Sentinel { master } => Ok(self.ask_sentinels(master).await?.1),
            Topology::Single | Topology::Cluster => Ok(self.hosts[0].clone()),
        }
    }

    /// Returns once Sentinel has replaced `current`. A deposed master goes on taking writes for a
    /// while, so its connection alone would not tell.
    pub(super) async fn master_replaced(&self, current: &Host) {
        let Topology::Sentinel { master } = &self.topology else {
            return std::future::pending().await;
        };
        let mut answer = self.ask_sentinels(master).await;
        while answer.as_ref().map_or(true, |(_, host)| host == current) {
            tokio::time::sleep(POLL_EVERY).await;
            answer = match answer {
                Ok((sentinel, _)) => self.ask_sentinel(sentinel, master).await,
                Err(_) => self.ask_sentinels(master).await,
            };
        }
    }

    /// A server that Redis has named, reached as the URL's are.
    pub(super) fn host(&self, host: String, port: u16) -> Host {
        match self.is_tls() {
            true => Host::TcpTls { host, port, insecure: false, tls_params: None },
            false => Host::Tcp(host, port),
        }
    }

    async fn ask_sentinels(&self, master: &str) -> Answer {
        let credentials = self.credentials.recent(self.connect_timeout()).await?;
        let mut answer = Err((ErrorKind::EmptySentinelList, "no Sentinel").into());
        for host in &self.hosts {
            let info = connection::info(host, &credentials.sentinel_login, 0)?;
            let client = connection::client(info, &credentials)?;
            answer =
                match within(self.connect_timeout(), connection::open(&client, untimed())).await {
                    Ok(sentinel) => self.ask_sentinel(sentinel, master).await,
                    Err(error) => Err(error),
                };
            if answer.is_ok() {
                break;
            }
        }
        answer
    }

    async fn ask_sentinel(&self, mut sentinel: MultiplexedConnection, master: &str) -> Answer {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(master);
        match within(self.connect_timeout(), question.query_async(&mut sentinel)).await? {
            Some((host, port)) => Ok((sentinel, self.host(host, port))),
            None => Err((
                ErrorKind::MasterNameNotFoundBySentinel,
                "Sentinel knows no master by the name in the URL",
            )
                .into()),
        }
    }
}
