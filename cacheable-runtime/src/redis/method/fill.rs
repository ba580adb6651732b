//! Storing a loaded value in Redis.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fetch::FULL;
use super::{RemoteMethod, SharedKey};
use crate::redis::format::entry::{Content, LONGEST_LIFE};
use crate::redis::format::message::Extent;
use crate::redis::namespace::{Lease, Member};
use crate::redis::server::commands::Swap;
use crate::shard::step::{self, Certainty};
use crate::stats::Meter;
use crate::tier;
use crate::time::Nanos;
use crate::types::{Key, ValueRef};

pub(super) struct MethodLease<B: Key, K: Key> {
    method: Arc<RemoteMethod<B, K>>,
    key: Extent,
    lease: Lease,
}

impl<B: SharedKey, K: SharedKey> MethodLease<B, K> {
    pub fn boxed(method: Arc<RemoteMethod<B, K>>, key: &str, lease: Lease) -> Box<dyn tier::Lease> {
        let key = Extent::Key(key.to_owned());
        Box::new(Self { method, key, lease })
    }
}

impl<B: SharedKey, K: SharedKey> tier::Lease for MethodLease<B, K> {
    fn fill(
        self: Box<Self>,
        value: ValueRef<'_>,
        life: Nanos,
        has_local_copy: bool,
        meter: &Meter,
    ) {
        let Self { method, key, lease } = *self;
        let lifetime = Duration::from_nanos(life).min(LONGEST_LIFE);
        let payload = match value.map(method.codec.encode).transpose() {
            _ if lifetime.as_millis() == 0 => return lease.discard(),
            Ok(None) if !method.nulls.take(lifetime) => return lease.discard(),
            Ok(payload) => payload,
            Err(why) => {
                method.keep_out(why, meter);
                return lease.discard();
            }
        };
        let content = Content { version: method.version, lifetime, payload: payload.as_deref() };
        lease.fill(content, move |refusal| match refusal {
            Swap::Full => method.report(FULL),
            // The writer may have died before it could send its message.
            _ if has_local_copy => {
                let forget = method.local_write(&key, Duration::ZERO);
                step::run(forget.as_deref().into_iter(), Certainty::Finished);
            }
            _ => {}
        });
    }
}

/// Bounds the null markers that this node has in Redis, so that a flood cannot fill it.
pub(super) struct NullBudget {
    capacity: u64,
    expiries: Mutex<BinaryHeap<Reverse<Instant>>>,
}

impl NullBudget {
    pub fn new(capacity: u64) -> Self {
        let expiries = Mutex::default();
        Self { capacity, expiries }
    }

    fn take(&self, lifetime: Duration) -> bool {
        let (now, mut expiries) = (Instant::now(), self.expiries.lock());
        while expiries.peek().is_some_and(|Reverse(expiry)| *expiry <= now) {
            expiries.pop();
        }
        let has_room = (expiries.len() as u64) < self.capacity;
        if has_room {
            expiries.push(Reverse(now + lifetime));
        }
        has_room
    }
}
