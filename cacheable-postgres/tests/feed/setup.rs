//! Each mistake gets one message, and the SQL in it works.

use std::time::Duration;

use cacheable_postgres::{Feed, Problem, ProblemKind};

use crate::blog::{Blog, COLUMNS, PUBLISH, Post, ROWS, cache_with, schema};
use crate::postgres_server::Postgres;

#[track_caller]
pub fn only_problem(feed: &Feed, kind: ProblemKind) -> Problem {
    let problem = feed.catch_up().wait().unwrap_err();
    assert_eq!(problem.kind(), kind, "{problem}");
    assert_eq!(feed.problems(), std::slice::from_ref(&problem));
    problem
}

#[track_caller]
fn fix(problem: &Problem) -> String {
    let message = problem.to_string();
    message.split_once("run `").expect(&message).1.split('`').next().unwrap().into()
}

#[test]
fn the_sql_in_a_message_fixes_the_publication_or_the_table() {
    use ProblemKind::{Publication, Table};
    // Without a key, so that to publish it as it is would make updates fail.
    let keyless = format!("CREATE TABLE posts ({}); {ROWS}", COLUMNS.replace("PRIMARY KEY", ""));
    let mistakes = [
        (keyless.clone(), Publication),
        (keyless + "CREATE PUBLICATION cacheable", Table),
        (schema("ALTER PUBLICATION cacheable SET (publish = 'insert, update')"), Publication),
        (schema("ALTER PUBLICATION cacheable SET TABLE posts WHERE (id > 1)"), Table),
        (
            format!(
                "CREATE UNLOGGED TABLE posts ({COLUMNS}); {ROWS}
                 CREATE PUBLICATION cacheable FOR ALL TABLES"
            ),
            Table,
        ),
    ];
    for (sql, kind) in mistakes {
        let blog = Blog::on(Postgres::shared(), &sql, |feed| feed);
        assert_eq!(blog.title(1), "one");
        blog.write(&fix(&only_problem(&blog.feed, kind)));
        assert_eq!((blog.title(1), blog.feed.problems()), ("one".into(), vec![]));
        blog.write("UPDATE posts SET title = 'new'");
        assert_eq!(blog.title(1), "new");
    }
}

#[test]
fn a_missing_table_a_view_and_a_missing_column_are_named() {
    let blog = Blog::on(Postgres::shared(), "CREATE PUBLICATION cacheable", |feed| feed);
    let says = |kind, words| {
        let problem = only_problem(&blog.feed, kind).to_string();
        assert!(problem.contains(words), "{problem}");
    };
    says(ProblemKind::Table, "no table `posts`");
    blog.run("CREATE VIEW posts AS SELECT 1 AS id");
    says(ProblemKind::Table, "posts is a view");
    blog.run(&format!(
        "DROP VIEW posts; CREATE TABLE posts ({}); ALTER PUBLICATION cacheable ADD TABLE posts",
        COLUMNS.replace("author", "author_id")
    ));
    says(ProblemKind::Column, "no column `author`");
    says(ProblemKind::Column, "author_id");
}

#[test]
fn a_publication_can_have_any_name_and_be_replaced() {
    let name = r#"It's "my\own""#;
    let create = r#"CREATE PUBLICATION "It's ""my\own""" FOR TABLE posts"#;
    let blog = Blog::on(Postgres::shared(), &schema(create), |feed| feed.publication(name));
    blog.write("DROP PUBLICATION cacheable");
    assert_eq!(blog.title(1), "one");
    blog.write("UPDATE posts SET title = 'new'");
    assert_eq!(blog.title(1), "new");

    blog.write(&format!("{PUBLISH} UPDATE posts SET title = 'newer'"));
    let feed = blog.feed.clone().publication("cacheable");
    blog.write("UPDATE posts SET title = 'newest'");
    assert_eq!((blog.title(1), feed.problems()), ("newest".into(), vec![]));
}

#[test]
fn a_role_needs_replication_and_nothing_else() {
    let server = Postgres::shared();
    let url = server.create_database();
    server.run_at(&url, &schema("CREATE ROLE \"The feed\" LOGIN PASSWORD 'p@ss/w+rd'"));
    let login = format!("admin:{}", server.password());
    let feed = Feed::open(url.replace(&login, "The%20feed:p%40ss%2Fw+rd")).unwrap().table::<Post>();
    let _cache = cache_with(&feed);
    server.run(&fix(&only_problem(&feed, ProblemKind::Role)));
    feed.catch_up().wait().unwrap();
    server.run_at(&url, "ALTER TABLE posts ADD more text; UPDATE posts SET title = ''");
    feed.catch_up().wait().unwrap();
}

#[test]
fn wrong_settings_of_the_server_are_named() {
    let mut server = Postgres::with("wal_level = replica");
    let blog = Blog::on(&server, &schema(""), |feed| feed);
    server.run(&fix(&only_problem(&blog.feed, ProblemKind::Server)));
    for setting in ["max_replication_slots", "max_wal_senders"] {
        server.run(&format!("ALTER SYSTEM SET {setting} = 1"));
        server.restart();
        blog.catch_up();
        let second = Feed::open(&blog.url).unwrap();
        let _cache = cache_with(&second);
        assert!(only_problem(&second, ProblemKind::Server).to_string().contains(setting));
        server.run(&format!("ALTER SYSTEM RESET {setting}"));
    }
    server.run("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'");
    server.restart();
    let problem = only_problem(&blog.feed, ProblemKind::Server);
    assert!(problem.to_string().contains("synchronous_standby_names"), "{problem}");
}

#[test]
fn a_feed_without_a_cache_or_without_a_table_says_so() {
    let feed = Feed::open(Postgres::shared().url()).unwrap();
    only_problem(&feed, ProblemKind::Unused);

    let without = |_| Feed::open(Postgres::shared().url()).unwrap().publication("empty");
    Postgres::shared().run("CREATE PUBLICATION empty");
    let blog = Blog::on(Postgres::shared(), &schema(""), without);
    blog.feed.catch_up_within(Duration::from_secs(30)).wait().unwrap();
    blog.title(1);
    assert!(matches!(&blog.feed.problems()[..], [it] if it.kind() == ProblemKind::Table));
}
