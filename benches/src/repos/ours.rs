//! This library, as its users write it.

use std::sync::Arc;

use cacheable_runtime::{Cache, cacheable};

use super::Repo;
use super::tables::{
    Account, ByEmail, ById, ByTriple, ByUrl, Pages, Profile, Profiles, SharedProfiles, Table,
};

pub struct Ours {
    pub cache: Cache,
    pub capacity: u64,
}

impl Ours {
    pub fn new(capacity: u64) -> Self {
        Self { cache: Cache::new(), capacity }
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn by_id(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub async fn by_id_async(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn by_email(&self, email: &str) -> Option<Account> {
        ByEmail::query(email)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn by_url(&self, url: &str) -> Option<Account> {
        ByUrl::query(url)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn by_triple(&self, tenant: u32, id: u64, year: u16) -> Option<Account> {
        ByTriple::query(&(tenant, id, year))
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn profile(&self, id: u64) -> Option<Profile> {
        Profiles::query(&id)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn shared_profile(&self, id: u64) -> Option<Arc<Profile>> {
        SharedProfiles::query(&id)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    pub fn page(&self, id: u64) -> Option<Box<[u8]>> {
        Pages::query(&id)
    }
}

impl<T: Table> Repo<T> for Ours {
    #[inline]
    fn get(&self, key: &T::Key) -> Option<T::Row> {
        T::get(self, key)
    }

    fn invalidate(&self, key: &T::Key) {
        T::invalidate(self, key);
    }

    fn clear(&self) {
        self.cache.clear();
    }
}
