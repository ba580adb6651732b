//! The other libraries, each in the set-ups that can be its fastest.
//!
//! All hash with `foldhash`, look keys up borrowed, and store an `Option` so that they too can
//! remember an absent row. `cached`'s stores are used directly: its attributes would copy the key
//! on every call. That leaves it the only one here that does not merge concurrent loads.

use std::time::Instant;

use cached::{Cached, LruTtlCache, ShardedLruTtlCache, ShardedTtlCache, TtlCache};
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use super::tables::{Owned, Table};
use super::{Repo, SetUp, TTL};
use crate::report::Who;

type Answer<T> = Option<<T as Table>::Row>;

pub fn set_ups<T: Table>() -> [SetUp<T>; 7] {
    let bounded = |who, build| SetUp { who, is_bounded: true, build };
    let unbounded = |who, build| SetUp { who, is_bounded: false, build };
    [
        unbounded(Who::Cached, |_| {
            let store = TtlCache::builder().ttl(TTL).hasher(RandomState::default());
            Box::new(Mutex::new(store.build().expect("a valid set-up")))
        }),
        unbounded(Who::Cached, |_| {
            let store = ShardedTtlCache::builder().ttl(TTL).hasher(RandomState::default());
            Box::new(store.build().expect("a valid set-up"))
        }),
        bounded(Who::Cached, |capacity| {
            let store = LruTtlCache::builder().max_size(capacity as usize).ttl(TTL);
            let store = store.hasher(RandomState::default());
            Box::new(Mutex::new(store.build().expect("a valid set-up")))
        }),
        bounded(Who::Cached, |capacity| {
            let store = ShardedLruTtlCache::builder().max_size(capacity as usize).ttl(TTL);
            Box::new(store.hasher(RandomState::default()).build().expect("a valid set-up"))
        }),
        bounded(Who::QuickCache, |capacity| Box::new(Quick::<T, true>::new(capacity))),
        bounded(Who::QuickCache, |capacity| Box::new(Quick::<T, false>::new(capacity))),
        bounded(Who::Moka, |capacity| {
            let store = moka::sync::Cache::builder().max_capacity(capacity).time_to_live(TTL);
            Box::new(store.build_with_hasher(RandomState::default()))
        }),
    ]
}

/// Any of `cached`'s single-owner stores, behind one lock as in `#[cached]`.
impl<T: Table, S: Cached<Owned<T>, Answer<T>> + Send> Repo<T> for Mutex<S> {
    #[inline]
    fn get(&self, key: &T::Key) -> Answer<T> {
        if let Some(answer) = self.lock().cache_get(key) {
            return answer.clone();
        }
        let answer = T::query(key);
        self.lock().cache_set(key.to_owned(), answer.clone());
        answer
    }

    fn invalidate(&self, key: &T::Key) {
        self.lock().cache_delete(key);
    }

    fn clear(&self) {
        self.lock().cache_clear();
    }
}

macro_rules! sharded {
    ($($store:ident),*) => {$(
        impl<T: Table> Repo<T> for $store<Owned<T>, Answer<T>, RandomState> {
            #[inline]
            fn get(&self, key: &T::Key) -> Answer<T> {
                self.get(key).unwrap_or_else(|| {
                    let answer = T::query(key);
                    self.set(key.to_owned(), answer.clone());
                    answer
                })
            }

            fn invalidate(&self, key: &T::Key) {
                self.delete(key);
            }

            fn clear(&self) {
                self.clear();
            }
        }
    )*};
}

sharded!(ShardedTtlCache, ShardedLruTtlCache);

/// `quick_cache` has no TTL, so a deadline is stored beside each value. Trying its plain `get`
/// first makes a hit cheaper and a miss dearer, so it is measured both ways.
struct Quick<T: Table, const GETS_FIRST: bool>(
    quick_cache::sync::Cache<Owned<T>, (Answer<T>, Instant)>,
);

impl<T: Table, const GETS_FIRST: bool> Quick<T, GETS_FIRST> {
    fn new(capacity: u64) -> Self {
        Self(quick_cache::sync::Cache::new(capacity as usize))
    }

    fn get_or_load(&self, key: &T::Key) -> Answer<T> {
        loop {
            let mut is_new = false;
            let Ok((answer, deadline)) = self.0.get_or_insert_with(key, || {
                is_new = true;
                Ok::<_, std::convert::Infallible>((T::query(key), Instant::now() + TTL))
            });
            if is_new || Instant::now() < deadline {
                return answer;
            }
            self.0.remove(key);
        }
    }
}

impl<T: Table, const GETS_FIRST: bool> Repo<T> for Quick<T, GETS_FIRST> {
    #[inline]
    fn get(&self, key: &T::Key) -> Answer<T> {
        if GETS_FIRST
            && let Some((answer, deadline)) = self.0.get(key)
            && Instant::now() < deadline
        {
            return answer;
        }
        self.get_or_load(key)
    }

    fn invalidate(&self, key: &T::Key) {
        self.0.remove(key);
    }

    fn clear(&self) {
        self.0.clear();
    }
}

impl<T: Table> Repo<T> for moka::sync::Cache<Owned<T>, Answer<T>, RandomState> {
    #[inline]
    fn get(&self, key: &T::Key) -> Answer<T> {
        self.get_with_by_ref(key, || T::query(key))
    }

    fn invalidate(&self, key: &T::Key) {
        self.invalidate(key);
    }

    fn clear(&self) {
        self.invalidate_all();
    }

    fn settle(&self) {
        self.run_pending_tasks();
    }
}
