//! What no method can capture.

use crate::error::{Error, Result};
use crate::model::shape::Kind;
use crate::source::scan::Scan;
use crate::spec::MethodName;

/// The names under which each method's queries hold what they know of an image.
const TRIGGER_NAMES: &str =
    "dw_id dw_at dw_sign dw_transaction dw_last_transaction dw_place dw_rank dw_repeats dw_doubt";
const REPLICATION_NAMES: &str = "dw_id dw_at dw_kind dw_place dw_ordinal dw_next dw_net dw_rank dw_first dw_has_past";

pub fn refuse_unfit(scan: &Scan) -> Result<()> {
    let (shape, method) = (scan.request.shape, scan.request.extract.method);
    let what = match shape.kind {
        Kind::Table | Kind::Partitioned => None,
        Kind::Inherited => Some("has children whose changes are not its own"),
        Kind::View => Some("is a view"),
        Kind::File | Kind::Other => Some("is not a table that transactions write"),
    };
    if let Some(what) = what {
        return Err(Error::invalid_job(
            "extract.method",
            format!("`{method}` needs a table, but {} {what}", shape.title()),
        ));
    }
    let taken = if method == MethodName::Trigger { TRIGGER_NAMES } else { REPLICATION_NAMES };
    if let Some(column) = shape.columns.iter().find(|column| taken.split(' ').any(|name| name == column.name)) {
        let message = format!("`{method}` needs the name of the column `{}` for itself", column.name);
        return Err(Error::invalid_job("extract.method", message).hint("Rename the column, or use another method."));
    }
    if scan.by.is_empty() {
        let message =
            format!("with a key that a transform step computes, `{method}` needs a primary key on {}", shape.title());
        return Err(Error::invalid_job("target.key", message));
    }
    Ok(())
}
