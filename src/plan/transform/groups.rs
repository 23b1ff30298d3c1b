//! Steps that look across rows.

use itertools::Itertools;

use super::chain::{Chain, ChainColumn};
use super::settle::gather;
use crate::error::Result;
use crate::spec::{Aggregate, Latest, Pivot, RunningTotal};
use crate::sql::{fragment, ident, literal, render};

fn find_all(chain: &Chain, names: &[String]) -> Result<Vec<ChainColumn>> {
    names.iter().map(|name| chain.find(name)).collect()
}

fn listed(columns: &[ChainColumn]) -> String {
    columns.iter().map(ChainColumn::input).join(", ")
}

pub fn latest(chain: &mut Chain, latest: &Latest) -> Result<()> {
    gather(chain)?;
    let by = find_all(chain, &latest.by)?;
    let highest =
        find_all(chain, &latest.order_by)?.into_iter().map(|column| format!("{} DESC NULLS LAST", column.input()));
    // A tie falls the same way in every run, or it would make versions of nothing.
    let order = by.iter().map(ChainColumn::input).chain(highest).chain(["(input.*)::text".to_owned()]).join(", ");
    let (select, limit) = match by.is_empty() {
        true => ("SELECT".to_owned(), "LIMIT 1"),
        false => (format!("SELECT DISTINCT ON ({})", listed(&by)), ""),
    };
    let rest = render!("{from}\n ORDER BY {order}\n {limit}", from = chain.from(), order, limit);
    chain.add_judged(&select, chain.extended([]), &[], &rest)
}

pub fn aggregate(chain: &mut Chain, aggregate: &Aggregate) -> Result<()> {
    gather(chain)?;
    let by = find_all(chain, &aggregate.by)?;
    let hierarchies: Vec<_> = aggregate.hierarchies().iter().map(|names| find_all(chain, names)).try_collect()?;
    let mut list = by.iter().map(|column| (column.input(), column.clone())).collect_vec();
    let rolled = hierarchies.iter().flatten().collect_vec();
    list.extend(rolled.iter().map(|column| (column.input(), chain.made(&column.name))));
    if !rolled.is_empty() {
        let left_out = rolled.iter().map(|column| format!("GROUPING({})", column.input())).join(" - ");
        list.push((format!("{} - {left_out}", rolled.len()), chain.made("dw_level")));
    }
    list.extend(aggregate.measures.iter().map(|(name, sql)| (fragment::expression(sql), chain.made(name))));
    let rollups = hierarchies.iter().map(|columns| format!("ROLLUP ({})", listed(columns)));
    group(chain, list, by.iter().map(ChainColumn::input).chain(rollups).join(", "))
}

pub fn pivot(chain: &mut Chain, pivot: &Pivot) -> Result<()> {
    gather(chain)?;
    let by = find_all(chain, &pivot.by)?;
    let (column, value) = (chain.find(&pivot.column)?.input(), chain.find(&pivot.value)?.input());
    let function = ident(&pivot.aggregate.as_deref().unwrap_or("sum").to_lowercase());
    let mut list = by.iter().map(|column| (column.input(), column.clone())).collect_vec();
    for (code, name) in &pivot.into {
        list.push((format!("{function}({value}) FILTER (WHERE {column} = {})", literal(code)), chain.made(name)));
    }
    group(chain, list, listed(&by))
}

fn group(chain: &mut Chain, list: Vec<(String, ChainColumn)>, by: String) -> Result<()> {
    chain.marks.gone = false;
    let by = if by.is_empty() { "()" } else { &by };
    chain.add(list, &format!("{}\n GROUP BY {by}", chain.from()))
}

pub fn running_total(chain: &mut Chain, total: &RunningTotal) -> Result<()> {
    gather(chain)?;
    let by = find_all(chain, &total.by)?;
    let partition = if by.is_empty() { String::new() } else { format!("PARTITION BY {} ", listed(&by)) };
    let order = listed(&find_all(chain, &total.order_by)?);
    let sum = format!("sum({}) OVER ({partition}ORDER BY {order})", chain.find(&total.value)?.input());
    chain.add(chain.extended([(total.output.as_str(), sum)]), &chain.from())
}
