//! Tells the writer which threads are in the middle of a read.
//!
//! Each thread has a lane of its own, in which it announces each read. That
//! would take a full fence; on Linux the writer pays for it instead, once per batch of removals,
//! by making every running thread of the process fence (`membarrier`).

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence, fence};
use std::{array, hint, iter};

use once_cell::race::OnceBox;
use once_cell::sync::Lazy;

use super::thread_number;
use crate::monitor::Counters;

const LANES_PER_PAGE: usize = 64;

const INSIDE: u64 = 1;
/// Set where the writer cannot make other threads fence.
const FENCES_ITSELF: u64 = 2;
const ONE_VISIT: u64 = 4;

/// One thread's state for one table. No other thread writes to its cache lines.
#[repr(C, align(128))]
pub(crate) struct Lane {
    /// The number of reads so far, above two flags.
    visit: AtomicU64,
    pub counters: Counters,
}

pub(super) struct Inside<'a> {
    lane: &'a Lane,
    visit_after: u64,
}

impl Lane {
    #[inline(always)]
    pub(super) fn enter(&self) -> Inside<'_> {
        let visit = self.visit.load(Relaxed);
        self.visit.store(visit | INSIDE, Release);
        let mut visit_after = visit + ONE_VISIT;
        if visit & (INSIDE | FENCES_ITSELF) != 0 {
            hint::cold_path();
            fence(SeqCst);
            // A read within a read leaves the number as it is.
            visit_after -= (visit & INSIDE) * ONE_VISIT;
        }
        compiler_fence(SeqCst);
        Inside { lane: self, visit_after }
    }
}

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lane.visit.store(self.visit_after, Release);
    }
}

struct Page {
    lanes: [OnceBox<Lane>; LANES_PER_PAGE],
    next: OnceBox<Page>,
}

impl Default for Page {
    fn default() -> Self {
        Self { lanes: array::from_fn(|_| OnceBox::new()), next: OnceBox::new() }
    }
}

/// A read that was under way at some moment.
pub(super) struct Sighting {
    thread: usize,
    visit: u64,
}

#[derive(Default)]
pub(crate) struct Readers {
    first: Page,
    joined: AtomicUsize,
}

impl Readers {
    /// Does the once-per-process set-up, which can take the kernel some milliseconds.
    pub fn prepare() {
        Lazy::force(&WRITER_FENCES);
    }

    /// This thread's lane.
    #[inline(always)]
    pub fn lane(&self) -> &Lane {
        let slot = self.first.lanes.get(thread_number::if_assigned());
        match slot.and_then(OnceBox::get) {
            Some(lane) => lane,
            None => self.find_or_join(),
        }
    }

    #[cold]
    fn find_or_join(&self) -> &Lane {
        let slot = self.slot(thread_number::current());
        slot.get().unwrap_or_else(|| {
            let lane = slot.get_or_init(|| {
                Box::new(Lane {
                    visit: AtomicU64::new(if *WRITER_FENCES { 0 } else { FENCES_ITSELF }),
                    counters: Counters::default(),
                })
            });
            // Pairs with the compiler fence in `are_absent`, which only a thread that has joined runs.
            if self.joined.fetch_add(1, SeqCst) > 0 {
                heavy_fence();
            }
            lane
        })
    }

    fn slot(&self, thread: usize) -> &OnceBox<Lane> {
        let mut page = &self.first;
        for _ in 0..thread / LANES_PER_PAGE {
            page = page.next.get_or_init(Box::default);
        }
        &page.lanes[thread % LANES_PER_PAGE]
    }

    /// Every lane, with the number of its thread.
    pub fn lanes(&self) -> impl Iterator<Item = (usize, &Lane)> {
        iter::successors(Some(&self.first), |page| page.next.get())
            .flat_map(|page| &page.lanes)
            .enumerate()
            .filter_map(|(thread, slot)| Some((thread, slot.get()?)))
    }

    /// Whether it is plain, without a system call, that nobody sees what has been unlinked so far.
    #[inline]
    pub(super) fn are_absent(&self) -> bool {
        let visit = self.lane().visit.load(Relaxed);
        compiler_fence(SeqCst);
        if visit & FENCES_ITSELF != 0 {
            fence(SeqCst);
        }
        self.joined.load(Relaxed) == 1 && visit & INSIDE == 0
    }

    /// The reads that may still see what has been unlinked so far.
    pub(super) fn under_way(&self) -> Vec<Sighting> {
        heavy_fence();
        let sighting = |(thread, lane): (usize, &Lane)| {
            let visit = lane.visit.load(Acquire);
            (visit & INSIDE != 0).then_some(Sighting { thread, visit })
        };
        self.lanes().filter_map(sighting).collect()
    }

    pub(super) fn is_under_way(&self, read: &Sighting) -> bool {
        let lane = self.slot(read.thread).get();
        lane.is_some_and(|lane| lane.visit.load(Acquire) == read.visit)
    }
}

static WRITER_FENCES: Lazy<bool> = Lazy::new(membarrier::register);

fn heavy_fence() {
    fence(SeqCst);
    if *WRITER_FENCES {
        membarrier::fence_all_threads();
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod membarrier {
    use rustix::thread::{MembarrierCommand, membarrier};

    pub fn register() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    pub fn fence_all_threads() {
        // Carrying on, even by unwinding, could free an entry under a reader.
        if let Err(error) = membarrier(MembarrierCommand::PrivateExpedited) {
            eprintln!(
                "cacheable: the membarrier system call stopped working ({error}); \
                 allow it, or forbid it before the first Cache is built"
            );
            std::process::abort();
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod membarrier {
    pub fn register() -> bool {
        false
    }

    pub fn fence_all_threads() {}
}
