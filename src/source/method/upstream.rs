//! `upstream`: the rows of a warehouse table that its own job has written or removed, as its journal names them.

use super::context::ReadContext;
use super::extraction::{Extraction, Selection};
use crate::error::Result;
use crate::model::position::Position;
use crate::source::select::Select;
use crate::source::session::Session;
use crate::source::wanted::Wanted;
use crate::sql::{Predicate, render};

/// The position lies among the turns that the checkpoint has seen, as for any other table that the job follows.
pub async fn extract(session: &mut dyn Session, context: &ReadContext<'_>) -> Result<Extraction> {
    let (scan, request) = (context.scan, context.scan.request);
    let snapshot = scan.snapshot(session, None).await?;
    let selection = match request.written.filter(|_| !request.everything && request.previous.is_some()) {
        None => Selection::everything(scan),
        Some(written) => {
            let mut select = Select::new(format!("what the job of {} has written or removed", request.shape.title()));
            let names = scan.by.iter().map(|column| column.sql()).collect();
            let wanted = Wanted::new(scan, &scan.by);
            let wanted = wanted.values(names, &render!("({written}) AS dw_written", written), &Predicate::TRUE);
            wanted.in_any_spelling().and_given().add_to(&mut select, &Predicate::TRUE);
            Selection::units(scan, select)
        }
    };
    Ok(Extraction::new(selection, snapshot, Position::None))
}
