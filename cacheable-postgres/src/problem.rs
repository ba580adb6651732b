//! What a feed tells its user.

use std::{error, fmt, io};

pub(crate) type Result<T> = std::result::Result<T, Problem>;

/// Something that keeps changes from a cache. Its message has the SQL or the setting that fixes it,
/// and never the password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    kind: ProblemKind,
    message: String,
}

/// What a [`Problem`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The URL, or a file that it names.
    Url,
    /// The server cannot be reached, or the connection was lost.
    Connection,
    /// The server's version, or one of its settings.
    Server,
    /// The role's password or rights.
    Role,
    /// The publication is missing, or leaves out an operation.
    Publication,
    /// A table's changes are not all streamed, or the feed was not given the table.
    Table,
    /// A column in `by(..)` is not in its table.
    Column,
    /// The feed has not caught up lately, or at all.
    Behind,
    /// No cache has been built with the feed.
    Unused,
}

/// How writes to a table could reach fewer entries. Ignoring it costs loads, never a wrong answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    pub(crate) table: &'static str,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn connection(cause: impl fmt::Display) -> Self {
        Self::new(ProblemKind::Connection, format!("the connection to PostgreSQL failed: {cause}"))
    }

    /// What it is about.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }

    /// Whether it can end with nobody doing anything.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ProblemKind::Connection | ProblemKind::Behind)
    }
}

impl Advice {
    /// The table's name, as its struct gives it.
    pub fn table(&self) -> &str {
        self.table
    }
}

impl From<cacheable_runtime::feed::Problem> for Problem {
    fn from(problem: cacheable_runtime::feed::Problem) -> Self {
        use cacheable_runtime::feed::Problem::{LacksTable, Unused};
        let kind = match problem {
            LacksTable(_) => ProblemKind::Table,
            Unused => ProblemKind::Unused,
            _ => ProblemKind::Behind,
        };
        Self::new(kind, problem.to_string())
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::connection(error)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl error::Error for Problem {}
