//! The messages in a namespace's stream. Each is one write, and names the message before it, so
//! that a reader can tell when it has missed one.

use std::fmt;
use std::time::Duration;

use redis::Value;

/// A place in a stream: Redis's milliseconds and sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub u64, pub u64);

impl Position {
    /// Before a stream's first message.
    pub const START: Self = Self(0, 0);

    pub fn parse(text: &str) -> Option<Self> {
        let (millis, sequence) = text.split_once('-')?;
        Some(Self(millis.parse().ok()?, sequence.parse().ok()?))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// One write.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Change {
    pub targets: Vec<Target>,
    /// How long its targets must not be stored, because it may not have committed yet.
    pub hold: Duration,
}

/// In place of a method's name.
pub(crate) const EVERY_METHOD: &str = "";

/// What a write did to one method. Names and keys are already escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub method: String,
    pub extent: Extent,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    Key(String),
    All,
    /// A row may have been added under a key that the writer never learned.
    Guard,
}

impl Target {
    pub fn everything() -> Self {
        Self { method: EVERY_METHOD.into(), extent: Extent::All }
    }

    pub fn is_for(&self, method: &str) -> bool {
        self.method == method || self.method == EVERY_METHOD
    }

    fn parse(word: &str) -> Self {
        let (method, extent) = match (word.split_once(':'), word.split_once('#')) {
            (Some((method, key)), _) => (method, Extent::Key(key.to_owned())),
            (None, Some((method, "guard"))) => (method, Extent::Guard),
            (None, Some((method, _))) => (method, Extent::All),
            (None, None) => (word, Extent::All),
        };
        let method = method.to_owned();
        Self { method, extent }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.extent {
            Extent::Key(key) => write!(f, "{}:{key}", self.method),
            Extent::All => write!(f, "{}#all", self.method),
            Extent::Guard => write!(f, "{}#guard", self.method),
        }
    }
}

pub(crate) fn encode(targets: &[Target], hold: Duration) -> String {
    let hold = (!hold.is_zero()).then(|| format!("#hold={}", hold.as_millis()));
    let words: Vec<_> = targets.iter().map(Target::to_string).chain(hold).collect();
    words.join(" ")
}

impl Change {
    fn parse(text: &str) -> Option<Self> {
        let mut change = Self::default();
        for word in text.split_terminator(' ') {
            match word.strip_prefix("#hold=") {
                Some(millis) => change.hold = Duration::from_millis(millis.parse().ok()?),
                None => change.targets.push(Target::parse(word)),
            }
        }
        Some(change)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Message {
    pub position: Position,
    /// `None` for a message that this format cannot read.
    pub body: Option<Body>,
}

impl Message {
    /// The body, if this is the very next message after `position`, which then moves on to it.
    pub fn following(self, position: &mut Position) -> Option<Body> {
        let body = self.body.filter(|body| body.after == *position)?;
        *position = self.position;
        Some(body)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Body {
    pub after: Position,
    pub from: String,
    pub change: Change,
}

/// Reads the entries in a reply to `XRANGE`, `XREVRANGE` or, for one stream, `XREAD`.
pub(crate) fn decode(entries: &Value) -> Vec<Message> {
    let entries = entries.as_sequence().unwrap_or_default();
    let messages = entries.iter().filter_map(|entry| {
        let [id, fields] = entry.as_sequence()? else {
            return None;
        };
        Some(Message { position: Position::parse(text(id)?)?, body: decode_body(fields) })
    });
    messages.collect()
}

fn decode_body(fields: &Value) -> Option<Body> {
    let (pairs, _) = fields.as_sequence()?.as_chunks::<2>();
    let field = |wanted| {
        let [_, value] = pairs.iter().find(|[name, _]| text(name) == Some(wanted))?;
        text(value)
    };
    Some(Body {
        after: Position::parse(field("after")?)?,
        from: field("from")?.to_owned(),
        change: Change::parse(field("c1")?)?,
    })
}

pub(crate) fn text(value: &Value) -> Option<&str> {
    match value {
        Value::BulkString(bytes) => str::from_utf8(bytes).ok(),
        _ => None,
    }
}

pub(crate) fn first_position(entries: &Value) -> Option<Position> {
    let entry = entries.as_sequence()?.first()?;
    Position::parse(text(entry.as_sequence()?.first()?)?)
}
