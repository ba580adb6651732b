//! Reads that share a round trip: the commands that they send, and each one's part of the replies.

use std::sync::Arc;
use std::time::Duration;

use futures_channel::oneshot;
use redis::{Cmd, Value};

/// Small enough that Redis works on one batch while callers digest the one before.
pub(super) const REQUESTS_PER_BATCH: usize = 32;

/// A read of more keys than this goes alone, so that it holds up no other.
pub(super) const MOST_KEYS_TO_SHARE: usize = 128;

/// A reply to `PTTL`.
const NO_SUCH_KEY: Value = Value::Int(-2);

/// Strings that are read along with the entries, and only once for reads that share a trip.
pub(crate) type CommonKeys = Arc<[String]>;

#[derive(Default)]
pub(crate) struct Seen {
    /// The values of the common keys.
    pub common: Vec<Value>,
    pub entries: Vec<Stored>,
}

/// What a key holds, not yet trusted.
pub(crate) struct Stored {
    /// Empty if it holds no string.
    pub bytes: Vec<u8>,
    /// `None` if it is missing or does not expire.
    pub left: Option<Duration>,
}

/// Dropping it tells the caller that the read has failed.
pub(super) struct Request {
    pub common_keys: CommonKeys,
    pub keys: Arc<[String]>,
    pub reply: oneshot::Sender<Seen>,
}

pub(super) struct Batch {
    /// Each with where its common keys start among the batch's.
    requests: Vec<(Request, usize)>,
    distinct: Vec<(CommonKeys, usize)>,
}

impl Batch {
    pub fn new(requests: Vec<Request>) -> Self {
        let (mut distinct, mut end) = (Vec::<(CommonKeys, usize)>::new(), 0);
        let requests = requests.into_iter().map(|request| {
            let wanted = &request.common_keys;
            let known =
                distinct.iter().find(|(keys, _)| Arc::ptr_eq(keys, wanted) || keys == wanted);
            let start = known.map(|&(_, start)| start).unwrap_or_else(|| {
                distinct.push((wanted.clone(), end));
                end += wanted.len();
                end - wanted.len()
            });
            (request, start)
        });
        Self { requests: requests.collect(), distinct }
    }

    pub fn common_keys(&self) -> Vec<&str> {
        self.distinct.iter().flat_map(|(keys, _)| &**keys).map(String::as_str).collect()
    }

    pub fn keys(&self) -> Vec<&str> {
        self.requests.iter().flat_map(|(request, _)| &*request.keys).map(String::as_str).collect()
    }

    /// Gives each request its part of what was seen for all of them.
    pub fn answer(self, seen: Seen) {
        let mut entries = seen.entries.into_iter();
        for (request, start) in self.requests {
            let entries: Vec<_> = entries.by_ref().take(request.keys.len()).collect();
            if let Some(common) = seen.common.get(start..start + request.common_keys.len())
                && entries.len() == request.keys.len()
            {
                let _ = request.reply.send(Seen { common: common.to_vec(), entries });
            }
        }
    }
}

/// A `PTTL` for each key and then one `MGET`, which cost Redis a fraction of what a script does.
pub(super) fn plain_commands<K: AsRef<str>>(common_keys: &[K], keys: &[K]) -> Vec<Cmd> {
    let mut commands = Vec::with_capacity(keys.len() + 1);
    commands.extend(keys.iter().map(|key| command("PTTL", [key.as_ref()].into_iter())));
    commands.push(command("MGET", keys.iter().chain(common_keys).map(K::as_ref)));
    commands
}

/// Sized in advance, since growing would be most of its cost.
fn command<'a>(name: &str, keys: impl Iterator<Item = &'a str> + Clone) -> Cmd {
    let bytes = name.len() + keys.clone().map(str::len).sum::<usize>();
    let mut command = Cmd::with_capacity(1 + keys.clone().count(), bytes);
    command.arg(name);
    for key in keys {
        command.arg(key);
    }
    command
}

impl Seen {
    /// From the replies to [`plain_commands`]. `None` if one of them is a refusal.
    pub(super) fn of_plain(mut replies: Vec<Value>) -> Option<Self> {
        let Value::Array(values) = replies.pop()? else {
            return None;
        };
        if values.len() < replies.len() || !replies.iter().all(|left| matches!(left, Value::Int(_)))
        {
            return None;
        }
        let mut values = values.into_iter();
        let entries = replies.iter().zip(values.by_ref()).map(Stored::new).collect();
        Some(Self { entries, common: values.collect() })
    }
}

impl Stored {
    pub(super) fn new((left, value): (&Value, Value)) -> Self {
        Self {
            bytes: match value {
                // A key that was set between the two commands is not one that never expires.
                Value::BulkString(bytes) if *left != NO_SUCH_KEY => bytes,
                _ => Vec::new(),
            },
            left: match *left {
                Value::Int(millis) => millis.try_into().ok().map(Duration::from_millis),
                _ => None,
            },
        }
    }
}
