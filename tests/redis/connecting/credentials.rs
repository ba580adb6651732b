//! Passwords and certificates that change while a node runs.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use cacheable_runtime::{Cache, Redis, RedisError};

use super::tls_server;
use crate::support::*;

fn node(redis: &Redis) -> Node {
    Node::new(Cache::builder().redis(redis, "shop").build(), Table::new())
}

fn disconnect(server: &RedisServer) {
    server.run::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
}

#[track_caller]
fn wait_for_problem(node: &Node, text: &str) {
    eventually(text, || {
        let problems = node.cache.redis_problems();
        assert!(!format!("{problems:?}").contains("hunter2"));
        problems.iter().any(|problem| problem.to_string().contains(text))
    });
}

fn follows_a_new_login(url: &str, servers: &[RedisServer]) {
    let add_user = |user: &str| {
        let password = format!(">hunter2-{user}");
        let rule = ["ACL", "SETUSER", user, "on", &password, "~*", "+@all"];
        servers.iter().for_each(|server| server.run::<()>(&rule));
    };
    add_user("ada");
    let user = Arc::new(Mutex::new("ada"));
    let current = user.clone();
    let builder = Redis::builder(&patient(url)).credentials(move |credentials| {
        let user = *current.lock().unwrap();
        credentials.user(user).password(format!("hunter2-{user}"));
        assert!(!format!("{credentials:?}").contains("hunter2"));
        Ok(())
    });
    let node = node(&builder.open().unwrap());
    node.catch_up();

    // This also closes the user's connections.
    servers.iter().for_each(|server| server.run::<()>(&["ACL", "DELUSER", "ada"]));
    wait_for_problem(&node, "denied access");
    add_user("bob");
    *user.lock().unwrap() = "bob";
    node.save(1);
    node.hear_from(&node);
}

#[test]
fn a_new_login_is_used_at_the_next_reconnect() {
    let server = RedisServer::start();
    follows_a_new_login(&server.url(), &[server]);
}

#[test]
fn a_cluster_gets_the_new_login() {
    let cluster = RedisCluster::start();
    follows_a_new_login(&cluster.url(), &cluster.masters);
}

#[test]
fn the_callback_can_log_in_to_sentinel() {
    let master = RedisServer::start();
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", master.port());
    let sentinel = RedisServer::with_config(&format!("{monitor}\nrequirepass hunter2"));
    let url = patient(&format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port()));
    let builder = Redis::builder(&url).credentials(|credentials| {
        credentials.sentinel_user("default").sentinel_password("hunter2");
        Ok(())
    });
    node(&builder.open().unwrap()).catch_up();
}

#[test]
fn a_callback_that_blocks_fails_or_panics_is_reported_and_asked_again() {
    let server = RedisServer::start();
    let (answer, answers) = mpsc::channel();
    let (answers, calls) = (Mutex::new(answers), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let builder = Redis::builder(&server.url()).credentials(move |_| {
        counted.fetch_add(1, SeqCst);
        let answer = answers.lock().unwrap().recv();
        match answer {
            Ok("fail") => Err("hunter2 has expired".into()),
            Ok(_) => panic!("as the test asked"),
            Err(_) => Ok(()),
        }
    });
    let node = node(&builder.open().unwrap());
    assert_eq!((node.get(1), node.save(1), node.get(1)), (Some(1), 2, Some(2)));
    assert!(matches!(node.cache.catch_up().wait(), Err(RedisError::Setup(_))));
    wait_for_problem(&node, "has not answered");
    assert_eq!(calls.load(SeqCst), 1);

    for (told, reported) in [("fail", "callback failed"), ("panic", "callback panicked")] {
        answer.send(told).unwrap();
        wait_for_problem(&node, reported);
    }
    drop(answer);
    node.hear_from(&node);
}

#[test]
fn a_server_that_repeats_a_long_token_does_not_leak_it() {
    let server = RedisServer::with_config("rename-command AUTH \"\"");
    let builder = Redis::builder(&patient(&server.url())).credentials(|credentials| {
        credentials.password("hunter2".repeat(100));
        Ok(())
    });
    wait_for_problem(&node(&builder.open().unwrap()), "Redis");
}

#[test]
fn pem_files_are_read_again_at_each_reconnect() {
    let (server, port, directory) = tls_server();
    let file = |name| directory.path().join(name);
    let files = directory.path().display();
    let url = patient(&format!("rediss://127.0.0.1:{port}"));
    let url = format!("{url}&ca={files}/ca.pem&cert={files}/own.pem&key={files}/own.key");
    let install = |cert, key| {
        fs::copy(file(cert), file("own.pem")).unwrap();
        fs::copy(file(key), file("own.key")).unwrap();
    };
    install("other.pem", "other.key");
    let node = node(&Redis::open(&url).unwrap());
    wait_for_problem(&node, "certificate");
    install("leaf.pem", "leaf.key");
    node.catch_up();

    fs::remove_file(file("own.key")).unwrap();
    disconnect(&server);
    wait_for_problem(&node, "cannot read the `key` file");
    install("leaf.pem", "leaf.key");
    node.catch_up();
}

#[test]
fn the_callback_can_give_certificates() {
    let (_server, port, directory) = tls_server();
    let url = patient(&format!("rediss://127.0.0.1:{port}"));
    let builder = Redis::builder(&url).credentials(move |credentials| {
        let read = |name| fs::read(directory.path().join(name));
        credentials.ca(read("ca.pem")?).client_certificate(read("leaf.pem")?, read("leaf.key")?);
        Ok(())
    });
    node(&builder.open().unwrap()).catch_up();
}
