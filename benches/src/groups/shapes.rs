//! Hits through traits, generics, return types, handles and batches.

use std::collections::HashMap;
use std::hint::black_box;

use async_trait::async_trait;
use cacheable_runtime::{Cache, cacheable};

use super::hits::{ROWS, beside_plain, beside_plain_hit};
use crate::harness::{Runner, race};
use crate::report::{Row, Target, Unit, Who};
use crate::repos::tables::{Account, ById, Table};
use crate::repos::{Field, Ours, set_ups};
use crate::settings::Settings;

trait Accounts: Sync {
    #[cacheable]
    fn find(&self, id: u64) -> Option<Account>;
}

impl Accounts for Ours {
    #[cacheable(ttl = "5m", capacity = self.capacity)]
    fn find(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }
}

#[async_trait]
trait AsyncAccounts: Sync {
    #[cacheable]
    async fn fetch(&self, id: u64) -> Option<Account>;

    /// The plain method in the same box, which is `async_trait`'s cost and not the cache's.
    async fn fetch_plainly(&self, id: u64) -> Option<Account>;
}

#[async_trait]
impl AsyncAccounts for Ours {
    #[cacheable(ttl = "5m", capacity = self.capacity)]
    async fn fetch(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    async fn fetch_plainly(&self, id: u64) -> Option<Account> {
        self.by_id_async(id).await
    }
}

struct Generic<T> {
    cache: Cache,
    query: fn(&u64) -> Option<T>,
}

impl<T: Clone + Send + Sync + 'static> Generic<T> {
    #[cacheable(ttl = "5m", capacity = 2 * ROWS)]
    fn by_id(&self, id: u64) -> Option<T> {
        (self.query)(&id)
    }
}

impl Ours {
    #[cacheable(batch = by_id)]
    fn by_ids(&self, ids: &[u64]) -> HashMap<u64, Account> {
        ids.iter().filter_map(|id| Some((*id, ById::query(id)?))).collect()
    }
}

/// As large as a driver's error, and with a destructor.
enum Error {
    NotFound,
    #[expect(dead_code, reason = "no query fails")]
    Database(String),
}

impl Ours {
    #[cacheable(ttl = "5m", capacity = self.capacity)]
    fn row(&self, id: u64) -> Account {
        Account::new(id)
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    fn optional_row(&self, id: u64) -> Result<Option<Account>, Error> {
        Ok(ById::query(&id))
    }

    #[cacheable(ttl = "5m", capacity = self.capacity)]
    fn fallible_row(&self, id: u64) -> Result<Account, Error> {
        Ok(Account::new(id))
    }

    #[cacheable(ttl = "5m", capacity = self.capacity, not_found = Error::NotFound)]
    fn fetch_one(&self, id: u64) -> Result<Account, Error> {
        ById::query(&id).ok_or(Error::NotFound)
    }
}

pub fn return_types(settings: &Settings) -> Vec<Row> {
    let ours = Ours::new(2 * ROWS);
    // A `Result` costs its caller a little, so the plain hit for these is in one too.
    let beside_option = |work, runner| {
        let option = Runner::each(Who::PLAIN, |&id| ours.optional_row(id));
        beside_plain(settings, work, 1.1, &[runner, option])
    };
    vec![
        beside_plain_hit(settings, "Hit returning `T`", 1.1, |id| ours.row(id)),
        beside_option(
            "Hit returning `Result<T, E>`, beside `Result<Option<T>, E>`",
            Runner::each(Who::Ours, |&id| ours.fallible_row(id)),
        ),
        beside_option(
            "Hit with `not_found`, beside `Result<Option<T>, E>`",
            Runner::each(Who::Ours, |&id| ours.fetch_one(id)),
        ),
    ]
}

pub fn traits(settings: &Settings) -> Vec<Row> {
    let ours = Ours::new(2 * ROWS);
    let (object, boxing): (&dyn Accounts, &dyn AsyncAccounts) = black_box((&ours, &ours));
    let boxed = [
        Runner::awaiting(Who::Ours, async |&id| boxing.fetch(id).await),
        Runner::awaiting(Who::PLAIN, async |&id| boxing.fetch_plainly(id).await),
    ];
    vec![
        beside_plain_hit(settings, "Hit through a trait", 1.2, |id| ours.find(id)),
        beside_plain_hit(settings, "Hit through `dyn Trait`", 1.2, |id| object.find(id)),
        beside_plain(settings, "Hit through `#[async_trait]`", 1.2, &boxed),
    ]
}

pub fn generics(settings: &Settings) -> Vec<Row> {
    let generic = Generic { cache: Cache::new(), query: ById::query };
    vec![beside_plain_hit(settings, "Hit on a generic impl", 1.2, |id| generic.by_id(id))]
}

pub fn handles(settings: &Settings) -> Vec<Row> {
    let ours = Ours::new(2 * ROWS);
    let handle = ours.by_id_cache();
    let row = |work, act: &(dyn Fn(u64) + Sync)| {
        (0..ROWS).for_each(|id| drop(handle.put(id, Some(Account::new(id)))));
        Row { target: Target::None, ..beside_plain_hit(settings, work, 1.0, act) }
    };
    vec![
        row("`peek` on a kept handle", &|id| _ = black_box(&handle.peek(id))),
        row("`peek` on a new handle", &|id| _ = black_box(&ours.by_id_cache().peek(id))),
        row("`put` on a kept handle", &|id| drop(handle.put(id, Some(Account::new(id))))),
    ]
}

pub fn batches(settings: &Settings) -> Vec<Row> {
    let mut ids: Vec<u64> = (0..ROWS).collect();
    let ours = Ours::new(2 * ROWS);
    ours.by_ids(&ids);
    let peers = Field::<ById>::new(set_ups().filter(|it| it.who != Who::Ours), 2 * ROWS, ROWS);

    fastrand::Rng::with_seed(1).shuffle(&mut ids);
    let batches: Vec<&[u64]> = ids.chunks(1_000).collect();
    let mut runners = peers.runners(|repo, batches: &[&[u64]]| {
        batches.iter().for_each(|ids| drop(black_box(repo.get_many(ids))));
    });
    runners.push(Runner::each(Who::Ours, |ids: &&[u64]| ours.by_ids(ids)));
    let figures = race(settings, 1, &batches, &runners);
    vec![Row::new("Batch of 1,000 cached keys", Unit::Nanos, figures, Target::Ahead(2.0))]
}
