//! The kinds of key and row that are measured. Their queries cost next to nothing.

use std::cell::Cell;
use std::hash::Hash;
use std::sync::Arc;

use cacheable_runtime::Receipt;
use serde::{Deserialize, Serialize};

use super::Ours;
use crate::harness::keys;

thread_local!(static QUERIES: Cell<u64> = const { Cell::new(0) });

/// How many queries `work` made on this thread.
pub fn queries_during(work: impl FnOnce()) -> u64 {
    let before = QUERIES.get();
    work();
    QUERIES.get() - before
}

pub type Owned<T> = <<T as Table>::Key as ToOwned>::Owned;

pub trait Table: 'static {
    type Key: ?Sized + Hash + Eq + ToOwned<Owned: Hash + Eq + Clone + Send + Sync>;
    type Row: Clone + Send + Sync;

    fn key(number: u64) -> Owned<Self>;
    fn row(key: &Self::Key) -> Self::Row;

    /// Calls this table's annotated method.
    fn get(ours: &Ours, key: &Self::Key) -> Option<Self::Row>;
    fn invalidate(ours: &Ours, key: &Self::Key) -> Receipt;

    fn query(key: &Self::Key) -> Option<Self::Row> {
        QUERIES.set(QUERIES.get() + 1);
        Some(Self::row(key))
    }

    /// Zipf-distributed requests for the first `rows` rows.
    fn requests(rows: u64) -> Vec<Owned<Self>> {
        keys::zipf(rows).into_iter().map(Self::key).collect()
    }
}

/// A row of 24 bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Account {
    id: u64,
    balance: u64,
    opened: u64,
}

impl Account {
    pub fn new(id: u64) -> Self {
        Self { id, balance: id ^ 1, opened: id ^ 2 }
    }
}

/// A row whose clone allocates.
#[derive(Clone)]
#[expect(dead_code, reason = "the fields are there to be cloned")]
pub struct Profile {
    id: u64,
    name: String,
    email: String,
}

impl Profile {
    fn new(id: u64) -> Self {
        Self { id, name: format!("Customer {id}"), email: email(id) }
    }
}

fn email(number: u64) -> String {
    format!("user{number}@example.com")
}

macro_rules! table {
    (
        $(#[$doc:meta])* $name:ident: $key:ty => $row:ty,
        key: $make_key:expr,
        row: $make_row:expr,
        ours: |$arg:pat_param| $method:ident($($pass:expr),+) with $handle:ident
    ) => {
        $(#[$doc])*
        pub struct $name;

        impl Table for $name {
            type Key = $key;
            type Row = $row;

            fn key(number: u64) -> Owned<Self> {
                $make_key(number)
            }

            fn row(key: &$key) -> $row {
                $make_row(key)
            }

            #[inline]
            fn get(ours: &Ours, $arg: &$key) -> Option<$row> {
                ours.$method($($pass),+)
            }

            fn invalidate(ours: &Ours, $arg: &$key) -> Receipt {
                ours.$handle().invalidate(($($pass),+))
            }
        }
    };
}

table! {
    ById: u64 => Account,
    key: |number| number,
    row: |&id| Account::new(id),
    ours: |&id| by_id(id) with by_id_cache
}

table! {
    ByEmail: str => Account,
    key: email,
    row: |email: &str| Account::new(email.len() as u64),
    ours: |email| by_email(email) with by_email_cache
}

table! {
    /// Keys of 256 bytes that differ only at the end.
    ByUrl: str => Account,
    key: |number| format!("https://example.com/{number:x>236}"),
    row: |url: &str| Account::new(url.len() as u64),
    ours: |url| by_url(url) with by_url_cache
}

table! {
    ByTriple: (u32, u64, u16) => Account,
    key: |number: u64| ((number % 7) as u32, number / 7, (number % 3) as u16),
    row: |&(_, id, _)| Account::new(id),
    ours: |&(tenant, id, year)| by_triple(tenant, id, year) with by_triple_cache
}

table! {
    Profiles: u64 => Profile,
    key: |number| number,
    row: |&id| Profile::new(id),
    ours: |&id| profile(id) with profile_cache
}

table! {
    SharedProfiles: u64 => Arc<Profile>,
    key: |number| number,
    row: |&id| Arc::new(Profile::new(id)),
    ours: |&id| shared_profile(id) with shared_profile_cache
}

table! {
    /// Values of 10 KiB.
    Pages: u64 => Box<[u8]>,
    key: |number| number,
    row: |&id| vec![id as u8 | 1; 10 << 10].into_boxed_slice(),
    ours: |&id| page(id) with page_cache
}
