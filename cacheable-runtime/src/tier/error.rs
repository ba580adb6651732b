use std::{error, fmt};

/// Why Redis is not doing what was asked of it. No cached call ever fails for one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RedisError {
    /// The URL, something that it names, or the source of credentials cannot work.
    Setup(String),
    /// Redis refused the login or a command. Writes are kept and sent once it no longer does.
    Denied(String),
    /// Redis is down, slow or out of reach. Writes are kept and sent once it is back.
    Unavailable(String),
    /// A method, key, value or guard is not shared through Redis.
    NotShared(String),
}

impl RedisError {
    pub(crate) fn trace(&self) {
        #[cfg(feature = "tracing")]
        match self {
            Self::Setup(_) | Self::Denied(_) => tracing::error!("{self}"),
            Self::Unavailable(_) | Self::NotShared(_) => tracing::warn!("{self}"),
        }
    }
}

impl fmt::Display for RedisError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup(cause) | Self::NotShared(cause) => f.write_str(cause),
            Self::Denied(cause) => write!(
                f,
                "Redis denied access; check the user and password, and that user's ACL ({cause})"
            ),
            Self::Unavailable(cause) => write!(f, "Redis is unavailable ({cause})"),
        }
    }
}

impl error::Error for RedisError {}
