//! Reads entries together with a few keys that many reads have in common, in one round trip. Reads that are
//! waiting at the same moment share that trip.

use std::sync::Arc;
use std::time::Duration;

use futures_channel::oneshot;
use redis::{Value, cmd};
use tokio::sync::mpsc;

use super::url::Topology;
use super::{COMMANDS_PER_TRIP, Outage, Server, commands};

/// Small enough that Redis works on one batch while callers digest the one before.
const REQUESTS_PER_BATCH: usize = 32;

/// A reply to `PTTL`.
const NO_SUCH_KEY: Value = Value::Int(-2);

/// Strings that are read along with the entries, and only once for reads that share a trip.
pub(crate) type CommonKeys = Arc<[String]>;

pub(super) struct Request {
    common_keys: CommonKeys,
    keys: Arc<[String]>,
    reply: oneshot::Sender<Seen>,
}

pub(crate) struct Seen {
    /// The values of the common keys.
    pub common: Vec<Value>,
    pub entries: Vec<Stored>,
}

/// What a key holds, not yet trusted.
pub(crate) struct Stored {
    /// Empty if it holds no string.
    pub bytes: Vec<u8>,
    /// `None` if it is missing or does not expire.
    pub left: Option<Duration>,
}

impl Server {
    pub async fn read(&self, common_keys: CommonKeys, keys: Arc<[String]>) -> Result<Seen, Outage> {
        let (reply, seen) = oneshot::channel();
        let _ = self.reads.send(Request { common_keys, keys, reply });
        seen.await.map_err(|_| Outage)
    }

    pub(super) async fn serve_reads(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<Request>) {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, REQUESTS_PER_BATCH).await > 0 {
            self.spawn(self.clone().answer(std::mem::take(&mut batch)));
        }
    }

    async fn answer(self: Arc<Self>, batch: Vec<Request>) {
        let mut methods: Vec<CommonKeys> = Vec::new();
        for request in &batch {
            if !methods.contains(&request.common_keys) {
                methods.push(request.common_keys.clone());
            }
        }
        let keys: Vec<&str> = batch.iter().flat_map(|r| &*r.keys).map(|k| &**k).collect();
        let parts: Vec<&str> = methods.iter().flat_map(|m| &**m).map(|k| &**k).collect();
        let read = match self.settings.topology {
            Topology::Cluster => self.read_each(&parts, &keys).await,
            _ => self.read_all(&parts, &keys).await,
        };
        let Ok((generations, entries)) = read else {
            return;
        };
        let mut values = generations.into_iter();
        let common: Vec<Vec<_>> =
            methods.iter().map(|keys| values.by_ref().take(keys.len()).collect()).collect();
        let mut entries = entries.into_iter();
        for request in batch {
            let method = methods.iter().position(|keys| *keys == request.common_keys);
            let common = method.map(|method| common[method].clone()).unwrap_or_default();
            let entries: Vec<_> = entries.by_ref().take(request.keys.len()).collect();
            if entries.len() == request.keys.len() {
                let _ = request.reply.send(Seen { common, entries });
            }
        }
    }

    /// Plain commands, which cost Redis a fraction of what a script does.
    async fn read_all(
        &self,
        common_keys: &[&str],
        keys: &[&str],
    ) -> Result<(Vec<Value>, Vec<Stored>), Outage> {
        let (mut generations, mut entries) = (Vec::new(), Vec::with_capacity(keys.len()));
        for keys in keys.chunks(COMMANDS_PER_TRIP - 1) {
            let mut commands = Vec::with_capacity(keys.len() + 1);
            let mut get = cmd("MGET");
            for key in keys {
                let mut left = redis::Cmd::with_capacity(2, 4 + key.len());
                left.arg("PTTL").arg(key);
                commands.push(left);
                get.arg(key);
            }
            get.arg(common_keys);
            commands.push(get);
            let mut lefts = self.send(vec![commands]).await?;
            let Some(Value::Array(values)) = lefts.pop() else {
                return Err(Outage);
            };
            let mut values = values.into_iter();
            entries.extend(lefts.iter().zip(values.by_ref()).map(Stored::new));
            generations = values.collect();
        }
        Ok((generations, entries))
    }

    /// One script per key, since each may be on another server, or on its way to one.
    async fn read_each(
        &self,
        common_keys: &[&str],
        keys: &[&str],
    ) -> Result<(Vec<Value>, Vec<Stored>), Outage> {
        let all = common_keys.iter().chain(keys).copied();
        let replies = self.send(vec![all.map(commands::read).collect()]).await?;
        let mut pairs = replies.into_iter().map_while(|reply| match reply {
            Value::Array(pair) => <[Value; 2]>::try_from(pair).ok(),
            _ => None,
        });
        let generations = pairs.by_ref().take(common_keys.len());
        let generations = generations.map(|[_, value]| value).collect();
        let entries = pairs.map(|[left, value]| Stored::new((&left, value)));
        Ok((generations, entries.collect()))
    }
}

impl Stored {
    fn new((left, value): (&Value, Value)) -> Self {
        Self {
            bytes: match value {
                // A key that was set between the two commands is not one that never expires.
                Value::BulkString(bytes) if *left != NO_SUCH_KEY => bytes,
                _ => Vec::new(),
            },
            left: match *left {
                Value::Int(millis) => millis.try_into().ok().map(Duration::from_millis),
                _ => None,
            },
        }
    }
}
