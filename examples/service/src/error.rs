//! Why a request can fail.

use cacheable_runtime::Unavailable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("not found")]
    NotFound,
    #[error("the `x-user` header must name an editor of this shop")]
    Forbidden,
    #[error("that name or id is taken")]
    Taken,
    /// The default `fallback` answers a refused load through this `From`.
    #[error(transparent)]
    Refused(#[from] Unavailable),
    #[error("the database failed")]
    Database(#[source] sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::RowNotFound => Self::NotFound,
            sqlx::Error::Database(cause) if cause.is_foreign_key_violation() => Self::NotFound,
            sqlx::Error::Database(cause) if cause.is_unique_violation() => Self::Taken,
            _ => Self::Database(error),
        }
    }
}
