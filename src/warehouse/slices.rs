//! Which of a table's rows a slice has, and refusing a job that would abandon its own or take another's.

use sqlx::PgConnection;

use super::session::glance;
use crate::error::{Error, Result};
use crate::model::shape::Shape;
use crate::plan::target::Found;
use crate::spec::{Bookkeeping, Slice, Target};
use crate::sql::{Predicate, all, find_name, literal};

/// A condition on the row `target`. A column that the table has yet to gain will hold the value of `heir`.
pub fn rows_of(slice: &Slice, shape: &Shape, heir: Option<&Slice>) -> Predicate {
    Predicate::all(slice.constants().map(|own| match find_name(own.name, &shape.columns, |column| &column.name) {
        Some(column) => format!("{} = {}", column.of("target"), literal(&own.text)).into(),
        None => Predicate::from(heir.and_then(|heir| heir.get(own.name)).is_some_and(|heir| heir.text == own.text)),
    }))
}

pub async fn check(conn: &mut PgConnection, spec: &Target, found: &Found) -> Result<()> {
    let (Some(shape), occupancy) = (&found.shape, &found.occupancy) else { return Ok(()) };
    let (table, own) = (&found.name, rows_of(&spec.slice, shape, occupancy.heir.as_ref()));
    let surrogate = spec.name_of(Bookkeeping::Key);
    let surrogate = surrogate.and_then(|name| find_name(&name, &shape.columns, |column| &column.name));
    let is_ordinary = surrogate.filter(|key| key.ty.is_number()).map(|key| format!("{} >= 0", key.of("target")));
    let mut has_rows = async |slice: &Slice, condition: Predicate| {
        let rows = all![rows_of(slice, shape, None), condition, is_ordinary.clone()];
        let sql = format!("SELECT 1 FROM {} AS target {} LIMIT 1", table.sql(), rows.clause());
        Ok::<_, Error>(!glance(conn, &sql).await?.is_empty())
    };
    if let Some(former) = &occupancy.former_slice
        && has_rows(former, own.is_not_true()).await?
    {
        let left = format!("{table} holds rows that the job has loaded, and that are not in the slice {}", spec.slice);
        return Err(Error::invalid_job("target.slice", left).hint(
            "Give those rows the slice's values, or delete them. To leave them, load the slice with a new job.",
        ));
    }
    for finer in occupancy.finer.iter().flatten() {
        if has_rows(finer, own.clone()).await? {
            let taken = format!("{table} holds rows of the slice {finer}, which the job would take for its own");
            return Err(Error::invalid_job("target.slice", taken)
                .hint("Give the job a slice with the same columns, or drop those that it lacks from the table."));
        }
    }
    Ok(())
}
