//! A write wins over everything that was read before it, on every node.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cacheable_runtime::{Cache, cache_evict, cacheable};
use serde::{Deserialize, Serialize};

use crate::support::proxy::Traffic;
use crate::support::*;

impl Node {
    #[cache_evict(self.row(id))]
    pub fn save_and_panic(&self, id: u32) {
        panic!("the write to {id} may yet commit");
    }

    #[cache_evict(self.row(id))]
    async fn save_and_fail(&self, id: u32) -> Result<(), Failed> {
        self.table.write(id);
        Err(Failed)
    }

    #[cache_evict(self.row(..))]
    fn save_all_and_panic(&self) {
        panic!("the write may yet commit");
    }
}

#[test]
fn a_node_that_only_writes_reaches_the_others() {
    let fleet = Fleet::new();
    let (writer, reader) = (fleet.node(), fleet.node());
    assert_eq!((reader.get(1), reader.get(2), reader.get(ABSENT)), (Some(1), Some(1), None));
    writer.save(1);
    writer.save(ABSENT);
    eventually("the messages arrive", || reader.get(ABSENT) == Some(1));
    assert_eq!((reader.get(1), reader.get(2)), (Some(2), Some(1)));
    assert_eq!((reader.loads(), writer.loads()), (5, 0));
}

#[test]
fn only_writes_are_broadcast() {
    let fleet = Fleet::new();
    let node = fleet.node();
    let messages = || fleet.server.run::<u32>(&["XLEN", STREAM]);
    let before = messages();
    node.get(1);
    fleet.wait_for_fill("shop:row:1");
    node.save(1);
    assert_eq!(messages(), before + 1);
}

#[test]
fn put_stays_on_its_node_and_invalidates_the_rest() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    b.get(1);
    a.row_cache().put(1, Some(fleet.table.write(1))).wait().unwrap();
    assert_eq!(fleet.kind("shop:row:1"), None);
    a.catch_up();
    b.catch_up();
    assert_eq!((a.get(1), a.loads()), (Some(2), 0));
    assert_eq!(b.get(1), Some(2));
}

#[test]
fn a_slow_reader_cannot_store_the_old_row_or_null_after_the_write() {
    let fleet = Fleet::new();
    let writer = fleet.node();
    for id in [1, ABSENT] {
        // The reader hears nothing of the write, so only its lease can stop it.
        let (reader, proxy) = fleet.proxied_node();
        let load = reader.stall(move |reader| reader.get(id));
        proxy.hold(Traffic::Stream);
        let new = writer.save(id);
        assert!(load.finish() < Some(new));
        eventually("its own copy goes", || reader.row_cache().peek(id).is_none());
        assert_eq!(fleet.kind(&format!("shop:row:{id}")), None);
        assert_eq!(fleet.node().get(id), Some(new));
    }
}

#[test]
fn a_slow_reader_cannot_undo_a_clear() {
    let fleet = Fleet::new();
    let (reader, proxy) = fleet.proxied_node();
    let load = reader.stall(|reader| reader.get(1));
    proxy.hold(Traffic::Stream);
    fleet.table.write(1);
    fleet.node().row_cache().clear().wait().unwrap();
    assert_eq!(load.finish(), Some(1));
    fleet.wait_for_fill("shop:row:1");
    assert_eq!(fleet.node().get(1), Some(2));
}

#[test]
fn a_reply_that_an_invalidation_overtakes_is_not_kept() {
    let fleet = Fleet::new();
    let writer = fleet.node();
    writer.get(1);
    fleet.wait_for_fill("shop:row:1");
    let (reader, proxy) = fleet.proxied_node();
    reader.get(2);
    fleet.wait_for_fill("shop:row:2");

    proxy.hold(Traffic::Replies);
    let reads = fleet.calls("mget");
    let call = reader.spawn(|reader| reader.get(1));
    eventually("Redis has read it", || fleet.calls("mget") > reads);
    writer.save(1);
    writer.save(2);
    eventually("the messages arrive", || reader.row_cache().peek(2).is_none());
    proxy.restore();
    assert_eq!((call.join().unwrap(), reader.get(1)), (Some(2), Some(2)));
}

#[test]
fn until_its_write_is_confirmed_a_node_skips_redis_for_that_key() {
    let fleet = Fleet::new();
    let (node, proxy) = fleet.proxied_node();
    node.get(1);
    fleet.wait_for_fill("shop:row:1");
    proxy.hold(Traffic::Replies);
    fleet.table.write(1);
    let mut receipt = node.row_cache().invalidate(1);
    assert_eq!(node.get(1), Some(2));
    assert_eq!(node.row_cache().stats().remote_skips, 1);
    assert_eq!(futures::FutureExt::now_or_never(&mut receipt), None);
    proxy.restore();
    assert_eq!(receipt.wait(), Ok(()));
}

#[test]
fn an_async_write_that_fails_still_waits_for_redis() {
    let fleet = Fleet::new();
    let (node, proxy) = fleet.proxied_node();
    proxy.hold(Traffic::Replies);
    let mut write = Box::pin(node.save_and_fail(1));
    assert_eq!(futures::FutureExt::now_or_never(&mut write), None);
    proxy.restore();
    assert_eq!(futures::executor::block_on(write), Err(Failed));
}

#[test]
fn a_method_cannot_refill_redis_from_a_lagging_nodes_copy_of_another() {
    let fleet = Fleet::new();
    let (lagging, proxy) = fleet.proxied_node();
    lagging.get(1);
    proxy.hold(Traffic::Stream);
    fleet.node().save(1);
    let reads = fleet.calls("mget");
    let call = lagging.spawn(|node| node.label(1));
    eventually("it has asked Redis", || fleet.calls("mget") > reads);
    proxy.restore();
    assert_eq!(call.join().unwrap(), Ok(Some("v2".into())));
    assert_eq!(fleet.node().label(1), Ok(Some("v2".into())));
}

#[test]
fn after_a_panic_every_node_sees_a_late_commit() {
    let writes: [fn(&Node); 2] = [|node| node.save_and_panic(1), Node::save_all_and_panic];
    for (write, is_exact) in writes.into_iter().zip([true, false]) {
        let fleet = Fleet::new();
        let writer = fleet.node();
        catch_unwind(AssertUnwindSafe(|| write(&writer))).unwrap_err();
        // Writes that end well do not end the doubt.
        writer.save(1);
        writer.row_cache().clear().wait().unwrap();

        let latecomer = fleet.node();
        assert_eq!(latecomer.get(1), Some(2));
        fleet.table.write(1);
        let is_seen = || (latecomer.get(1), writer.get(1)) == (Some(3), Some(3));
        assert!(is_seen() || !is_exact);
        eventually("a short life ends", is_seen);
        let life = |key| fleet.server.run::<i64>(&["TTL", key]);
        let longest = life("shop:row:1").max(life("shop:row#generation"));
        assert!((60..=120).contains(&longest), "held for {longest} s");
    }
}

#[test]
fn clear_reaches_running_nodes_and_later_ones_without_a_scan() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    b.get(1);
    b.direct(1).unwrap();
    fleet.wait_for_fill("shop:direct:1");
    fleet.table.write(1);
    a.row_cache().clear().wait().unwrap();
    assert_eq!(fleet.node().get(1), Some(2));
    b.catch_up();
    assert_eq!((b.get(1), b.direct(1)), (Some(2), Ok(Some(1))));
    assert_eq!(fleet.calls("scan") + fleet.calls("keys"), 0);
}

#[test]
fn clearing_a_cache_covers_methods_that_its_node_never_called() {
    let fleet = Fleet::new();
    let reader = fleet.node();
    reader.label(1).unwrap();
    fleet.table.write(1);
    fleet.cache().clear().wait().unwrap();
    reader.catch_up();
    assert_eq!(reader.label(1), Ok(Some("v2".into())));
}

#[test]
fn losing_the_generation_revives_no_cleared_entry() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.get(1);
    fleet.wait_for_fill("shop:row:1");
    fleet.table.write(1);
    node.row_cache().clear().wait().unwrap();
    node.get(2);
    fleet.server.run::<()>(&["DEL", "shop:row#generation", "shop:#generation"]);
    assert_eq!(fleet.node().get(1), Some(2));
}

#[test]
fn writes_made_before_a_node_connects_still_reach_its_copies() {
    let fleet = Fleet::new();
    let writer = fleet.node();
    writer.row_cache().clear().wait().unwrap();
    let written = std::time::Instant::now();
    eventually("that is in the past", || written.elapsed().as_millis() > 1000);

    let proxy = proxy::Proxy::to(fleet.server.port());
    proxy.cut();
    let early = Node::new(cache(&patient(&proxy.url())), fleet.table.clone());
    assert_eq!((early.get(1), early.get(2)), (Some(1), Some(1)));
    writer.save(1);
    proxy.restore();
    early.catch_up();
    assert_eq!(early.row_cache().peek(2), Some(Some(1)));
    assert_eq!(early.get(1), Some(2));
}

#[test]
fn a_write_outlives_its_receipt_and_its_cache() {
    let fleet = Fleet::new();
    let reader = fleet.node();
    reader.get(1);
    fleet.table.write(1);
    let writer = Node::new(cache(&patient(&fleet.server.url())), fleet.table.clone());
    writer.row_cache().invalidate(1);
    drop(writer);
    eventually("the message arrives", || reader.get(1) == Some(2));
}

#[test]
fn a_value_that_panics_as_it_is_dropped_stops_no_other_invalidation() {
    static ARMED: AtomicBool = AtomicBool::new(false);

    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct Bomb(u32);

    impl Drop for Bomb {
        fn drop(&mut self) {
            assert!(!ARMED.swap(false, SeqCst));
        }
    }

    #[cacheable(remote = "bomb", cache = cache, skip(cache))]
    fn bomb(cache: &Cache, _id: u32) -> Option<Bomb> {
        Some(Bomb(0))
    }

    let fleet = Fleet::new();
    let node = fleet.node();
    // Entries are freed several at a time.
    (0..200).for_each(|id| drop(bomb(&node.cache, id)));
    fleet.wait_for_fill("shop:bomb:199");
    node.get(1);
    fleet.table.write(1);
    ARMED.store(true, SeqCst);
    fleet.cache().clear().wait().unwrap();
    eventually("the other method is cleared", || node.row_cache().peek(1).is_none());
    eventually("a value has panicked", || !ARMED.load(SeqCst));
    assert_eq!(node.get(1), Some(2));
}
