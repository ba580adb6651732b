//! What a feed is to read.

use cacheable_runtime::Column;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub publication: String,
    pub tables: Vec<Table>,
}

/// What the structs of one table name say.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: &'static str,
    pub columns: Vec<Column>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { publication: "cacheable".into(), tables: Vec::new() }
    }
}

impl Settings {
    pub fn add(&mut self, name: &'static str, columns: &[Column]) {
        let Some(table) = self.tables.iter_mut().find(|table| table.name == name) else {
            return self.tables.push(Table { name, columns: columns.to_vec() });
        };
        for column in columns {
            match table.columns.iter_mut().find(|known| known.name == column.name) {
                // Where two structs disagree, to expect changes is the safe side.
                Some(known) => known.is_fixed &= column.is_fixed,
                None => table.columns.push(*column),
            }
        }
    }
}

/// Whether a cache takes two names for one. It ignores case, quotes and schemas.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    fn bare(name: &str) -> &str {
        name.rsplit('.').next().unwrap_or(name).trim_matches('"')
    }
    bare(one).eq_ignore_ascii_case(bare(other))
}
