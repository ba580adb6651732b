//! A repository over one table, with no target on any write.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use cacheable_postgres::Feed;
use cacheable_runtime::{Cache, Table, cacheable};
use postgres::types::{FromSqlOwned, ToSql};
use postgres::{Client, NoTls};

use crate::postgres_server::Postgres;

pub const COLUMNS: &str = "id bigint PRIMARY KEY, tenant int, author bigint, slug text, title text";
pub const ROWS: &str = "
    INSERT INTO posts VALUES (1, 1, 10, 'a', 'one'), (2, 1, 20, 'b', 'two'), (3, 2, 30, 'c', 'three');";
pub const PUBLISH: &str = "CREATE PUBLICATION cacheable FOR TABLE posts;";

#[derive(Table)]
#[table(name = "posts", by(id, tenant, author, slug), fixed(tenant))]
pub struct Post {
    id: i64,
    tenant: i32,
    author: i64,
    slug: String,
}

/// The table with its rows, published, and then `more`.
pub fn schema(more: &str) -> String {
    format!("CREATE TABLE posts ({COLUMNS}); {ROWS} {PUBLISH} {more}")
}

pub fn connect(url: &str) -> Client {
    Client::connect(url, NoTls).unwrap()
}

/// Settling is off, as it would hide a missed change, and reload what a test expects to stay.
pub fn cache_with(feed: &Feed) -> Cache {
    Cache::builder().feed(feed).settle(Duration::ZERO).build()
}

pub struct Blog {
    pub cache: Cache,
    pub feed: Feed,
    pub url: String,
    client: Mutex<Option<Client>>,
    queries: AtomicU32,
}

impl Blog {
    /// Caught up, in a database of its own on the shared server.
    pub fn new(sql: &str) -> Self {
        Self::on(Postgres::shared(), sql, |feed| feed).caught_up()
    }

    pub fn on(server: &Postgres, sql: &str, configure: impl FnOnce(Feed) -> Feed) -> Self {
        let url = server.create_database();
        let mut client = connect(&url);
        client.batch_execute(sql).unwrap();
        let feed = configure(Feed::open(&url).unwrap().table::<Post>());
        let (cache, client) = (cache_with(&feed), Mutex::new(Some(client)));
        Self { cache, feed, url, client, queries: AtomicU32::new(0) }
    }

    #[track_caller]
    pub fn caught_up(self) -> Self {
        self.catch_up();
        self
    }

    #[track_caller]
    pub fn catch_up(&self) {
        self.feed.catch_up().wait().unwrap();
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut Client) -> Result<T, postgres::Error>,
    ) -> Result<T, String> {
        let mut idle = self.client.lock().unwrap();
        let client = idle.take().map_or_else(|| Client::connect(&self.url, NoTls), Ok);
        let result = client.and_then(|mut client| Ok((work(&mut client)?, client)));
        let (value, client) = result.map_err(|error| format!("{error:?}"))?;
        *idle = Some(client);
        Ok(value)
    }

    /// Behind the cache's back.
    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.with(|client| client.batch_execute(sql)).unwrap();
    }

    /// The same, and waits for the feed.
    #[track_caller]
    pub fn write(&self, sql: &str) {
        self.run(sql);
        self.catch_up();
    }

    pub fn get<T: FromSqlOwned>(
        &self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Option<T>, String> {
        self.queries.fetch_add(1, Relaxed);
        Ok(self.with(|client| client.query_opt(sql, values))?.map(|row| row.get(0)))
    }

    pub fn count(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> i64 {
        self.get(&format!("SELECT count(*) FROM {sql}"), values).unwrap().unwrap()
    }

    /// Whether the calls were answered without a query.
    pub fn is_cached<T>(&self, calls: impl FnOnce() -> T) -> bool {
        let before = self.queries.load(Relaxed);
        calls();
        self.queries.load(Relaxed) == before
    }

    pub fn title(&self, id: i64) -> String {
        self.find(id).unwrap().unwrap_or_else(|| "none".into())
    }

    #[cacheable(reads(Post { id }), ttl = "1h", null_ttl = "1h", stale = "1h")]
    pub fn find(&self, id: i64) -> Result<Option<String>, String> {
        self.get("SELECT title FROM posts WHERE id = $1", &[&id])
    }

    #[cacheable(reads(Post { author }))]
    pub fn by_author(&self, author: i64) -> i64 {
        self.count("posts WHERE author = $1", &[&author])
    }

    #[cacheable(reads(Post { tenant }))]
    pub fn by_tenant(&self, tenant: i32) -> i64 {
        self.count("posts WHERE tenant = $1", &[&tenant])
    }

    #[cacheable(reads(Post { slug }))]
    pub fn by_slug(&self, slug: &str) -> i64 {
        self.count("posts WHERE slug = $1", &[&slug])
    }
}
