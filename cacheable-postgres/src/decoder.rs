//! Turns the messages of `pgoutput` into patterns.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use pg_walstream::{
    ColumnInfo, LogicalReplicationMessage as Message, LogicalReplicationParser, TupleData,
};
use pgwire_replication::Lsn;
use uuid::Uuid;

use crate::catalog::{Catalog, Comparable, Kind, Oid, find_column};
use crate::pending::{Datum, Pattern, Transaction};
use crate::problem::{Problem, Result};
use crate::wire::unexpected;

pub(crate) struct Decoder {
    parser: LogicalReplicationParser,
    relations: HashMap<Oid, Relation>,
    open: Transaction,
}

/// A table as the stream has described it.
struct Relation {
    name: Arc<str>,
    columns: Vec<ColumnInfo>,
    targets: Vec<Target>,
}

/// One of the cache's tables, which a change to a relation writes.
struct Target {
    table: Arc<str>,
    fields: Vec<Field>,
}

struct Field {
    /// In a tuple.
    place: usize,
    column: Comparable,
}

impl Decoder {
    pub fn new() -> Self {
        let parser = LogicalReplicationParser::with_protocol_version(1);
        Self { parser, relations: HashMap::new(), open: Transaction::default() }
    }

    pub fn rebind(&mut self, catalog: &Catalog) {
        self.relations.iter_mut().for_each(|(&oid, relation)| relation.bind(oid, catalog));
    }

    /// Returns the transaction that this message commits, and where the commit ends.
    pub fn decode(&mut self, data: Bytes, catalog: &Catalog) -> Result<Option<(Transaction, Lsn)>> {
        match self.parser.parse_wal_message_bytes(data).map_err(Problem::connection)?.message {
            Message::Begin { xid, .. } => self.open = Transaction::new(xid),
            Message::Commit { end_lsn, .. } => {
                return Ok(Some((mem::take(&mut self.open), Lsn(end_lsn))));
            }
            Message::Relation { relation_id, relation_name: name, columns, .. } => {
                let mut relation = Relation { name, columns, targets: Vec::new() };
                relation.bind(relation_id, catalog);
                self.relations.insert(relation_id, relation);
            }
            Message::Insert { relation_id, tuple }
            | Message::Delete { relation_id, old_tuple: tuple, .. } => {
                self.write(relation_id, |target| [target.pattern(|field| field.read(&tuple))])?;
            }
            Message::Update { relation_id, old_tuple, new_tuple, .. } => {
                self.write(relation_id, |target| target.update(old_tuple.as_ref(), &new_tuple))?;
            }
            Message::Truncate { relation_ids, .. } => {
                relation_ids
                    .into_iter()
                    .try_for_each(|oid| self.write(oid, |_| [Pattern::new()]))?;
            }
            _ => {}
        }
        Ok(None)
    }

    fn write<P>(&mut self, oid: Oid, patterns: impl Fn(&Target) -> P) -> Result<()>
    where
        P: IntoIterator<Item = Pattern>,
    {
        for target in &self.relations.get(&oid).ok_or_else(unexpected)?.targets {
            if !self.open.is_whole(&target.table) {
                patterns(target).into_iter().for_each(|it| self.open.write(&target.table, it));
            }
        }
        Ok(())
    }
}

impl Relation {
    fn bind(&mut self, oid: Oid, catalog: &Catalog) {
        let field = |&column: &Comparable| {
            let place = find_column(&self.columns, column.column.name, |it| &it.name)?;
            Some(Field { place, column })
        };
        let tables = catalog.tables.iter().filter(|it| it.streamed_as.binary_search(&oid).is_ok());
        let targets = tables.map(|table| Target {
            table: table.name.into(),
            fields: table.columns.iter().filter_map(field).collect(),
        });
        self.targets = targets.collect();
        // The feed was not given it, but an entry that names no table may have read it.
        if self.targets.is_empty() {
            self.targets.push(Target { table: self.name.clone(), fields: Vec::new() });
        }
    }
}

impl Target {
    fn pattern(&self, value: impl Fn(&Field) -> Option<Datum>) -> Pattern {
        self.fields.iter().filter_map(|it| Some((it.column.column.name, value(it)?))).collect()
    }

    fn update(
        &self,
        old: Option<&TupleData>,
        new: &TupleData,
    ) -> impl Iterator<Item = Pattern> + use<> {
        let before = self.pattern(|field| {
            // Not by the stream's key flags: under a root's name they are not the partition's.
            let Comparable { column, is_in_identity, .. } = field.column;
            let is_unchanged = column.is_fixed || is_in_identity && old.is_none();
            let sent = old.and_then(|old| field.read(old));
            sent.or_else(|| if is_unchanged { field.read(new) } else { None })
        });
        // A large value that has not changed comes as a placeholder.
        let after = self.pattern(|field| match new.get_column(field.place)?.is_unchanged() {
            true => field.read(old?),
            false => field.read(new),
        });
        let adds_rows = !before.iter().all(|term| after.contains(term));
        [before].into_iter().chain(adds_rows.then_some(after))
    }
}

impl Field {
    /// `None` for a null, which is also what an old row has outside its replica identity.
    fn read(&self, tuple: &TupleData) -> Option<Datum> {
        let text = tuple.get_column(self.place).filter(|data| data.is_text())?.as_str()?;
        Some(match self.column.kind {
            Kind::Integer => Datum::Integer(text.parse().ok()?),
            Kind::Bool => Datum::Integer((text == "t").into()),
            Kind::Text => Datum::Text(text.into()),
            Kind::Uuid => Datum::Uuid(Uuid::try_parse(&text).ok()?.into_bytes()),
        })
    }
}
