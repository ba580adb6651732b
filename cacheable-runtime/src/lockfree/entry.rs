//! How an entry lies in memory: a header with the key, and right behind it the item, if any.
//!
//! Only a hit knows the item's type. The rest of the runtime sees a `dyn AnyItem`, and so is
//! compiled once for each type of key, not again for each type of row.

use std::alloc::{self, Layout};
use std::any::{Any, TypeId};
use std::mem;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::types::{AnyItem, AnyValue, ValueRef};

/// All of an entry but its item. Neither key nor item changes while the entry is in the table.
pub(crate) struct Header<K> {
    pub key: K,
    /// Until this time a reader may use the entry without asking the writer.
    pub fresh_until: AtomicU64,
    pub uses: AtomicU8,
    has_item: bool,
    pub(super) hash: u32,
    pub(super) id: u32,
}

impl<K> Header<K> {
    /// A small number that no other entry has while this one is in the table.
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn hash(&self) -> u32 {
        self.hash
    }

    pub fn is_null(&self) -> bool {
        !self.has_item
    }
}

/// What the table knows of the type of its items.
#[derive(Clone, Copy)]
pub struct ItemType {
    id: TypeId,
    layout: Layout,
    pub(super) needs_drop: bool,
    widen: fn(*mut u8) -> *mut dyn AnyItem,
}

impl ItemType {
    pub(crate) const fn of<T: AnyItem>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            layout: Layout::new::<T>(),
            needs_drop: mem::needs_drop::<T>(),
            widen: |item| item as *mut T,
        }
    }

    pub(super) fn entry_layout<K>(&self) -> Layout {
        let (layout, _) =
            Layout::new::<Header<K>>().extend(self.layout).expect("an item fits in memory");
        layout.pad_to_align()
    }

    /// Where the item of the entry at `header` is, or would be.
    fn locate<K>(&self, header: NonNull<Header<K>>) -> *mut u8 {
        item_behind(header.as_ptr().cast(), size_of::<Header<K>>(), self.layout.align())
    }

    /// # Safety
    /// `place` must have the `entry_layout`, nothing else may be using it, and this type must
    /// accept the entry's value.
    #[inline]
    pub(super) unsafe fn write<K>(&self, place: NonNull<Header<K>>, new: NewEntry<'_, K>, id: u32) {
        let NewEntry { hash, key, value, fresh_until } = new;
        let (fresh_until, uses) = (AtomicU64::new(fresh_until), AtomicU8::new(0));
        // SAFETY: the caller vouches for the place, and that the item fits it.
        unsafe {
            let has_item = value.move_to(self.locate(place));
            place.write(Header { key, fresh_until, uses, has_item, hash: hash as u32, id });
        }
    }

    #[inline]
    pub(super) fn accepts(&self, value: &dyn Parcel) -> bool {
        value.item().is_none_or(|item| (item as &dyn Any).type_id() == self.id)
    }

    /// Moves out the parts of an entry that have to be dropped.
    ///
    /// # Safety
    /// `place` must hold an entry from `write`, which nothing uses afterwards.
    pub(super) unsafe fn take<K>(&self, place: NonNull<Header<K>>) -> (K, AnyValue) {
        // SAFETY: the caller vouches for the place.
        let header = unsafe { place.read() };
        if !(header.has_item && self.needs_drop) {
            return (header.key, None);
        }
        let item = self.locate(place);
        // SAFETY: the box gets memory of the item's layout, or none for an item of no size, and
        // then the item itself.
        let item = unsafe {
            let moved = match self.layout.size() {
                0 => item,
                _ => NonNull::new(alloc::alloc(self.layout))
                    .unwrap_or_else(|| alloc::handle_alloc_error(self.layout))
                    .as_ptr(),
            };
            moved.copy_from(item, self.layout.size());
            Box::from_raw((self.widen)(moved))
        };
        (header.key, Some(item))
    }
}

/// The offset is the one that `Layout::extend` gives.
#[inline(always)]
fn item_behind(header: *mut u8, header_size: usize, item_align: usize) -> *mut u8 {
    header.wrapping_add((header_size + item_align - 1) & !(item_align - 1))
}

pub(crate) struct NewEntry<'a, K> {
    pub hash: u64,
    pub key: K,
    pub value: &'a mut dyn Parcel,
    pub fresh_until: u64,
}

/// A value on its owner's stack, from which the table takes the item only if it stores it.
///
/// # Safety
/// `move_to` must write an item of the type that `item` shows, if it says that it did.
pub unsafe trait Parcel {
    fn item(&self) -> ValueRef<'_>;

    /// Returns whether there was an item.
    ///
    /// # Safety
    /// `place` must be valid for writing the item.
    unsafe fn move_to(&mut self, place: *mut u8) -> bool;
}

// SAFETY: both methods are about the same `T`.
unsafe impl<T: AnyItem> Parcel for Option<T> {
    fn item(&self) -> ValueRef<'_> {
        let Some(item) = self else { return None };
        Some(item)
    }

    unsafe fn move_to(&mut self, place: *mut u8) -> bool {
        let Some(item) = self.take() else { return false };
        // SAFETY: the caller vouches for the place.
        unsafe { (place as *mut T).write(item) };
        true
    }
}

/// A borrowed entry.
pub(crate) struct Entry<'a, K> {
    /// Not a reference, which would reach no further than the header.
    pub(super) header: NonNull<Header<K>>,
    item_type: &'a ItemType,
}

impl<'a, K> Entry<'a, K> {
    /// # Safety
    /// `header` must hold an entry from `item_type.write` for all of `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(header: NonNull<Header<K>>, item_type: &'a ItemType) -> Self {
        Self { header, item_type }
    }

    #[inline(always)]
    pub fn header(&self) -> &'a Header<K> {
        // SAFETY: see `new`.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    pub fn item(&self) -> Option<Item<'a>> {
        let (header, header_size) = (self.header.as_ptr().cast(), size_of::<Header<K>>());
        self.has_item.then_some(Item { header, header_size, item_type: self.item_type })
    }
}

/// A borrowed item.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    header: *mut u8,
    header_size: usize,
    item_type: &'a ItemType,
}

impl<'a> Item<'a> {
    pub fn as_any(self) -> &'a dyn AnyItem {
        let item = item_behind(self.header, self.header_size, self.item_type.layout.align());
        // SAFETY: the entry has an item, of its table's type.
        unsafe { &*(self.item_type.widen)(item) }
    }

    /// Like `as_any` and a downcast, without the dynamic calls.
    #[inline(always)]
    pub fn get<T: Any>(self) -> &'a T {
        assert!(self.item_type.id == const { TypeId::of::<T>() });
        // SAFETY: the entry has an item, of this type.
        unsafe {
            &*(item_behind(self.header, self.header_size, const { align_of::<T>() }) as *const T)
        }
    }
}

impl<K> Deref for Entry<'_, K> {
    type Target = Header<K>;

    #[inline(always)]
    fn deref(&self) -> &Header<K> {
        self.header()
    }
}
