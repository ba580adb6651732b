//! Which entries a change reaches, and which it spares.

use std::time::Duration;

use cacheable_runtime::{Guard, Table, cacheable};
use uuid::Uuid;

use crate::blog::{Blog, COLUMNS, PUBLISH, ROWS, schema};
use crate::postgres_server::Postgres;
use crate::redis_server::eventually;

const FULL: &str = "ALTER TABLE posts REPLICA IDENTITY FULL;";

#[test]
fn a_write_from_psql_reaches_entries_and_null_markers_unasked() {
    let blog = Blog::new(&schema(""));
    assert_eq!([1, 2, 3, 4].map(|id| blog.title(id)), ["one", "two", "three", "none"]);
    let sql = "UPDATE posts SET title = 'new' WHERE id = 1; DELETE FROM posts WHERE id = 2;
               INSERT INTO posts VALUES (4, 1, 1, 'd', 'four')";
    Postgres::shared().run_at(&blog.url, sql);
    eventually("all three are seen", || {
        [1, 2, 4].map(|id| blog.title(id)) == ["new", "none", "four"]
    });
    assert!(blog.is_cached(|| blog.title(3)));

    blog.write("BEGIN; DELETE FROM posts; ROLLBACK");
    assert!(blog.is_cached(|| blog.title(3)));
    blog.write("TRUNCATE posts");
    assert_eq!(blog.title(3), "none");
}

#[test]
fn an_insert_passes_a_guard_that_still_stops_made_up_ids() {
    let blog = Blog::new(&schema(""));
    let mut guard = blog.find_cache().load_guard(Guard::bitmap(Duration::from_secs(3600)));
    (1..=3).for_each(|id| guard.add(id));
    guard.finish().unwrap();
    assert!(blog.is_cached(|| blog.title(4)));

    blog.write("INSERT INTO posts VALUES (4, 1, 1, 'd', 'four'); UPDATE posts SET author = 5");
    assert_eq!(blog.title(4), "four");
    assert!(blog.is_cached(|| (5..100).for_each(|id| assert_eq!(blog.title(id), "none"))));
}

#[test]
fn an_old_value_that_is_not_sent_is_unnamed_unless_it_is_fixed() {
    let blog = Blog::new(&schema(""));
    assert_eq!([10, 20].map(|author| blog.by_author(author)), [1, 1]);
    assert_eq!([1, 2].map(|tenant| blog.by_tenant(tenant)), [2, 1]);
    blog.write("UPDATE posts SET author = 20 WHERE id = 1");
    assert_eq!([10, 20].map(|author| blog.by_author(author)), [0, 2]);
    assert!(blog.is_cached(|| blog.by_tenant(2)));

    assert_eq!([blog.title(1), blog.title(9)], ["one", "none"]);
    blog.write("UPDATE posts SET id = 9 WHERE id = 1; DELETE FROM posts WHERE id = 3");
    assert_eq!([blog.title(1), blog.title(9)], ["none", "one"]);
    assert_eq!(blog.by_tenant(2), 0);

    let [advice] = &blog.feed.advice()[..] else { panic!("{:?}", blog.feed.advice()) };
    assert!(advice.to_string().contains("`author, slug`"), "{advice}");
    assert_eq!((advice.table(), blog.feed.problems()), ("posts", vec![]));
    blog.write(advice.to_string().split('`').nth(5).unwrap());
    assert_eq!(blog.feed.advice(), []);
}

#[test]
fn a_wider_identity_spares_the_other_values() {
    let index = "ALTER TABLE posts ALTER author SET NOT NULL;
                 CREATE UNIQUE INDEX wide ON posts (id, author) INCLUDE (slug);
                 ALTER TABLE posts REPLICA IDENTITY USING INDEX wide";
    for identity in [FULL, index] {
        let blog = Blog::new(&schema(identity));
        assert_eq!([10, 20, 30].map(|author| blog.by_author(author)), [1, 1, 1]);
        blog.write("UPDATE posts SET author = 20 WHERE id = 1");
        assert_eq!([10, 20].map(|author| blog.by_author(author)), [0, 2]);
        assert_eq!(blog.by_slug("b"), 1);
        blog.write("UPDATE posts SET slug = NULL WHERE id = 2; DELETE FROM posts WHERE id = 1");
        assert_eq!((blog.by_slug("b"), blog.by_author(20)), (0, 1));
        assert!(blog.is_cached(|| blog.by_author(30)));
    }
}

#[test]
fn a_placeholder_for_a_large_value_is_not_taken_for_the_value() {
    let long = "x".repeat(10_000);
    let toast = format!(
        "ALTER TABLE posts ALTER slug SET STORAGE EXTERNAL;
         UPDATE posts SET slug = '{long}' WHERE id = 1;"
    );
    for identity in ["", FULL] {
        let blog = Blog::new(&schema(&format!("{toast} {identity}")));
        blog.by_slug(&long);
        blog.by_slug("b");
        blog.write("UPDATE posts SET author = 11 WHERE id = 1");
        assert!(!blog.is_cached(|| blog.by_slug(&long)));
        assert_eq!(blog.is_cached(|| blog.by_slug("b")), identity == FULL);
    }
}

#[test]
fn a_large_transaction_writes_its_table() {
    let blog = Blog::new(&schema(""));
    assert_eq!([blog.title(1), blog.title(2_009), blog.title(9_000)], ["one", "none", "none"]);
    blog.write("INSERT INTO posts SELECT id, 1, 1, '', 'many' FROM generate_series(10, 2009) id");
    assert!(blog.is_cached(|| blog.title(1)));
    assert_eq!(blog.title(2_009), "many");
    blog.write("INSERT INTO posts SELECT id, 1, 1, '', 'more' FROM generate_series(3000, 9000) id");
    assert!(!blog.is_cached(|| blog.title(1)));
    assert_eq!(blog.title(9_000), "more");
}

#[test]
fn partitions_count_as_their_table_under_either_name() {
    for via_root in [false, true] {
        // The root's identity promises old values that the partitions do not log.
        let blog = Blog::new(&format!(
            "CREATE TABLE posts ({COLUMNS}) PARTITION BY RANGE (id); {FULL}
             CREATE TABLE low PARTITION OF posts FOR VALUES FROM (0) TO (3);
             CREATE TABLE high (title text, slug text, author bigint, tenant int, id bigint NOT NULL);
             ALTER TABLE posts ATTACH PARTITION high FOR VALUES FROM (3) TO (100); {ROWS} {PUBLISH}
             ALTER PUBLICATION cacheable SET (publish_via_partition_root = {via_root})"
        ));
        assert_eq!([1, 2, 3, 9].map(|id| blog.title(id)), ["one", "two", "three", "none"]);
        assert_eq!(blog.by_author(30), 1);
        blog.write("UPDATE high SET author = 31, title = 'new'");
        assert_eq!((blog.by_author(30), blog.title(3)), (0, "new".into()));
        blog.write("UPDATE posts SET id = 9 WHERE id = 1");
        assert_eq!([1, 9].map(|id| blog.title(id)), ["none", "one"]);
        assert!(blog.is_cached(|| blog.title(2)));
        blog.write("TRUNCATE low");
        assert_eq!(blog.title(2), "none");
    }
}

#[derive(Table)]
#[table(name = "other.Things", by(key, flag, small, code, mood, amount, loose, twice))]
struct Thing {
    key: Uuid,
    flag: bool,
    small: i16,
    code: String,
    mood: String,
    amount: String,
    loose: String,
    twice: i16,
}

#[cacheable(cache = blog.cache, skip(blog), reads(Thing { key, flag, small, code, mood }))]
fn exact(blog: &Blog, key: Uuid, flag: bool, small: i16, code: &str, mood: &str) -> i64 {
    let filter =
        format!("(key, flag, small, code, mood) = ('{key}', {flag}, {small}, '{code}', '{mood}')");
    blog.count(&format!(r#"other."Things" WHERE {filter}"#), &[])
}

#[cacheable(cache = blog.cache, skip(blog), reads(Thing { amount, loose, twice }))]
fn inexact(blog: &Blog, amount: &str, loose: &str, twice: i16) -> i64 {
    let filter = format!("(amount, loose, twice) = ('{amount}', '{loose}', {twice})");
    blog.count(&format!(r#"other."Things" WHERE {filter}"#), &[])
}

#[test]
fn columns_are_named_only_where_their_text_can_be_compared() {
    let things = r#"
        CREATE SCHEMA other; CREATE TYPE mood AS ENUM ('glad', 'sad'); CREATE DOMAIN tiny AS smallint;
        CREATE COLLATION loose (provider = icu, locale = 'und-u-ka-shifted', deterministic = false);
        CREATE TABLE other."Things" (key uuid, flag bool, small tiny, code char(5), mood mood,
            amount numeric, loose text COLLATE loose, twice int GENERATED ALWAYS AS (small * 2) STORED);
        ALTER TABLE other."Things" REPLICA IDENTITY FULL; ALTER TABLE posts REPLICA IDENTITY FULL;
        ALTER PUBLICATION cacheable ADD TABLES IN SCHEMA other"#;
    let blog = Blog::on(Postgres::shared(), &schema(things), |feed| feed.table::<Thing>());
    blog.catch_up();
    let key = Uuid::new_v4();
    let others = || {
        exact(&blog, Uuid::nil(), true, -7, "ab", "glad")
            + exact(&blog, key, false, -7, "ab", "glad")
            + exact(&blog, key, true, 7, "ab", "glad")
            + exact(&blog, key, true, -7, "ac", "glad")
            + exact(&blog, key, true, -7, "ab", "sad")
    };
    let found = || [exact(&blog, key, true, -7, "ab", "glad"), inexact(&blog, "1.5", "ab", -14)];
    assert_eq!((found(), others()), ([0, 0], 0));
    blog.write(&format!(
        r#"INSERT INTO other."Things" VALUES ('{key}', true, -7, 'ab', 'glad', 1.50, 'a-b')"#
    ));
    assert_eq!(found(), [1, 1]);
    assert!(blog.is_cached(others));

    let advice: Vec<_> = blog.feed.advice().iter().map(ToString::to_string).collect();
    assert_eq!(advice.len(), 3, "{advice:?}");
    for (advice, word) in advice.iter().zip(["numeric", "nondeterministic", "generated"]) {
        assert!(advice.contains(word), "{advice}");
    }
}

#[cacheable(cache = blog.cache, skip(blog))]
fn tags(blog: &Blog) -> i64 {
    blog.count("tags", &[])
}

#[test]
fn a_published_table_that_the_feed_was_not_given_reaches_entries_that_name_none() {
    let blog = Blog::new(&format!(
        "CREATE TABLE posts ({COLUMNS}); {ROWS} CREATE TABLE tags (id int PRIMARY KEY);
         CREATE PUBLICATION cacheable FOR ALL TABLES"
    ));
    assert_eq!((tags(&blog), blog.title(1)), (0, "one".into()));
    blog.write("INSERT INTO tags VALUES (1)");
    assert_eq!(tags(&blog), 1);
    assert!(blog.is_cached(|| blog.title(1)));
}
