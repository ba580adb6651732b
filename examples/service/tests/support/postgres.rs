//! A PostgreSQL server of its own, on a free loopback port.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

use tempfile::TempDir;

use super::redis_server::{eventually, free_port};

/// PostgreSQL refuses to run as root, which therefore runs it as `nobody`.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    directory: TempDir,
    as_nobody: bool,
    password: String,
    port: u16,
    process: Option<Child>,
}

impl Postgres {
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let as_nobody = directory.path().metadata().unwrap().uid() == 0;
        let password = format!("{:x}", RandomState::new().hash_one(()));
        let password_file = directory.path().join("password");
        fs::write(&password_file, &password).unwrap();
        if as_nobody {
            for path in [directory.path(), &password_file] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }

        let mut server = Self { directory, as_nobody, password, port: 0, process: None };
        let login = ["--username=shop", "--auth=password", "--pwfile=password"];
        output(server.command("initdb").args(login).args(["--encoding=UTF8", "--no-sync"]));
        // Another process may take a free port first.
        let started = (0..5).any(|_| {
            server.port = free_port();
            server.launch()
        });
        assert!(started, "PostgreSQL did not start:\n{}", server.read("log"));
        server.run("CREATE EXTENSION pg_stat_statements");
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://shop:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// Runs a statement behind the service's back, and returns its rows as text.
    pub fn run(&self, sql: &str) -> String {
        let options = ["--no-psqlrc", "--tuples-only", "--no-align", "--command"];
        output(self.command("psql").args(options).args([sql, &self.url()]))
    }

    /// How many times the server itself says that it has run a `SELECT` on the products.
    pub fn product_queries(&self) -> u64 {
        let count = "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
                     WHERE query LIKE 'SELECT id%FROM shop_products%'";
        self.run(count).parse().unwrap()
    }

    /// Cuts every connection and exits.
    pub fn stop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let stop = self.command("pg_ctl").args(["stop", "--mode=fast", "--silent"]).status();
        if !stop.is_ok_and(|status| status.success()) {
            let _ = process.kill();
        }
        let _ = process.wait();
    }

    /// Starts it again, with the same port and rows.
    pub fn restart(&mut self) {
        self.stop();
        eventually("PostgreSQL starts again", || self.launch());
    }

    fn launch(&mut self) -> bool {
        let log = fs::File::create(self.directory.path().join("log")).unwrap();
        let mut postgres = self.command("postgres");
        postgres.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "--fsync=off"]);
        postgres
            .args(["--unix_socket_directories=", "--shared_preload_libraries=pg_stat_statements"]);
        self.process = Some(postgres.stderr(log).spawn().unwrap());
        eventually("PostgreSQL starts", || {
            self.process.take_if(|process| process.try_wait().unwrap().is_some());
            self.process.is_none() || self.read("log").contains("ready to accept connections")
        });
        self.process.is_some()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.directory.path().join(file)).unwrap_or_default()
    }

    /// The environment is cleared, so that no `PG` variable or locale changes what a program does.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().join(program));
        command
            .current_dir(&self.directory)
            .env_clear()
            .envs([("PGDATA", "data"), ("LC_ALL", "C")]);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The folder of PostgreSQL's programs: Debian's, or else one on the `PATH`.
fn programs() -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    versions
        .map(|version| version.path().join("bin"))
        .chain(env::split_paths(&path))
        .find(|folder| folder.join("initdb").exists())
        .expect("initdb was not found; install PostgreSQL, and put its programs on the PATH")
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{:?} failed:\n{errors}", command.get_program());
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
