//! Reading the change table's rows as rows of the table, whatever has become of its columns since.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::layout::{is_rounded, keeps_copies};
use super::triggers::{NO_IMAGE, PARTIAL};
use crate::error::Result;
use crate::model::shape::Column;
use crate::source::capture::{Images, Reads, Unknown, is_in_conditions};
use crate::source::mysql::link::{Link, is_true};
use crate::source::mysql::syntax::ident;
use crate::source::mysql::types;
use crate::source::scan::Scan;
use crate::source::session::{instant, only};
use crate::sql::{Predicate, all, render, wrapped};

/// The changes that one reader has yet to load.
pub struct Unread<'a> {
    pub scan: &'a Scan<'a>,
    pub reads: &'a Reads,
    /// The columns that the job has begun to read since.
    pub gained: &'a [&'a Column],
    /// Each column's declared type at the checkpoint.
    pub earlier: &'a BTreeMap<String, String>,
    /// `Installation::is_careful` then.
    pub was_careful: bool,
    pub is_reshaped: bool,
    pub changes: &'a str,
    /// Which of the change table's rows they are.
    pub condition: &'a str,
}

impl Unread<'_> {
    /// Also says whether the triggers failed to copy anything.
    pub async fn images(&self, link: &mut Link) -> Result<(Images, bool)> {
        let Self { changes, condition, .. } = self;
        let flawed = format!("SELECT EXISTS (SELECT 1 FROM {changes} WHERE {condition} AND {})", is_flawed());
        let is_flawed = is_true(&only(link.run(&flawed).await?)?, 0);
        let columns = self.scan.request.shape.columns.iter().map(|column| (column, self.lacks(column, is_flawed)));
        let columns = columns.filter(|(_, is_lacking)| is_lacking.can_hold()).collect();
        let unknown = Unknown { scan: self.scan, image: changes, columns };
        let value = |column: &Column| {
            let own = ident(&column.name);
            unknown.value(column, &own).map_or_else(|| own.clone(), |value| format!("{value} AS {own}"))
        };
        // An update that left only its old image would pass for a delete.
        let is_legible = format!("(dw_session, dw_at) NOT IN (SELECT dw_session, dw_at FROM {})", self.illegible());
        // A statement's changes share their connection and their time, and stand in for a transaction.
        let all = render!(
            "
            SELECT {columns},
                   concat(dw_session, ' ', dw_at) AS dw_transaction, sign(dw_sign) AS dw_sign, dw_id, dw_at{doubt}
              FROM {changes}
             {filter}",
            columns = wrapped(self.scan.request.shape.columns.iter().map(value)),
            doubt = unknown.doubt_column(),
            changes,
            filter = all![*condition, is_flawed.then_some(is_legible)].clause(),
        );
        let undecodable = if is_flawed && self.scan.request.every_state { self.lost(link).await? } else { Vec::new() };
        Ok((Images { all, doubtful: unknown.doubtful(), undecodable, ..Images::default() }, is_flawed))
    }

    /// That an image holds no value of `column` which the job can use.
    fn lacks(&self, column: &Column, is_flawed: bool) -> Predicate {
        let (scan, table) = (self.scan, self.scan.request.shape);
        let Some(declared) = self.earlier.get(&column.name) else {
            // Where nothing gives its present value, a column that was added may be NULL, if that decides nothing.
            let has_key = table.keys().next().is_some_and(|key| key.iter().all(|name| self.earlier.contains_key(name)));
            let matters = has_key || is_in_conditions(scan, column) || scan.by.contains(&column);
            return Predicate::Known(matters && self.reads.includes(table, column));
        };
        if self.gained.contains(&column) || *declared == column.declared || !self.reads.includes(table, column) {
            return Predicate::Known(self.gained.contains(&column));
        }
        let earlier = types::column(column.name.clone(), declared, None);
        match keeps_copies(column, &earlier) && (self.was_careful || is_rounded(&earlier, "").is_none()) {
            true => all![is_flawed, self::is_flawed(), format!("{} IS NULL", ident(&column.name))],
            false => Predicate::TRUE,
        }
    }

    /// What follows `FROM` to find the notes, and the partial images of which no change of a column explains the gaps.
    fn illegible(&self) -> String {
        let is_illegible = if self.is_reshaped { format!("dw_sign = {NO_IMAGE}") } else { is_flawed() };
        format!("{} WHERE {} AND {is_illegible}", self.changes, self.condition)
    }

    /// The times of the states that those stand for.
    async fn lost(&self, link: &mut Link) -> Result<Vec<DateTime<Utc>>> {
        let times = "timestampdiff(MICROSECOND, '1970-01-01', dw_at)";
        let rows =
            link.run(&format!("SELECT {times} FROM {} AND dw_sign >= 0 ORDER BY dw_id", self.illegible())).await?;
        rows.iter().map(|row| instant(row, 0)).try_collect()
    }
}

/// Of a note, or a partial image.
fn is_flawed() -> String {
    format!("dw_sign % {PARTIAL} = 0")
}
