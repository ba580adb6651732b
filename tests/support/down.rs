use cacheable_runtime::Unavailable;

/// The error of a database that does not answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Down;

impl From<Unavailable> for Down {
    fn from(_: Unavailable) -> Self {
        Self
    }
}
