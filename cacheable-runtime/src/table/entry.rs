//! How an entry lies in memory: a header with the key, and right behind it the item, if any.
//!
//! Only a hit knows the item's type. The rest of the runtime sees a `dyn AnyItem`, and so is
//! compiled once for each type of key, not again for each type of row.

use std::alloc::Layout;
use std::any::{Any, TypeId};
use std::mem;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::index::ShortHash;
use crate::types::{AnyItem, ValueSlot};

/// Ids have three bytes, which keeps a header to 16 bytes beside its key.
pub(super) const MAX_IDS: u32 = 1 << 24;

const IS_NULL: u32 = 1 << ShortHash::BITS;

/// All of an entry but its item. Neither key nor item changes while the entry is in the table.
pub(crate) struct Header<K> {
    pub key: K,
    /// Until this time a reader may use the entry without taking a lock.
    pub fresh_until: AtomicU64,
    pub uses: AtomicU8,
    id: [u8; 3],
    hash_and_null: u32,
}

impl<K> Header<K> {
    /// A small number that no other entry of the shard has while this one is in the table.
    #[inline]
    pub fn id(&self) -> u32 {
        let [low, middle, high] = self.id;
        u32::from_le_bytes([low, middle, high, 0])
    }

    #[inline]
    pub fn hash(&self) -> ShortHash {
        ShortHash::of(self.hash_and_null.into())
    }

    #[inline(always)]
    pub fn is_null(&self) -> bool {
        self.hash_and_null & IS_NULL != 0
    }
}

/// What the table knows of the type of its items.
#[derive(Clone, Copy)]
pub struct ItemType {
    id: TypeId,
    layout: Layout,
    pub(super) needs_drop: bool,
    widen: fn(*mut u8) -> *mut dyn AnyItem,
    /// Moves the slot's item, if it has one, to a place that is valid for it.
    move_in: unsafe fn(&mut dyn ValueSlot, *mut u8) -> bool,
}

impl ItemType {
    pub(crate) const fn of<T: AnyItem>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            layout: Layout::new::<T>(),
            needs_drop: mem::needs_drop::<T>(),
            widen: |item| item as *mut T,
            move_in: |slot, place| {
                let Some(item) = (slot as &mut dyn Any).downcast_mut::<Option<T>>() else {
                    assert!(slot.item().is_none(), "a method's items have one type");
                    return false;
                };
                let Some(item) = item.take() else { return false };
                // SAFETY: the caller vouches for the place.
                unsafe { (place as *mut T).write(item) };
                true
            },
        }
    }

    pub(super) fn entry_layout<K>(&self) -> Layout {
        let (layout, _) =
            Layout::new::<Header<K>>().extend(self.layout).expect("an item fits in memory");
        layout.pad_to_align()
    }

    /// Where the item of the entry at `header` is, or would be.
    #[inline]
    fn locate<K>(&self, header: NonNull<Header<K>>) -> *mut u8 {
        item_behind(header.as_ptr().cast(), size_of::<Header<K>>(), self.layout.align())
    }

    /// # Safety
    /// `place` must have the `entry_layout`, and nothing else may be using it.
    #[inline(always)]
    pub(super) unsafe fn write<K>(&self, place: NonNull<Header<K>>, new: NewEntry<'_, K>, id: u32) {
        let NewEntry { hash, key, value, fresh_until } = new;
        let [id @ .., _] = id.to_le_bytes();
        // SAFETY: the caller vouches for the place.
        unsafe {
            let null = if (self.move_in)(value, self.locate(place)) { 0 } else { IS_NULL };
            place.write(Header {
                key,
                fresh_until: AtomicU64::new(fresh_until),
                uses: AtomicU8::new(0),
                id,
                hash_and_null: ShortHash::of(hash).bits() | null,
            });
        }
    }

    /// Drops an entry's key and item, both even if one panics.
    ///
    /// # Safety
    /// `place` must hold an entry from `write`, which nothing uses from now on.
    pub(super) unsafe fn drop_entry<K>(&self, place: NonNull<Header<K>>) {
        // SAFETY: the caller vouches for the place, and an entry that is not null has an item.
        unsafe {
            let header = place.read();
            if !header.is_null() {
                (self.widen)(self.locate(place)).drop_in_place();
            }
        }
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
    pub value: &'a mut dyn ValueSlot,
    pub fresh_until: u64,
}

/// A borrowed entry.
pub(crate) struct Entry<'a, K> {
    /// Not a reference, which would reach no further than the header.
    header: NonNull<Header<K>>,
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
        (!self.is_null()).then_some(Item { header, header_size, item_type: self.item_type })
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
