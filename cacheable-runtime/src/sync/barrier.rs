//! An asymmetric fence: a [`light`] one and a [`heavy`] one order memory as two full fences would.
//!
//! The light one costs nothing. The heavy one interrupts every running thread of the process, with
//! Linux's `membarrier`, and takes microseconds.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

static IS_REGISTERED: OnceLock<bool> = OnceLock::new();

/// Asks the kernel for the heavy fence, once per process. That can take some milliseconds.
pub(crate) fn register() {
    IS_REGISTERED.get_or_init(system::register);
}

pub(crate) fn is_registered() -> bool {
    IS_REGISTERED.get() == Some(&true)
}

#[inline(always)]
pub(crate) fn light() {
    compiler_fence(SeqCst);
}

/// Returns whether it worked. A sandbox can forbid the call at any time.
#[must_use]
pub(crate) fn heavy() -> bool {
    system::fence_all_threads()
}

#[cfg(all(target_os = "linux", not(any(miri, cacheable_portable))))]
mod system {
    use rustix::thread::{MembarrierCommand, membarrier};

    pub fn register() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    pub fn fence_all_threads() -> bool {
        membarrier(MembarrierCommand::PrivateExpedited).is_ok()
    }
}

#[cfg(not(all(target_os = "linux", not(any(miri, cacheable_portable)))))]
mod system {
    pub use register as fence_all_threads;

    pub fn register() -> bool {
        false
    }
}
