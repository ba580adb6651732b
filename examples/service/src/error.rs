//! Why a request can fail.

use cacheable_runtime::Unavailable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("there is no such product")]
    NotFound,
    #[error("another product has that name")]
    NameTaken,
    /// The default `fallback` answers a refused load through this `From`.
    #[error(transparent)]
    Refused(#[from] Unavailable),
    #[error("the database failed")]
    Database(#[source] sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error() {
            Some(cause) if cause.is_unique_violation() => Self::NameTaken,
            _ => Self::Database(error),
        }
    }
}
