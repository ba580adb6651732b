//! What the test binaries share. Include it with `#[path = "../support/mod.rs"] mod support;`.

#![allow(dead_code, unused_imports, reason = "each binary uses only some of it")]

mod calls;
mod down;
mod gate;
mod task;
mod timeline;
mod wait;

pub use calls::Calls;
pub use down::Down;
pub use gate::Gate;
pub use task::{Task, now, settle};
pub use timeline::Timeline;
pub use wait::{PATIENCE, eventually, without_hanging};
