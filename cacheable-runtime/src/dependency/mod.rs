//! What entries were built from, and how a write finds them.
//!
//! An entry *depends* on patterns: the rows that it reads, and the cached calls that its body made.
//! A write goes to the entries that it reaches and removes them, so a hit has nothing to check.
//!
//! | Part | Job |
//! |---|---|
//! | `scope`, `trace` | Record the cached calls that a running body makes |
//! | `basis` | All that one value depends on |
//! | `index` | Finds the stored entries that a write reaches |
//! | `journal` | Finds the recent writes that reach a value which is about to be stored |
//! | `cap` | How those writes shorten its life |
//! | `tracker` | One `Cache`'s index and journals, under one lock |

mod basis;
mod cap;
mod fence;
mod index;
mod journal;
pub(crate) mod scope;
mod trace;
mod tracker;

pub(crate) use basis::{Basis, Deadlines, Quality};
pub(crate) use cap::{Coverage, Doubt, settling_cap};
pub(crate) use fence::WriteFence;
pub(crate) use index::{Owner, RowId};
pub(crate) use journal::{Journal, Stamp};
pub(crate) use trace::Trace;
pub(crate) use tracker::{
    DEFAULT_SETTLE, Dependent, Seq, Start, Tracker, Unfinished, Verdict, Watcher,
};
