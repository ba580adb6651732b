//! Sentinel and Cluster.

use cacheable_runtime::RedisError;

use crate::connecting::{assert_works, documented_acl, refusal};
use crate::support::*;

fn is_master(server: &RedisServer) -> bool {
    // Sentinel closes a server's connections as it promotes it.
    server
        .try_run::<String>(&["INFO", "replication"])
        .is_ok_and(|info| info.contains("role:master"))
}

/// Makes `fail_over` happen to two nodes, and checks that they go on through the new master.
fn follows_a_failover(fail_over: impl FnOnce(&mut RedisSentinel)) {
    let mut group = RedisSentinel::start();
    // A Sentinel that is down comes first.
    let down = proxy::Proxy::to(group.sentinel.port());
    down.cut();
    let url = group.url().replace("://", &format!("://{},", down.address()));
    let table = Table::new();
    let [a, b] = [(); 2].map(|()| Node::connected(&patient(&url), table.clone()));
    assert_eq!((a.get(1), b.get(1), b.loads()), (Some(1), Some(1), 0));

    fail_over(&mut group);
    assert_eq!((a.save(1), a.get(1)), (2, Some(2)));
    eventually("the replica is promoted", || is_master(&group.replica));
    eventually("both nodes have moved", || {
        group.replica.run::<String>(&["CLIENT", "LIST"]).matches("cmd=xread").count() == 2
    });
    a.save(2);
    b.hear_from(&a);
    assert_eq!((b.get(2), b.get(3)), (Some(2), Some(1)));
    assert!(group.replica.run::<bool>(&["EXISTS", "shop:row:3"]));
    assert_eq!(b.get(1), Some(2));
}

#[test]
fn nodes_follow_sentinel_when_the_master_dies() {
    follows_a_failover(|group| group.master.kill());
}

#[test]
fn nodes_leave_a_deposed_master_that_still_takes_writes() {
    follows_a_failover(|group| group.sentinel.run(&["SENTINEL", "FAILOVER", "main"]));
}

#[test]
fn a_master_name_that_sentinel_does_not_know_is_reported() {
    let group = RedisSentinel::start();
    let error = refusal(&patient(&group.url().replace("/main", "/other")));
    assert!(error.to_string().contains("knows no master by the name"), "{error}");
}

#[test]
fn a_cluster_spreads_entries_and_clears_them_all() {
    let cluster = RedisCluster::start();
    let url = patient(&cluster.url());
    assert_works(&url);
    let table = Table::new();
    let node = || Node::connected(&url, table.clone());
    let (a, b, ids) = (node(), node(), Vec::from_iter(2..=100));
    assert_eq!((a.rows(&ids), b.loads()), (b.rows(&ids), 0));
    for master in &cluster.masters {
        assert!(master.run::<u32>(&["DBSIZE"]) > 15);
    }

    ids.iter().for_each(|&id| assert_eq!(table.write(id), 2));
    a.row_cache().clear().wait().unwrap();
    assert!(node().rows(&ids).unwrap().values().all(|&version| version == 2));
    b.catch_up();
    assert!(b.rows(&ids).unwrap().values().all(|&version| version == 2));
}

#[test]
fn reads_and_writes_go_on_while_their_slots_move() {
    let cluster = RedisCluster::start();
    let table = Table::new();
    let [a, b] = [(); 2].map(|()| Node::connected(&patient(&cluster.url()), table.clone()));
    let round = || {
        let version = a.save(1);
        b.hear_from(&a);
        assert_eq!((b.get(1), a.get(1)), (Some(version), Some(version)));
    };
    round();
    cluster.move_slot_of("shop:row:1", round);
    round();
    assert_eq!((b.loads(), a.loads()), (3, 0));
    // A write has to wait while the stream and its head are apart.
    b.get(2);
    cluster.move_slot_of(STREAM, || assert_eq!((a.save(2), a.get(2)), (2, Some(2))));
    round();
    assert_eq!(b.get(2), Some(2));
}

#[test]
fn a_cluster_with_a_dead_master_fails_no_call_and_recovers() {
    let mut cluster = RedisCluster::start();
    let table = Table::new();
    let [a, b] = [(); 2].map(|()| Node::connected(&patient(&cluster.url()), table.clone()));
    let ids = Vec::from_iter(1..=30);
    b.rows(&ids).unwrap();
    cluster.masters[1].kill();
    assert_eq!(a.rows(&ids).unwrap().len(), 30);
    ids.iter().for_each(|&id| assert_eq!(a.save(id), 2));
    assert!(a.cache.flush().wait().is_err());
    cluster.masters[1].restart();
    b.hear_from(&a);
    assert!(b.rows(&ids).unwrap().values().all(|&version| version == 2));
}

#[test]
fn sentinel_and_its_master_have_logins_of_their_own() {
    let master = RedisServer::with_config("requirepass first");
    let sentinel = RedisServer::with_config(&format!(
        "sentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main first\nrequirepass second",
        master.port()
    ));
    let url = |password, sentinels| {
        let url = format!("redis+sentinel://:{password}@127.0.0.1:{}/main/2", sentinel.port());
        format!("{}&sentinel_password={sentinels}", patient(&url))
    };
    assert_works(&url("first", "second"));
    for url in [url("hunter2", "second"), url("first", "hunter2")] {
        assert!(matches!(refusal(&url), RedisError::Denied(_)));
    }
}

#[test]
fn a_cluster_takes_the_documented_acl_and_reports_a_wrong_password() {
    let cluster = RedisCluster::start();
    let rule = format!("ACL SETUSER {} +cluster|slots +asking", documented_acl());
    for master in &cluster.masters {
        master.run::<()>(&Vec::from_iter(rule.split(' ')));
    }
    let url = |login| patient(&cluster.url().replace("://", login));
    assert_works(&url("://shop:hunter2@"));
    let error = refusal(&url("://shop:hunter2-not@"));
    assert!(matches!(error, RedisError::Denied(_)), "{error:?}");
}

#[test]
fn nodes_follow_a_cluster_failover_of_the_streams_master() {
    let mut cluster = RedisCluster::start();
    let owner = cluster.owner_of(STREAM);
    let replica = cluster.add_replica(owner);
    let table = Table::new();
    let [a, b] = [(); 2].map(|()| Node::connected(&patient(&cluster.url()), table.clone()));
    let ids = Vec::from_iter(1..=30);
    b.rows(&ids).unwrap();
    cluster.masters[owner].kill();
    ids.iter().for_each(|&id| assert_eq!(a.save(id), 2));
    replica.run::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    b.hear_from(&a);
    assert!(b.rows(&ids).unwrap().values().all(|&version| version == 2));
}

#[test]
fn the_targets_of_one_write_stay_empty_until_it_is_announced() {
    let cluster = RedisCluster::start();
    let node = Node::connected(&patient(&cluster.url()), Table::new());
    let streams = cluster.owner_of(STREAM);
    let key = |id| format!("shop:row:{id}");
    let id = (1..).find(|&id| cluster.owner_of(&key(id)) != streams).unwrap();
    let owner = &cluster.masters[cluster.owner_of(&key(id))];
    let kind = || owner.run::<String>(&["TYPE", &key(id)]);

    cluster.masters[streams].freeze();
    let write = node.spawn(move |node| node.save(id));
    eventually("the key is held", || kind() == "zset");
    cluster.masters[streams].thaw();
    write.join().unwrap();
    assert_eq!(kind(), "none");
}
