use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

static RAISED: AtomicU64 = AtomicU64::new(0);

/// The end of the next write, in any `Cache`, that a load could have read half of: one that has
/// several targets, or that goes on to other entries.
///
/// If none has ended between the starts of two calls, any answer to the first will do for the second.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct WriteFence(u64);

impl WriteFence {
    #[inline]
    pub fn next() -> Self {
        Self(RAISED.load(SeqCst))
    }

    pub fn has_passed(self) -> bool {
        Self::next() != self
    }

    pub fn raise() {
        RAISED.fetch_add(1, SeqCst);
    }
}
