//! Steps that look at one row.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::chain::{Chain, ChainColumn, FENCE};
use crate::error::Result;
use crate::plan::columns::choice;
use crate::spec::{Bucket, Step};
use crate::sql::{self, any, fragment, literal, render};

pub fn derive(chain: &mut Chain, columns: &IndexMap<String, String>) -> Result<()> {
    let list = chain.extended(columns.iter().map(|(name, sql)| (name.as_str(), fragment::expression(sql))));
    chain.add(list, &chain.from())
}

pub fn filter(chain: &mut Chain, condition: &str) -> Result<()> {
    if chain.keeps_every_row() {
        return Ok(());
    }
    // The planner is free to try a later condition first, on rows that this one was written to keep from it.
    let judges = |step: &Step| matches!(step, Step::Filter(_) | Step::Sql(_) | Step::Join(_) | Step::Lookup(_));
    let fence = if chain.job.transform[chain.at + 1..].iter().any(judges) { FENCE } else { "" };
    let kept = any![chain.is_exempt(), fragment::expression(condition)];
    chain.add(chain.extended([]), &render!("{from}\n WHERE {kept}\n{fence}", from = chain.from(), kept, fence))
}

pub fn select(chain: &mut Chain, names: &[String]) -> Result<()> {
    let list = names.iter().map(|name| chain.find(name).map(|column| (column.input(), column))).try_collect()?;
    chain.add(list, &chain.from())
}

pub fn rename(chain: &mut Chain, names: &IndexMap<String, String>) -> Result<()> {
    let mut list = chain.extended([]);
    for (old, new) in names {
        let old = chain.find(old)?;
        for (_, column) in list.iter_mut().filter(|(value, _)| *value == old.input()) {
            *column = ChainColumn { name: new.clone(), ..old.clone() };
        }
    }
    chain.add(list, &chain.from())
}

pub fn defaults(chain: &mut Chain, values: &IndexMap<String, Value>) -> Result<()> {
    let mut filled = Vec::new();
    for (name, value) in values {
        filled.push((name.as_str(), format!("coalesce({}, {})", chain.find(name)?.input(), sql::value(value))));
    }
    chain.add(chain.extended(filled), &chain.from())
}

pub fn bucket(chain: &mut Chain, bucket: &Bucket) -> Result<()> {
    let value = chain.find(&bucket.column)?.input();
    let edges = bucket.edges.iter().map(ToString::to_string).collect_vec();
    let lows = [""].into_iter().chain(edges.iter().map(String::as_str));
    let below = lows.zip(&edges).map(|(low, high)| (format!("{value} < {high}"), literal(&format!("{low}..{high}"))));
    let last = edges.last().map(|low| (format!("{value} >= {low}"), literal(&format!("{low}.."))));
    chain.add(
        chain.extended([(
            bucket.output.as_str(),
            choice(below.chain(last).map(|(within, label)| (within.into(), label)), "NULL"),
        )]),
        &chain.from(),
    )
}
