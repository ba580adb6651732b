//! A grow-only map from types to values, whose lookups compile down to a few loads.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use foldhash::quality::FixedState;
use once_cell::race::OnceBox;
use once_cell::sync::OnceCell;

const WIDTH: usize = 16;

/// A trie on the hash of the `TypeId`, which is a constant.
#[derive(Default)]
pub(crate) struct TypeMap([OnceCell<Node>; WIDTH]);

struct Node {
    /// Of `(Tag, T)`, where `T` is the type of the value.
    id: TypeId,
    value: Arc<dyn Any + Send + Sync>,
    below: OnceBox<TypeMap>,
}

#[inline(always)]
fn identify<Tag, T>() -> (TypeId, u64) {
    let id = typeid::of::<(Tag, T)>();
    (id, FixedState::with_seed(0).hash_one(id))
}

impl Node {
    #[inline(always)]
    fn value<Tag, T: Any>(&self) -> Option<ArcRef<'_, T>> {
        let value = Arc::as_ptr(&self.value).cast::<T>().cast_mut();
        (self.id == identify::<Tag, T>().0).then(|| ArcRef {
            // SAFETY: an `Arc` is never null.
            value: unsafe { NonNull::new_unchecked(value) },
            borrow: PhantomData,
        })
    }
}

impl TypeMap {
    #[inline(always)]
    pub fn get<Tag, T: Any>(&self) -> Option<ArcRef<'_, T>> {
        let (mut level, mut path) = (self, identify::<Tag, T>().1);
        loop {
            let node = level.0[path as usize % WIDTH].get()?;
            if let Some(value) = node.value::<Tag, T>() {
                return Some(value);
            }
            (level, path) = (node.below.get()?, path / WIDTH as u64);
        }
    }

    /// `make` runs at most once per `Tag` and `T`, and must not use this map.
    pub fn get_or_insert<Tag, T>(&self, make: impl FnOnce() -> Arc<T>) -> ArcRef<'_, T>
    where
        T: Any + Send + Sync,
    {
        let (id, path) = identify::<Tag, T>();
        let mut make = Some(make);
        let node = self.node(id, path, &mut || make.take().expect("called once")());
        node.value::<Tag, T>().expect("the node has this id")
    }

    fn node(
        &self,
        id: TypeId,
        path: u64,
        make: &mut dyn FnMut() -> Arc<dyn Any + Send + Sync>,
    ) -> &Node {
        let node = self.0[path as usize % WIDTH].get_or_init(|| Node {
            id,
            value: make(),
            below: OnceBox::new(),
        });
        if node.id == id {
            return node;
        }
        let below = node.below.get_or_init(Box::default);
        below.node(id, path / WIDTH as u64, make)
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
