//! What the runtime's `sync` module provides, made of `loom`'s parts.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

loom::thread_local! {
    static NUMBER: Cell<usize> = Cell::new(0);
    static LOCKS_HELD: Cell<u32> = Cell::new(0);
}

pub mod thread_number {
    pub use current as if_assigned;

    pub fn current() -> usize {
        super::NUMBER.with(|number| number.get())
    }

    pub fn assign(number: usize) {
        super::NUMBER.with(|own| own.set(number));
    }
}

pub mod barrier {
    use std::cell::Cell;
    use std::sync::atomic::Ordering::AcqRel;

    use loom::sync::atomic::AtomicU8;

    use crate::weakening::is_weakened;

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Kernel {
        WithMembarrier,
        WithoutMembarrier,
        /// It let the process register, and refuses the call itself.
        Sandboxed,
    }

    // All of a model's threads run on the test's.
    std::thread_local!(static KERNEL: Cell<Kernel> = const { Cell::new(Kernel::WithMembarrier) });

    loom::lazy_static! {
        /// Exchanges on this give a light and a heavy fence an order, and neither any with a full fence.
        static ref ORDER: AtomicU8 = AtomicU8::new(0);
    }

    pub fn boot(kernel: Kernel) {
        KERNEL.set(kernel);
        ORDER.fetch_add(0, AcqRel);
    }

    pub fn is_registered() -> bool {
        KERNEL.get() != Kernel::WithoutMembarrier
    }

    pub fn light() {
        if !is_weakened("the light fence") {
            ORDER.fetch_add(0, AcqRel);
        }
    }

    pub fn heavy() -> bool {
        assert_eq!(super::LOCKS_HELD.with(Cell::get), 0, "a system call under a shard's lock");
        let works = KERNEL.get() == Kernel::WithMembarrier;
        if works && !is_weakened("the heavy fence") {
            ORDER.fetch_add(0, AcqRel);
        }
        works
    }
}

pub mod atomic {
    pub use std::sync::atomic::Ordering;

    use loom::sync::atomic as model;

    use crate::weakening::weaken;

    #[track_caller]
    pub fn fence(order: Ordering) {
        if weaken(order) == order {
            model::fence(order);
        }
    }

    /// Dropping one counts as a write, so that freeing an index races with any reader still in it.
    macro_rules! atomic {
        ($name:ident $(<$t:ident>)?, $value:ty, $zero:expr $(, $update:ident)*) => {
            pub struct $name$(<$t>)?(Option<model::$name$(<$t>)?>);

            impl$(<$t>)? $name$(<$t>)? {
                pub fn new(value: $value) -> Self {
                    Self(Some(model::$name::new(value)))
                }

                fn get(&self) -> &model::$name$(<$t>)? {
                    self.0.as_ref().expect("an atomic was used after it had been freed")
                }

                #[track_caller]
                pub fn load(&self, order: Ordering) -> $value {
                    self.get().load(weaken(order))
                }

                #[track_caller]
                pub fn store(&self, value: $value, order: Ordering) {
                    self.get().store(value, weaken(order));
                }

                $(#[track_caller]
                pub fn $update(&self, value: $value, order: Ordering) -> $value {
                    self.get().$update(value, weaken(order))
                })*
            }

            impl$(<$t>)? Default for $name$(<$t>)? {
                fn default() -> Self {
                    Self::new($zero)
                }
            }

            impl$(<$t>)? Drop for $name$(<$t>)? {
                fn drop(&mut self) {
                    if let Some(mut atomic) = self.0.take().filter(|_| !std::thread::panicking()) {
                        atomic.with_mut(|_| ());
                    }
                }
            }
        };
    }

    atomic!(AtomicU64, u64, 0, fetch_add, fetch_max);
    atomic!(AtomicUsize, usize, 0, fetch_add);
    atomic!(AtomicPtr<T>, *mut T, std::ptr::null_mut());
}

pub struct Lock<T>(loom::sync::Mutex<T>);
pub struct LockGuard<'a, T>(loom::sync::MutexGuard<'a, T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> LockGuard<'_, T> {
        LOCKS_HELD.with(|held| held.set(held.get() + 1));
        LockGuard(self.0.lock().unwrap())
    }
}

impl<T> Deref for LockGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for LockGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for LockGuard<'_, T> {
    fn drop(&mut self) {
        LOCKS_HELD.with(|held| held.set(held.get() - 1));
    }
}

/// `once_cell`'s, whose own atomics `loom` could not see.
pub struct OnceBox<T>(loom::sync::atomic::AtomicPtr<T>);

impl<T> Default for OnceBox<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceBox<T> {
    pub fn new() -> Self {
        Self(loom::sync::atomic::AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&T> {
        // SAFETY: a pointer here is from a box that lives as long as `self`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn get_or_init(&self, new: impl FnOnce() -> Box<T>) -> &T {
        self.get().unwrap_or_else(|| {
            let new = Box::into_raw(new());
            let won = self.0.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
            // SAFETY: as in `get`. A box that lost the race is leaked.
            unsafe { &*won.map_or_else(|other| other, |_| new) }
        })
    }
}

impl<T> Drop for OnceBox<T> {
    fn drop(&mut self) {
        if !std::thread::panicking()
            && let Some(value) = self.get()
        {
            // SAFETY: it is from a box, and nothing borrows it any more.
            drop(unsafe {
                Box::from_raw(self.0.load(Acquire).with_addr(ptr::from_ref(value).addr()))
            });
        }
    }
}
