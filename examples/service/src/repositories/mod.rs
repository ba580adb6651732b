//! One repository for each table. A read says which rows it reads, and a write which it writes.
//!
//! A repository is made for one tenant, and all share one `Cache`. The SQL runs on both databases.

pub mod categories;
pub mod members;
pub mod products;
pub mod tenants;

use sqlx::any::AnyQueryResult;

use crate::error::{Error, Result};

fn found(outcome: AnyQueryResult) -> Result<()> {
    if outcome.rows_affected() == 0 { Err(Error::NotFound) } else { Ok(()) }
}
