//! Checks expansions in edition 2021, with the runtime under another name.

#[path = "../shapes/strict.rs"]
pub mod strict;
