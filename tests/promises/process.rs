//! Promises about the whole process, each checked in a child that runs one test alone.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, future, process, thread};

use cacheable_runtime::{Cache, ManualClock, Unavailable, cacheable};
use fork::Fork;
use futures::executor::block_on;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::repo::Repo;
use crate::support::{Task, eventually, without_hanging};

const IS_CHILD: &str = "CACHEABLE_TEST_CHILD";
const READY: &str = "ready to be frozen";

impl Repo {
    #[cacheable(ttl = "200ms")]
    fn fleeting(&self) -> Option<u64> {
        self.row(1)
    }

    #[cacheable(timeout = "10ms")]
    async fn never_answers(&self) -> Result<Option<u64>, Unavailable> {
        future::pending().await
    }

    #[cacheable(capacity = 100, skip(token))]
    fn counted(&self, id: u64, token: &Arc<()>) -> Option<(u64, Arc<()>)> {
        Some((id, Arc::clone(token)))
    }

    #[cacheable(ttl = "3ms")]
    fn loaded_at(&self) -> Option<Instant> {
        Some(Instant::now())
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

/// Changes what the call does from now on, in this process alone.
fn sandbox_membarrier(action: SeccompAction) {
    let (calls, arch) = ([(libc::SYS_membarrier, vec![])], env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, action, arch).unwrap();
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter).unwrap()).unwrap();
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

#[test]
fn the_cache_goes_on_working_and_freeing_when_a_sandbox_forbids_membarrier() {
    let in_child = || {
        let (repo, token) = (&Repo::new(), &Arc::new(()));
        let churn = || {
            let read = |nth: u64| assert_eq!(repo.counted(nth / 3, token).unwrap().0, nth / 3);
            thread::scope(|threads| {
                drop([(); 3].map(|()| threads.spawn(|| (0..30_000).for_each(read))))
            });
        };
        churn();
        sandbox_membarrier(SeccompAction::Errno(libc::EPERM as u32));
        churn();
        assert!(Arc::strong_count(token) < 400, "{} are alive", Arc::strong_count(token));
    };
    split(in_child, |_| {});
}

#[test]
fn a_disabled_cache_never_calls_membarrier() {
    let in_child = || {
        sandbox_membarrier(SeccompAction::KillProcess);
        let (cache, mut calls) = (Cache::disabled(), 0);
        (0..2).for_each(|_| assert_eq!(next_number(&cache, &mut calls), Some(calls)));
        cache.clear();
        assert_eq!(calls, 2);
    };
    split(in_child, |_| {});
}

#[cacheable(cache = cache, skip(cache, calls))]
fn next_number(cache: &Cache, calls: &mut u64) -> Option<u64> {
    *calls += 1;
    Some(*calls)
}

#[test]
fn a_child_forked_while_the_timer_thread_runs_has_timers() {
    let times_out = || block_on(on_the_real_clock().never_answers()) == Err(Unavailable::TimedOut);
    let in_child = move || {
        assert!(times_out());
        match fork::fork().unwrap() {
            Fork::Child => process::exit(i32::from(!without_hanging(times_out))),
            Fork::Parent(child) => assert_eq!(fork::waitpid(child).unwrap(), 0),
        }
    };
    split(in_child, |_| {});
}

#[test]
fn no_value_is_served_after_its_life_by_the_precise_clock() {
    let (repo, mut previous, mut hits) = (on_the_real_clock(), None, 0);
    while repo.loaded_at_cache().stats().loads < 50 {
        let asked = Instant::now();
        let value = repo.loaded_at();
        match previous {
            // Its life began before the call that loaded it returned.
            Some((same, returned)) if same == value => {
                assert!(asked < returned + Duration::from_millis(3));
                hits += 1;
            }
            _ => previous = Some((value, Instant::now())),
        }
    }
    assert!(hits > 0);
}

#[cacheable(ttl = "1m")]
fn constant() -> u8 {
    1
}

#[test]
fn functions_without_self_use_the_global_cache_that_was_set() {
    let in_child = || {
        let clock = ManualClock::new();
        Cache::set_global(Cache::builder().clock(clock.clone()).build()).unwrap();
        assert!(Cache::set_global(Cache::disabled()).is_err());
        assert_eq!(Some(constant()), constant_cache().peek(()));
        clock.advance(Duration::from_secs(60));
        assert_eq!(constant_cache().peek(()), None);
    };
    split(in_child, |_| ());
}

#[test]
fn the_global_cache_cannot_be_set_once_it_is_in_use() {
    constant();
    let error = Cache::set_global(Cache::disabled()).unwrap_err();
    assert!(error.to_string().contains("before any cached function"), "{error}");
    assert_eq!(constant_cache().peek(()), Some(1));
}
