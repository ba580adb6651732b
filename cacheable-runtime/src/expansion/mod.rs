//! What the attributes' expansions call. None of it is for direct use, and it may change freely.
#![allow(missing_docs)]

mod body;
mod call;
mod fit;
mod probe;
mod refusal;
mod remote;
mod run;
mod search;
mod site;

pub use std::any::type_name;
pub use std::boxed::Box;
pub use std::clone::Clone;
pub use std::ops::ControlFlow;
pub use std::option::Option::{None, Some};
pub use std::result::Result::{Err, Ok};
pub use std::time::Duration;

pub use body::*;
pub use call::*;
pub use fit::*;
pub use probe::*;
pub use refusal::*;
pub use run::*;
pub use search::*;
pub use site::*;

pub use crate::load::{Batch, ErrorSharing};
pub use crate::method::{Options, Setup, size};
pub use crate::types::Answer;
pub use crate::write::{Eviction, UnknownKey};
