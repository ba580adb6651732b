//! Changes that the stream does not carry.

use std::time::{Duration, Instant};

use cacheable_postgres::ProblemKind;

use crate::blog::{Blog, COLUMNS, PUBLISH, ROWS, connect, schema};
use crate::postgres_server::Postgres;
use crate::redis_server::eventually;

#[test]
fn a_migration_writes_the_table() {
    let blog = Blog::new(&schema("CREATE TYPE label AS ENUM ('ONE', 'TWO', 'THREE')"));
    let migrations = [
        ("ALTER TABLE posts ALTER title TYPE text USING upper(title)", "ONE"),
        (
            "ALTER TABLE posts RENAME title TO old; ALTER TABLE posts RENAME slug TO title;
          ALTER TABLE posts RENAME old TO slug",
            "a",
        ),
        (
            "ALTER TABLE posts DROP title; ALTER TABLE posts ADD title text DEFAULT 'default'",
            "default",
        ),
        (
            "ALTER TABLE posts RENAME TO before; CREATE TABLE posts (LIKE before INCLUDING ALL);
          INSERT INTO posts (id) VALUES (2); ALTER PUBLICATION cacheable ADD TABLE posts",
            "none",
        ),
    ];
    for (sql, title) in migrations {
        assert_ne!(blog.title(1), title);
        blog.write(sql);
        assert_eq!(blog.title(1), title, "{sql}");
    }
    blog.write("VACUUM (FREEZE, ANALYZE) posts");
    assert!(blog.is_cached(|| blog.title(1)));

    blog.write("ALTER TABLE posts ADD label label DEFAULT 'ONE'");
    blog.title(1);
    blog.write("ALTER TYPE label RENAME VALUE 'ONE' TO 'FIRST'");
    assert!(!blog.is_cached(|| blog.title(1)));
}

#[test]
fn a_rewrite_is_noticed_unasked() {
    let max_lag = Duration::from_secs(2);
    let blog = Blog::on(Postgres::shared(), &schema(""), |feed| feed.max_lag(max_lag)).caught_up();
    assert_eq!(blog.title(1), "one");
    blog.run("ALTER TABLE posts ALTER title TYPE text USING upper(title)");
    let committed = Instant::now();
    eventually("it is seen", || {
        let (is_due, is_seen) = (committed.elapsed() > max_lag, blog.title(1) == "ONE");
        assert!(is_seen || !is_due);
        is_seen
    });
}

#[test]
fn partitions_come_and_go() {
    let blog = Blog::new(&format!(
        "CREATE TABLE posts ({COLUMNS}) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF posts FOR VALUES FROM (0) TO (10); {ROWS} {PUBLISH}"
    ));
    let steps = [
        ("ALTER TABLE posts DETACH PARTITION low", "none"),
        ("ALTER TABLE posts ATTACH PARTITION low FOR VALUES FROM (0) TO (10)", "one"),
        ("UPDATE low SET title = 'attached'", "attached"),
        ("DROP TABLE low", "none"),
        (
            "CREATE TABLE new PARTITION OF posts DEFAULT; INSERT INTO posts VALUES (1, 1, 1, '', 'new')",
            "new",
        ),
        ("UPDATE posts SET title = 'newer'", "newer"),
    ];
    for (sql, title) in steps {
        assert_ne!(blog.title(1), title);
        blog.write(sql);
        assert_eq!(blog.title(1), title, "{sql}");
    }
}

#[test]
fn a_child_by_inheritance_must_be_published_too() {
    let blog = Blog::new(&schema(""));
    blog.run("CREATE TABLE drafts () INHERITS (posts)");
    let problem = blog.feed.catch_up().wait().unwrap_err();
    blog.write(problem.to_string().split('`').nth(3).unwrap());
    blog.write("INSERT INTO drafts VALUES (7, 1, 1, '', 'draft')");
    assert_eq!(blog.title(7), "draft");
    blog.write("UPDATE posts SET title = 'new' WHERE id = 7");
    assert_eq!(blog.title(7), "new");
}

#[test]
fn a_change_of_publication_counts_even_if_it_is_undone() {
    let blog = Blog::new(&schema(""));
    let all = "insert, update, delete, truncate";
    let detours = [
        ("DROP TABLE posts", "ADD TABLE posts".to_owned()),
        ("SET (publish = 'insert')", format!("SET (publish = '{all}')")),
    ];
    for (title, (away, back)) in ["x", "y"].into_iter().zip(detours) {
        blog.title(1);
        blog.write(&format!(
            "ALTER PUBLICATION cacheable {away}; UPDATE posts SET title = '{title}';
             ALTER PUBLICATION cacheable {back}"
        ));
        assert_eq!(blog.title(1), title);
    }
}

#[test]
fn entries_of_a_table_that_is_filtered_live_max_lag() {
    let max_lag = Duration::from_secs(1);
    let blog = Blog::on(Postgres::shared(), &schema(""), |feed| feed.max_lag(max_lag)).caught_up();
    blog.run("ALTER PUBLICATION cacheable SET TABLE posts WHERE (id > 1)");
    assert_eq!(blog.feed.catch_up().wait().unwrap_err().kind(), ProblemKind::Table);
    assert_eq!(blog.title(1), "one");
    blog.run("UPDATE posts SET title = 'new' WHERE id = 1");
    std::thread::sleep(max_lag);
    assert_eq!(blog.title(1), "new");
}

#[test]
fn a_column_list_only_leaves_columns_unnamed() {
    let blog = Blog::new(&schema("ALTER PUBLICATION cacheable SET TABLE posts (id, slug)"));
    assert_eq!((blog.title(1), blog.title(2), blog.by_author(11)), ("one".into(), "two".into(), 0));
    blog.write("UPDATE posts SET title = 'new', author = 11 WHERE id = 1");
    assert_eq!((blog.title(1), blog.by_author(11)), ("new".into(), 1));
    assert!(blog.is_cached(|| blog.title(2)));
}

#[test]
fn open_transactions_and_their_locks_hide_nothing_and_hold_up_nothing() {
    // They would hold up the slots of other tests.
    let server = Postgres::start();
    let blog = Blog::on(&server, &schema(""), |feed| feed).caught_up();
    let mut other = connect(&blog.url);

    blog.run("ALTER PUBLICATION cacheable DROP TABLE posts");
    other.batch_execute("BEGIN; UPDATE posts SET title = 'unstreamed' WHERE id = 1").unwrap();
    blog.write("ALTER PUBLICATION cacheable ADD TABLE posts");
    assert_eq!(blog.title(1), "one");
    other.batch_execute("COMMIT").unwrap();
    blog.catch_up();
    assert_eq!(blog.title(1), "unstreamed");

    other
        .batch_execute("BEGIN; ALTER TABLE posts ALTER title TYPE text USING 'rewritten'")
        .unwrap();
    blog.catch_up();
    assert!(blog.is_cached(|| blog.title(1)));
    other.batch_execute("COMMIT").unwrap();
    blog.catch_up();
    assert_eq!(blog.title(1), "rewritten");
}

#[test]
fn a_renamed_label_is_seen_inside_an_array_or_a_domain() {
    #[cacheable_runtime::cacheable(cache = blog.cache, skip(blog), reads(crate::blog::Post {}))]
    fn label(blog: &Blog) -> String {
        blog.get("SELECT label::text FROM posts WHERE id = 1", &[]).unwrap().unwrap()
    }
    for column in ["mood[] DEFAULT '{glad}'", "feeling DEFAULT 'glad'"] {
        let types = "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN feeling AS mood";
        let blog = Blog::new(&schema(&format!("{types}; ALTER TABLE posts ADD label {column}")));
        label(&blog);
        blog.write("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'");
        assert!(label(&blog).contains("happy"), "{column}");
    }
}

#[test]
fn a_partition_that_comes_and_goes_between_two_checks_writes_the_table() {
    let blog = Blog::new(&format!(
        "CREATE TABLE posts ({COLUMNS}) PARTITION BY RANGE (id); CREATE TABLE high ({COLUMNS});
         CREATE TABLE low PARTITION OF posts FOR VALUES FROM (0) TO (10); {ROWS} {PUBLISH}"
    ));
    blog.title(1);
    blog.write(
        "ALTER TABLE posts ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
         ALTER TABLE posts DETACH PARTITION high; SELECT pg_stat_force_next_flush()",
    );
    eventually("it is noticed", || !blog.is_cached(|| blog.title(1)));
}

#[test]
fn a_new_definition_of_a_function_a_view_or_a_policy_writes_the_tables() {
    let function = |name| format!("CREATE OR REPLACE FUNCTION {name}() RETURNS int RETURN 1;");
    let view = |name| format!("CREATE OR REPLACE VIEW {name} AS SELECT id FROM posts;");
    let policy = "CREATE POLICY own ON posts USING (tenant = 1)";
    let blog = Blog::new(&schema(&(function("one") + &view("ids") + policy)));
    let changes = [
        (function("one"), true),
        (view("ids"), true),
        ("ALTER VIEW ids SET (security_invoker)".into(), true),
        ("CREATE TEMP TABLE scratch (); CREATE POLICY own ON scratch USING (true)".into(), false),
        ("ALTER POLICY own ON posts USING (tenant = 2)".into(), true),
        ("DROP POLICY own ON posts".into(), true),
        (function("pg_temp.one") + &view("pg_temp.ids"), false),
    ];
    for (sql, is_write) in changes {
        blog.title(1);
        blog.write(&sql);
        assert_eq!(!blog.is_cached(|| blog.title(1)), is_write, "{sql}");
    }
}
