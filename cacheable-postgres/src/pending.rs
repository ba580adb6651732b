//! Changes that have been streamed, but that queries may not see yet.
//!
//! The server streams a commit once it is on disk, which is before it is visible: by microseconds, or
//! for as long as a synchronous standby stalls. Passed on at once, it would let a reader store the old
//! row after the invalidation. So each waits here for a snapshot that sees it.

use std::mem;
use std::sync::Arc;

use cacheable_runtime::Rows;
use cacheable_runtime::feed::{Sink, Value};

use crate::snapshot::{Snapshot, Xid};

/// The most patterns in one call of the sink, and for one table in one transaction.
const MOST_PATTERNS: usize = 2_000;
/// The most that wait in all. Later transactions write their whole tables.
const MOST_PENDING: usize = 100_000;
/// This much text counts as one pattern more, so that the limits bound memory.
const TEXT_PER_PATTERN: usize = 1_024;

#[derive(Clone, PartialEq)]
pub(crate) enum Datum {
    Integer(i64),
    Text(Box<str>),
    Uuid([u8; 16]),
}

pub(crate) type Pattern = Vec<(&'static str, Datum)>;

#[derive(Default)]
pub(crate) struct Transaction {
    xid: Xid,
    tables: Vec<Written>,
}

struct Written {
    table: Arc<str>,
    /// `None` for the whole table.
    patterns: Option<Vec<Pattern>>,
    weight: usize,
}

#[derive(Default)]
pub(crate) struct Pending {
    transactions: Vec<Transaction>,
    weight: usize,
}

impl Transaction {
    pub fn new(xid: Xid) -> Self {
        Self { xid, tables: Vec::new() }
    }

    pub fn is_whole(&self, table: &str) -> bool {
        self.tables.iter().any(|it| *it.table == *table && it.patterns.is_none())
    }

    /// An empty pattern is the whole table.
    pub fn write(&mut self, table: &Arc<str>, pattern: Pattern) {
        let place = self.tables.iter().position(|it| it.table == *table).unwrap_or_else(|| {
            self.tables.push(Written {
                table: table.clone(),
                patterns: Some(Vec::new()),
                weight: 0,
            });
            self.tables.len() - 1
        });
        let written = &mut self.tables[place];
        let Some(patterns) = &mut written.patterns else { return };
        if patterns.last() == Some(&pattern) {
            return;
        }
        let text =
            pattern.iter().map(|(_, it)| if let Datum::Text(it) = it { it.len() } else { 0 });
        written.weight += 1 + text.sum::<usize>() / TEXT_PER_PATTERN;
        match pattern.is_empty() || written.weight > MOST_PATTERNS {
            true => written.widen(),
            false => patterns.push(pattern),
        }
    }

    fn weight(&self) -> usize {
        self.tables.iter().map(|written| written.weight).sum()
    }
}

impl Written {
    fn widen(&mut self) {
        (self.patterns, self.weight) = (None, 1);
    }
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.transactions.is_empty()
    }

    pub fn push(&mut self, mut transaction: Transaction) {
        if self.weight + transaction.weight() > MOST_PENDING {
            transaction.tables.iter_mut().for_each(Written::widen);
        }
        if !transaction.tables.is_empty() {
            self.weight += transaction.weight();
            self.transactions.push(transaction);
        }
    }

    /// Passes on what the snapshot sees. Invalidations commute, so one that stalls holds up no other.
    pub fn release(&mut self, snapshot: &Snapshot, sink: &Sink) {
        let (mut rows, mut whole) = (Rows::default(), Vec::new());
        for transaction in self.transactions.extract_if(.., |it| snapshot.has_ended(it.xid)) {
            self.weight -= transaction.weight();
            for Written { table, patterns, .. } in transaction.tables {
                if whole.contains(&table) {
                    continue;
                }
                let Some(patterns) = patterns else {
                    whole.push(table);
                    continue;
                };
                if rows.len() + patterns.len() > MOST_PATTERNS {
                    sink.changed(mem::take(&mut rows));
                }
                for pattern in &patterns {
                    rows.push(&table, pattern.iter().map(|(column, it)| (*column, it.value())));
                }
            }
        }
        whole.iter().for_each(|table| rows.push(table, []));
        if !rows.is_empty() {
            sink.changed(rows);
        }
    }
}

impl Datum {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Integer(number) => Value::Integer(*number),
            Self::Text(text) => Value::Text(text),
            Self::Uuid(bytes) => Value::Uuid(*bytes),
        }
    }
}

#[test]
fn what_waits_is_bounded_by_rows_by_text_and_in_all() {
    let (table, mut pending) = (Arc::from("posts"), Pending::default());
    let of = |rows: i64, text: usize| {
        let (mut transaction, text) = (Transaction::new(1), Datum::Text("x".repeat(text).into()));
        for id in 0..rows {
            transaction.write(&table, vec![("id", Datum::Integer(id)), ("slug", text.clone())]);
        }
        transaction
    };
    assert!(!of(2_000, 10).is_whole("posts"));
    assert!(of(2_001, 10).is_whole("posts"));
    assert!(of(3, 1 << 20).is_whole("posts"));
    (0..60).for_each(|_| pending.push(of(2_000, 10)));
    assert_eq!(pending.weight, MOST_PENDING + 10);
}
