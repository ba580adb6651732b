//! The two structures that a hit reads, behind a safe interface. All of the crate's `unsafe` is here.
//!
//! Against a general concurrent map, they save a hit its atomic exchange and a dynamic call, and
//! a miss its allocation.
#![allow(unsafe_code)]

mod entry;
mod index;
mod readers;
mod slab;
mod table;
#[cfg_attr(test, path = "../model/thread_number.rs")]
mod thread_number;
mod type_map;
mod writer;

pub(crate) use entry::{Header, Item, NewEntry};
pub use entry::{ItemType, Parcel};
pub(crate) use readers::Readers;
pub(crate) use slab::BLOCK;
pub(crate) use table::{Reader, Visit, table};
pub(crate) use type_map::{ArcRef, TypeKey, TypeMap};
pub(crate) use writer::{Garbage, Writer};
