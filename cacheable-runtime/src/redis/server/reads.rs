//! Reads entries, together with a few keys that many reads have in common, in one round trip:
//! on the caller's runtime if that can be done, and otherwise on the I/O thread.

use std::pin::pin;
use std::sync::Arc;

use futures_channel::oneshot;
use futures_lite::FutureExt;
use redis::Value;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::batch::{
    self, Batch, CommonKeys, MOST_KEYS_TO_SHARE, REQUESTS_PER_BATCH, Request, Seen, Stored,
};
use super::direct::DirectReader;
use super::session::{COMMANDS_PER_TRIP, Purpose};
use super::url::Topology;
use super::{Outage, Server, commands};
use crate::sync;

impl Server {
    pub async fn read(&self, common_keys: CommonKeys, keys: Arc<[String]>) -> Result<Seen, Outage> {
        let on_io_thread = || self.read_on_io_thread(common_keys.clone(), keys.clone());
        let Some(reader) = self.direct_reader(keys.len()) else {
            return on_io_thread().await;
        };
        let direct = pin!(async {
            match reader.read(&common_keys, &keys).await {
                Some(seen) => Ok(seen),
                None => {
                    reader.close();
                    std::future::pending().await
                }
            }
        });
        // Only the I/O thread decides that Redis is down. A late direct answer still counts.
        let fallback = pin!(async {
            reader.closed().await;
            on_io_thread().await
        });
        direct.or(fallback).await
    }

    fn direct_reader(&self, keys: usize) -> Option<Arc<DirectReader>> {
        if keys > MOST_KEYS_TO_SHARE || sync::is_blocking() {
            return None;
        }
        let runtime = Handle::try_current().ok().filter(|runtime| runtime.id() != self.io.id())?;
        self.runtimes.reader(runtime)
    }

    async fn read_on_io_thread(
        &self,
        common_keys: CommonKeys,
        keys: Arc<[String]>,
    ) -> Result<Seen, Outage> {
        let (reply, seen) = oneshot::channel();
        let _ = self.reads.send(Request { common_keys, keys, reply });
        seen.await.map_err(|_| Outage)
    }

    /// Reads that are waiting at the same moment share a trip.
    pub(super) async fn serve_reads(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<Request>) {
        let mut requests = Vec::new();
        while queue.recv_many(&mut requests, REQUESTS_PER_BATCH).await > 0 {
            for large in requests.extract_if(.., |request| request.keys.len() > MOST_KEYS_TO_SHARE)
            {
                self.spawn(self.clone().answer(vec![large]));
            }
            if !requests.is_empty() {
                self.spawn(self.clone().answer(std::mem::take(&mut requests)));
            }
        }
    }

    async fn answer(self: Arc<Self>, requests: Vec<Request>) {
        let batch = Batch::new(requests);
        let (common_keys, keys) = (batch.common_keys(), batch.keys());
        let seen = match self.settings.topology {
            Topology::Cluster => self.read_each(&common_keys, &keys).await,
            _ => self.read_all(&common_keys, &keys).await,
        };
        if let Ok(seen) = seen {
            batch.answer(seen);
        }
    }

    async fn read_all(&self, common_keys: &[&str], keys: &[&str]) -> Result<Seen, Outage> {
        let (session, mut all) = (self.session()?, Seen::default());
        let no_keys = keys.is_empty().then_some(keys);
        for keys in keys.chunks(COMMANDS_PER_TRIP - 1).chain(no_keys) {
            let commands = vec![batch::plain_commands(common_keys, keys)];
            let replies = session.send(commands, Purpose::Read, |_| false).await?;
            let seen = Seen::of_plain(replies).ok_or(Outage)?;
            all.entries.extend(seen.entries);
            all.common = seen.common;
        }
        Ok(all)
    }

    /// One script per key, since each may be on another server, or on its way to one.
    async fn read_each(&self, common_keys: &[&str], keys: &[&str]) -> Result<Seen, Outage> {
        let commands = common_keys.iter().chain(keys).copied().map(commands::read).collect();
        let replies = self.session()?.send(vec![commands], Purpose::Read, |_| false).await?;
        let mut pairs = replies.into_iter().map_while(|reply| match reply {
            Value::Array(pair) => <[Value; 2]>::try_from(pair).ok(),
            _ => None,
        });
        let common = pairs.by_ref().take(common_keys.len()).map(|[_, value]| value).collect();
        let entries = pairs.map(|[left, value]| Stored::new((&left, value))).collect();
        Ok(Seen { common, entries })
    }
}
