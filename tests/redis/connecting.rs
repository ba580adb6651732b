//! URLs, logins and TLS.

mod credentials;
mod runtimes;

use std::path::Path;
use std::process::Command;

use cacheable_runtime::{Redis, RedisError};
use tempfile::TempDir;

use crate::support::*;

/// Two nodes at `url` share a load and a write.
#[track_caller]
pub fn assert_works(url: &str) {
    let table = Table::new();
    let (a, b) = (Node::connected(url, table.clone()), Node::connected(url, table));
    assert_eq!((a.get(1), b.get(1), b.loads()), (Some(1), Some(1), 0));
    a.save(1);
    b.hear_from(&a);
    assert_eq!(b.get(1), Some(2));
}

/// Why a node at `url` cannot use Redis, while its calls work all the same.
#[track_caller]
pub fn refusal(url: &str) -> RedisError {
    let node = Node::new(cache(url), Table::new());
    assert_eq!((node.get(1), node.save(1), node.get(1)), (Some(1), 2, Some(2)));
    let error = node.cache.flush().wait().unwrap_err();
    assert!(!format!("{error} {error:?} {:?}", node.cache).contains("hunter2"));
    error
}

/// The rule in the manual, for the user `shop` with the password `hunter2`.
pub fn documented_acl() -> String {
    let manual = include_str!("../../docs/redis.md");
    let rule = manual.lines().find_map(|line| line.strip_prefix("ACL SETUSER ")).unwrap();
    rule.replace(">password", ">hunter2")
}

#[test]
fn a_bad_url_gets_its_fix_and_is_never_repeated() {
    let cases = [
        ("", "start it with `redis://`"),
        ("hunter2@HOST", "start it with `redis://`"),
        ("http://:hunter2@HOST", "start it with `redis://`"),
        ("redis+ring://:hunter2@HOST", "start it with `redis://`"),
        ("redis://:hunter2@", "write each host as"),
        ("redis://user:hunter2", "write each host as"),
        ("redis://127.0.0.1:70000", "write each host as"),
        ("redis://hunter2@HOST", "`user:password@`"),
        ("redis://:hunter2/x@HOST", "`%2F`"),
        ("redis://:hunter2%ff@HOST", "not UTF-8"),
        ("redis://HOST/hunter2", "database number"),
        ("redis://HOST?db=hunter2", "database number"),
        ("redis://HOST/-1", "database number"),
        ("redis://HOST/1?db=2", "unknown or repeated parameter"),
        ("redis://user;hunter2", "write each host as"),
        ("rediss://HOST#insecure", "write each host as"),
        ("rediss://HOST/#insecure", "database number"),
        ("redis+unix://hunter2", "write a Unix socket as"),
        ("redis+unix:///no-such-socket?db=hunter2", "write a Unix socket as"),
        ("redis+unix:///no-such-socket?pass=a#hunter2", "`%23`"),
        ("redis+unix:///no-such-socket?protocol=hunter2", "write a Unix socket as"),
        ("redis+unix:///no-such-socket?protocol=3", "unknown or repeated parameter"),
        ("redis://HOST,HOST", "`redis+cluster://`"),
        ("redis://HOST?password=hunter2", "unknown or repeated parameter"),
        ("redis://HOST?ca=Cargo.toml", "with `rediss`"),
        ("redis://HOST?timeout_ms=0", "from 1 to 60000"),
        ("redis+cluster://HOST/2", "only database 0"),
        ("redis+sentinel://HOST", "name the master"),
        ("rediss://HOST?ca=no-such-file", "cannot read the `ca` file"),
        ("rediss://HOST?ca=Cargo.toml", "PEM"),
        ("rediss://HOST?cert=Cargo.toml", "both `cert` and `key`"),
        ("rediss://HOST?cert=Cargo.toml&key=Cargo.toml", "PEM"),
    ];
    let server = RedisServer::start();
    for (url, fix) in cases {
        let url = &url.replace("HOST", &format!("127.0.0.1:{}", server.port()));
        let message = Redis::open(url).unwrap_err().to_string();
        assert!(message.contains(fix) && !message.contains("hunter2"), "{url}: {message}");
    }
}

#[test]
fn debug_shows_the_address_and_no_login() {
    let server = RedisServer::start();
    let port = server.port();
    let redis = Redis::open(&format!("redis://ada:hunter2@127.0.0.1:{port}/3")).unwrap();
    assert_eq!(format!("{redis:?}"), format!("Redis(\"127.0.0.1:{port}\")"));
}

#[test]
fn the_wildcard_address_means_this_machine() {
    let server = RedisServer::start();
    let redis = Redis::open(&format!("redis://0.0.0.0:{}", server.port())).unwrap();
    assert_eq!(format!("{redis:?}"), format!("Redis(\"127.0.0.1:{}\")", server.port()));
}

#[test]
fn databases_are_separate() {
    let fleet = Fleet::new();
    assert_works(&patient(&format!("{}/3", fleet.server.url())));
    assert_eq!(fleet.keys("*"), [""; 0]);
}

#[test]
fn the_database_can_be_a_parameter() {
    let server = RedisServer::start();
    assert_works(&format!("{}&db=3", patient(&server.url())));
    let databases = server.run::<String>(&["INFO", "keyspace"]);
    assert!(databases.contains("db3:") && !databases.contains("db0:"), "{databases}");
}

#[cfg(unix)]
#[test]
fn a_unix_socket_takes_a_login_and_a_database() {
    let server = RedisServer::with_config("unixsocket socket\nuser ada on >p#ss ~* +@all");
    let url = patient(&format!("redis+unix://{}/socket", server.directory().display()));
    assert_works(&format!("{url}&user=ada&pass=p%23ss&db=2"));
    assert!(server.run::<String>(&["INFO", "keyspace"]).contains("db2:"));
    assert!(matches!(refusal(&format!("{url}&user=ada&pass=hunter2")), RedisError::Denied(_)));
}

#[test]
fn a_password_needs_only_the_documented_escapes() {
    for scheme in ["redis", "valkey"] {
        let server = RedisServer::with_config("requirepass \"a#b:c+d e@f\\tg[é]\"");
        assert_works(&patient(&format!(
            "{scheme}://:a#b:c+d e@f\tg[é]@127.0.0.1:{}/",
            server.port()
        )));
    }
}

#[test]
fn a_wrong_or_missing_password_is_not_taken_for_an_outage() {
    let server = RedisServer::with_config("requirepass p@ss/word");
    let url = |login| patient(&format!("redis://{login}127.0.0.1:{}", server.port()));
    for login in ["", ":hunter2@", "nobody:hunter2@"] {
        let error = refusal(&url(login));
        assert!(matches!(error, RedisError::Denied(_)), "{login}: {error:?}");
        assert!(error.to_string().contains("check the user and password"));
    }
    assert_works(&url(":p%40ss%2Fword@"));
}

#[test]
fn the_documented_acl_is_enough_and_less_is_reported() {
    let rule = format!("user {}", documented_acl());
    let url = |server: &RedisServer| {
        patient(&format!("redis://shop:hunter2@127.0.0.1:{}", server.port()))
    };
    assert_works(&url(&RedisServer::with_config(&rule)));
    for less in ["-eval", "-xread", "-xtrim", "resetkeys ~other:*"] {
        let server = RedisServer::with_config(&format!("{rule} {less}"));
        let error = refusal(&url(&server));
        assert!(matches!(error, RedisError::Denied(_)), "{less}: {error:?}");
    }
}

#[test]
fn a_replica_is_reported_as_read_only() {
    let master = RedisServer::start();
    let replica = RedisServer::with_config(&format!("replicaof 127.0.0.1 {}", master.port()));
    let error = refusal(&patient(&replica.url()));
    assert!(error.to_string().contains("read only"), "{error}");
}

/// Makes `ca.pem` and `other.pem`, two authorities. The first signs `leaf.pem` for 127.0.0.1, and
/// `named.pem` for `localhost`.
pub fn make_certificates(directory: &Path) {
    let openssl = |name: &str, more: &str| {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
             -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        );
        let mut command = Command::new("openssl");
        let output = command.args(arguments.split_whitespace()).current_dir(directory).output();
        let output = output.expect("this test needs the `openssl` program");
        assert!(output.status.success(), "{output:?}");
    };
    openssl("ca", "");
    openssl("other", "");
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    openssl("leaf", &format!("{signed} -addext subjectAltName=IP:127.0.0.1"));
    openssl("named", &format!("{signed} -addext subjectAltName=DNS:localhost"));
}

/// A server that asks for a client certificate, its TLS port, and the certificates.
fn tls_server() -> (RedisServer, u16, TempDir) {
    let directory = TempDir::new().unwrap();
    make_certificates(directory.path());
    let files = directory.path().display();
    let mut port = 0;
    let server = RedisServer::with_fresh_config(|| {
        port = free_port();
        format!(
            "tls-port {port}\ntls-cert-file {files}/leaf.pem\ntls-key-file {files}/leaf.key\n\
             tls-ca-cert-file {files}/ca.pem"
        )
    });
    (server, port, directory)
}

#[test]
fn tls_verifies_the_server_and_presents_a_client_certificate() {
    let (_server, port, directory) = tls_server();
    let files = directory.path().display();
    let url = |host, more: &str| format!("{}{more}", patient(&format!("rediss://{host}:{port}")));
    let client = format!("&cert={files}/leaf.pem&key={files}/leaf.key");
    let trusting = |ca| format!("&ca={files}/{ca}.pem{client}");
    assert_works(&url("127.0.0.1", &trusting("ca")));

    for (host, ca) in [("127.0.0.1", "other"), ("localhost", "ca")] {
        let error = refusal(&url(host, &trusting(ca)));
        assert!(error.to_string().contains("certificate"), "{error}");
    }
    let error = refusal(&url("127.0.0.1", &format!("&ca={files}/ca.pem")));
    assert!(error.to_string().contains("certificate"), "{error}");
}
