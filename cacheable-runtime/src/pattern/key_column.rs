//! Tells whether two processes hash a method's keys alike.
//!
//! A deploy can add an argument, a field or a variant, and a key then has another digest. So each way
//! of hashing is a column of its own. A write in one leaves the others unnamed, and reaches every key.
#![cfg_attr(not(feature = "redis"), allow(dead_code))]

use std::any::TypeId;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::LazyLock;
use std::{env, fs, io};

use xxhash_rust::xxh3::Xxh3Default;

use super::call::FIRST_KEY_COLUMN;
use super::{LooseHasher, Term, loose_hash};

/// The types that no deploy can change, beside the primitive ones.
const STANDARD: [&str; 7] = [
    "alloc::borrow::Cow",
    "alloc::boxed::Box",
    "alloc::string::String",
    "alloc::sync::Arc",
    "alloc::vec::Vec",
    "core::option::Option",
    "uuid::Uuid",
];

#[derive(Clone, Copy)]
pub(crate) struct KeyColumn {
    of_type: u64,
    /// The type, and how many parts it has, unless it is made of standard ones.
    custom: Option<(TypeId, u32)>,
    /// Whether messages have its keys as text too.
    has_text: bool,
}

impl KeyColumn {
    /// For a method that no other process has.
    pub const LOCAL: Self = Self { of_type: 0, custom: None, has_text: false };

    /// `names` has a word for each part of the key, since two of one type could trade places.
    pub fn new(type_name: &str, type_id: TypeId, names: &str, has_text: bool) -> Self {
        let paths = type_name.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
        let mut paths = paths.filter(|path| !path.starts_with("cacheable_runtime::types::"));
        let is_standard = paths.all(|path| !path.contains("::") || STANDARD.contains(&path));
        let parts = names.split_whitespace().count() as u32;
        // Another compiler may hash even the standard types differently.
        let sample = ("a", Some(1_u32), [1_u16, 2].as_slice());
        let of_type = loose_hash(0, (type_name, (parts > 1).then_some(names), sample));
        Self { of_type, custom: (!is_standard).then_some((type_id, parts)), has_text }
    }

    /// The column, if any build that has this key's type gives it the same hash. `hashes_its_data`
    /// tells a newtype from what only looks like one, such as an enum with a `repr`.
    #[inline]
    pub fn portable(
        &self,
        key: &LooseHasher,
        hashes_its_data: impl FnOnce() -> bool,
    ) -> Option<u64> {
        let Some((_, parts)) = self.custom else { return Some(self.of_type) };
        Some(loose_hash(self.of_type, key.outline(parts).filter(|_| hashes_its_data())?))
    }

    /// The term for a key that has been fed to the hasher.
    #[inline]
    pub fn term(&self, key: &LooseHasher, hashes_its_data: impl FnOnce() -> bool) -> Term {
        let column = self.portable(key, hashes_its_data);
        let column = column.unwrap_or_else(|| {
            let is_of_this_process = key.has_address && !self.has_text;
            loose_hash(if is_of_this_process { *PROCESS } else { program() }, self.custom)
        });
        Term { column: column as u32 | FIRST_KEY_COLUMN, value: key.finish() as u32 }
    }
}

pub(crate) fn program() -> u64 {
    *PROGRAM
}

static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

/// The same in every process that runs this very program.
static PROGRAM: LazyLock<u64> = LazyLock::new(|| {
    let digest = || {
        // Unlike its path, this leads to the running program even after a deploy has replaced that.
        let path =
            if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
        let mut hasher = Xxh3Default::new();
        io::copy(&mut fs::File::open(path)?, &mut hasher).map(|_| hasher.digest())
    };
    digest().unwrap_or_else(|_: io::Error| *PROCESS)
});
