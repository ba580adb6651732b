//! What one read is using.

use std::marker::PhantomData;
use std::{hint, iter};

use crate::sync::OnceBox;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The addresses that one read protects. Only its thread writes them.
///
/// Each store releases, as it also says that the read is done with what it protected before.
#[derive(Default)]
pub(crate) struct Hazard {
    /// 0 between reads.
    index: AtomicUsize,
    /// Means nothing between reads.
    entry: AtomicUsize,
    /// For a read within this one, by a key's `Eq` or a value's `Clone`.
    nested: OnceBox<Hazard>,
}

impl Hazard {
    #[inline(always)]
    pub(super) fn pin(&self) -> Pin<'_> {
        let mut hazard = self;
        while hazard.index.load(Relaxed) != 0 {
            hint::cold_path();
            hazard = hazard.nested();
        }
        Pin { hazard, stays_on_thread: PhantomData }
    }

    #[inline(always)]
    pub fn protect_index(&self, address: usize) {
        self.index.store(address, Release);
    }

    #[inline(always)]
    pub fn protect_entry(&self, address: usize) {
        self.entry.store(address, Release);
    }

    #[inline(never)]
    fn nested(&self) -> &Self {
        self.nested.get_or_init(Box::default)
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = usize> {
        let hazards = iter::successors(Some(self), |hazard| hazard.nested.get());
        let in_use = hazards.filter_map(|hazard| match hazard.index.load(Acquire) {
            0 => None,
            index => Some([index, hazard.entry.load(Acquire)]),
        });
        in_use.flatten()
    }
}

/// One read. It must protect an index before it runs any code that could start another.
pub(crate) struct Pin<'a> {
    hazard: &'a Hazard,
    stays_on_thread: PhantomData<*const ()>,
}

impl Pin<'_> {
    #[inline(always)]
    pub fn hazard(&self) -> &Hazard {
        self.hazard
    }
}

impl Drop for Pin<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.hazard.index.store(0, Release);
    }
}
