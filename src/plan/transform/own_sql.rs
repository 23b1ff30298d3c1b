//! A step that is the user's own SELECT.

use super::chain::{Chain, Strand};
use crate::error::Result;
use crate::model::batch::Marks;
use crate::spec::Sql;
use crate::sql::{fragment, ident, render, wrapped};

impl Chain<'_> {
    /// The step's SELECT over `input`, itself a SELECT.
    pub fn over(sql: &Sql, input: &str) -> String {
        render!(
            "
            WITH input AS ({input})
            SELECT * FROM {query} AS own",
            input,
            query = fragment::expression(sql.query()),
        )
    }
}

pub fn query(chain: &mut Chain, sql: &Sql) -> Result<()> {
    if !sql.is_per_row() {
        chain.gather()?;
        chain.marks = Marks::default();
    }
    let mut list: Vec<(String, Strand)> = Vec::new();
    for (name, passed) in &chain.context.answers[&chain.at] {
        let origin = passed.map(|at| chain.columns[at].origin.clone());
        let origin = origin.filter(|origin| list.iter().all(|(_, strand)| strand.origin != *origin));
        let strand = origin.map_or_else(|| chain.made(name), |origin| Strand { name: name.clone(), origin });
        list.push((format!("output.{}", ident(name)), strand));
    }
    let columns = wrapped(chain.columns.iter().map(Strand::input));
    if chain.marks == Marks::default() {
        let query = Chain::over(sql, &render!("SELECT {columns}\n{from}", columns, from = chain.from()));
        return chain.add(list, &render!("{from} ({query}) AS output", from = "  FROM", query));
    }
    // Run once for each row, the query need not know of the marks that the row carries.
    let exempt = chain.is_exempt();
    let query = Chain::over(sql, &render!("SELECT {columns}", columns));
    let rest = match exempt.as_str() {
        "false" => render!("{from},\n       LATERAL ({query}) AS output", from = chain.from(), query),
        _ => {
            // A row that the query drops keeps what it passes on, its key among that, if it is exempt.
            for (value, strand) in &mut list {
                if let Some(input) = chain.columns.iter().find(|input| input.origin == strand.origin) {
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
