//! The messages in a namespace's stream. Each is one write, and names the message before it, so
//! that a reader can tell when it has missed one.

use std::fmt;
use std::time::Duration;

use redis::Value;

use super::patterns;
use crate::dependency::Stamp;
use crate::pattern::{Pattern, TableId};
use crate::tier::{FleetMark, Reported};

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

impl Stamp for Position {
    fn join(self, other: Self) -> Self {
        self.max(other)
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
    /// `None` in a message of format `c1`.
    pub patterns: Option<Vec<Pattern>>,
    /// The same or more, in the terms of that format.
    pub targets: Vec<Target>,
    /// For how long it is in doubt.
    pub hold: Duration,
    pub note: Option<FeedNote>,
}

/// What the nodes tell each other of their feed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FeedNote {
    /// With the sender's ticket.
    Ask(u64),
    Vouch(FleetMark, Vec<Reported>),
}

impl FeedNote {
    fn encode(&self) -> String {
        match self {
            Self::Ask(ticket) => format!("ask {ticket}"),
            Self::Vouch(FleetMark { position: (millis, sequence), millis: time }, tables) => {
                let tables: String =
                    tables.iter().map(|[id, name]| format!(" {id} {name}")).collect();
                format!("vouch {millis} {sequence} {time}{tables}")
            }
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(' ')?;
        let numbers: Vec<u64> = rest.split(' ').map(str::parse).collect::<Result<_, _>>().ok()?;
        match (kind, &numbers[..]) {
            ("ask", &[ticket]) => Some(Self::Ask(ticket)),
            ("vouch", &[millis, sequence, time, ref tables @ ..]) => {
                let mark = FleetMark { position: (millis, sequence), millis: time };
                let tables = tables.as_chunks().0.iter().map(|table| table.map(|it| it as TableId));
                Some(Self::Vouch(mark, tables.collect()))
            }
            _ => None,
        }
    }
}

/// In place of a method's name.
pub(crate) const EVERY_METHOD: &str = "";

/// What a write did to one method. Names and keys are already escaped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub method: String,
    pub extent: Extent,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Extent {
    Key(String),
    All,
    /// A row may have been added under a key that the message cannot name.
    Guard,
}

impl Target {
    pub fn everything() -> Self {
        Self { method: EVERY_METHOD.into(), extent: Extent::All }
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

impl Change {
    /// The fields `c1`, `c2` and `feed`.
    pub fn encode(&self) -> [Vec<u8>; 3] {
        let hold = (!self.hold.is_zero()).then(|| format!("#hold={}", self.hold.as_millis()));
        let words: Vec<_> = self.targets.iter().map(Target::to_string).chain(hold).collect();
        let note = self.note.as_ref().map(FeedNote::encode).unwrap_or_default();
        [
            words.join(" ").into(),
            patterns::encode(self.patterns.as_deref().unwrap_or_default()),
            note.into(),
        ]
    }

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
    let field = |wanted| Some(&pairs.iter().find(|[name, _]| text(name) == Some(wanted))?[1]);
    let words = |wanted| text(field(wanted)?);
    let patterns = match field("c2") {
        Some(Value::BulkString(bytes)) => Some(patterns::decode(bytes)?),
        Some(_) => return None,
        None => None,
    };
    let note = words("feed").and_then(FeedNote::parse);
    Some(Body {
        after: Position::parse(words("after")?)?,
        from: words("from")?.to_owned(),
        change: Change { patterns, note, ..Change::parse(words("c1")?)? },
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
