//! A grow-only map from types to values, whose lookups compile down to a few loads.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::hint;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;
use once_cell::race::OnceBox;
use parking_lot::Mutex;

const WIDTH: usize = 64;

/// A trie on the hash of the `TypeId`, which is a constant.
#[derive(Default)]
pub(crate) struct TypeMap {
    root: Level,
    inserting: Mutex<()>,
}

struct Level([OnceBox<Node>; WIDTH]);

impl Default for Level {
    fn default() -> Self {
        Self([const { OnceBox::new() }; WIDTH])
    }
}

struct Node {
    /// A `TypeKey`'s, which settles the type of the value.
    id: TypeId,
    /// Where `_owner` points, which would take a look at its vtable to work out.
    value: AtomicPtr<()>,
    _owner: Arc<dyn Any + Send + Sync>,
    below: OnceBox<Level>,
}

/// Stands for one value of type `T`.
pub(crate) struct TypeKey<T> {
    /// Of `(Tag, T)`.
    id: TypeId,
    /// Invariant, or a key made for one type could be used to get a supertype out, and the reverse.
    value: PhantomData<fn(T) -> T>,
}

impl<T> Clone for TypeKey<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for TypeKey<T> {}

impl<T: 'static> TypeKey<T> {
    #[inline(always)]
    pub fn of<Tag>() -> Self {
        Self { id: typeid::of::<(Tag, T)>(), value: PhantomData }
    }

    #[inline(always)]
    fn path(self) -> u64 {
        FixedState::with_seed(0).hash_one(self.id)
    }
}

impl Node {
    #[inline(always)]
    fn value<T: Any>(&self, key: TypeKey<T>) -> Option<ArcRef<'_, T>> {
        (self.id == key.id).then(|| ArcRef {
            // SAFETY: an `Arc` is never null.
            value: unsafe { NonNull::new_unchecked(self.value.load(Relaxed).cast()) },
            borrow: PhantomData,
        })
    }
}

impl Level {
    /// The node with this id, if it is here or below. `path` is what is left of the id's hash.
    #[inline(never)]
    fn search(&self, id: TypeId, path: u64) -> Option<&Node> {
        let node = self.0[path as usize % WIDTH].get()?;
        if node.id == id { Some(node) } else { node.below.get()?.search(id, path / WIDTH as u64) }
    }
}

impl TypeMap {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get<T: Any>(&self, key: TypeKey<T>) -> Option<ArcRef<'_, T>> {
        let node = self.root.0[key.path() as usize % WIDTH].get()?;
        node.value(key).or_else(|| {
            hint::cold_path();
            node.below.get()?.search(key.id, key.path() / WIDTH as u64)?.value(key)
        })
    }

    /// `make` runs at most once per key, and must not use this map.
    pub fn get_or_insert<T>(&self, key: TypeKey<T>, make: impl FnOnce() -> Arc<T>) -> ArcRef<'_, T>
    where
        T: Any + Send + Sync,
    {
        let _alone = self.inserting.lock();
        let (mut level, mut path, mut make) = (&self.root, key.path(), Some(make));
        loop {
            let node = level.0[path as usize % WIDTH].get_or_init(|| {
                let owner = make.take().expect("a new node ends the search")();
                let value = AtomicPtr::new(Arc::as_ptr(&owner).cast_mut().cast());
                Box::new(Node { id: key.id, value, _owner: owner, below: OnceBox::new() })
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
