//! Storing a loaded value in Redis.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fetch::FULL;
use super::{RemoteMethod, SharedKey};
use crate::pattern::{Pattern, program};
use crate::redis::format::entry::{Content, LONGEST_LIFE};
use crate::redis::format::patterns;
use crate::redis::namespace::Lease;
use crate::redis::server::commands::Swap;
use crate::stats::Meter;
use crate::tier::{self, Loaded};
use crate::types::Key;

pub(super) struct MethodLease<B: Key, K: Key> {
    method: Arc<RemoteMethod<B, K>>,
    call: Pattern,
    lease: Lease,
}

impl<B: SharedKey, K: SharedKey> MethodLease<B, K> {
    pub fn boxed(
        method: Arc<RemoteMethod<B, K>>,
        call: &Pattern,
        lease: Lease,
    ) -> Box<dyn tier::Lease> {
        Box::new(Self { method, call: call.clone(), lease })
    }
}

impl<B: SharedKey, K: SharedKey> tier::Lease for MethodLease<B, K> {
    fn fill(self: Box<Self>, loaded: Loaded<'_>, meter: &Meter) {
        let (Self { method, call, lease }, Loaded { value, patterns, depth, life, has_local_copy }) =
            (*self, loaded);
        let lifetime = Duration::from_nanos(life).min(LONGEST_LIFE);
        let encode = || {
            let patterns =
                patterns::encode(patterns.ok_or("a value that is built on another Cache")?);
            Ok((patterns, value.map(method.codec.encode).transpose()?))
        };
        let (patterns, payload) = match encode() {
            _ if lifetime.as_millis() == 0 => return lease.discard(),
            Ok((_, None)) if !method.nulls.take(lifetime) => return lease.discard(),
            Ok(encoded) => encoded,
            Err(why) => {
                method.keep_out(why, meter);
                return lease.discard();
            }
        };
        let (version, payload) = (method.version, payload.as_deref());
        let (load_time, program) = (lease.taken.elapsed(), if depth > 0 { program() } else { 0 });
        lease.fill(
            Content { version, lifetime, load_time, depth, program, patterns: &patterns, payload },
            move |refusal| match refusal {
                Swap::Full => method.report(FULL),
                // The writer may have died before it could send its message.
                _ if has_local_copy => method.namespace.apply(&[call], Duration::ZERO),
                _ => {}
            },
        );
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
