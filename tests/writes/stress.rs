//! Readers, writers, batches and cancellations over a table of versions: no read that starts after
//! a write has returned sees an older version.
//!
//! `CACHEABLE_STRESS_OPERATIONS` sets the length of the run. The seed fixes each thread's
//! operations, but not how the threads interleave.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{env, thread};

use cacheable_runtime::{Cache, ManualClock, cache_evict, cacheable};
use fastrand::Rng;

use crate::support::{PATIENCE, Task};

const ROWS: usize = 24;
const THREADS: u64 = 4;
const TASKS_PER_THREAD: usize = 8;

#[derive(Default)]
struct Row {
    version: AtomicU64,
    /// The newest version whose write has returned.
    acknowledged: AtomicU64,
    /// Like a row lock, it orders the writers. `put` is only right under one.
    lock: Mutex<()>,
}

impl Row {
    /// Every third version is a deletion.
    fn read(&self) -> Option<u64> {
        Some(self.version.load(SeqCst)).filter(|version| version % 3 != 0)
    }

    fn write(&self) -> u64 {
        let _lock = self.lock.lock().unwrap();
        self.version.fetch_add(1, SeqCst) + 1
    }

    fn check(&self, oldest_allowed: u64, answer: Option<u64>) {
        // A null is right if a deletion is among the versions that the read may have seen.
        let seen = answer.unwrap_or(oldest_allowed.next_multiple_of(3));
        let allowed = oldest_allowed..=self.version.load(SeqCst);
        assert!(allowed.contains(&seen), "read {answer:?} where {allowed:?} was allowed");
    }
}

struct Table {
    cache: Cache,
    clock: ManualClock,
    rows: [Row; ROWS],
}

struct Down;

/// Lets other tasks run, and sometimes fails.
async fn round_trip() -> Result<(), Down> {
    let mut pauses = fastrand::u8(..3);
    poll_fn(|context| match pauses.checked_sub(1) {
        None => Poll::Ready(()),
        Some(left) => {
            pauses = left;
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
    if fastrand::u8(..32) == 0 { Err(Down) } else { Ok(()) }
}

impl Table {
    #[cacheable(capacity = 12, null_capacity = 4, ttl = "1s", lock_timeout = "20ms")]
    async fn row(&self, id: usize) -> Result<Option<u64>, Down> {
        let row = self.rows[id].read();
        round_trip().await.map(|()| row)
    }

    #[cacheable(batch = row)]
    async fn rows(&self, ids: &[usize]) -> Result<HashMap<usize, u64>, Down> {
        let rows = ids.iter().filter_map(|&id| Some((id, self.rows[id].read()?))).collect();
        round_trip().await.map(|()| rows)
    }

    #[cacheable(lock_timeout = "20ms")]
    async fn derived(&self, id: usize) -> Result<Option<u64>, Down> {
        let row = self.row(id).await?;
        round_trip().await.map(|()| row)
    }

    #[cache_evict(self.derived(id), self.row(id))]
    async fn save(&self, id: usize) -> u64 {
        let _ = round_trip().await;
        let version = self.rows[id].write();
        let _ = round_trip().await;
        version
    }

    /// Does one operation, and returns how many answers it checked.
    async fn operate(&self, mut random: Rng) -> u64 {
        let id = random.usize(..ROWS);
        let row = &self.rows[id];
        let oldest_allowed = row.acknowledged.load(SeqCst);
        let check = |answer: Result<_, Down>| {
            answer.map(|answer| row.check(oldest_allowed, answer)).map_or(0, |()| 1)
        };
        let written = match random.u32(..1_000) {
            0..450 => return check(self.row(id).await),
            450..700 => return check(self.derived(id).await),
            700..850 => return self.read_batch(random).await,
            850..920 => self.save(id).await,
            920..960 => {
                let _invalidation = (self.derived_cache().invalidate_on_drop(id))
                    .and(self.row_cache().invalidate_on_drop(id));
                row.write()
            }
            960..998 => {
                let _lock = row.lock.lock().unwrap();
                let version = row.version.fetch_add(1, SeqCst) + 1;
                self.row_cache().put(id, row.read());
                self.derived_cache().invalidate(id);
                version
            }
            _ => {
                let version = row.write();
                self.cache.clear();
                version
            }
        };
        row.acknowledged.fetch_max(written, SeqCst);
        0
    }

    async fn read_batch(&self, mut random: Rng) -> u64 {
        let ids: Vec<_> = (0..random.usize(1..8)).map(|_| random.usize(..ROWS)).collect();
        let oldest: Vec<_> =
            ids.iter().map(|&id| self.rows[id].acknowledged.load(SeqCst)).collect();
        let Ok(found) = self.rows(&ids).await else { return 0 };
        for (&id, oldest_allowed) in ids.iter().zip(oldest) {
            self.rows[id].check(oldest_allowed, found.get(&id).copied());
        }
        ids.len() as u64
    }

    /// Interleaves operations one poll at a time. Returns the answers checked and the calls cancelled.
    fn work(&self, seed: u64, mut operations: u64) -> [u64; 2] {
        fastrand::seed(seed);
        let (mut random, mut tasks) = (Rng::with_seed(!seed), Vec::new());
        let (mut checked, mut cancelled, mut progressed) = (0, 0, Instant::now());
        while operations > 0 || !tasks.is_empty() {
            if operations > 0 && tasks.len() < TASKS_PER_THREAD {
                operations -= 1;
                tasks.push(Task::new(self.operate(random.fork())));
                if random.u8(..8) == 0 {
                    self.clock.advance(Duration::from_millis(1));
                }
                continue;
            }
            let chosen = random.usize(..tasks.len());
            if !tasks[chosen].poll_if_woken() {
                assert!(progressed.elapsed() < PATIENCE, "a call hangs");
                thread::yield_now();
                continue;
            }
            progressed = Instant::now();
            if tasks[chosen].has_ended() {
                checked += tasks.swap_remove(chosen).finish();
            } else if random.u8(..24) == 0 {
                tasks.swap_remove(chosen);
                cancelled += 1;
            }
        }
        [checked, cancelled]
    }
}

#[test]
fn no_read_sees_a_version_older_than_a_write_that_returned_before_it() {
    let operations = env::var("CACHEABLE_STRESS_OPERATIONS").map_or(100_000, |count| {
        count.parse().expect("CACHEABLE_STRESS_OPERATIONS must be a whole number")
    });
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).build();
    let table = &Table { cache, clock, rows: Default::default() };
    let [checked, cancelled] = thread::scope(|threads| {
        let work = |seed| threads.spawn(move || table.work(seed, operations / THREADS));
        let workers: Vec<_> = (0..THREADS).map(work).collect();
        let counts = workers.into_iter().map(|worker| worker.join().unwrap());
        counts.fold([0; 2], |total, counts| [total[0] + counts[0], total[1] + counts[1]])
    });
    let stats = table.row_cache().stats();
    let writes: u64 = table.rows.iter().map(|row| row.version.load(SeqCst)).sum();
    println!(
        "{operations} operations: {checked} answers checked, {writes} writes, {cancelled} cancelled"
    );
    println!("{stats:?}");
    let exercised = [
        cancelled,
        stats.hits,
        stats.null_hits,
        stats.coalesced,
        stats.load_errors,
        stats.evictions,
    ];
    assert!(checked > operations / 2 && !exercised.contains(&0), "the run missed a path");
}
