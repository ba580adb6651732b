//! Promises about the whole process, each checked in a child that runs one test alone.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use cacheable_runtime::{Cache, cacheable};

use crate::repo::Repo;
use crate::support::{Task, eventually};

const IS_CHILD: &str = "CACHEABLE_TEST_CHILD";
const READY: &str = "ready to be frozen";

impl Repo {
    #[cacheable(ttl = "200ms")]
    fn fleeting(&self) -> Option<u64> {
        self.row(1)
    }
}

fn on_the_real_clock() -> Repo {
    let mut repo = Repo::gated();
    repo.cache = Cache::new();
    repo
}

/// Runs the current test again in a new process, where it does `in_child`.
fn split(in_child: impl FnOnce(), in_parent: impl FnOnce(&mut Child)) {
    if env::var_os(IS_CHILD).is_some() {
        return in_child();
    }
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env(IS_CHILD, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    in_parent(&mut child);
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

fn signal(child: &Child, name: &str) {
    let command = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

#[test]
fn hits_writes_and_uncontended_loads_start_no_thread() {
    let in_child = || {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let repo = on_the_real_clock();
        let suspended = Task::start(repo.by_id(1));
        repo.gate.open();
        assert_eq!(suspended.finish(), Ok(Some(1)));
        (0..30_000).for_each(|id| assert!(repo.blocking(id / 2).is_some()));
        repo.blocking_cache().invalidate(1);
        repo.cache.clear();
        repo.cache.stats();
        assert_eq!(threads(), before);
    };
    split(in_child, |_| {});
}

#[test]
fn the_first_call_after_a_thaw_does_not_get_a_value_that_expired_meanwhile() {
    let in_child = || {
        let repo = on_the_real_clock();
        assert_eq!(repo.fleeting(), Some(1));
        repo.update();
        println!("{READY}");
        io::stdin().read_line(&mut String::new()).unwrap();
        assert_eq!(repo.fleeting(), Some(2));
    };
    split(in_child, |child| {
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(READY)));
        signal(child, "STOP");
        let frozen = Instant::now();
        eventually("the value has expired", || frozen.elapsed() > Duration::from_millis(400));
        // The line is already there when the child wakes, so it calls before anything else can run.
        writeln!(child.stdin.as_mut().unwrap()).unwrap();
        signal(child, "CONT");
    });
}
