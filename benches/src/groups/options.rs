//! What options and telemetry add to a hit.

use std::hint::black_box;
use std::time::Duration;

use cacheable_runtime::{Alerts, Cache, Guard, Limits, cacheable};
use metrics_exporter_prometheus::PrometheusBuilder;
use tracing::{Dispatch, Level, dispatcher};

use super::guards::MAX_AGE;
use super::hits::{ROWS, beside_plain, beside_plain_hit};
use crate::harness::Runner;
use crate::report::{Row, Who};
use crate::repos::Ours;
use crate::repos::tables::{Account, ById, Table};
use crate::settings::Settings;

const FACTOR: f64 = 1.1;

#[derive(Clone, Default)]
struct Configured {
    cache: Cache,
    limits: Limits,
    tenant: u32,
    in_transaction: bool,
}

impl Configured {
    #[cacheable(
        ttl = "5m", refresh = "4m", stale = "1m", timeout = "1s", limits = self.limits,
        caller = self.tenant, fallback = |_| None, capacity = 2 * ROWS
    )]
    async fn resilient(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(
        ttl = |_| Duration::from_secs(300), null_ttl = "30s", jitter = "5s", lock_timeout = "5s",
        weigh = |_| 24, capacity = 48 * ROWS
    )]
    fn weighed(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(ttl = "5m", validate = id < ROWS, bypass = self.in_transaction, capacity = 2 * ROWS)]
    fn checked(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(ttl = "5m", key(viewer: u32 = self.tenant), capacity = 2 * ROWS)]
    fn per_tenant(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(ttl = "5m", defer = true, fallback = |_| None, capacity = 2 * ROWS)]
    fn deferred(&self, id: u64) -> Option<Account> {
        ById::query(&id)
    }

    #[cacheable(ttl = "5m", null_capacity = 2 * ROWS)]
    fn absent(&self, id: u64) -> Option<Account> {
        ById::query(&id).filter(|_| false)
    }
}

pub fn resilience(settings: &Settings) -> Vec<Row> {
    let (repo, plain) = (Configured::default(), Ours::new(2 * ROWS));
    let runners = [
        Runner::awaiting(Who::Ours, async |&id| repo.resilient(id).await),
        Runner::awaiting(Who::PLAIN, async |&id| plain.by_id_async(id).await),
    ];
    let work = "Async hit with `refresh`, `stale`, `timeout`, `limits`, `caller`, `fallback`";

    (0..ROWS).for_each(|id| drop(repo.deferred_cache().put(id, Some(Account::new(id)))));
    vec![
        beside_plain(settings, work, FACTOR, &runners),
        beside_plain_hit(settings, "Hit with `defer`", FACTOR, |id| repo.deferred(id)),
    ]
}

pub fn others(settings: &Settings) -> Vec<Row> {
    let repo = black_box(Configured::default());
    vec![
        beside_plain_hit(settings, "Hit with `weigh`, `jitter`, a TTL per value", FACTOR, |id| {
            repo.weighed(id)
        }),
        beside_plain_hit(settings, "Hit with `validate`, `bypass`", FACTOR, |id| repo.checked(id)),
        beside_plain_hit(settings, "Hit with `key(viewer)`", FACTOR, |id| repo.per_tenant(id)),
        beside_plain_hit(settings, "Hit on a null marker", FACTOR, |id| repo.absent(id)),
    ]
}

/// The recorder and the subscriber are in force only for the watched side.
pub fn telemetry(settings: &Settings) -> Vec<Row> {
    let plain = Ours::new(2 * ROWS);
    let cache = Cache::builder().alerts(Alerts::new(|_| {}).with_keys()).build();
    let watched = Ours { cache, capacity: 2 * ROWS };
    let mut guard = watched.by_id_cache().load_guard(Guard::bloom(ROWS as usize, 0.001, MAX_AGE));
    (0..ROWS).for_each(|id| guard.add(id));
    guard.finish().expect("nothing clears the method");

    let recorder = PrometheusBuilder::new().build_recorder();
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::TRACE);
    let subscriber = Dispatch::new(subscriber.with_writer(std::io::sink).finish());
    let [reads, plain_reads] = [(Who::Ours, &watched), (Who::PLAIN, &plain)]
        .map(|(who, repo)| Runner::each(who, move |&id| repo.by_id(id)));
    let watched_reads = Runner::chunks(Who::Ours, |ids| {
        metrics::with_local_recorder(&recorder, || {
            dispatcher::with_default(&subscriber, || reads.serve(ids));
        });
    });
    let work = "Hit with a guard, alerts, `metrics` and `tracing`";
    vec![beside_plain(settings, work, FACTOR, &[watched_reads, plain_reads])]
}
