//! The traffic. Each row of a chart plays it against a new database and a new cache.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use cacheable_runtime::Cache;

use crate::blog::Blog;
use crate::chart::{Chart, Row};
use crate::database::ROWS;
use crate::users::{Lookup, Result, Users};

const SECOND: Duration = Duration::from_secs(1);

pub const ALL: [fn() -> Result<Chart>; 6] =
    [penetration, random_ids, breakdown, avalanche, outage, writes];

fn penetration() -> Result<Chart> {
    let play = |label, lookup: Lookup| -> Result<Row> {
        let users = Users::new()?;
        for call in 0..50_000 {
            lookup(&users, ROWS + 1 + call % 100)?;
        }
        Ok(Row::new(label, users.db.take_count()))
    };
    Ok(Chart {
        title: "Penetration: 50,000 lookups of the same 100 absent ids",
        rows: vec![
            play("no cache", Users::uncached)?,
            play("ttl alone", Users::ttl_only)?,
            play("null_ttl = \"30s\"", Users::shielded)?,
        ],
    })
}

fn random_ids() -> Result<Chart> {
    let play = |label, lookup: Lookup, prepare: fn(&Users) -> Result<()>| -> Result<Row> {
        let users = Users::new()?;
        prepare(&users)?;
        for _ in 0..50_000 {
            lookup(&users, fastrand::i64(ROWS + 1..))?;
        }
        Ok(Row::new(label, users.db.take_count()))
    };
    Ok(Chart {
        title: "Random-id attack: 50,000 lookups, each of a new absent id",
        rows: vec![
            play("no cache", Users::uncached, |_| Ok(()))?,
            play("null_ttl = \"30s\"", Users::shielded, |_| Ok(()))?,
            play("Guard::bloom at 0.1%", Users::shielded, Users::build_guard)?,
        ],
    })
}

fn breakdown() -> Result<Chart> {
    const THREADS: usize = 200;
    let play = |label, lookup: Lookup| -> Result<Row> {
        let mut users = Users::new()?;
        lookup(&users, 1)?;
        users.db.take_count();
        users.db.latency = Duration::from_millis(100);
        users.clock.advance(120 * SECOND);

        let start = Barrier::new(THREADS);
        let read = || {
            start.wait();
            lookup(&users, 1).map(drop)
        };
        thread::scope(|scope| {
            let readers: Vec<_> = (0..THREADS).map(|_| scope.spawn(read)).collect();
            readers.into_iter().try_for_each(|reader| reader.join().unwrap())
        })?;
        Ok(Row::new(label, users.db.take_count()))
    };
    Ok(Chart {
        title: "Breakdown: 200 threads want a hot row that has just expired; a query takes 100 ms",
        rows: vec![
            play("no cache", Users::uncached)?,
            play("ttl alone", Users::ttl_only)?,
            play("lock = true", Users::shielded)?,
        ],
    })
}

fn avalanche() -> Result<Chart> {
    let play = |label, lookup: Lookup| -> Result<Row> {
        let users = Users::new()?;
        let play_second = || -> Result<u64> {
            (1..=2_000).try_for_each(|id| lookup(&users, id).map(drop))?;
            users.clock.advance(SECOND);
            Ok(users.db.take_count())
        };
        play_second()?;
        let mut worst = 0;
        for _ in 0..100 {
            worst = worst.max(play_second()?);
        }
        Ok(Row::new(label, worst))
    };
    Ok(Chart {
        title: "Avalanche: 2,000 rows, cached together and read every second; the worst second",
        rows: vec![
            play("no cache", Users::uncached)?,
            play("ttl alone", Users::ttl_only)?,
            play("jitter = \"30s\"", Users::shielded)?,
        ],
    })
}

fn outage() -> Result<Chart> {
    const HOT_ROWS: i64 = 200;
    const SECONDS: i64 = 120;
    let play = |label, lookup: Lookup| -> Result<Row> {
        let users = Users::new()?;
        (1..=HOT_ROWS).try_for_each(|id| lookup(&users, id).map(drop))?;
        users.db.take_count();
        users.db.go_down()?;

        let mut answered = 0;
        for _ in 0..SECONDS {
            answered +=
                (1..=HOT_ROWS).filter(|&id| matches!(lookup(&users, id), Ok(Some(_)))).count();
            users.clock.advance(SECOND);
        }
        let answered = answered as f64 / (HOT_ROWS * SECONDS) as f64;
        Ok(Row { label, queries: users.db.take_count(), right: Some(answered) })
    };
    Ok(Chart {
        title: "Outage: every query fails for 2 minutes, while 200 rows are read every second",
        rows: vec![
            play("no cache", Users::uncached)?,
            play("ttl alone", Users::ttl_only)?,
            play("stale + breaker", Users::resilient)?,
        ],
    })
}

fn writes() -> Result<Chart> {
    const VIEWS: usize = 20_000;
    const AUTHORS: usize = 50;
    let play = |label, cache, publish: fn(&Blog, i64, &str) -> _| -> Result<Row> {
        let (blog, mut posts, mut right) = (Blog::new(cache)?, [0; AUTHORS], 0);
        for view in 0..VIEWS {
            if view % 100 == 0 {
                let author = fastrand::usize(..AUTHORS);
                publish(&blog, author as i64, "News")?;
                posts[author] += 1;
            }
            let author = view % AUTHORS;
            right += usize::from(blog.page(author as i64)?.lines().count() == posts[author]);
        }
        Ok(Row { label, queries: blog.queries.get(), right: Some(right as f64 / VIEWS as f64) })
    };
    Ok(Chart {
        title: "Writes: 20,000 views of 50 pages, each built on a list, while 200 posts are added",
        rows: vec![
            play("no cache", Cache::disabled(), Blog::publish)?,
            play("ttl alone", Cache::new(), Blog::publish_unseen)?,
            play("Post { author }", Cache::new(), Blog::publish)?,
        ],
    })
}
