//! One value for each thread, which every thread can list.
//!
//! The `thread_local` crate does this too, but panics when it is first used in a late thread-local
//! destructor, where a cached call must still work.

use std::{array, iter};

use crate::sync::{OnceBox, thread_number};

const PAGE: usize = 64;

pub(super) struct PerThread<T> {
    slots: [OnceBox<T>; PAGE],
    next: OnceBox<Self>,
}

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self { slots: array::from_fn(|_| OnceBox::new()), next: OnceBox::new() }
    }
}

impl<T> PerThread<T> {
    /// This thread's value, if it has one and is among the first threads.
    #[inline(always)]
    pub fn get_quickly(&self) -> Option<&T> {
        self.slots.get(thread_number::if_assigned())?.get()
    }

    /// A thread that has ended passes its slot, and the value in it, to a later one.
    pub fn slot(&self) -> &OnceBox<T> {
        let (thread, mut page) = (thread_number::current(), self);
        for _ in 0..thread / PAGE {
            page = page.next.get_or_init(Box::default);
        }
        &page.slots[thread % PAGE]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let pages = iter::successors(Some(self), |page| page.next.get());
        pages.flat_map(|page| &page.slots).filter_map(OnceBox::get)
    }
}
