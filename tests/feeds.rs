//! What a cache makes of a feed, which each test plays by hand.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cacheable_runtime::feed::{Problem, Sink, Value};
use cacheable_runtime::{Cache, Guard, ManualClock, Rows, Table, cache_transaction, cacheable};
use futures::FutureExt;
use futures::executor::block_on;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Table)]
#[table(name = "posts", by(id, slug))]
#[allow(dead_code)]
struct Post {
    id: i32,
    slug: String,
}

struct Blog {
    cache: Cache,
    clock: ManualClock,
    sink: Sink,
    /// Every row has this version, so a read shows when it was loaded. At 0 the database is down.
    version: AtomicU32,
    /// A transaction waits for every feed in the process, so the tests take turns.
    _turn: MutexGuard<'static, ()>,
}

impl Blog {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (clock, sink) = (ManualClock::new(), Sink::new());
        let cache =
            Cache::builder().clock(clock.clone()).settle(Duration::ZERO).feed(&sink).build();
        let blog = Self { cache, clock, sink, version: 1.into(), _turn };
        blog.vouch();
        blog
    }

    fn vouch(&self) {
        self.sink.caught_up(self.sink.mark(), ["posts"]);
    }

    fn report(&self, columns: &[(&str, Value)]) {
        let mut rows = Rows::default();
        rows.push("posts", columns.iter().copied());
        self.sink.changed(rows);
    }

    fn commit(&self) -> u32 {
        self.version.fetch_add(1, SeqCst) + 1
    }

    #[cacheable(ttl = "1h", stale = "1h", reads(Post { id }))]
    fn by_id(&self, id: i32) -> Result<Option<u32>, ()> {
        Some(self.version.load(SeqCst)).filter(|&version| version > 0).map(Some).ok_or(())
    }

    #[cacheable(ttl = "1h", reads(Post { slug }))]
    fn by_slug(&self, slug: &str) -> u32 {
        self.version.load(SeqCst)
    }

    #[cacheable(ttl = "1h")]
    fn page(&self, slug: &str) -> u32 {
        self.by_slug(slug)
    }

    #[cache_transaction]
    async fn write(&self) -> u32 {
        self.commit()
    }
}

#[test]
fn a_changed_row_reaches_its_readers_and_a_gap_reaches_all() {
    let blog = Blog::new();
    let read = || [blog.by_id(-1).unwrap().unwrap(), blog.page("Ada"), blog.page("bob")];
    assert_eq!(read(), [1, 1, 1]);
    blog.commit();
    blog.report(&[("id", Value::Integer(-1)), ("slug", Value::Text("ada"))]);
    assert_eq!(read(), [2, 2, 1]);
    blog.commit();
    blog.report(&[("id", Value::Integer(2))]);
    assert_eq!(read(), [2, 3, 3]);
    blog.commit();
    blog.sink.gap();
    assert_eq!(read(), [4, 4, 4]);
}

#[test]
fn entries_keep_their_lives_only_while_the_feed_vouches() {
    let blog = Blog::new();
    blog.page("ada");
    blog.commit();
    for _ in 0..60 {
        blog.clock.advance(SECOND);
        blog.vouch();
    }
    assert_eq!((blog.page("ada"), blog.sink.problems()), (1, vec![]));
    for _ in 0..3 {
        let version = blog.commit();
        blog.clock.advance(5 * SECOND);
        assert_eq!((blog.page("ada"), blog.sink.problems()), (version, vec![Problem::Behind]));
    }
}

#[test]
fn stale_values_cover_an_outage_that_takes_the_feed_too() {
    let blog = Blog::new();
    blog.by_id(1).unwrap();
    blog.version.store(0, SeqCst);
    blog.clock.advance(60 * SECOND);
    assert_eq!((blog.by_id(1), blog.by_id_cache().stats().stale_hits), (Ok(Some(1)), 1));
}

#[test]
fn a_table_that_the_feed_lacks_is_listed_and_its_entries_are_short_lived() {
    let blog = Blog::new();
    blog.page("ada");
    for _ in 0..2 {
        let version = blog.commit();
        for _ in 0..5 {
            blog.sink.caught_up(blog.sink.mark(), ["comments"]);
            blog.clock.advance(SECOND);
        }
        assert_eq!(blog.page("ada"), version);
    }
    assert_eq!(blog.sink.problems(), [Problem::LacksTable("posts".into())]);
}

#[test]
fn an_insert_passes_a_guard_that_still_stops_other_keys() {
    let blog = Blog::new();
    blog.by_id_cache().load_guard(Guard::exact(3600 * SECOND)).finish().unwrap();
    blog.report(&[("id", Value::Integer(7)), ("slug", Value::Text("new"))]);
    assert_eq!((blog.by_id(7), blog.by_id(8)), (Ok(Some(1)), Ok(None)));
}

#[test]
fn catching_up_needs_a_mark_from_after_the_call() {
    let blog = Blog::new();
    let early = blog.sink.mark();
    let mut waiting = Box::pin(blog.sink.catch_up(60 * SECOND));
    blog.sink.caught_up(early, ["posts"]);
    assert_eq!(waiting.as_mut().now_or_never(), None);
    blog.sink.caught_up(blog.sink.next_mark().now_or_never().unwrap(), ["posts"]);
    assert_eq!(block_on(waiting), Ok(()));
    assert_eq!(block_on(Sink::new().catch_up(SECOND)), Err(Problem::Unused));
}

#[test]
fn a_transaction_reads_its_writes_whether_the_feed_answers_or_it_is_cancelled() {
    let blog = Blog::new();
    let read = || [blog.page("ada"), blog.page("bob")];
    read();
    let mut write = Box::pin(blog.write());
    assert_eq!(write.as_mut().now_or_never(), None);
    blog.report(&[("slug", Value::Text("ada"))]);
    blog.vouch();
    assert_eq!((block_on(write), read()), (2, [2, 1]));
    assert_eq!(blog.write().now_or_never(), None);
    assert_eq!(read(), [3, 3]);
}

#[test]
fn a_transaction_reads_its_writes_to_a_table_that_the_feed_lacks() {
    let blog = Blog::new();
    let vouch = || blog.sink.caught_up(blog.sink.mark(), ["comments"]);
    vouch();
    blog.page("ada");
    let mut write = Box::pin(blog.write());
    assert_eq!(write.as_mut().now_or_never(), None);
    vouch();
    assert_eq!((block_on(write), blog.page("ada")), (2, 2));
}

#[test]
fn a_namesake_in_another_schema_does_not_cover_a_table() {
    let blog = Blog::new();
    blog.page("ada");
    blog.sink.caught_up(blog.sink.mark(), ["archive.posts"]);
    assert_eq!(blog.sink.problems(), [Problem::LacksTable("posts".into())]);
    blog.sink.caught_up(blog.sink.mark(), ["archive.posts", "\"Posts\""]);
    assert_eq!(blog.sink.problems(), []);
}
