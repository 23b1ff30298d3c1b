//! Values that row images lack: a column was not being copied, or has changed since.
//!
//! Such a column takes its present value. A state that cannot do without its own is set aside, and never dropped.

use itertools::Itertools;

use super::reads::is_in_conditions;
use crate::model::shape::Column;
use crate::source::scan::Scan;
use crate::sql::{Predicate, all};

pub struct Unknown<'a> {
    pub scan: &'a Scan<'a>,
    /// What the image goes by.
    pub image: &'a str,
    /// Each with the condition under which an image lacks it.
    pub columns: Vec<(&'a Column, Predicate)>,
}

impl Unknown<'_> {
    /// What stands for `own`, an image's value of `column`, if that may be unknown.
    pub fn value(&self, column: &Column, own: &str) -> Option<String> {
        let (_, is_lacking) = self.columns.iter().find(|(unknown, _)| *unknown == column)?;
        let present = |row| format!("(SELECT dw_live.{} FROM {row})", self.scan.syntax.ident(&column.name));
        Some(match self.live_row(column).map(present) {
            Some(present) if *is_lacking == Predicate::TRUE => present,
            present => format!("CASE WHEN {is_lacking} THEN {} ELSE {own} END", present.as_deref().unwrap_or("NULL")),
        })
    }

    /// That there is no telling which row an image is of, or whether the job's conditions leave it out.
    fn doubt(&self) -> Predicate {
        Predicate::any(self.columns.iter().map(|(column, is_lacking)| match self.live_row(column) {
            Some(row) => {
                all![is_in_conditions(self.scan, column), is_lacking, format!("NOT EXISTS (SELECT 1 FROM {row})")]
            }
            None => is_lacking.clone(),
        }))
    }

    /// Ends the list of what `Images::all` selects.
    pub fn doubt_column(&self) -> String {
        let doubt = self.doubt();
        if doubt.can_hold() { format!(",\n({doubt}) AS dw_doubt") } else { String::new() }
    }

    /// As `Images::doubtful`.
    pub fn doubtful(&self) -> Option<Predicate> {
        let is_judged = !self.columns.iter().any(|(column, _)| is_in_conditions(self.scan, column));
        self.doubt().can_hold().then(|| if is_judged { self.scan.is_live() } else { Predicate::TRUE })
    }

    /// What follows `FROM` to find the row that an image has become. `None` if that takes `column`, or there is no key.
    fn live_row(&self, column: &Column) -> Option<String> {
        let (scan, image) = (self.scan, self.image);
        let key =
            scan.request.shape.keys().next().filter(|key| !key.contains(&column.name) && !scan.by.contains(&column))?;
        let same = key.iter().map(|name| format!("dw_live.{0} = {image}.{0}", scan.syntax.ident(name))).join(" AND ");
        Some(format!("{} AS dw_live WHERE {same}", scan.from))
    }
}
