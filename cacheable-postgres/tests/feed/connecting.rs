//! URLs, passwords and TLS, and how long the connection is kept.

use std::fs;
use std::process::Command;

use cacheable_postgres::{Feed, ProblemKind};
use cacheable_runtime::{Cache, cacheable};
use tempfile::TempDir;

use crate::blog::{Post, cache_with, schema};
use crate::postgres_server::Postgres;
use crate::redis_server::eventually;
use crate::setup::only_problem;

#[test]
fn no_message_has_the_password() {
    let malformed = [
        "postgres://me:hunter2@127.0.0.1:port/db",
        "mysql://me:hunter2@127.0.0.1/db",
        "postgres://me:1/hunter2@127.0.0.1/db",
        "postgres://me:a@b?hunter2=x@127.0.0.1/db",
        "postgres://me:a@b#hunter2@127.0.0.1/db",
        "postgres://me@127.0.0.1/db?sslmode=hunter2",
        "postgres://me:hunter2@127.0.0.1/db?sslrootcert=/no/such/file",
        "postgres://me:hunter2@127.0.0.1/db?channel_binding=require",
        "host=127.0.0.1 password=hunter2",
    ];
    for url in malformed {
        let problem = Feed::open(url).unwrap_err();
        assert_eq!(problem.kind(), ProblemKind::Url);
        assert!(!format!("{problem} {problem:?}").contains("hunter2"), "{problem}");
    }
    let server = Postgres::shared();
    let wrong = [
        (server.url().replace(server.password(), "hunter2"), ProblemKind::Role),
        (server.url() + "_missing", ProblemKind::Url),
        (server.url() + "?sslmode=require", ProblemKind::Server),
    ];
    for (url, kind) in wrong {
        let feed = Feed::open(url).unwrap();
        let cache = cache_with(&feed);
        let all = format!("{:?} {feed:?} {cache:?}", only_problem(&feed, kind));
        assert!(!all.contains("hunter2") && !all.contains(server.password()), "{all}");
    }
}

#[test]
fn tls_is_verified_as_the_url_asks_and_each_kind_of_login_works() {
    let directory = TempDir::new().unwrap();
    let openssl = |name: &str, more: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
             -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        );
        let mut command = Command::new("openssl");
        let output = command.args(arguments.split_whitespace()).current_dir(&directory).output();
        assert!(output.expect("this test needs the `openssl` program").status.success());
    };
    openssl("ca", "");
    openssl("other", "");
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    openssl("server", &format!("{leaf} -addext subjectAltName=IP:127.0.0.1"));
    openssl("by_cert", leaf);

    let mut server = Postgres::start();
    for file in ["server.pem", "server.key", "ca.pem"] {
        let contents = fs::read_to_string(directory.path().join(file)).unwrap();
        server.write(&format!("data/{file}"), &contents);
    }
    server.run(&schema(&format!(
        "SET password_encryption = md5; CREATE ROLE by_cert LOGIN REPLICATION;
         CREATE ROLE by_md5 LOGIN REPLICATION PASSWORD '{0}';
         CREATE ROLE by_text LOGIN REPLICATION PASSWORD '{0}'",
        server.password()
    )));
    let rules = "hostssl all by_cert 127.0.0.1/32 cert\nhostssl all by_md5 127.0.0.1/32 md5
                 hostssl all by_text 127.0.0.1/32 password
                 hostssl all admin 127.0.0.1/32 scram-sha-256\nlocal all admin scram-sha-256\n";
    let data = server.write("data/pg_hba.conf", rules).parent().unwrap().display().to_string();
    let settings = format!(
        "ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.key'\nssl_ca_file = 'ca.pem'
         unix_socket_directories = '{data}'\n"
    );
    server.write("data/postgresql.auto.conf", &settings);
    server.restart();

    let files = directory.path().display();
    let [ca, other] = ["ca", "other"].map(|name| format!("sslrootcert={files}/{name}.pem"));
    let cases = [
        (String::new(), None),
        ("sslmode=require".into(), None),
        ("sslmode=disable".into(), Some(ProblemKind::Role)),
        (format!("sslmode=verify-full&{ca}"), None),
        (format!("sslmode=verify-ca&{ca}&host=localhost"), None),
        (format!("sslmode=verify-full&{ca}&host=localhost"), Some(ProblemKind::Url)),
        (format!("sslmode=verify-ca&{other}"), Some(ProblemKind::Url)),
        (format!("sslmode=require&{other}"), Some(ProblemKind::Url)),
        (format!("user=by_cert&sslcert={files}/by_cert.pem&sslkey={files}/by_cert.key"), None),
        ("user=by_md5".into(), None),
        ("user=by_text".into(), None),
        (format!("host={data}"), None),
    ];
    for (parameters, expected) in cases {
        let feed = Feed::open(format!("{}?{parameters}", server.url())).unwrap().table::<Post>();
        let _cache = cache_with(&feed);
        let problem = feed.catch_up().wait().err();
        assert_eq!(problem.as_ref().map(|it| it.kind()), expected, "{parameters}: {problem:?}");
    }
}

#[cacheable(cache = cache, skip(cache, url), reads(Post {}), ttl = "1h")]
fn posts(cache: &Cache, url: &str) -> String {
    Postgres::shared().run_at(url, "SELECT count(*) FROM posts")
}

#[test]
fn it_has_a_slot_for_just_as_long_as_a_cache_has_it() {
    let server = Postgres::shared();
    let url = server.create_database();
    server.run_at(&url, &schema(""));
    let slots = "SELECT temporary FROM pg_replication_slots WHERE database = current_database()";
    let sessions = "SELECT count(*) FROM pg_stat_activity
                    WHERE datname = current_database() AND application_name = 'cacheable'";

    let feed = Feed::open(&url).unwrap().table::<Post>();
    let builder = Cache::builder().feed(&feed);
    drop(feed);
    assert_eq!(server.run_at(&url, sessions), "0");
    // Longer than its thread takes to see whether it is still of use.
    std::thread::sleep(std::time::Duration::from_millis(1_200));
    let cache = builder.build();
    eventually("it has a temporary slot", || server.run_at(&url, slots) == "t");
    assert_eq!(posts(&cache, &url), "3");
    server.run_at(&url, "DELETE FROM posts");
    eventually("the delete is seen", || posts(&cache, &url) == "0");

    drop(cache);
    eventually("it has gone", || server.run_at(&url, sessions) == "0");
    assert_eq!(server.run_at(&url, slots), "");
}
