//! Small numbers for live threads, to index per-thread state. A finished thread's is used again.

use std::cell::Cell;
use std::collections::BTreeSet;

use parking_lot::Mutex;

const UNASSIGNED: usize = usize::MAX;

struct Numbers {
    issued: usize,
    returned: BTreeSet<usize>,
}

static NUMBERS: Mutex<Numbers> = Mutex::new(Numbers { issued: 0, returned: BTreeSet::new() });

struct ReturnOnExit;

impl Drop for ReturnOnExit {
    fn drop(&mut self) {
        NUMBERS.lock().returned.insert(NUMBER.replace(UNASSIGNED));
    }
}

thread_local! {
    // Apart from the destructor, so that reading it is a single load.
    static NUMBER: Cell<usize> = const { Cell::new(UNASSIGNED) };
    // Each runs once, and a destructor that runs after it may take a number again.
    static ON_EXIT: ReturnOnExit = const { ReturnOnExit };
    static SECOND: ReturnOnExit = const { ReturnOnExit };
    static THIRD: ReturnOnExit = const { ReturnOnExit };
    static FOURTH: ReturnOnExit = const { ReturnOnExit };
}

/// This thread's number, or one too large to index anything.
#[inline(always)]
pub(crate) fn if_assigned() -> usize {
    NUMBER.get()
}

pub(crate) fn current() -> usize {
    if NUMBER.get() == UNASSIGNED {
        let mut numbers = NUMBERS.lock();
        NUMBER.set(numbers.returned.pop_first().unwrap_or_else(|| {
            numbers.issued += 1;
            numbers.issued - 1
        }));
        // A thread with yet more late destructors keeps its number for good.
        let _ = [&ON_EXIT, &SECOND, &THIRD, &FOURTH].iter().any(|key| key.try_with(|_| ()).is_ok());
    }
    NUMBER.get()
}
