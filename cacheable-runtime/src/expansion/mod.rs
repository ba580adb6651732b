//! What the attributes' expansions call. None of it is for direct use, and it may change freely.
#![allow(missing_docs)]

mod batch;
mod body;
mod bypass;
mod call;
mod evict;
mod fit;
mod not_found;
mod part;
mod probe;
mod refusal;
mod remote;
mod run;
mod search;
mod shape;
mod site;

pub use std::any::type_name;
pub use std::boxed::Box;
pub use std::clone::Clone;
pub use std::hash::Hash;
pub use std::marker::{PhantomData, Sized};
pub use std::ops::ControlFlow;
pub use std::option::Option::{None, Some};
pub use std::result::Result::{Err, Ok};
pub use std::string::String;
pub use std::time::Duration;

pub use batch::Batch;
pub use body::*;
pub use bypass::*;
pub use cacheable_macro::rows;
pub use call::*;
pub use evict::Invalidation;
pub use fit::*;
pub use probe::*;
pub use refusal::*;
pub use run::*;
pub use search::*;
pub use shape::*;
pub use site::*;

pub use crate::engine::miss::ErrorSharing;
pub use crate::engine::write::Transaction;
pub use crate::engine::{Options, Scoping, Setup, size};
pub use crate::pattern::{
    ColumnType, Field, Fits, Pattern, Patterns, name_of, table_of, tenant_digest,
};
