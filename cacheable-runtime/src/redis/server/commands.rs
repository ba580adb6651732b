//! The commands that this crate sends. Each touches one slot and can safely be sent twice.
//!
//! Scripts go as `EVAL`, not `EVALSHA`: they are short, and then a restart, a failover or a new
//! Cluster node has no script to be missing in the middle of a pipeline.

use std::time::Duration;

use redis::{Cmd, Value, cmd};

use crate::redis::format::entry::digest;
use crate::redis::format::message::Position;

/// About how much a node can miss and still catch up.
const STREAM_LENGTH: usize = 100_000;
const STREAM_BYTES: usize = 64 << 20;

fn script(source: &str, key: &str) -> Cmd {
    let mut command = cmd("EVAL");
    command.arg(source).arg(1).arg(key);
    command
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

/// Replies with the milliseconds left and the value.
pub(super) fn read(key: &str) -> Cmd {
    script(include_str!("scripts/read.lua"), key)
}

/// What an entry of format `c1` must be stamped with, given the namespace's generation and the method's.
pub(crate) fn generation_of(parts: &[Value]) -> Option<u64> {
    match parts {
        [Value::BulkString(namespace), Value::BulkString(method)] => {
            Some(digest(namespace).rotate_left(1) ^ digest(method))
        }
        _ => None,
    }
}

/// Replaces the entry whose head is `expected` with `new`. Empty bytes stand for no entry.
pub(crate) fn swap(key: &str, expected: &[u8], new: &[u8], life: Duration) -> Cmd {
    let mut command = script(include_str!("scripts/swap.lua"), key);
    command.arg(expected).arg(new).arg(millis(life).max(1));
    command
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Swap {
    Done,
    /// The key holds something other than what was expected.
    Changed,
    /// A write is keeping the key empty.
    Held,
    /// Redis is out of memory.
    Full,
}

impl Swap {
    pub fn of(reply: &Value) -> Self {
        match reply {
            Value::Int(0) => Self::Changed,
            Value::Int(1) => Self::Done,
            Value::Int(_) => Self::Held,
            _ => Self::Full,
        }
    }
}

/// Empties the key, and keeps it empty for `hold` in the name of `token`. Zero ends that hold.
pub(crate) fn void(key: &str, token: u64, hold: Duration) -> Cmd {
    let mut command = script(include_str!("scripts/void.lua"), key);
    command.arg(format!("{token:016x}")).arg(millis(hold));
    command
}

/// Replies with the stream's last position and, in milliseconds, the server's time, for how long some
/// write is still in doubt, and how long ago that can have been made.
pub(crate) fn append(
    keys: [&str; 3],
    node: &str,
    messages: &[[Vec<u8>; 3]],
    hold: Duration,
) -> Cmd {
    let mut command = cmd("EVAL");
    command.arg(include_str!("scripts/append.lua")).arg(keys.len()).arg(&keys);
    command.arg(STREAM_LENGTH).arg(STREAM_BYTES).arg(node).arg(millis(hold));
    messages.iter().flatten().for_each(|field| _ = command.arg(field));
    command
}

/// Replies with up to `count` messages, from the last that is not past `end` backwards.
pub(crate) fn messages_until(stream: &str, end: Position, count: usize) -> Cmd {
    let mut command = cmd("XREVRANGE");
    command.arg(stream).arg(end.to_string()).arg("-").arg("COUNT").arg(count);
    command
}

/// Replies with up to `count` of the messages that follow `position`.
pub(crate) fn messages_after(stream: &str, position: Position, count: usize) -> Cmd {
    let mut command = cmd("XRANGE");
    command.arg(stream).arg(format!("({position}")).arg("+");
    command.arg("COUNT").arg(count);
    command
}

pub(crate) fn set(key: &str, value: &[u8], life: Duration) -> Cmd {
    let mut command = cmd("SET");
    command.arg(key).arg(value).arg("PX").arg(millis(life).max(1));
    command
}

/// Redis 6.2 wraps a script's error in another, so the code alone does not tell.
pub(super) fn is_out_of_memory(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error)
        if error.code() == "OOM" || error.details().is_some_and(|text| text.contains("OOM ")))
}
