//! Connects to a Cluster, once every master has been seen to answer.
//!
//! The `redis` crate's client leaves out a master that it cannot reach, and does not say why. So
//! each is tried here first, which also finds the name that its certificate is for.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};

use futures_util::future::{join_all, select_ok};
use redis::cluster::{ClusterClient, NodeAddress};
use redis::cluster_async::ClusterConnection;
use redis::io::AsyncDNSResolver;
use redis::{RedisFuture, RedisResult, Value, cmd, from_redis_value_ref};

use super::connection::{self, tcp_settings, untimed, within};
use super::credentials::RedisCredentials;
use super::url::{Host, Settings};

/// A host and port, as the Cluster announces them.
type Node = (String, u16);

/// Each master's replicas.
type Shards = BTreeMap<Node, Vec<Node>>;

impl Settings {
    pub(super) async fn connect_to_cluster(
        &self,
        credentials: &RedisCredentials,
    ) -> RedisResult<ClusterConnection> {
        let asked = self.hosts.iter().map(|seed| Box::pin(self.shards(seed, credentials)));
        let (shards, _) = select_ok(asked).await?;
        let names = join_all(shards.keys().map(|master| self.reach(master, credentials))).await;

        let (mut aliases, mut renamed) = (Aliases::default(), HashMap::new());
        let real = shards.iter().flat_map(|(master, replicas)| replicas.iter().chain([master]));
        let real = Vec::from_iter(real.map(|node| node.1).chain(self.seeds().map(|seed| seed.1)));
        let mut unused_ports = (1..=u16::MAX).filter(|port| !real.contains(port));
        for ((master, replicas), name) in shards.iter().zip(names) {
            let Some(name) = name? else { continue };
            for node in replicas.iter().chain([master]) {
                if let (Some(address), Some(port)) = (ip_address(node), unused_ports.next()) {
                    renamed
                        .insert(NodeAddress::new(&*node.0, node.1), NodeAddress::new(name, port));
                    aliases.0.insert((name.to_owned(), port), address);
                }
            }
        }

        let seeds = self.hosts.iter().map(|host| connection::info(host, &credentials.login, 0));
        let mut builder = ClusterClient::builder(seeds.collect::<RedisResult<Vec<_>>>()?)
            .tcp_settings(tcp_settings())
            .connection_timeout(self.connect_timeout())
            .retries(5)
            .min_retry_wait(1)
            .max_retry_wait(20)
            .node_address_map(renamed)
            .async_dns_resolver(aliases);
        if self.is_tls() {
            builder = builder.certs(credentials.certificates());
        }
        within(self.connect_timeout() * 3, builder.build()?.get_async_connection()).await
    }

    fn seeds(&self) -> impl Iterator<Item = (&str, u16)> {
        self.hosts.iter().filter_map(name_and_port)
    }

    async fn shards(&self, seed: &Host, credentials: &RedisCredentials) -> RedisResult<Shards> {
        let slots = cmd("CLUSTER").arg("SLOTS").clone();
        let ranges = self.ask(seed, credentials, Aliases::default(), slots).await?;
        let node = |fields: &Value| {
            let [host, port, ..] = fields.as_sequence()? else { return None };
            let host: Option<String> = from_redis_value_ref(host).ok()?;
            // A node without an address of its own is at the seed's.
            let host = host.filter(|host| !host.is_empty());
            let host = host.or_else(|| Some(name_and_port(seed)?.0.to_owned()))?;
            Some((host, from_redis_value_ref(port).ok()?))
        };
        let shards = ranges.as_sequence().unwrap_or_default().iter().filter_map(|range| {
            let [_first, _last, master, replicas @ ..] = range.as_sequence()? else { return None };
            Some((node(master)?, replicas.iter().filter_map(node).collect()))
        });
        Ok(shards.collect())
    }

    /// Pings `master`. Returns a seed's name if its certificate is for that, and not for the IP
    /// address that it announces.
    async fn reach(
        &self,
        master: &Node,
        credentials: &RedisCredentials,
    ) -> RedisResult<Option<&str>> {
        let ping = async |name: &str, aliases| {
            let host = self.host(name.to_owned(), master.1);
            self.ask(&host, credentials, aliases, cmd("PING")).await
        };
        let Err(error) = ping(&master.0, Aliases::default()).await else {
            return Ok(None);
        };
        if let Some(address) = ip_address(master)
            && error.to_string().contains("peer certificate")
        {
            for name in Vec::from_iter(self.seeds().map(|(name, _)| name)) {
                let alias = Aliases([((name.to_owned(), master.1), address)].into());
                if ping(name, alias).await.is_ok() {
                    return Ok(Some(name));
                }
            }
        }
        Err(error)
    }

    /// Sends one command on a connection of its own.
    async fn ask(
        &self,
        host: &Host,
        credentials: &RedisCredentials,
        aliases: Aliases,
        command: redis::Cmd,
    ) -> RedisResult<Value> {
        let client = self.client(host, credentials)?;
        within(self.connect_timeout(), async {
            let mut node = connection::open(&client, untimed().set_dns_resolver(aliases)).await?;
            node.send_packed_command(&command).await?.extract_error()
        })
        .await
    }
}

fn name_and_port(host: &Host) -> Option<(&str, u16)> {
    match host {
        Host::Tcp(host, port) | Host::TcpTls { host, port, .. } => Some((host, *port)),
        _ => None,
    }
}

fn ip_address((host, port): &Node) -> Option<SocketAddr> {
    Some((host.parse::<IpAddr>().ok()?, *port).into())
}

/// The crate verifies a certificate against the name that it dials. So a node is dialled by a
/// seed's name and a made-up port, and this resolves that pair to where the node really is.
#[derive(Default)]
struct Aliases(HashMap<Node, SocketAddr>);

impl AsyncDNSResolver for Aliases {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            let addresses = match self.0.get(&(host.to_owned(), port)) {
                Some(&address) => vec![address],
                None => tokio::net::lookup_host((host, port)).await?.collect(),
            };
            Ok(Box::new(addresses.into_iter()) as Box<dyn Iterator<Item = _> + Send>)
        })
    }
}
