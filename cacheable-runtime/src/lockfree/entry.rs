//! How an entry lies in memory: a header with the key, and right behind it the item, if any.
//!
//! Only a hit knows the item's type. The rest of the runtime sees a `dyn AnyItem`, and so is
//! compiled once for each type of key, not again for each type of row.

use std::alloc::{self, Layout};
use std::any::{Any, TypeId};
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::types::{AnyItem, AnyValue};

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
        align_up(header.as_ptr().wrapping_add(1).cast(), self.layout.align())
    }

    /// # Safety
    /// `place` must have the `entry_layout`, and nothing else may be using it.
    #[inline]
    pub(super) unsafe fn write<K>(&self, place: NonNull<Header<K>>, new: NewEntry<K>, id: u32) {
        let NewEntry { hash, key, value, fresh_until } = new;
        let (fresh_until, uses) = (AtomicU64::new(fresh_until), AtomicU8::new(0));
        let header =
            Header { key, fresh_until, uses, has_item: value.is_some(), hash: hash as u32, id };
        if let Some(item) = value {
            let item = Box::into_raw(item);
            // SAFETY: `accepts` has made sure of the item's type, so it fits. Its box is freed
            // without dropping it, as `ManuallyDrop` is transparent.
            unsafe {
                self.locate(place).copy_from_nonoverlapping(item.cast(), self.layout.size());
                drop(Box::from_raw(item as *mut ManuallyDrop<dyn AnyItem>));
            }
        }
        // SAFETY: the caller vouches for the place.
        unsafe { place.write(header) };
    }

    #[inline]
    pub(super) fn accepts(&self, value: &AnyValue) -> bool {
        value.as_deref().is_none_or(|item| (item as &dyn Any).type_id() == self.id)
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

#[inline(always)]
fn align_up(address: *mut u8, align: usize) -> *mut u8 {
    address.wrapping_add(address.addr().wrapping_neg() & (align - 1))
}

pub(crate) struct NewEntry<K> {
    pub hash: u64,
    pub key: K,
    pub value: AnyValue,
    pub fresh_until: u64,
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
        let behind_header = self.header.as_ptr().wrapping_add(1).cast();
        self.has_item.then_some(Item { behind_header, item_type: self.item_type })
    }
}

/// A borrowed item.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    /// The item is at the first address from here that suits its alignment.
    behind_header: *mut u8,
    item_type: &'a ItemType,
}

impl<'a> Item<'a> {
    pub fn as_any(self) -> &'a dyn AnyItem {
        let item = align_up(self.behind_header, self.item_type.layout.align());
        // SAFETY: the entry has an item, of its table's type.
        unsafe { &*(self.item_type.widen)(item) }
    }

    /// Like `as_any` and a downcast, without the dynamic calls.
    #[inline(always)]
    pub fn get<T: Any>(self) -> &'a T {
        assert!(self.item_type.id == const { TypeId::of::<T>() });
        // SAFETY: the entry has an item, of this type.
        unsafe { &*(align_up(self.behind_header, const { align_of::<T>() }) as *const T) }
    }
}

impl<K> Deref for Entry<'_, K> {
    type Target = Header<K>;

    #[inline(always)]
    fn deref(&self) -> &Header<K> {
        self.header()
    }
}
