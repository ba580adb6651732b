//! Starts real PostgreSQL servers on free loopback ports, and stops them on drop.
//!
//! Include it with `#[path]`; it needs the `tempfile` crate.

#![allow(dead_code, reason = "each binary uses only some of it")]

use std::hash::{BuildHasher, RandomState};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs};

use tempfile::TempDir;

use self::wait::eventually;

#[allow(clippy::duplicate_mod, reason = "so that this file can be included alone")]
#[path = "wait.rs"]
mod wait;

/// PostgreSQL refuses to run as root, which therefore runs it as `nobody`.
const NOBODY: u32 = 65_534;

const SETTINGS: &str = "
    listen_addresses = '127.0.0.1'
    unix_socket_directories = ''
    fsync = off
    wal_level = logical
    max_replication_slots = 64
    max_wal_senders = 64
    max_connections = 200
    # A killed server then leaves nothing in /dev/shm.
    dynamic_shared_memory_type = mmap
";

/// One server, whose superuser `admin` logs in by SCRAM.
pub struct Postgres {
    directory: TempDir,
    as_nobody: bool,
    password: String,
    port: u16,
    process: Option<Child>,
    databases: AtomicU32,
}

impl Postgres {
    /// A server that feeds can read.
    pub fn start() -> Self {
        Self::with("")
    }

    /// With more lines for `postgresql.conf`.
    pub fn with(settings: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let as_nobody = directory.path().metadata().unwrap().uid() == 0;
        if as_nobody {
            chown(directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let password = format!("{:x}", RandomState::new().hash_one(()));
        let databases = AtomicU32::new(0);
        let mut server = Self { directory, as_nobody, password, port: 0, process: None, databases };
        server.write("password", &server.password);

        let login = ["--username=admin", "--auth=scram-sha-256", "--pwfile=password"];
        output(server.command("initdb").args(login).args(["--encoding=UTF8", "--no-sync"]));
        server.write("data/postgresql.conf", &format!("{SETTINGS}\n{settings}\n"));
        // Another process may take a free port first.
        let started = (0..5).any(|_| {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            server.launch()
        });
        assert!(started, "PostgreSQL did not start:\n{}", server.read("log"));
        server
    }

    /// One for all the tests of a process that need only a [database](Self::create_database).
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<(Postgres, Child)> = OnceLock::new();
        let start = || {
            let server = Self::start();
            // A static is never dropped, so a shell cleans up once this process closes its input.
            let script = r#"read _; "$0" stop --mode=immediate --silent; rm -rf "$1""#;
            let mut shell = server.command("/bin/sh");
            shell.args(["-c", script]).arg(programs().join("pg_ctl")).arg(server.directory.path());
            shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null());
            (server, shell.stderr(Stdio::null()).spawn().unwrap())
        };
        &SHARED.get_or_init(start).0
    }

    /// Of the database `postgres`.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://admin:{}@127.0.0.1:{}/{database}", self.password, self.port)
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    /// Returns the URL of a new, empty one.
    pub fn create_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.run(&format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    /// Runs statements through `psql`, and returns their rows as text.
    pub fn run(&self, sql: &str) -> String {
        self.run_at(&self.url(), sql)
    }

    /// The same in another database, or as another role.
    pub fn run_at(&self, url: &str, sql: &str) -> String {
        let options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command"];
        output(self.command("psql").args(options).args([sql, url]))
    }

    /// Makes a file that only the server can read, and returns its path. Its own files are in `data/`.
    pub fn write(&self, file: &str, contents: &str) -> PathBuf {
        let path = self.directory.path().join(file);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        if self.as_nobody {
            chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        path
    }

    /// Cuts every connection and exits.
    pub fn stop(&mut self) {
        if self.process.is_none() {
            return;
        }
        self.thaw();
        let stop = self.command("pg_ctl").args(["stop", "--mode=fast", "--silent"]).status();
        if !stop.is_ok_and(|status| status.success()) {
            self.signal("KILL");
        }
        let _ = self.process.take().unwrap().wait();
    }

    /// Ends all its processes at once, as a crash would.
    pub fn kill(&mut self) {
        self.freeze();
        self.signal("KILL");
        self.process.take().unwrap().wait().unwrap();
    }

    /// Starts it again, with the same port and rows.
    pub fn restart(&mut self) {
        self.stop();
        eventually("PostgreSQL starts again", || self.launch());
    }

    /// Copies it as it is now, for [`fail_over`](Self::fail_over).
    pub fn make_standby(&self) {
        let options =
            ["--pgdata=standby", "--checkpoint=fast", "--no-sync", "--write-recovery-conf"];
        output(self.command("pg_basebackup").args(options).args(["--dbname", &self.url()]));
    }

    /// Crashes it, and has the standby answer at its address. That is not promoted yet.
    pub fn fail_over(&mut self) {
        self.kill();
        let folder = |name| self.directory.path().join(name);
        fs::rename(folder("data"), folder("lost")).unwrap();
        fs::rename(folder("standby"), folder("data")).unwrap();
        self.write("data/postgresql.auto.conf", "");
        self.restart();
    }

    /// Suspends all its processes, so that connections stay open and nothing answers.
    pub fn freeze(&self) {
        // The second time is for any that were forked during the first.
        self.signal("STOP");
        self.signal("STOP");
    }

    /// Lets a frozen server run again.
    pub fn thaw(&self) {
        self.signal("CONT");
    }

    /// Each child leads a process group of its own, so they are signalled by their ids.
    fn signal(&self, name: &str) {
        let id = self.process.as_ref().expect("a running server").id().to_string();
        let kill = format!("kill -{name} {id} {}", children(&id).join(" "));
        // It fails if a child has just exited, but still signals the others.
        Command::new("sh").args(["-c", &kill]).output().unwrap();
    }

    fn launch(&mut self) -> bool {
        let log = fs::File::create(self.directory.path().join("log")).unwrap();
        let mut postgres = self.command("postgres");
        postgres.args(["-p", &self.port.to_string()]).stdout(Stdio::null());
        self.process = Some(postgres.stderr(log).spawn().unwrap());
        eventually("PostgreSQL starts", || {
            self.process.take_if(|process| process.try_wait().unwrap().is_some());
            self.process.is_none() || self.read("log").contains("ready to accept")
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

fn children(parent: &str) -> Vec<String> {
    let Ok(processes) = fs::read_dir("/proc") else {
        let listed = Command::new("pgrep").args(["-P", parent]).output().unwrap().stdout;
        return String::from_utf8(listed).unwrap().lines().map(Into::into).collect();
    };
    let child = |process: fs::DirEntry| {
        let stat = fs::read_to_string(process.path().join("stat")).ok()?;
        let is_child = stat.rsplit_once(") ")?.1.split(' ').nth(1)? == parent;
        is_child.then_some(process.file_name().into_string().ok()?)
    };
    processes.flatten().filter_map(child).collect()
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
