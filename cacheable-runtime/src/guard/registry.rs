//! The guards over one set of keys, finished and unfinished, and how writes reach them.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::RandomState;

use super::GuardError;
use super::key_set::KeySet;
use super::log::{Interest, Moment, WriteLog};
use crate::pattern::{Pattern, Patterns};
use crate::sync::Mutex;
use crate::table::{ItemType, NewEntry, Table, Urgency, Writer};
use crate::time::{Clock, NEVER, Nanos, SECOND};
use crate::types::{Key, Stored, View};

/// With more keys than this in doubt, any key may be.
const MAX_IN_DOUBT: usize = 65_536;

/// One guard for each value of the bound key parts `B`, such as a tenant.
pub(crate) struct Guards<B: Key, K: Key> {
    /// The items are [`Tenant`]s. Lookups and writes read them without a lock.
    tenants: Table<B::Stored, (), ()>,
    hasher: RandomState,
    pub log: Arc<WriteLog>,
    pub(super) clock: Clock,
    /// Of the keys' hashes. It is random, unless other nodes have to know it.
    pub(super) seed: u64,
    doubts: Mutex<Doubts<Stored<B, K>>>,
    next_expiry: AtomicU64,
}

/// Never changed in the table, only replaced.
struct Tenant<K: Key> {
    in_force: Option<Arc<KeySet<K>>>,
    building: Vec<Arc<KeySet<K>>>,
}

impl<K: Key> Clone for Tenant<K> {
    fn clone(&self) -> Self {
        Self { in_force: self.in_force.clone(), building: self.building.clone() }
    }
}

/// Writes that may commit after a scan which starts now has passed their rows.
struct Doubts<K> {
    keys: HashMap<u64, (Arc<K>, Nanos)>,
    any_key_until: Nanos,
    next_tidy: Nanos,
}

impl<B: Key, K: Key> Guards<B, K> {
    pub fn new(interest: Interest, clock: Clock, may_be_shared: bool) -> Self {
        let hasher = RandomState::default();
        Self {
            tenants: Table::new(1, ItemType::of::<Tenant<K>>(), Arc::default()),
            seed: if may_be_shared { 0 } else { hasher.hash_one(0) },
            hasher,
            log: Arc::new(WriteLog::new(interest, clock.clone())),
            clock,
            doubts: Mutex::new(Doubts { keys: HashMap::new(), any_key_until: 0, next_tidy: 0 }),
            next_expiry: AtomicU64::new(NEVER),
        }
    }

    #[inline(always)]
    fn read<R>(&self, bound: B::View<'_>, look: impl FnOnce(&Tenant<K>) -> R) -> Option<R> {
        let matches = move |stored: &_| B::matches(bound, stored);
        let tenant = self.tenants.reader().find(self.hasher.hash_one(bound), matches)?;
        Some(look(tenant.entry().item()?.get()))
    }

    /// If a guard's filter lacks the key, the start of its scan and the end of its life.
    #[inline]
    pub fn rule_out(&self, (bound, key): View<'_, B, K>, now: Nanos) -> Option<(Moment, Nanos)> {
        self.read(bound, |tenant| {
            let guard = tenant.in_force.as_ref()?;
            let rules_out = !guard.contains(key) && self.clock.is_before(now, guard.expires_at);
            rules_out.then_some((guard.scan, guard.expires_at))
        })?
    }

    /// Whether a write that was settling when the guard's scan began was to this key in particular.
    /// One that reaches another key too is wide. `describe` gives a key's hash and reads.
    pub fn was_settling(
        &self,
        bound: B::View<'_>,
        (hash, reads): (u64, &[Pattern]),
        describe: impl Fn(&K::Stored) -> (u64, Patterns),
    ) -> bool {
        let of_guard = |guard: &Arc<KeySet<K>>| {
            let scanned = || guard.samples.get()?.first().map(&describe);
            let (other, its_reads) =
                guard.some_key.get_or_init(|| scanned().unwrap_or((hash, reads.into())));
            self.log.was_settling_for(
                hash,
                reads,
                (*other != hash).then_some(its_reads),
                guard.scan,
            )
        };
        self.read(bound, |tenant| tenant.in_force.as_ref().is_none_or(of_guard)).unwrap_or(true)
    }

    /// Lets a key through every guard, including those that are being built.
    pub fn admit(&self, (bound, key): View<'_, B, K>) {
        self.read(bound, |Tenant { in_force, building }| {
            in_force.iter().chain(building).for_each(|guard| guard.admit(key));
        });
    }

    /// Has every scan that starts before `until` admit the key.
    pub fn doubt(&self, hash: u64, key: &Arc<Stored<B, K>>, until: Nanos) {
        let (mut passed, now) = (Vec::new(), self.clock.now());
        let mut doubts = self.doubts.lock();
        if now >= doubts.next_tidy {
            doubts.next_tidy = now + SECOND;
            passed.extend(doubts.keys.extract_if(|_, (_, until)| *until <= now));
        }
        if doubts.keys.len() < MAX_IN_DOUBT {
            let doubt = doubts.keys.entry(hash).or_insert_with(|| (Arc::clone(key), until));
            doubt.1 = doubt.1.max(until);
        } else {
            doubts.any_key_until = doubts.any_key_until.max(until);
        }
    }

    /// Voids every scan that starts before `until`.
    pub fn doubt_any_key(&self, until: Nanos) {
        let mut doubts = self.doubts.lock();
        doubts.any_key_until = doubts.any_key_until.max(until);
    }

    /// Removes every guard, and voids the running scans.
    pub fn open(&self) {
        self.write(|table| table.clear());
    }

    /// From here on, writes admit their keys to `guard` as well.
    pub(super) fn start_building(&self, bound: B::View<'_>, guard: &Arc<KeySet<K>>) {
        self.change(bound, |tenant| tenant.building.push(Arc::clone(guard)));
        let (doubts, now) = (self.doubts.lock(), self.clock.now());
        if now < doubts.any_key_until {
            drop(doubts);
            return self.stop_building(bound, guard);
        }
        for (key, _) in doubts.keys.values().filter(|(_, until)| now < *until) {
            if B::matches(bound, &key.0) {
                guard.admit(K::view(&key.1));
            }
        }
    }

    pub(super) fn stop_building(&self, bound: B::View<'_>, guard: &Arc<KeySet<K>>) {
        self.change(bound, |tenant| tenant.building.retain(|other| !Arc::ptr_eq(other, guard)));
    }

    pub(super) fn install(
        &self,
        bound: B::View<'_>,
        guard: &Arc<KeySet<K>>,
    ) -> Result<(), GuardError> {
        self.change(bound, |Tenant { in_force, building }| {
            let position = building.iter().position(|other| Arc::ptr_eq(other, guard));
            let guard = building.remove(position.ok_or(GuardError::Outdated)?);
            if self.log.has_opened(guard.tenant, guard.scan) {
                return Err(GuardError::Outdated);
            }
            // Of two scans that overlap, the later one has seen more.
            if !in_force.as_ref().is_some_and(|old| old.is_later_than(&guard)) {
                self.next_expiry.fetch_min(guard.expires_at, Relaxed);
                *in_force = Some(guard);
            }
            Ok(())
        })
    }

    #[cfg(feature = "redis")]
    pub(super) fn in_force(&self, bound: B::View<'_>) -> Option<Arc<KeySet<K>>> {
        self.read(bound, |tenant| tenant.in_force.clone())?
    }

    /// Frees the guards that are past their age.
    pub fn sweep(&self, now: Nanos) {
        self.log.tidy(now);
        if now < self.next_expiry.load(Relaxed) {
            return;
        }
        self.write(|table| {
            let mut next_expiry = NEVER;
            for id in Vec::from_iter(table.ids()) {
                match Self::tenant(table, id) {
                    Tenant { in_force: Some(guard), building }
                        if now >= guard.expires_at && building.is_empty() =>
                    {
                        table.remove(id);
                    }
                    Tenant { in_force: Some(guard), .. } => {
                        next_expiry = next_expiry.min(guard.expires_at);
                    }
                    Tenant { in_force: None, .. } => {}
                }
            }
            self.next_expiry.store(next_expiry, Relaxed);
        });
    }

    /// How many guards are in force, and how many of those are overfilled.
    pub fn count(&self, now: Nanos, is_trusted: impl Fn(Moment) -> bool) -> (u64, u64) {
        self.write(|table| {
            let guards = table.ids().filter_map(|id| Self::tenant(table, id).in_force.as_ref());
            guards
                .filter(|it| now < it.expires_at && is_trusted(it.scan))
                .filter(|it| !self.log.has_opened(it.tenant, it.scan))
                .fold((0, 0), |(all, overfilled), guard| {
                    (all + 1, overfilled + u64::from(guard.filter.is_overfilled()))
                })
        })
    }

    fn tenant<'a>(table: &'a Writer<'_>, id: u32) -> &'a Tenant<K> {
        table.get(id).and_then(|entry| entry.item()).expect("the id is a tenant's").get()
    }

    fn change<R>(&self, bound: B::View<'_>, change: impl FnOnce(&mut Tenant<K>) -> R) -> R {
        let (hash, mut key) = (self.hasher.hash_one(bound), Some(B::store(bound)));
        self.write(|table| {
            let old = table.find(hash, |stored| B::matches(bound, stored));
            let empty = || Tenant { in_force: None, building: Vec::new() };
            let mut tenant = old.map_or_else(empty, |old| Self::tenant(table, old).clone());
            let result = change(&mut tenant);
            let is_empty = tenant.in_force.is_none() && tenant.building.is_empty();
            if !is_empty && table.has_room() {
                table.insert(
                    NewEntry { hash, key: &mut key, value: &mut Some(tenant), fresh_until: 0 },
                    old,
                );
            } else if let Some(old) = old {
                table.remove(old);
            }
            result
        })
    }

    /// A filter can be large, so one that has been replaced is freed at once.
    fn write<R>(&self, change: impl FnOnce(&mut Writer<'_>) -> R) -> R {
        let mut guard = self.tenants.lock(0, || ());
        let (mut table, ()) = guard.parts();
        table.reclaim(Urgency::Now);
        let result = change(&mut table);
        guard.unlock();
        result
    }
}
