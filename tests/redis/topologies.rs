//! Sentinel and Cluster.

use std::collections::HashMap;

use cacheable_runtime::{RedisError, cacheable};

use crate::connecting::{assert_works, documented_acl, make_certificates, refusal};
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

#[test]
fn a_tls_cluster_that_announces_ip_addresses_is_verified_by_the_seeds_name() {
    let directory = tempfile::TempDir::new().unwrap();
    make_certificates(directory.path());
    let file = |name: &str| directory.path().join(name).display().to_string();
    let cluster = RedisCluster::start();
    let ports = cluster.enable_tls(&[
        ("tls-cert-file", file("named.pem")),
        ("tls-key-file", file("named.key")),
        ("tls-ca-cert-file", file("ca.pem")),
        ("tls-auth-clients", "no".into()),
    ]);
    let url = |host, ca| {
        format!("{}&ca={}", patient(&format!("rediss+cluster://{host}:{}", ports[0])), file(ca))
    };
    assert_works(&url("localhost", "ca.pem"));
    let node = Node::connected(&url("localhost", "ca.pem"), Table::new());
    node.rows(&Vec::from_iter(2..=100)).unwrap();
    assert!(cluster.masters.iter().all(|master| master.run::<u32>(&["DBSIZE"]) > 15));

    let assert_refused = |url: String| {
        let error = refusal(&url);
        assert!(error.to_string().contains("certificate"), "{error}");
    };
    assert_refused(url("127.0.0.1", "ca.pem"));
    assert_refused(url("localhost", "other.pem"));

    // Redis 6.2 cannot change a certificate and its key at once, so the files change instead.
    let replace_certificate = |master: &RedisServer, name: &str| {
        for kind in ["pem", "key"] {
            std::fs::copy(file(&format!("{name}.{kind}")), file(&format!("named.{kind}"))).unwrap();
        }
        master.run::<()>(&["CONFIG", "SET", "tls-cert-file", &file("named.pem")]);
    };
    replace_certificate(&cluster.masters[1], "leaf");
    Node::connected(&url("localhost", "ca.pem"), Table::new());
    replace_certificate(&cluster.masters[2], "other");
    assert_refused(url("localhost", "ca.pem"));
}

#[test]
fn a_url_of_the_wrong_kind_gets_its_fix() {
    let assert_fix = |url: &str, fix| {
        let error = refusal(&patient(url));
        assert!(matches!(&error, RedisError::Setup(text) if text.contains(fix)), "{error:?}");
        let cache = cache(&patient(url));
        assert_eq!(cache.catch_up().wait(), Err(error.clone()));
        assert_eq!(cache.redis_problems(), [error]);
    };
    let cluster = RedisCluster::start();
    let rule = format!("ACL SETUSER {}", documented_acl());
    for master in &cluster.masters {
        master.run::<()>(&Vec::from_iter(rule.split(' ')));
        let url = master.url();
        for url in [url.replace("://", "://shop:hunter2@"), format!("{url}/2"), url] {
            assert_fix(&url, "`redis+cluster://`");
        }
    }
    let single = RedisServer::start();
    assert_fix(&single.url().replace("://", "+cluster://"), "remove `+cluster`");
}

#[test]
fn a_node_stays_cut_off_while_any_master_is_frozen() {
    let cluster = RedisCluster::start();
    let streams = cluster.owner_of(STREAM);
    let (healthy, frozen) = (&cluster.masters[streams], &cluster.masters[(streams + 1) % 3]);
    // Otherwise the Cluster would soon refuse all commands by itself.
    for master in &cluster.masters {
        master.run::<()>(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
    }
    frozen.freeze();
    let node = Node::new(cache(&cluster.url()), Table::new());
    for _ in 0..2 {
        healthy.run::<()>(&["CONFIG", "RESETSTAT"]);
        eventually("the node tries again", || {
            assert!(node.cache.catch_up().wait().is_err());
            healthy.run::<String>(&["INFO", "commandstats"]).contains("cmdstat_ping")
        });
    }
    frozen.thaw();
    node.catch_up();
}

/// With the default timeout, which a burst is more likely to run into.
fn survives_a_huge_batch(url: &str, servers: &[RedisServer]) {
    let node = Node::connected(url, Table::new());
    let connections = |server: &RedisServer| {
        let clients = server.run::<String>(&["CLIENT", "LIST"]);
        let others = clients.lines().filter(|client| !client.contains("cmd=client"));
        Vec::from_iter(others.filter_map(|client| Some(client.split_once(' ')?.0.to_owned())))
    };
    let before = Vec::from_iter(servers.iter().map(connections));
    let ids = Vec::from_iter(1_000..101_000);
    assert_eq!(node.absent_rows(&ids).len(), 0);
    let stats = node.absent_row_cache().stats();
    assert_eq!((stats.remote_misses, stats.remote_skips), (100_000, 0));
    assert_eq!(node.absent_row(1), None);
    node.hear_from(&node);
    assert_eq!(node.cache.redis_problems(), []);
    assert_eq!(Vec::from_iter(servers.iter().map(connections)), before);
}

impl Node {
    #[cacheable(remote = "absent", lock_timeout = "2m")]
    fn absent_row(&self, id: u32) -> Option<u32> {
        None
    }

    #[cacheable(batch = absent_row)]
    fn absent_rows(&self, _ids: &[u32]) -> HashMap<u32, u32> {
        HashMap::new()
    }
}

#[test]
fn a_huge_batch_does_not_cut_a_node_off_from_one_server() {
    let server = RedisServer::start();
    survives_a_huge_batch(&server.url(), &[server]);
}

#[test]
fn a_huge_batch_does_not_cut_a_node_off_from_a_cluster() {
    let cluster = RedisCluster::start();
    survives_a_huge_batch(&cluster.url(), &cluster.masters);
}
