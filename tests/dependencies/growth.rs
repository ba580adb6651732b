//! Time and memory.

use cacheable_runtime::{Cache, ManualClock, Table, cacheable, rows};

#[derive(Table)]
#[table(name = "nodes", by(id, tenant))]
struct Node {
    id: u64,
    tenant: u64,
}

struct Graph {
    cache: Cache,
}

#[cacheable(capacity = 1_000_000)]
impl Graph {
    #[cacheable]
    fn plain(&self, id: u64) -> u64 {
        id
    }

    #[cacheable(reads(Node { tenant: 1, id }))]
    fn node(&self, id: u64) -> u64 {
        id
    }

    #[cacheable(reads(Node { id }), capacity = 100)]
    fn small(&self, id: u64) -> u64 {
        id
    }

    #[cacheable]
    fn page(&self, first: u64) -> u64 {
        (first..first + 100).map(|id| self.plain(id)).sum()
    }

    #[cacheable(reads(Node { id }))]
    fn depth(&self, id: u64) -> u64 {
        if id == 0 { 0 } else { self.depth(id - 1) + 1 }
    }
}

fn graph() -> Graph {
    Graph { cache: Cache::builder().clock(ManualClock::new()).build() }
}

fn bytes_kept(act: impl FnOnce()) -> i64 {
    allocation_counter::measure(act).bytes_current
}

#[test]
fn a_pattern_or_a_dependency_takes_under_48_bytes() {
    let (graph, count) = (graph(), 100_000);
    let plain = bytes_kept(|| (0..count).for_each(|id| _ = graph.plain(id)));
    let with_reads = bytes_kept(|| (0..count).for_each(|id| _ = graph.node(id)));
    let pages = bytes_kept(|| {
        (0..count).step_by(100).for_each(|first| _ = graph.page(first));
        graph.plain_cache().invalidate(count);
    });
    for each in [with_reads - plain, pages].map(|bytes| bytes / count as i64) {
        assert!(each <= 48, "{each} bytes");
    }
}

#[test]
fn memory_is_flat_under_endless_distinct_writes_and_reads() {
    let graph = graph();
    let churn = |ids: std::ops::Range<u64>| {
        for id in ids {
            graph.small(id);
            graph.cache.invalidate(rows!(Node { id: id - id % 2 * 50 }));
        }
    };
    churn(100..200_000);
    let kept = bytes_kept(|| churn(200_000..500_000));
    assert!(kept < 4 << 20, "{kept} more bytes are held");
}

#[test]
fn the_patterns_of_entries_that_have_gone_are_freed() {
    let graph = graph();
    let fill_and_clear = || {
        (0..50_000).for_each(|id| _ = graph.node(id));
        graph.node_cache().clear();
    };
    assert!(bytes_kept(fill_and_clear) < 400_000);
}

#[test]
fn recursion_takes_linear_memory_and_a_write_at_the_bottom_reaches_the_top() {
    let bytes_for = |count| {
        let graph = graph();
        let bytes = bytes_kept(|| (0..count).for_each(|id| assert_eq!(graph.depth(id), id)));
        assert_eq!(graph.depth_cache().stats().loads, count);
        graph.cache.invalidate(rows!(Node { id: 0 }));
        assert_eq!(graph.depth_cache().stats().entries, 0);
        bytes / count as i64
    };
    let [short, long] = [5_000, 50_000].map(bytes_for);
    assert!(long <= short && long < 256, "{short} and {long} bytes an entry");
}
