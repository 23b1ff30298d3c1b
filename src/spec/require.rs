//! The demands that rules are made of.

use crate::error::{Error, Result};
use crate::sql::MAX_NAME_BYTES;
use crate::sql::fragment::{self, Dialect};

pub(super) fn require(holds: bool, field: &str, message: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid_job(field, message)) }
}

pub(super) fn warehouse_sql(text: &str, field: &str) -> Result<()> {
    fragment::check(text, Dialect::Postgres).map_err(|cause| Error::invalid_job(field, cause))
}

/// A name that siltline is to give to something new.
pub(super) fn new_name(name: &str, field: &str) -> Result<()> {
    require((1..=MAX_NAME_BYTES).contains(&name.len()), field, format!("the name `{name}` must have 1 to 63 bytes"))
}
