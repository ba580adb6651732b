//! A grow-only map from types to values, whose lookups compile down to a few loads.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;
use once_cell::race::OnceBox;
use once_cell::sync::OnceCell;

const WIDTH: usize = 16;

/// A trie on the hash of the `TypeId`, which is a constant.
#[derive(Default)]
pub(crate) struct TypeMap([OnceCell<Node>; WIDTH]);

struct Node {
    /// A `TypeKey`'s, which settles the type of the value.
    id: TypeId,
    /// Where `_owner` points, which would take a look at its vtable to work out.
    value: AtomicPtr<()>,
    _owner: Arc<dyn Any + Send + Sync>,
    below: OnceBox<TypeMap>,
}

/// Stands for one value of type `T`.
pub(crate) struct TypeKey<T> {
    /// Of `(Tag, T)`.
    id: TypeId,
    value: PhantomData<fn() -> T>,
}

impl<T> TypeKey<T> {
    #[inline(always)]
    pub fn of<Tag>() -> Self {
        Self { id: typeid::of::<(Tag, T)>(), value: PhantomData }
    }

    #[inline(always)]
    fn path(&self) -> u64 {
        FixedState::with_seed(0).hash_one(self.id)
    }
}

impl Node {
    #[inline(always)]
    fn value<T: Any>(&self, key: &TypeKey<T>) -> Option<ArcRef<'_, T>> {
        (self.id == key.id).then(|| ArcRef {
            // SAFETY: an `Arc` is never null.
            value: unsafe { NonNull::new_unchecked(self.value.load(Relaxed).cast()) },
            borrow: PhantomData,
        })
    }
}

impl TypeMap {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get<T: Any>(&self, key: &TypeKey<T>) -> Option<ArcRef<'_, T>> {
        let (mut level, mut path) = (self, key.path());
        loop {
            let node = level.0[path as usize % WIDTH].get()?;
            if let Some(value) = node.value(key) {
                return Some(value);
            }
            (level, path) = (node.below.get()?, path / WIDTH as u64);
        }
    }

    /// `make` runs at most once per key, and must not use this map.
    pub fn get_or_insert<T>(&self, key: &TypeKey<T>, make: impl FnOnce() -> Arc<T>) -> ArcRef<'_, T>
    where
        T: Any + Send + Sync,
    {
        let (mut level, mut path, mut make) = (self, key.path(), Some(make));
        loop {
            let node = level.0[path as usize % WIDTH].get_or_init(|| {
                let owner = make.take().expect("a new node ends the search")();
                let value = AtomicPtr::new(Arc::as_ptr(&owner).cast_mut().cast());
                Node { id: key.id, value, _owner: owner, below: OnceBox::new() }
            });
            if let Some(value) = node.value(key) {
                return value;
            }
            (level, path) = (node.below.get_or_init(Box::default), path / WIDTH as u64);
        }
    }
}

/// A `&Arc<T>` without the second indirection.
pub(crate) struct ArcRef<'a, T> {
    /// From `Arc::<T>::as_ptr`, of an `Arc` that outlives `'a`.
    value: NonNull<T>,
    borrow: PhantomData<&'a Arc<T>>,
}

impl<'a, T> ArcRef<'a, T> {
    #[inline(always)]
    pub fn get(self) -> &'a T {
        // SAFETY: see the field.
        unsafe { self.value.as_ref() }
    }

    #[inline]
    pub fn to_arc(self) -> Arc<T> {
        // SAFETY: see the field; the new `Arc` gets a count of its own.
        unsafe {
            Arc::increment_strong_count(self.value.as_ptr());
            Arc::from_raw(self.value.as_ptr())
        }
    }
}

impl<T> Clone for ArcRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ArcRef<'_, T> {}

// SAFETY: it offers what a `&Arc<T>` does.
unsafe impl<T: Send + Sync> Send for ArcRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for ArcRef<'_, T> {}
