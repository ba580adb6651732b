//! Patterns, nested calls, tenants, views, settling and transactions, between nodes.

use std::time::Duration;

use cacheable_runtime::{Cache, Table, cache_evict, cache_transaction, cacheable, rows};

use crate::sharing::node_with_clock;
use crate::support::proxy::Traffic;
use crate::support::*;

#[derive(Table)]
#[table(name = "people", by(email))]
#[allow(dead_code)]
struct Person {
    email: String,
}

/// It has no `serde`.
#[derive(Clone, Hash, PartialEq, Eq)]
struct Grant {
    user: u32,
    action: &'static str,
}

impl Node {
    #[cacheable]
    fn may(&self, grant: Grant) -> bool {
        self.load(|| self.table.read(grant.user) == Some(1)).unwrap()
    }

    #[cacheable(remote = "badge")]
    fn badge(&self, user: u32) -> bool {
        self.may(Grant { user, action: "enter" })
    }

    #[cache_evict(self.may(grant.clone()))]
    fn revoke(&self, grant: Grant) {
        self.table.write(grant.user);
    }

    #[cache_evict(for id in ids { Row { id: *id } })]
    fn change_and_panic(&self, ids: &[u32]) {
        panic!("the write to {} rows may yet commit", ids.len());
    }

    fn leave_in_doubt(&self, ids: Vec<u32>) {
        self.spawn(move |node| node.change_and_panic(&ids)).join().unwrap_err();
    }

    fn write_others(&self, count: u32) {
        (0..count).for_each(|id| drop(self.row_cache().invalidate(10_000 + id)));
    }

    #[cache_transaction]
    fn change_both(&self, ids: [u32; 2], before_commit: impl FnOnce()) {
        for id in ids {
            self.change(id);
        }
        before_commit();
    }
}

struct Session {
    node: Node,
    cache: Cache,
    shop: u32,
    locale: &'static str,
}

impl Session {
    fn new(node: &Node, shop: u32, locale: &'static str) -> Self {
        Self { node: node.clone(), cache: node.cache.clone(), shop, locale }
    }

    #[cacheable(remote = "title", tenant = self.shop, key(locale: String = self.locale.to_owned()))]
    fn title(&self, id: u32) -> Option<u32> {
        self.node.load(|| self.node.table.read(id)).unwrap()
    }
}

#[test]
fn a_write_reaches_a_method_without_remote_and_what_is_built_on_it() {
    let fleet = Fleet::new();
    let (reader, writer) = (fleet.node(), fleet.node());
    let grant = |user| Grant { user, action: "enter" };
    assert!(reader.badge(1) && reader.badge(2));
    fleet.wait_for_fill("shop:badge:1");
    writer.revoke(grant(1));
    assert!(!fleet.node().badge(1));
    reader.catch_up();
    assert!(!reader.may(grant(1)) && !reader.badge(1) && reader.may(grant(2)));
    assert_eq!(reader.loads(), 3);
}

#[test]
fn a_pattern_from_a_node_that_never_read_reaches_copies_and_entries() {
    let fleet = Fleet::new();
    let (loader, taker, writer) = (fleet.node(), fleet.node(), fleet.node());
    for node in [&loader, &taker] {
        assert_eq!((node.page(1), node.page(2)), (Some(1), Some(1)));
    }
    assert_eq!((taker.loads(), taker.found_cache().stats().misses), (0, 0));
    writer.change(1);
    let newcomer = fleet.node();
    assert_eq!((newcomer.page(1), newcomer.page(2), newcomer.loads()), (Some(2), Some(1), 1));
    for node in [&loader, &taker] {
        node.catch_up();
        assert_eq!((node.page_cache().peek(2), node.page(1)), (Some(Some(1)), Some(2)));
    }
}

#[test]
fn naming_the_inner_call_reaches_an_outer_entry_that_came_from_redis() {
    let fleet = Fleet::new();
    let taker = fleet.node();
    fleet.node().label(1).unwrap();
    assert_eq!((taker.label(1), taker.loads()), (Ok(Some("v1".into())), 0));
    fleet.table.write(1);
    fleet.node().row_cache().invalidate(1).wait().unwrap();
    taker.catch_up();
    assert_eq!(taker.label(1), Ok(Some("v2".into())));
}

#[test]
fn a_load_that_began_before_a_pattern_is_served_to_no_node() {
    let fleet = Fleet::new();
    let (reader, proxy) = fleet.proxied_node();
    let load = reader.stall(|reader| reader.page(1));
    proxy.hold(Traffic::Stream);
    fleet.node().change(1);
    assert_eq!(load.finish(), Some(1));
    fleet.wait_for_fill("shop:page:1");
    assert_eq!(fleet.node().page(1), Some(2));
    proxy.restore();
    reader.catch_up();
    assert_eq!(reader.page(1), Some(2));
}

#[test]
fn a_node_that_has_not_heard_of_a_pattern_takes_no_entry_that_it_reaches() {
    let fleet = Fleet::new();
    let proxy = proxy::Proxy::to(fleet.server.port());
    let reader = Node::connected(&proxy.url(), fleet.table.clone());
    let writer = fleet.node();
    writer.page(1);
    fleet.wait_for_fill("shop:page:1");
    proxy.hold(Traffic::Stream);
    writer.change(1);
    assert_eq!(reader.page(1), Some(2));
}

#[test]
fn a_hit_with_patterns_and_nested_calls_is_one_read() {
    let fleet = Fleet::new();
    let (loader, taker) = (fleet.node(), fleet.node());
    loader.page(1);
    fleet.wait_for_fill("shop:page:1");
    loader.change(2);
    taker.catch_up();
    let reads = fleet.calls("mget");
    assert_eq!((taker.page(1), taker.loads(), fleet.calls("mget")), (Some(1), 0, reads + 1));
}

#[test]
fn a_write_reaches_every_view_in_its_tenant_and_no_other_tenant() {
    let fleet = Fleet::new();
    let (reader, writer) = (fleet.node(), fleet.node());
    let titles = |node: &Node| {
        node.catch_up();
        [(1, "en"), (1, "sv"), (2, "en")].map(|(shop, locale)| {
            // Rows are the same in every shop, so an old version shows that a copy was kept.
            Session::new(node, shop, locale).title(1).unwrap()
        })
    };
    assert_eq!(titles(&reader), [1, 1, 1]);
    fleet.table.write(1);
    Session::new(&writer, 1, "de").title_cache().invalidate(1).wait().unwrap();
    assert_eq!((titles(&fleet.node()), titles(&reader)), ([2, 2, 1], [2, 2, 1]));
    fleet.table.write(1);
    fleet.cache().clear_tenant(2).wait().unwrap();
    assert_eq!((titles(&fleet.node()), titles(&reader)), ([2, 2, 3], [2, 2, 3]));
}

#[test]
fn what_any_node_loads_soon_after_a_write_is_loaded_once_more() {
    let fleet = Fleet::new();
    let (running, clock) = node_with_clock(&fleet);
    fleet.node().cache.invalidate(rows!(Row { id: 1 })).wait().unwrap();
    let (starting, its_clock) = node_with_clock(&fleet);
    running.catch_up();
    assert_eq!((running.found(1), starting.found(1)), (Some(1), Some(1)));
    fleet.table.write(1);
    // Redis has a clock of its own.
    eventually("its entry ends", || fleet.kind("shop:found:1").is_none());
    [clock, its_clock].iter().for_each(|clock| clock.advance(Duration::from_secs(4)));
    assert_eq!((running.found(1), starting.found(1)), (Some(2), Some(2)));
}

#[test]
fn a_transaction_is_one_message_after_its_end() {
    let fleet = Fleet::new();
    let (reader, writer) = (fleet.node(), fleet.node());
    reader.page(1);
    reader.page(2);
    let messages = || fleet.server.run::<u32>(&["XLEN", STREAM]);
    let before = messages();
    writer.change_both([1, 2], || assert_eq!((writer.page(1), messages()), (Some(2), before)));
    assert_eq!(messages(), before + 1);
    reader.catch_up();
    assert_eq!((reader.page(1), reader.page(2)), (Some(2), Some(2)));
}

#[test]
fn writes_by_pattern_leave_no_key_and_no_column_value_in_redis() {
    let fleet = Fleet::new();
    let node = fleet.node();
    let keys = fleet.keys("*");
    node.cache.invalidate(rows!(Person { email: "ada@example.com" })).wait().unwrap();
    node.revoke(Grant { user: 1, action: "launch" });
    assert_eq!(fleet.keys("*"), keys);
    let messages = fleet.messages();
    assert_eq!(messages.len(), 3);
    let text = String::from_utf8_lossy(&messages.concat().concat()).into_owned();
    assert!(!text.contains("example") && !text.contains("launch"), "{text}");
}

#[test]
fn a_node_that_cannot_have_seen_a_write_in_doubt_keeps_nothing_past_its_end() {
    let fleet = Fleet::new();
    let (writer, (skipper, proxy)) = (fleet.node(), fleet.proxied_node());
    proxy.cut();
    writer.leave_in_doubt(vec![1, 2]);
    writer.write_others(2_100);
    writer.hear_from(&writer);
    let newcomer = fleet.node();
    fleet.server.run::<()>(&["XTRIM", STREAM, "MAXLEN", "1"]);
    proxy.restore();
    skipper.catch_up();
    for (node, id) in [(newcomer, 1), (skipper, 2)] {
        assert_eq!(node.found(id), Some(1));
        let version = Some(fleet.table.write(id));
        eventually("the late commit is seen", || node.found(id) == version);
    }
}

#[test]
fn a_receipt_waits_for_its_write_after_the_waiting_writes_have_become_one() {
    let fleet = Fleet::new();
    let (writer, proxy) = fleet.proxied_node();
    fleet.node().found(1);
    fleet.wait_for_fill("shop:found:1");
    proxy.hold(Traffic::Replies);
    writer.write_others(1);
    eventually("a trip is under way", || fleet.messages().len() == 2);
    writer.leave_in_doubt((1000..1200).collect());
    fleet.table.write(1);
    let receipt = writer.found_cache().invalidate(1);
    writer.write_others(9_800);
    proxy.slow_down(Duration::from_millis(300));
    proxy.restore();
    receipt.wait().unwrap();
    assert_eq!(fleet.node().found(1), Some(2));
}

#[test]
fn long_messages_shorten_the_stream_only_once_it_is_full() {
    #[cacheable(remote = "long", cache = cache, skip(cache))]
    fn long(cache: &Cache, text: &str) -> usize {
        text.len()
    }
    let fleet = Fleet::new();
    let (node, text) = (fleet.node(), "\u{1}".repeat(10_000));
    let length_after = |writes| {
        (0..writes).for_each(|_| long_cache(&node.cache).invalidate(&text).wait().unwrap());
        fleet.server.run::<u32>(&["XLEN", STREAM])
    };
    node.write_others(1_500);
    assert_eq!((long(&node.cache, "ada"), length_after(1)), (3, 1_502));
    // Each takes 60,000 bytes once escaped.
    assert!((1_100..1_120).contains(&length_after(1_200)));
}

#[test]
fn a_node_that_never_called_a_method_clears_it_by_name() {
    let fleet = Fleet::new();
    let reader = fleet.node();
    reader.page(1);
    fleet.wait_for_fill("shop:page:1");
    fleet.table.write(1);
    fleet.cache().method("Node::found").clear().wait().unwrap();
    reader.catch_up();
    assert_eq!((fleet.node().page(1), reader.page(1)), (Some(2), Some(2)));
}
