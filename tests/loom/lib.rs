//! The runtime's own `table` and `reclaim` modules, compiled against `loom`'s primitives.
//!
//! `races` has readers meet each change that a writer can make. `weakening` then shows that the
//! model is sharp: it fails if any one of the fences or orderings in those modules is weakened.
#![allow(dead_code, unused_imports, reason = "the model uses only part of each module")]

#[cfg(test)]
mod races;
#[path = "../../cacheable-runtime/src/reclaim/mod.rs"]
mod reclaim;
mod sync;
#[path = "../../cacheable-runtime/src/table/mod.rs"]
mod table;
#[path = "../../cacheable-runtime/src/types/mod.rs"]
mod types;
mod weakening;

/// A key of the type map stands for exactly one type:
///
/// ```
/// # use cacheable_loom::TypeKey;
/// fn keep(key: TypeKey<for<'a> fn(&'a u8)>) -> TypeKey<for<'a> fn(&'a u8)> { key }
/// ```
///
/// If it could pass for a key of a supertype, a value could be stored as that and read back as the
/// subtype, with a lifetime that it does not have:
///
/// ```compile_fail,E0308
/// # use cacheable_loom::TypeKey;
/// fn forge(key: TypeKey<for<'a> fn(&'a u8)>) -> TypeKey<fn(&'static u8)> { key }
/// ```
pub struct TypeKey<T>(table::TypeKey<T>);
