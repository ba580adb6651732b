//! A guard hides no row that any node has written.

use std::time::Duration;

use cacheable_runtime::key::Owned;
use cacheable_runtime::{Guard, RedisError, cache_evict, cacheable};

use crate::outages::wait_for_outage;
use crate::sharing::node_with_clock;
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

impl Node {
    fn scan(&self, guard: Guard<Owned<u32>>) {
        let mut loader = self.row_cache().load_guard(guard);
        (1..=100).for_each(|id| loader.add(id));
        loader.finish().unwrap();
    }

    fn is_guarded(&self) -> bool {
        let rejections = || self.row_cache().stats().guard_rejections;
        let before = rejections();
        assert_eq!(self.get(fastrand::u32(1_000_000..)), None);
        rejections() > before
    }

    #[cache_evict(|id| self.row(*id))]
    fn insert_and_lose_the_id(&self, id: u32) -> Result<u32, Failed> {
        self.table.write(id);
        Err(Failed)
    }

    #[cacheable(remote = "named", key(shop: u32 = self.table.read(1).unwrap()))]
    fn named(&self, name: &str) -> Option<usize> {
        Some(name.len())
    }
}

fn kinds() -> [Guard<Owned<u32>>; 3] {
    // The Bloom filter takes several pieces in Redis.
    [Guard::bloom(500_000, 1e-6, HOUR), Guard::bitmap(HOUR), Guard::exact(HOUR)]
}

#[test]
fn another_nodes_insert_is_admitted_also_during_a_rebuild() {
    let fleet = Fleet::new();
    let (node, writer) = (fleet.node(), fleet.node());
    node.scan(Guard::bitmap(HOUR));
    let rebuild = node.row_cache().load_guard(Guard::bitmap(HOUR));
    writer.save(ABSENT);
    writer.save(ABSENT + 1);
    node.catch_up();
    assert_eq!(node.get(ABSENT), Some(1));
    rebuild.finish().unwrap();
    assert_eq!(node.get(ABSENT + 1), Some(1));
    assert!(node.is_guarded());
}

#[test]
fn a_guard_lets_everything_through_while_its_node_is_cut_off() {
    let fleet = Fleet::new();
    let (node, proxy) = fleet.proxied_node();
    node.scan(Guard::bitmap(HOUR));
    proxy.cut();
    wait_for_outage(&node);
    let writer = fleet.node();
    writer.save(ABSENT);
    writer.save(ABSENT + 1);
    assert_eq!((node.get(ABSENT), node.row_cache().stats().guards), (Some(1), 0));
    proxy.restore();
    node.catch_up();
    assert_eq!(node.get(ABSENT + 1), Some(1));
    assert!(node.is_guarded());
}

#[test]
fn a_write_to_an_unknown_key_opens_every_nodes_guard() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.scan(Guard::bitmap(HOUR));
    node.get(1);
    fleet.node().insert_and_lose_the_id(ABSENT).unwrap_err();
    node.catch_up();
    assert_eq!((node.get(ABSENT), node.row_cache().peek(1)), (Some(1), None));
}

#[test]
fn an_adopted_guard_has_every_row_scanned_or_written_since() {
    for guard in kinds() {
        let fleet = Fleet::new();
        let (builder, starter) = (fleet.node(), fleet.node());
        builder.scan(guard);
        builder.save(201);
        builder.row_cache().share_guard().wait().unwrap();
        builder.save(202);
        starter.save(203);
        starter.row_cache().adopt_guard(guard).wait().unwrap();
        builder.save(204);
        starter.catch_up();
        for id in (1..=100).chain(201..=204) {
            assert_eq!(starter.get(id), Some(1), "row {id} under {guard:?}");
        }
        assert!(starter.is_guarded());
    }
}

#[test]
fn an_adopted_guard_keeps_its_age() {
    let fleet = Fleet::new();
    let (builder, builders_clock) = node_with_clock(&fleet);
    builder.scan(Guard::bitmap(HOUR));
    builders_clock.advance(HOUR / 2);
    builder.row_cache().share_guard().wait().unwrap();

    let (starter, clock) = node_with_clock(&fleet);
    let adopt = |max_age| starter.row_cache().adopt_guard(Guard::bitmap(max_age)).wait();
    assert!(adopt(HOUR / 4).is_err());
    adopt(HOUR * 10).unwrap();
    assert!(starter.is_guarded());
    clock.advance(HOUR / 2);
    assert!(!starter.is_guarded());
}

#[test]
fn a_guard_that_may_lack_rows_is_not_adopted() {
    let spoilers: [fn(&Fleet, &Node); 5] = [
        |_, node| node.row_cache().clear().wait().unwrap(),
        |fleet, _| fleet.cache().clear().wait().unwrap(),
        |_, node| assert!(node.insert_and_lose_the_id(ABSENT).is_err()),
        |fleet, node| {
            node.save(ABSENT);
            node.save(1);
            fleet.server.run(&["XTRIM", STREAM, "MAXLEN", "1"])
        },
        |fleet, _| fleet.server.run(&["SETRANGE", "shop:row#guard:0:null", "50", "garbage"]),
    ];
    for spoil in spoilers {
        let fleet = Fleet::new();
        let builder = fleet.node();
        builder.scan(Guard::bitmap(HOUR));
        builder.row_cache().share_guard().wait().unwrap();
        spoil(&fleet, &builder);
        let starter = fleet.node();
        let adopted = starter.row_cache().adopt_guard(Guard::bitmap(HOUR)).wait();
        assert!(matches!(adopted, Err(RedisError::NotShared(_))), "{adopted:?}");
        assert!(!starter.is_guarded());
    }
}

#[test]
fn a_guard_that_numbers_its_keys_differently_is_not_adopted() {
    let fleet = Fleet::new();
    let builder = fleet.node();
    assert!(builder.row_cache().share_guard().wait().is_err());
    builder.scan(Guard::bitmap(HOUR));
    builder.row_cache().share_guard().wait().unwrap();
    let adopted = fleet.node().row_cache().adopt_guard(Guard::exact(HOUR)).wait();
    assert!(adopted.unwrap_err().to_string().contains("hashes its keys differently"));
}

#[test]
fn a_guard_passes_between_processes_under_its_own_bound_parts() {
    process::in_each_process(|node, _| {
        let adopted = node.named_cache().adopt_guard(Guard::exact(HOUR)).wait();
        format!("{} {:?}", adopted.is_ok(), ["ada", "eve"].map(|name| node.named(name)))
    });
    let fleet = Fleet::new();
    let handle = fleet.node().named_cache();
    let mut loader = handle.load_guard(Guard::exact(HOUR));
    loader.add("ada");
    loader.finish().unwrap();
    handle.share_guard().wait().unwrap();
    let mut other = process::Process::start(&patient(&fleet.server.url()), &fleet.table);
    assert_eq!(other.ask("adopt"), "true [Some(3), None]");
    fleet.table.write(1);
    assert_eq!(other.ask("adopt as another shop"), "false [Some(3), Some(3)]");
}

#[test]
fn a_write_to_an_oversized_key_is_not_hidden_and_clears_nothing() {
    let fleet = Fleet::new();
    let (node, long) = (fleet.node(), "x".repeat(100_000));
    node.named("ada");
    node.named_cache().load_guard(Guard::exact(HOUR)).finish().unwrap();
    assert_eq!(node.named(&long), None);
    fleet.node().named_cache().invalidate(&long).wait().unwrap();
    node.catch_up();
    assert_eq!(node.named("eve"), None);
    assert_eq!(node.named(&long), Some(long.len()));
    assert_eq!(node.named_cache().peek("ada"), Some(Some(3)));
}

#[test]
fn an_adopted_guard_lets_through_the_keys_that_were_settling_at_its_scan() {
    let fleet = Fleet::new();
    let ((builder, _), (adopter, clock)) = (node_with_clock(&fleet), node_with_clock(&fleet));
    builder.row_cache().clear();
    builder.row_cache().invalidate(500).wait().unwrap();
    builder.scan(Guard::bitmap(HOUR));
    builder.row_cache().share_guard().wait().unwrap();
    fleet.table.write(500);
    adopter.catch_up();
    clock.advance(Duration::from_secs(60));
    adopter.row_cache().adopt_guard(Guard::bitmap(HOUR)).wait().unwrap();
    assert!(adopter.get(500).is_some() && adopter.is_guarded());
}
