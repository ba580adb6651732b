//! One connection to a single server, to Sentinel's master or to a Cluster.

use std::time::Duration;

use futures_util::future::try_join_all;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind,
    IntoConnectionInfo, Pipeline, RedisConnectionInfo, RedisResult, Value,
};

use super::url::{self, Host, Login, Settings, Topology};
use crate::tier::RedisError;

const SENTINEL_POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    /// Sends `stages` so that each takes effect before the next, and returns all their replies.
    /// The server's refusals are among the replies.
    ///
    /// One server keeps the order by itself, so that takes one round trip. In a Cluster each
    /// command goes alone, because a pipeline cannot span slots or follow one that is moving.
    pub async fn send(&mut self, stages: Vec<Vec<Cmd>>) -> RedisResult<Vec<Value>> {
        match self {
            Self::Single(connection) => {
                let mut pipeline = Pipeline::new();
                for command in stages.into_iter().flatten() {
                    pipeline.add_command(command);
                }
                let count = pipeline.len();
                connection.send_packed_commands(&pipeline, 0, count).await
            }
            Self::Cluster(connection) => {
                let mut replies = Vec::new();
                for stage in stages {
                    let sent = stage.iter().map(|command| {
                        let mut connection = connection.clone();
                        async move { connection.req_packed_command(command).await }
                    });
                    replies.extend(try_join_all(sent).await?);
                }
                Ok(replies)
            }
        }
    }
}

impl Settings {
    /// Refuses certificates that could never work, and readies rustls.
    pub(super) fn check_tls(&self) -> Result<(), RedisError> {
        if self.tls.is_some() {
            // rustls panics if a build has two providers and the program picked neither.
            #[allow(deprecated, reason = "a program that needs post-quantum TLS installs its own")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let client = self.client(&self.hosts[0], &self.login, self.database);
        client.map(drop).map_err(|_| url::bad("`ca`, `cert` and `key` must name PEM files"))
    }

    /// The server that takes writes now. For a Cluster it is only the first seed.
    pub(super) async fn find_master(&self) -> RedisResult<Host> {
        match &self.topology {
            Topology::Sentinel { master, login } => Ok(self.ask_sentinels(master, login).await?.1),
            Topology::Single | Topology::Cluster => Ok(self.hosts[0].clone()),
        }
    }

    /// Returns once Sentinel has replaced `current`. A deposed master goes on taking writes for a
    /// while, so its connection alone would not tell.
    pub(super) async fn master_replaced(&self, current: &Host) {
        let Topology::Sentinel { master, login } = &self.topology else {
            return std::future::pending().await;
        };
        let mut answer = self.ask_sentinels(master, login).await;
        while answer.as_ref().map_or(true, |(_, host)| host == current) {
            tokio::time::sleep(SENTINEL_POLL).await;
            answer = match answer {
                Ok((sentinel, _)) => self.ask_sentinel(sentinel, master).await,
                Err(_) => self.ask_sentinels(master, login).await,
            };
        }
    }

    pub async fn connect(&self, master: &Host) -> RedisResult<Connection> {
        if !matches!(self.topology, Topology::Cluster) {
            let connection = self.connect_to(master, &self.login, self.database).await;
            return connection.map(Connection::Single);
        }
        let seeds = self.hosts.iter().map(|host| self.info(host, &self.login, 0));
        let mut builder = ClusterClient::builder(seeds.collect::<RedisResult<Vec<_>>>()?)
            .tcp_settings(tcp_settings())
            .connection_timeout(self.connect_timeout())
            .retries(5)
            .min_retry_wait(1)
            .max_retry_wait(20);
        if let Some(certificates) = &self.tls {
            builder = builder.certs(certificates.clone());
        }
        let client = builder.build()?;
        let connection = within(self.connect_timeout() * 3, client.get_async_connection());
        connection.await.map(Connection::Cluster)
    }

    async fn ask_sentinels(
        &self,
        master: &str,
        login: &Login,
    ) -> RedisResult<(MultiplexedConnection, Host)> {
        let mut answer = Err((ErrorKind::EmptySentinelList, "no Sentinel").into());
        for host in &self.hosts {
            answer = match self.connect_to(host, login, 0).await {
                Ok(sentinel) => self.ask_sentinel(sentinel, master).await,
                Err(error) => Err(error),
            };
            if answer.is_ok() {
                break;
            }
        }
        answer
    }

    async fn ask_sentinel(
        &self,
        mut sentinel: MultiplexedConnection,
        master: &str,
    ) -> RedisResult<(MultiplexedConnection, Host)> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(master);
        match within(self.connect_timeout(), question.query_async(&mut sentinel)).await? {
            Some(host) => Ok((sentinel, host)),
            None => Err((
                ErrorKind::MasterNameNotFoundBySentinel,
                "Sentinel knows no master by the name in the URL",
            )
                .into()),
        }
    }

    async fn connect_to(
        &self,
        host: &Host,
        login: &Login,
        database: i64,
    ) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(self.connect_timeout()))
            .set_response_timeout(None);
        let client = self.client(host, login, database)?;
        client.get_multiplexed_async_connection_with_config(&config).await
    }

    fn client(&self, host: &Host, login: &Login, database: i64) -> RedisResult<Client> {
        let info = self.info(host, login, database)?;
        match &self.tls {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
    }

    fn info(&self, host: &Host, login: &Login, database: i64) -> RedisResult<ConnectionInfo> {
        let (host, port) = host.clone();
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let mut redis = RedisConnectionInfo::default().set_db(database);
        if let Some(user) = &login.user {
            redis = redis.set_username(user);
        }
        if let Some(password) = &login.password {
            redis = redis.set_password(password);
        }
        let info = address.into_connection_info()?;
        Ok(info.set_redis_settings(redis).set_tcp_settings(tcp_settings()))
    }
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.unwrap_or_else(|_| Err(timed_out()))
}

pub(super) fn timed_out() -> redis::RedisError {
    std::io::Error::from(std::io::ErrorKind::TimedOut).into()
}
