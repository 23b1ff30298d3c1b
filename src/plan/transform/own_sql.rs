//! A step that is the user's own SELECT.

use super::chain::{Chain, ChainColumn};
use super::settle::gather;
use crate::error::Result;
use crate::model::batch::Marks;
use crate::spec::Sql;
use crate::sql::{fragment, ident, render, wrapped};

/// The step's SELECT over `input`, itself a SELECT.
pub fn over(sql: &Sql, input: &str) -> String {
    render!("WITH input AS ({input})\nSELECT * FROM {query} AS own", input, query = fragment::expression(sql.query()))
}

pub fn query(chain: &mut Chain, sql: &Sql) -> Result<()> {
    if !sql.is_per_row() {
        gather(chain)?;
        chain.marks = Marks::default();
    }
    let mut list: Vec<(String, ChainColumn)> = Vec::new();
    for (name, passed) in &chain.context.answers[&chain.at] {
        let lineage = passed.map(|at| chain.columns[at].lineage.clone());
        let lineage = lineage.filter(|lineage| list.iter().all(|(_, column)| column.lineage != *lineage));
        let column = lineage.map_or_else(|| chain.made(name), |lineage| ChainColumn { name: name.clone(), lineage });
        list.push((format!("output.{}", ident(name)), column));
    }
    chain.note_uses(&[sql.query().to_owned()]);
    let columns = wrapped(chain.columns.iter().map(ChainColumn::input));
    if chain.marks == Marks::default() {
        let query = over(sql, &render!("SELECT {columns}\n{from}", columns, from = chain.from()));
        return chain.add(list, &render!("{from} ({query}) AS output", from = "  FROM", query));
    }
    // Run once for each row, the query need not know of the marks that the row carries.
    let exempt = chain.is_exempt();
    let query = over(sql, &render!("SELECT {columns}", columns));
    let rest = match exempt.can_hold() {
        false => render!("{from},\n       LATERAL ({query}) AS output", from = chain.from(), query),
        true => {
            // A row that the query drops keeps what it passes on, its key among that, if it is exempt.
            for (value, column) in &mut list {
                if let Some(input) = chain.columns.iter().find(|input| input.lineage == column.lineage) {
                    *value = format!("CASE WHEN output.dw_row THEN {value} ELSE {} END", input.input());
                }
            }
            render!(
                "
                {from}
                  LEFT JOIN LATERAL (SELECT *, true AS dw_row FROM ({query}) AS answer) AS output ON true
                 WHERE output.dw_row OR {exempt}",
                from = chain.from(),
                query,
                exempt,
            )
        }
    };
    chain.add(list, &rest)
}
