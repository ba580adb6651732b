//! How an entry lies in memory: a header, then the key, then the item, if any.
//!
//! Only a search knows the key's type, and only a hit the item's. So the code that stores, evicts and
//! frees entries is compiled once, in this crate, and not again for each method.

use std::alloc::Layout;
use std::any::{Any, TypeId};
use std::mem;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::index::ShortHash;
use crate::types::{AnyItem, ValueSlot};

/// Ids have three bytes, which keeps a header to 16 bytes.
pub(super) const MAX_IDS: u32 = 1 << 24;

const IS_NULL: u32 = 1 << ShortHash::BITS;

/// The start of every entry. Neither key nor item changes while the entry is in the table.
pub(crate) struct Header {
    /// Until this time a reader may use the entry without taking a lock.
    pub fresh_until: AtomicU64,
    pub uses: AtomicU8,
    id: [u8; 3],
    hash_and_null: u32,
}

#[repr(C)]
pub(super) struct Keyed<K> {
    header: Header,
    key: K,
}

impl Header {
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
    needs_drop: bool,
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
}

/// What the table knows of the type of its entries.
#[derive(Clone, Copy)]
pub(super) struct EntryType {
    pub key: TypeId,
    keyed: Layout,
    pub needs_drop: bool,
    move_key_in: unsafe fn(&mut dyn Any, NonNull<Header>),
    drop: unsafe fn(NonNull<Header>, Option<*mut dyn AnyItem>),
    pub item: ItemType,
}

impl EntryType {
    pub fn of<K: Any + Send>(item: ItemType) -> Self {
        Self {
            key: TypeId::of::<K>(),
            keyed: Layout::new::<Keyed<K>>(),
            needs_drop: mem::needs_drop::<K>() || item.needs_drop,
            move_key_in: |slot, place| {
                let key = slot.downcast_mut::<Option<K>>().and_then(Option::take);
                // SAFETY: the caller vouches for the place.
                unsafe { key_of::<K>(place).write(key.expect("a key of the table's type")) };
            },
            // SAFETY: the caller vouches for both. The key is dropped last, even after a panic.
            drop: |place, item| unsafe {
                let _key = key_of::<K>(place).read();
                if let Some(item) = item {
                    item.drop_in_place();
                }
            },
            item,
        }
    }

    pub fn layout(&self) -> Layout {
        self.keyed.extend(self.item.layout).expect("an item fits in memory").0.pad_to_align()
    }

    /// The size of an entry without its item.
    #[inline]
    pub fn keyed_size(&self) -> usize {
        self.keyed.size()
    }

    /// Where the item of the entry at `header` is, or would be.
    #[inline]
    fn locate(&self, header: NonNull<Header>) -> *mut u8 {
        item_behind(header, self.keyed.size(), self.item.layout.align())
    }

    /// # Safety
    /// `place` must have the `layout`, and nothing else may be using it.
    #[inline(always)]
    pub unsafe fn write(&self, place: NonNull<Header>, new: NewEntry<'_>, id: u32) {
        let NewEntry { hash, key, value, fresh_until } = new;
        let [id @ .., _] = id.to_le_bytes();
        // SAFETY: the caller vouches for the place.
        unsafe {
            (self.move_key_in)(key, place);
            let null = if (self.item.move_in)(value, self.locate(place)) { 0 } else { IS_NULL };
            place.write(Header {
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
    pub unsafe fn drop_entry(&self, place: NonNull<Header>) {
        // SAFETY: the caller vouches for the place, and an entry that is not null has an item.
        unsafe {
            let item = (!place.as_ref().is_null()).then(|| (self.item.widen)(self.locate(place)));
            (self.drop)(place, item);
        }
    }
}

/// Where the key is, in an entry whose key is a `K`.
#[inline(always)]
pub(super) fn key_of<K>(header: NonNull<Header>) -> *mut K {
    header.as_ptr().wrapping_byte_add(mem::offset_of!(Keyed<K>, key)).cast()
}

/// The offset is the one that `Layout::extend` gives.
#[inline(always)]
fn item_behind(header: NonNull<Header>, keyed_size: usize, item_align: usize) -> *mut u8 {
    header.as_ptr().cast::<u8>().wrapping_add((keyed_size + item_align - 1) & !(item_align - 1))
}

pub(crate) struct NewEntry<'a> {
    pub hash: u64,
    /// An `Option` of the key, which the table takes.
    pub key: &'a mut dyn Any,
    pub value: &'a mut dyn ValueSlot,
    pub fresh_until: u64,
}

/// A borrowed entry.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    /// Not a reference, which would reach no further than the header.
    header: NonNull<Header>,
    keyed_size: usize,
    item_type: &'a ItemType,
}

impl<'a> Entry<'a> {
    /// # Safety
    /// `header` must hold an entry of this size and item type for all of `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(
        header: NonNull<Header>,
        keyed_size: usize,
        item_type: &'a ItemType,
    ) -> Self {
        Self { header, keyed_size, item_type }
    }

    #[inline(always)]
    pub fn header(&self) -> &'a Header {
        // SAFETY: see `new`.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    pub fn item(&self) -> Option<Item<'a>> {
        let Self { header, keyed_size, item_type } = *self;
        (!self.is_null()).then_some(Item { header, keyed_size, item_type })
    }
}

/// A borrowed item.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    header: NonNull<Header>,
    keyed_size: usize,
    item_type: &'a ItemType,
}

impl<'a> Item<'a> {
    pub fn as_any(self) -> &'a dyn AnyItem {
        let item = item_behind(self.header, self.keyed_size, self.item_type.layout.align());
        // SAFETY: the entry has an item, of its table's type.
        unsafe { &*(self.item_type.widen)(item) }
    }

    /// Like `as_any` and a downcast, without the dynamic calls.
    #[inline(always)]
    pub fn get<T: Any>(self) -> &'a T {
        assert!(self.item_type.id == const { TypeId::of::<T>() });
        // SAFETY: the entry has an item, of this type.
        unsafe {
            &*(item_behind(self.header, self.keyed_size, const { align_of::<T>() }) as *const T)
        }
    }
}

impl Deref for Entry<'_> {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        self.header()
    }
}
