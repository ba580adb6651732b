//! One connection to a single server, to Sentinel's master or to a Cluster.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, IntoConnectionInfo, Pipeline,
    RedisConnectionInfo, RedisResult, Value, cmd,
};

use super::credentials::{Login, RedisCredentials};
use super::errors;
use super::url::{self, Host, Settings, Topology};
use crate::tier::RedisError;

/// More than the turns on the I/O thread that a command and its reply need.
const STEPS_OF_A_DEADLINE: u32 = 8;

const NOT_PEM: &str = "`ca`, `cert` and `key` must be PEM files";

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
                let commands = stages.into_iter().flatten();
                send_together(connection, commands).await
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

    /// Makes sure that a single server answers, and is not one node of a Cluster. A Cluster's
    /// masters have all answered by the time it is connected.
    pub(super) async fn check(&mut self) -> RedisResult<()> {
        let Self::Single(connection) = self else {
            return Ok(());
        };
        // `HELLO` tells the server's mode, and needs no permission.
        let replies = send_together(connection, [cmd("PING"), cmd("HELLO")]).await?;
        let mut replies = replies.into_iter();
        replies.next().map(Value::extract_error).transpose()?;
        let about: Option<HashMap<String, Value>> =
            replies.next().and_then(|about| redis::from_redis_value(about).ok());
        let cluster = Value::BulkString("cluster".into());
        if about.is_none_or(|about| about.get("mode") != Some(&cluster)) {
            return Ok(());
        }
        // A proxy that calls itself a Cluster will do, if it takes keys of different slots.
        match connection.send_packed_command(cmd("MGET").arg("a").arg("b")).await? {
            Value::ServerError(_) => Err(errors::setup(errors::IS_A_CLUSTER)),
            _ => Ok(()),
        }
    }
}

impl Settings {
    /// Refuses certificates that could never work, and readies rustls.
    pub(super) fn check_tls(&self) -> Result<(), RedisError> {
        if self.is_tls() {
            // rustls panics if a build has two providers and the program picked neither.
            #[allow(deprecated, reason = "a program that needs post-quantum TLS installs its own")]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        let credentials = self.credentials.of_url().map_err(|fix| url::bad(&fix))?;
        self.client(&self.hosts[0], &credentials).map(drop).map_err(|_| url::bad(NOT_PEM))
    }

    pub async fn connect(&self, master: &Host) -> RedisResult<Connection> {
        let credentials = self.credentials.recent(self.connect_timeout()).await?;
        if let Topology::Cluster = self.topology {
            return self.connect_to_cluster(&credentials).await.map(Connection::Cluster);
        }
        let client = self.client(master, &credentials)?;
        within(self.connect_timeout(), open(&client, untimed())).await.map(Connection::Single)
    }

    /// For a server that holds data, as opposed to a Sentinel.
    pub(super) fn client(
        &self,
        host: &Host,
        credentials: &RedisCredentials,
    ) -> RedisResult<Client> {
        client(info(host, &credentials.login, self.database)?, credentials)
    }
}

pub(super) fn client(info: ConnectionInfo, credentials: &RedisCredentials) -> RedisResult<Client> {
    let Host::TcpTls { .. } = info.addr() else {
        return Client::open(info);
    };
    // The parser's own error can quote a line of a private key.
    Client::build_with_tls(info, credentials.certificates()).map_err(|_| errors::setup(NOT_PEM))
}

pub(super) fn info(host: &Host, login: &Login, database: i64) -> RedisResult<ConnectionInfo> {
    let mut redis = RedisConnectionInfo::default().set_db(database);
    if let Some(user) = &login.user {
        redis = redis.set_username(user);
    }
    if let Some(password) = &login.password {
        redis = redis.set_password(password);
    }
    let info = host.clone().into_connection_info()?;
    Ok(info.set_redis_settings(redis).set_tcp_settings(tcp_settings()))
}

pub(super) fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// Deadlines are kept on the I/O thread, so that a connection needs no timer.
pub(super) fn untimed() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None)
}

pub(super) async fn open(
    client: &Client,
    config: AsyncConnectionConfig,
) -> RedisResult<MultiplexedConnection> {
    client.get_multiplexed_async_connection_with_config(&config).await
}

pub(super) async fn send_together(
    connection: &mut MultiplexedConnection,
    commands: impl IntoIterator<Item = Cmd>,
) -> RedisResult<Vec<Value>> {
    let commands = commands.into_iter();
    let mut pipeline = Pipeline::with_capacity(commands.size_hint().0);
    for command in commands {
        pipeline.add_command(command);
    }
    connection.send_packed_commands(&pipeline, 0, pipeline.len()).await
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    wait_for(limit, work).await.unwrap_or_else(|| Err(errors::timed_out()))
}

/// Waits in steps, so that a spell in which this thread is busy uses up one step and not all of
/// `limit`. Otherwise Redis would be blamed for a command that had not even been written yet.
pub(super) async fn wait_for<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    for _ in 0..STEPS_OF_A_DEADLINE {
        if let Ok(outcome) = tokio::time::timeout(limit / STEPS_OF_A_DEADLINE, &mut work).await {
            return Some(outcome);
        }
    }
    None
}
