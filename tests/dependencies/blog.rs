//! A multi-tenant blog on SQLite, whose reads say what they read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cacheable_runtime::{Cache, ManualClock, Table, cache_evict, cacheable};
use rusqlite::{Connection, Params, Result};

use crate::support::{Calls, Gate};

#[derive(Clone, Debug, PartialEq, Table)]
#[table(name = "posts", by(id, tenant, slug, author), fixed(tenant))]
pub struct Post {
    pub id: i64,
    pub tenant: i64,
    pub slug: String,
    pub author: i64,
}

#[derive(Table)]
#[table(name = "comments", by(post = "post_id"))]
pub struct Comment {
    post: i64,
}

#[derive(Clone)]
pub struct Blog {
    pub cache: Cache,
    pub clock: ManualClock,
    pub tenant: i64,
    pub queries: Calls,
    /// Holds each async function after its statement. Open at first.
    pub gate: Gate,
    db: Arc<Mutex<Connection>>,
}

impl Blog {
    /// Posts 1 to 3 are `a` to `c`, by the authors 7, 7 and 8. Tenant 2 has the same.
    pub fn new() -> Self {
        let (db, clock) = (Connection::open_in_memory().unwrap(), ManualClock::new());
        db.execute_batch(
            "CREATE TABLE posts (id, tenant, slug COLLATE NOCASE, author, UNIQUE (tenant, slug));
             INSERT INTO posts VALUES (1, 1, 'a', 7), (2, 1, 'b', 7), (3, 1, 'c', 8);
             INSERT INTO posts SELECT id, 2, slug, author FROM posts;",
        )
        .unwrap();
        let (cache, db) = (Cache::builder().clock(clock.clone()).build(), Arc::new(Mutex::new(db)));
        Self { cache, clock, tenant: 1, queries: Calls::default(), gate: Gate::opened(), db }
    }

    pub fn of_tenant(&self, tenant: i64) -> Self {
        Self { tenant, ..self.clone() }
    }

    pub fn pass(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    pub fn queries_in<T>(&self, act: impl FnOnce() -> T) -> u64 {
        let before = self.queries.count();
        act();
        self.queries.count() - before
    }

    pub fn select(&self, condition: &str, values: impl Params) -> Vec<Post> {
        self.queries.record();
        let query = format!(
            "SELECT * FROM posts WHERE tenant = {} AND {condition} ORDER BY id",
            self.tenant
        );
        let db = self.db.lock().unwrap();
        let post = |row: &rusqlite::Row| {
            Ok(Post {
                id: row.get(0)?,
                tenant: row.get(1)?,
                slug: row.get(2)?,
                author: row.get(3)?,
            })
        };
        db.prepare(&query).unwrap().query_map(values, post).unwrap().map(Result::unwrap).collect()
    }

    /// `$tenant` stands for this one.
    pub fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        self.db
            .lock()
            .unwrap()
            .execute(&statement.replace("$tenant", &self.tenant.to_string()), values)
    }

    pub fn rename_unannounced(&self, id: i64, slug: &str) {
        self.execute("UPDATE posts SET slug = ? WHERE tenant = $tenant AND id = ?", (slug, id))
            .unwrap();
    }

    pub fn slug(&self, id: i64) -> Option<String> {
        self.get(id).map(|post| post.slug)
    }
}

#[cacheable(tenant = self.tenant)]
impl Blog {
    #[cacheable(reads(Post { tenant: self.tenant, id }), stale = "1h")]
    pub fn get(&self, id: i64) -> Option<Post> {
        self.select("id = ?", [id]).pop()
    }

    #[cacheable(batch = get)]
    pub fn get_many(&self, ids: &[i64]) -> HashMap<i64, Post> {
        let posts = self.select("1", []).into_iter().filter(|post| ids.contains(&post.id));
        posts.map(|post| (post.id, post)).collect()
    }

    #[cacheable(reads(Post { tenant: self.tenant, slug, id: |post| post.id }))]
    pub async fn by_slug(&self, slug: &str) -> Option<Post> {
        let post = self.select("slug = ?", [slug]).pop();
        self.gate.pass().await;
        post
    }

    #[cacheable(reads(Post { tenant: self.tenant, author }))]
    pub fn count(&self, author: Option<i64>) -> usize {
        self.select("author = coalesce(?, author)", [author]).len()
    }

    #[cacheable]
    pub async fn view(&self, slug: &str) -> Option<(i64, usize)> {
        let post = self.by_slug(slug).await?;
        Some((post.id, self.count(Some(post.author))))
    }

    #[cacheable]
    pub fn silent(&self, id: i64) -> Option<Post> {
        self.select("id = ?", [id]).pop()
    }

    #[cache_evict(Post { tenant: self.tenant, id })]
    pub fn rename(&self, id: i64, slug: &str) {
        self.rename_unannounced(id, slug);
    }

    #[cache_evict(|id| Post { tenant: self.tenant, id: *id, slug, author })]
    pub fn insert(&self, slug: String, author: i64) -> Result<i64> {
        self.execute(
            "INSERT INTO posts SELECT max(id) + 1, $tenant, ?, ? FROM posts",
            (slug, author),
        )?;
        self.db.lock().unwrap().query_row("SELECT max(id) FROM posts", [], |row| row.get(0))
    }

    #[cache_evict(|ids| for id in ids { Post { tenant: self.tenant, id } })]
    pub async fn archive(&self, author: i64) -> Vec<i64> {
        let ids: Vec<_> = self.select("author = ?", [author]).iter().map(|post| post.id).collect();
        ids.iter().for_each(|&id| self.rename_unannounced(id, &format!("old-{id}")));
        self.gate.pass().await;
        ids
    }
}
