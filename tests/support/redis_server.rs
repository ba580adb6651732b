//! Starts real `redis-server` processes on free loopback ports, and stops them on drop.
//!
//! Include it with `#[path]`; it needs the `redis` and `tempfile` crates. Set `REDIS_SERVER` to
//! run another program, such as `valkey-server`.

#![allow(dead_code)]

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

pub use self::wait::*;

#[path = "wait.rs"]
mod wait;

/// A loopback port that nothing is listening on.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// One server process.
pub struct RedisServer {
    port: u16,
    config: String,
    directory: TempDir,
    process: Option<Child>,
}

impl RedisServer {
    /// A server that keeps nothing on disk.
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// A server with more lines in its configuration file.
    pub fn with_config(config: &str) -> Self {
        Self::with_fresh_config(|| config.to_owned())
    }

    /// Another process may take a free port first, so `config` is asked again for each attempt.
    pub fn with_fresh_config(mut config: impl FnMut() -> String) -> Self {
        let mut log = String::new();
        for _ in 0..5 {
            let mut server = Self {
                port: free_port(),
                config: config(),
                directory: TempDir::new().unwrap(),
                process: None,
            };
            match server.launch() {
                Ok(()) => return server,
                Err(failure) => log = failure,
            }
        }
        panic!("redis-server did not start:\n{log}");
    }

    fn launch(&mut self) -> Result<(), String> {
        let directory = self.directory.path();
        let is_sentinel = self.config.starts_with("sentinel");
        let file = directory.join("redis.conf");
        let config = format!(
            "bind 127.0.0.1\nport {}\npidfile pid\nlogfile log\n{}{}\n",
            self.port,
            if is_sentinel { "" } else { "save \"\"\n" },
            self.config,
        );
        std::fs::write(&file, config).unwrap();
        let _ = std::fs::remove_file(directory.join("log"));

        let program = std::env::var("REDIS_SERVER").unwrap_or("redis-server".into());
        let process = Command::new(&program)
            .arg(file)
            .args(is_sentinel.then_some("--sentinel"))
            .current_dir(directory)
            .stdout(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program} ({error}); install Redis"));
        let process = self.process.insert(process);

        // The log, unlike the port, cannot be another server's.
        let log = || std::fs::read_to_string(directory.join("log")).unwrap_or_default();
        let mut exited = false;
        eventually("redis-server starts", || {
            exited = process.try_wait().unwrap().is_some();
            let log = log();
            exited || log.contains("Ready to accept") || log.contains("+monitor")
        });
        if exited { Err(log()) } else { Ok(()) }
    }

    /// The port that it listens on, at 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its URL, without a login.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Where it keeps its files.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Runs a command on a connection of its own.
    pub fn try_run<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        redis::cmd(command[0]).arg(&command[1..]).query(&mut connection)
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_run(command).unwrap()
    }

    fn has_copied_its_master(&self) -> bool {
        self.run::<String>(&["INFO", "replication"]).contains("master_link_status:up")
    }

    /// Ends the process without warning.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Starts it again on the same port, with only what `SAVE` has kept.
    pub fn restart(&mut self) {
        self.kill();
        eventually("the port is free again", || self.launch().is_ok());
    }

    /// Stops the process, leaving its connections open.
    pub fn freeze(&self) {
        self.signal("STOP");
    }

    /// Lets a frozen process run again.
    pub fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let id = self.process.as_ref().expect("a running server").id();
        let kill = format!("kill -{name} {id}");
        let status = Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(status.success());
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Three masters that share the slots.
pub struct RedisCluster {
    /// In the order of their first slots.
    pub masters: Vec<RedisServer>,
}

impl RedisCluster {
    /// Returns once every master knows every slot's owner.
    pub fn start() -> Self {
        let masters: Vec<_> = (0..3).map(|_| Self::start_node()).collect();
        for (index, master) in masters.iter().enumerate() {
            let slots = (0..16384).filter(|slot| slot * 3 / 16384 == index);
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let mut command = vec!["CLUSTER", "ADDSLOTS"];
            command.extend(slots.iter().map(String::as_str));
            master.run::<()>(&command);
            master.run::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
        }
        for (index, master) in masters.iter().enumerate() {
            let next = masters[(index + 1) % 3].port.to_string();
            master.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &next]);
        }
        eventually("the Cluster forms", || {
            let info = |master: &RedisServer| master.run::<String>(&["CLUSTER", "INFO"]);
            masters.iter().all(|m| info(m).contains("cluster_state:ok"))
        });
        Self { masters }
    }

    /// Makes every master also listen for TLS, and announce that port. Returns the ports.
    /// `files` gives the `tls-…-file` settings.
    pub fn enable_tls(&self, files: &[(&str, String)]) -> Vec<u16> {
        let listen = |master: &RedisServer| {
            for (setting, file) in files {
                master.run::<()>(&["CONFIG", "SET", setting, file]);
            }
            let mut port = 0;
            eventually("a TLS port is free", || {
                port = free_port();
                master.try_run::<()>(&["CONFIG", "SET", "tls-port", &port.to_string()]).is_ok()
            });
            master.run::<()>(&["CONFIG", "SET", "cluster-announce-port", &port.to_string()]);
            port
        };
        let ports: Vec<u16> = self.masters.iter().map(listen).collect();
        eventually("the masters know each other's TLS ports", || {
            self.masters.iter().all(|master| {
                let nodes = master.run::<String>(&["CLUSTER", "NODES"]);
                ports.iter().all(|port| nodes.contains(&format!(":{port}@")))
            })
        });
        ports
    }

    fn start_node() -> RedisServer {
        loop {
            // Redis 6.2 has no setting for the Cluster bus, which is 10,000 above the port.
            let mut server = RedisServer {
                port: free_port().saturating_sub(10_000),
                config: "cluster-enabled yes\nrepl-diskless-sync-delay 0".into(),
                directory: TempDir::new().unwrap(),
                process: None,
            };
            match server.launch() {
                Ok(()) => return server,
                Err(log) => assert!(log.contains("in use"), "{log}"),
            }
        }
    }

    /// The index of the master that has the slot of `key`.
    pub fn owner_of(&self, key: &str) -> usize {
        let owns = |master: &RedisServer| master.try_run::<()>(&["EXISTS", key]).is_ok();
        self.masters.iter().position(owns).expect("an owner")
    }

    /// Starts a replica of a master, and returns once it has a copy and every master knows it.
    pub fn add_replica(&self, master: usize) -> RedisServer {
        let (master, replica) = (&self.masters[master], Self::start_node());
        let id = |server: &RedisServer| server.run::<String>(&["CLUSTER", "MYID"]);
        for master in &self.masters {
            replica.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &master.port.to_string()]);
        }
        eventually("the replica joins", || {
            replica.try_run::<()>(&["CLUSTER", "REPLICATE", &id(master)]).is_ok()
        });
        eventually("the replica is ready", || {
            let knows = |master: &RedisServer| {
                master.run::<String>(&["CLUSTER", "NODES"]).contains("slave")
            };
            replica.has_copied_its_master() && self.masters.iter().all(knows)
        });
        replica
    }

    /// Its URL, naming every master.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", hosts(&self.masters))
    }

    /// Moves the slot of `key` to another master, as `redis-cli --cluster reshard` does.
    /// `midway` runs while the slot's keys are split between the two.
    pub fn move_slot_of(&self, key: &str, midway: impl FnOnce()) {
        let slot: u16 = self.masters[0].run(&["CLUSTER", "KEYSLOT", key]);
        let slot = slot.to_string();
        let owner = self.owner_of(key);
        let [from, to, other] = [0, 1, 2].map(|step| &self.masters[(owner + step) % 3]);
        let id = |master: &RedisServer| master.run::<String>(&["CLUSTER", "MYID"]);

        to.run::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
        from.run::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
        let mut midway = Some(midway);
        let port = to.port.to_string();
        let next_key = || from.run::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"]);
        loop {
            let key = next_key().pop();
            if let Some(key) = &key {
                from.run::<()>(&["MIGRATE", "127.0.0.1", &port, key, "0", "5000", "REPLACE"]);
            }
            if let Some(midway) = midway.take() {
                midway();
            } else if key.is_none() {
                break;
            }
        }
        for master in [to, from, other] {
            master.run::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(to)]);
        }
    }
}

/// A master and its replica, watched by one Sentinel under the name `main`.
pub struct RedisSentinel {
    /// The master at the start.
    pub master: RedisServer,
    /// The replica at the start.
    pub replica: RedisServer,
    /// The Sentinel.
    pub sentinel: RedisServer,
}

impl RedisSentinel {
    /// Returns once a failover is possible.
    pub fn start() -> Self {
        let master = RedisServer::with_config("repl-diskless-sync-delay 0");
        let replica = RedisServer::with_config(&format!("replicaof 127.0.0.1 {}", master.port));
        eventually("the replica has a copy", || replica.has_copied_its_master());
        let sentinel = RedisServer::with_config(&format!(
            "sentinel monitor main 127.0.0.1 {} 1\n\
             sentinel down-after-milliseconds main 2000\n\
             sentinel failover-timeout main 5000",
            master.port
        ));
        eventually("Sentinel knows the replica", || {
            let replicas: Vec<Vec<String>> = sentinel.run(&["SENTINEL", "REPLICAS", "main"]);
            let mut fields = replicas.iter().flat_map(|replica| replica.chunks(2));
            fields.any(|field| field == ["master-link-status", "ok"])
        });
        Self { master, replica, sentinel }
    }

    /// The URL that finds the master through Sentinel.
    pub fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{}/main", self.sentinel.port)
    }
}

fn hosts(servers: &[RedisServer]) -> String {
    let hosts = servers.iter().map(|s| format!("127.0.0.1:{}", s.port));
    hosts.collect::<Vec<_>>().join(",")
}
