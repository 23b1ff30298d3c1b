//! Writing a chain's rows down, and acting on their verdicts.

use itertools::Itertools;

use super::chain::{Chain, Failure, Purpose, Settled};
use crate::error::Result;
use crate::model::batch::{Marks, SEQUENCE, VERDICT};
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::quoted;
use crate::spec::Rows;
use crate::sql::{Predicate, all, literal, render};

pub fn settle(chain: &mut Chain, stem: &str) -> Settled {
    let query = chain.query();
    let Purpose::Load { run, trace } = chain.purpose else { return chain.settled(&query) };
    chain.write_down(stem);
    let row = chain.columns.iter().map(|column| (column.input(), column.lineage.clone())).collect_vec();
    let is_early = chain.at < chain.job.transform.len();
    let filters = trace.filters.iter().filter(|filter| !is_early && !filter.is_early());
    for filter in filters {
        // A state that leaves here is in no history, by which the load would otherwise know that it was captured.
        if chain.marks.sequence && run.request.writes() && filter.columns.is_none() {
            let is_erased = all![format!("{SEQUENCE} IS NOT NULL"), filter.holds(&row)];
            chain.actions.push(filter.note_captured(Predicate::exists(&format!("{} AS input", chain.rows), is_erased)));
        }
        chain.actions.push(filter.apply(&chain.rows, &row));
    }
    // An earlier state cannot be mended, so it is rejected rather than left to fail every run.
    let is_now = all![chain.marks.sequence.then(|| format!("{SEQUENCE} IS NULL"))];
    chain.may_reject |= chain.marks.sequence && !chain.failures.is_empty();
    for Failure { verdict, error, culprits } in std::mem::take(&mut chain.failures) {
        let culprits = chain.columns.iter().filter(|column| culprits.contains(&column.lineage)).collect_vec();
        let shown = if culprits.is_empty() { chain.columns.iter().take(SHOWN_KEYS).collect() } else { culprits };
        let sql = render!(
            "SELECT DISTINCT {values}\n  FROM {rows}\n {filter}\n LIMIT {SHOWN_KEYS}",
            values = quoted(&shown.iter().map(|column| column.name.as_str()).collect_vec()),
            rows = chain.rows,
            filter = all![format!("{VERDICT} = {}", literal(&verdict)), &is_now].clause(),
            SHOWN_KEYS,
        );
        chain.actions.push(Action::refuse("enforce", &format!("Stop if {}.", error.message), sql, error));
    }
    if std::mem::take(&mut chain.may_reject) {
        chain.actions.push(trace.record(run.id, &chain.rows, &row, is_now, is_early));
        chain.rejected.push(chain.settled(&query));
    }
    chain.settled(&query)
}

/// Before a step that looks across rows, which must not see those rejected. Only an event's end stays marked.
pub fn gather(chain: &mut Chain) -> Result<()> {
    if chain.marks.verdict && chain.run().is_some() {
        settle(chain, &format!("before_step_{}", chain.at));
        chain.marks.verdict = false;
        let name = std::mem::replace(&mut chain.name, format!("step_{}_accepted", chain.at));
        chain.add(chain.extended([]), &format!("{}\n WHERE {VERDICT} IS NULL", chain.from()))?;
        chain.name = name;
    }
    chain.marks = Marks { gone: chain.marks.gone && chain.job.source.rows == Rows::Events, ..Marks::default() };
    Ok(())
}
