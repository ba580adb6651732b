//! What the system catalogs say of the feed's tables. The stream carries no change of schema, so they
//! are read again for each mark, and any difference counts as a write to the table.

mod findings;

use cacheable_runtime::Column;
use postgres_protocol::escape::{escape_identifier, escape_literal};

use crate::problem::{Advice, Problem, ProblemKind, Result};
use crate::settings::{self, Settings, is_same_name};
use crate::wire::{Row, parse, unexpected};

pub(crate) type Oid = u32;

/// The rows of the three statements in `prepare.sql`.
pub(crate) type Description = [Vec<Row>; 3];

pub(crate) struct Catalog {
    description: Description,
    pub tables: Vec<Table>,
}

pub(crate) struct Table {
    pub name: &'static str,
    /// The relations under whose names its changes can come.
    pub streamed_as: Vec<Oid>,
    /// Those that patterns can name.
    pub columns: Vec<Comparable>,
    pub problem: Option<Problem>,
    pub advice: Vec<Advice>,
    version: Vec<Row>,
}

#[derive(Clone, Copy)]
pub(crate) struct Comparable {
    pub column: Column,
    pub kind: Kind,
    /// In the replica identity of every partition, so that its old value is sent if it changes.
    pub is_in_identity: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Integer,
    Bool,
    Text,
    Uuid,
}

/// A table, or a partition or child of one.
struct Member<'a> {
    /// As SQL would name it.
    name: &'a str,
    relkind: &'a str,
    is_logged: bool,
    has_full_identity: bool,
    identity: Vec<&'a str>,
    streamed_as: Vec<Oid>,
    is_published: bool,
    /// The table whose row filter applies to it.
    filtered: Option<&'a str>,
}

struct Attribute<'a> {
    name: &'a str,
    type_name: &'a str,
    kind: Option<Kind>,
    is_nondeterministic: bool,
    is_generated: bool,
}

/// The SQL that prepares the statements `publication`, `members` and `columns`.
pub(crate) fn statements(settings: &Settings) -> String {
    let roots = settings.tables.iter().enumerate().map(|(place, table)| {
        let (namespace, name) = match table.name.rsplit_once('.') {
            Some((schema, name)) => {
                let schemas =
                    format!("SELECT oid FROM pg_namespace WHERE {}", is("nspname", schema));
                (format!("relnamespace IN ({schemas})"), name)
            }
            None => ("pg_table_is_visible(oid)".to_owned(), table.name),
        };
        let name = is("relname", name);
        format!(" UNION ALL SELECT {place}, oid FROM pg_class WHERE {name} AND {namespace}")
    });
    let roots = format!("SELECT 0 AS place, 0::oid AS oid WHERE false{}", String::from_iter(roots));
    include_str!("prepare.sql")
        .replace("{roots}", &roots)
        .replace("{publication}", &escape_literal(&settings.publication))
}

/// SQL folds a name without quotes to lower case, but ORMs quote theirs, so both are looked for.
fn is(field: &str, name: &str) -> String {
    let folded = if name.starts_with('"') { name.into() } else { name.to_ascii_lowercase() };
    let [exact, folded] = [name, &folded].map(|name| escape_literal(name.trim_matches('"')));
    format!("{field} IN ({exact}, {folded})")
}

impl Catalog {
    pub fn is_described_by(&self, description: &Description) -> bool {
        self.description == *description
    }

    /// Fails if the publication is of no use for any table.
    pub fn new(settings: &Settings, description: Description) -> Result<Self> {
        let [publications, members, columns] = &description;
        let quoted = escape_identifier(&settings.publication);
        let members = by_place::<12>(members, settings)?;
        let Some(publication) = publications.first() else {
            let members = members.iter().map(|rows| rows.iter().map(Member::of).collect());
            let members = members.collect::<Result<Vec<_>>>()?;
            return Err(findings::no_publication(&quoted, &members));
        };
        if let [_, "f"] = publication.fields()? {
            let message = format!(
                "the publication {quoted} leaves out an operation; run `ALTER PUBLICATION {quoted} \
                 SET (publish = 'insert, update, delete, truncate')`"
            );
            return Err(Problem::new(ProblemKind::Publication, message));
        }
        let rows = members.into_iter().zip(by_place::<7>(columns, settings)?);
        let tables = settings.tables.iter().zip(rows).map(|(table, (members, columns))| {
            Table::new(table, &quoted, publication, members, columns)
        });
        Ok(Self { tables: tables.collect::<Result<_>>()?, description })
    }

    /// The tables that are not as they were.
    pub fn changed_since(&self, before: &Self) -> Vec<&'static str> {
        let was = |place: usize| before.tables.get(place).map(|table| &table.version);
        let changed =
            self.tables.iter().enumerate().filter(|(at, it)| was(*at) != Some(&it.version));
        changed.map(|(_, table)| table.name).collect()
    }

    /// The tables whose every change is streamed. Namesakes in two schemas are one to the cache.
    pub fn covered(&self) -> impl Iterator<Item = &'static str> {
        let lacking = || self.tables.iter().filter(|table| table.problem.is_some());
        let names = self.tables.iter().map(|table| table.name);
        names.filter(move |name| !lacking().any(|table| is_same_name(table.name, name)))
    }
}

/// Splits rows of `N` fields by their first, which is the place of a table in the settings.
fn by_place<const N: usize>(rows: &[Row], settings: &Settings) -> Result<Vec<Vec<Row>>> {
    let mut groups = vec![Vec::new(); settings.tables.len()];
    for row in rows {
        let group = groups.get_mut(parse::<usize>(row.fields::<N>()?[0])?);
        group.ok_or_else(unexpected)?.push(row.clone());
    }
    Ok(groups)
}

impl Table {
    fn new(
        table: &settings::Table,
        quoted_publication: &str,
        publication: &Row,
        member_rows: Vec<Row>,
        column_rows: Vec<Row>,
    ) -> Result<Self> {
        let members = member_rows.iter().map(Member::of).collect::<Result<Vec<_>>>()?;
        let attributes = column_rows.iter().map(Attribute::of).collect::<Result<Vec<_>>>()?;
        let comparable = |&column: &Column| {
            let attribute = Attribute::find(&attributes, column.name)?;
            let is_in_identity = members.iter().all(|member| member.sends_old(attribute.name));
            let kind = attribute.kind.filter(|_| attribute.why_unnamed().is_none())?;
            Some(Comparable { column, kind, is_in_identity })
        };
        let columns: Vec<_> = table.columns.iter().filter_map(comparable).collect();
        let mut streamed_as: Vec<_> =
            members.iter().flat_map(|it| it.streamed_as.clone()).collect();
        streamed_as.sort_unstable();
        streamed_as.dedup();
        Ok(Self {
            name: table.name,
            problem: findings::problem(table, quoted_publication, &members, &attributes),
            advice: findings::advice(table, &members, &attributes, &columns),
            streamed_as,
            columns,
            version: [vec![publication.clone()], member_rows, column_rows].concat(),
        })
    }
}

impl<'a> Member<'a> {
    fn of(row: &'a Row) -> Result<Self> {
        let [_, _, name, relkind, persistence, full, identity, oids, published, filtered, _, _] =
            row.fields()?;
        Ok(Self {
            name,
            relkind,
            is_logged: persistence == "p",
            has_full_identity: full == "t",
            identity: identity.split_terminator('\x1f').collect(),
            streamed_as: oids.split(' ').map(parse).collect::<Result<_>>()?,
            is_published: published == "t",
            filtered: Some(filtered).filter(|name| !name.is_empty()),
        })
    }

    /// A partitioned table has none of its own.
    fn has_rows(&self) -> bool {
        self.relkind == "r"
    }

    fn sends_old(&self, column: &str) -> bool {
        !self.has_rows() || self.has_full_identity || self.identity.contains(&column)
    }
}

impl<'a> Attribute<'a> {
    fn of(row: &'a Row) -> Result<Self> {
        let [_, name, type_name, output, nondeterministic, generated, _] = row.fields()?;
        let kind = match output {
            "int2out" | "int4out" | "int8out" => Some(Kind::Integer),
            "boolout" => Some(Kind::Bool),
            "textout" | "varcharout" | "bpcharout" | "citextout" | "enum_out" => Some(Kind::Text),
            "uuid_out" => Some(Kind::Uuid),
            _ => None,
        };
        let (is_nondeterministic, is_generated) = (nondeterministic == "t", generated == "t");
        Ok(Self { name, type_name, kind, is_nondeterministic, is_generated })
    }

    fn find<'b>(all: &'b [Self], column: &str) -> Option<&'b Self> {
        find_column(all, column, |attribute| attribute.name).map(|place| &all[place])
    }

    fn why_unnamed(&self) -> Option<String> {
        if self.kind.is_none() {
            Some(format!("values of type {} cannot be compared by their text", self.type_name))
        } else if self.is_nondeterministic {
            // Even the mildest of them ignores characters that the cache's folding keeps.
            Some("its collation is nondeterministic".into())
        } else {
            self.is_generated.then(|| "generated columns are not streamed".into())
        }
    }
}

/// The place of the column with just that name, or else with that name in another case.
pub(crate) fn find_column<T>(all: &[T], name: &str, name_of: impl Fn(&T) -> &str) -> Option<usize> {
    let name = name.trim_matches('"');
    let exact = all.iter().position(|column| name_of(column) == name);
    exact.or_else(|| all.iter().position(|column| name_of(column).eq_ignore_ascii_case(name)))
}
