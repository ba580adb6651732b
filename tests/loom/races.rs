//! Readers against writers. `loom` fails a race in which an entry or an index is used without
//! having been published first, or freed without the use having ended first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU8;
use loom::thread;

use crate::sync::barrier::{self, Kernel};
use crate::sync::thread_number;
use crate::table::{ItemType, NewEntry, Table, Urgency, Writer};

/// How many entries the smallest index takes.
const ROOM: u64 = 9;
const IN_SECOND_SHARD: u64 = 1 << 36;

/// A key or a value. Making and dropping it are writes, and looking at it is a read.
struct Watched(UnsafeCell<Option<u64>>);

// SAFETY: whether it is, is what the model checks.
unsafe impl Sync for Watched {}

impl Watched {
    fn new(number: u64) -> Self {
        Self(UnsafeCell::new(Some(number)))
    }

    fn get(&self) -> u64 {
        // SAFETY: as above.
        self.0.with(|number| unsafe { *number }).expect("it was used after it had been dropped")
    }
}

impl Clone for Watched {
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: as above.
            self.0
                .with_mut(|number| unsafe { number.replace(None) })
                .expect("it was dropped twice");
        }
    }
}

#[derive(Clone)]
struct Rows(Arc<Table<Watched, (), ()>>, Arc<AtomicU8>);

/// Keys 0 and 1 have one hash, so that a search for the second passes the first.
fn hash(key: u64) -> u64 {
    key & !1
}

impl Rows {
    fn with(keys: impl IntoIterator<Item = u64>) -> Self {
        let rows = Self(
            Arc::new(Table::new(2, ItemType::of::<Watched>(), Arc::default())),
            Arc::default(),
        );
        keys.into_iter().for_each(|key| rows.put(key, 0));
        rows
    }

    fn get(&self, key: u64) -> Option<u64> {
        let found = self.0.reader().find(hash(key), |stored: &Watched| stored.get() == key)?;
        Some(found.into_item()?.get().get::<Watched>().get())
    }

    fn write(&self, key: u64, urgency: Urgency, change: impl FnOnce(&mut Writer<'_>, Option<u32>)) {
        let mut guard = self.0.lock(self.0.shard_of(key), || ());
        let (mut table, ()) = guard.parts();
        let old = table.find(hash(key), |stored: &Watched| stored.get() == key);
        change(&mut table, old);
        table.reclaim(urgency);
        guard.unlock();
    }

    fn put(&self, key: u64, value: u64) {
        self.write(key, Urgency::Now, |table, old| {
            let value = &mut Some(Watched::new(value));
            table.insert(
                NewEntry {
                    hash: hash(key),
                    key: &mut Some(Watched::new(key)),
                    value,
                    fresh_until: 0,
                },
                old,
            );
        });
    }

    fn remove(&self, key: u64, urgency: Urgency) {
        self.write(key, urgency, |table, old| table.remove(old.unwrap()));
    }

    /// Runs `step` if it is the nth of the steps that take turns. That orders them in time, without
    /// making one's writes visible to the next.
    fn in_turn(&self, nth: u8, step: impl FnOnce()) {
        if self.1.fetch_add(0, Relaxed) == nth {
            step();
            self.1.fetch_add(1, Relaxed);
        }
    }

    /// Runs `others` on threads of their own, beside `own`.
    fn race(&self, own: fn(&Self), others: &[fn(&Self)]) {
        let spawn = |(number, &run): (usize, &fn(&Self))| {
            let rows = self.clone();
            let run = move || {
                thread_number::assign(number + 1);
                run(&rows);
            };
            thread::Builder::new().stack_size(1 << 16).spawn(run).unwrap()
        };
        let threads: Vec<_> = others.iter().enumerate().map(spawn).collect();
        own(self);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    }

    /// Gives the threads with these numbers their hazards, so that no writer takes itself to be alone.
    fn joined_by(self, threads: usize) -> Self {
        for number in (0..=threads).rev() {
            thread_number::assign(number);
            self.get(0);
        }
        self
    }
}

fn a_new_entry_is_seen_whole() {
    Rows::with([2])
        .joined_by(1)
        .race(|rows| rows.put(0, 7), &[|rows| assert_ne!(rows.get(0), Some(0))]);
}

fn a_first_index_is_seen_whole() {
    Rows::with([])
        .joined_by(1)
        .race(|rows| rows.put(0, 7), &[|rows| assert_ne!(rows.get(0), Some(0))]);
}

fn a_removed_entry_outlasts_its_readers() {
    Rows::with([0, 1])
        .joined_by(1)
        .race(|rows| rows.remove(0, Urgency::Now), &[|rows| _ = rows.get(0)]);
}

fn a_removed_entry_outlasts_a_search_that_passes_it() {
    let read: fn(&Rows) = |rows| assert_eq!(rows.get(1), Some(0));
    Rows::with([0, 1]).joined_by(1).race(|rows| rows.remove(0, Urgency::Now), &[read]);
}

fn a_writer_that_was_alone_notices_a_first_reader() {
    Rows::with([0]).race(|rows| rows.remove(0, Urgency::Now), &[|rows| _ = rows.get(0)]);
}

fn a_key_that_is_being_replaced_is_never_missing() {
    let replace_twice = |rows: &Rows| (1..=2).for_each(|value| rows.put(0, value));
    Rows::with([0]).joined_by(1).race(replace_twice, &[|rows| assert!(rows.get(0).is_some())]);
}

fn an_outgrown_index_outlasts_its_readers_and_leads_to_nothing_freed() {
    let grow_and_remove = |rows: &Rows| {
        rows.put(100, 0);
        rows.remove(2, Urgency::Now);
    };
    let read_twice: fn(&Rows) = |rows| [2, 4].into_iter().for_each(|key| _ = rows.get(key));
    Rows::with((1..=ROOM).map(|key| 2 * key)).joined_by(1).race(grow_and_remove, &[read_twice]);
}

fn a_cleared_shard_outlasts_its_readers() {
    let clear = |rows: &Rows| rows.write(0, Urgency::Now, |table, _| table.clear());
    let read_both: fn(&Rows) =
        |rows| [0, IN_SECOND_SHARD].into_iter().for_each(|key| _ = rows.get(key));
    Rows::with([0, IN_SECOND_SHARD]).joined_by(1).race(clear, &[read_both]);
}

/// Seals a removal, lets another shard make the heavy fence, and frees it. The reader goes first
/// or last, and may see as little of the others' steps as the orderings allow.
fn sharing_a_fence<const READER_TURN: u8>() {
    let seal_and_free = |rows: &Rows| {
        rows.in_turn(u8::from(READER_TURN == 0), || rows.remove(0, Urgency::Batch));
        rows.in_turn(2 + u8::from(READER_TURN == 0), || rows.write(0, Urgency::Batch, |_, _| {}));
    };
    let fence: fn(&Rows) = |rows| {
        rows.in_turn(1 + u8::from(READER_TURN == 0), || rows.remove(IN_SECOND_SHARD, Urgency::Now));
    };
    let read: fn(&Rows) = |rows| rows.in_turn(READER_TURN, || _ = rows.get(0));
    Rows::with([0, IN_SECOND_SHARD]).joined_by(2).race(seal_and_free, &[fence, read]);
}

pub fn check_all() {
    let races: [fn(); _] = [
        a_new_entry_is_seen_whole,
        a_first_index_is_seen_whole,
        a_removed_entry_outlasts_its_readers,
        a_removed_entry_outlasts_a_search_that_passes_it,
        a_writer_that_was_alone_notices_a_first_reader,
        a_key_that_is_being_replaced_is_never_missing,
        a_cleared_shard_outlasts_its_readers,
        an_outgrown_index_outlasts_its_readers_and_leads_to_nothing_freed,
        sharing_a_fence::<0>,
        sharing_a_fence::<3>,
    ];
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 100_000);
    for race in races {
        for kernel in [Kernel::WithMembarrier, Kernel::WithoutMembarrier, Kernel::Sandboxed] {
            model.check(move || {
                let run = move || {
                    barrier::boot(kernel);
                    race();
                };
                // The model's first thread has too small a stack.
                thread::Builder::new().stack_size(1 << 16).spawn(run).unwrap().join().unwrap();
            });
        }
    }
}
