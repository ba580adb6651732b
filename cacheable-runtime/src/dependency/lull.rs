use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// A time in which a `Cache` has had no write of any kind. The default is one that is over.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lull(Option<u64>);

/// Odd during a lull. Only the write that ends one changes it, so other writes share nothing.
#[derive(Default)]
pub(crate) struct Lulls(AtomicU64);

impl Lulls {
    pub fn begin(&self) -> Lull {
        Lull(Some(self.0.fetch_or(1, SeqCst) | 1))
    }

    #[inline]
    pub fn end(&self) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |it| (it & 1 == 1).then_some(it + 1));
    }

    pub fn lasts(&self, lull: Lull) -> bool {
        lull.0 == Some(self.0.load(SeqCst))
    }
}
