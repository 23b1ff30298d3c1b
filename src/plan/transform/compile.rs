//! Adding a job's steps to a chain.

use super::chain::Chain;
use super::{fields, groups, join, lookup, own_sql};
use crate::error::Result;
use crate::spec::Step;

/// Adds those of the job's first `count` steps that the rows have yet to go through.
pub fn steps(mut chain: Chain, count: usize) -> Result<Chain> {
    let job = chain.job;
    for (at, step) in job.transform.iter().enumerate().take(count).skip(chain.at) {
        chain.enter(at, step);
        chain.note_groupings(step)?;
        match step {
            Step::Derive(columns) => fields::derive(&mut chain, columns),
            Step::Filter(condition) => fields::filter(&mut chain, condition),
            Step::Select(columns) => fields::select(&mut chain, columns),
            Step::Rename(names) => fields::rename(&mut chain, names),
            Step::Defaults(values) => fields::defaults(&mut chain, values),
            Step::Bucket(bucket) => fields::bucket(&mut chain, bucket),
            Step::Join(join) => join::join(&mut chain, join),
            Step::Latest(latest) => groups::latest(&mut chain, latest),
            Step::Aggregate(aggregate) => groups::aggregate(&mut chain, aggregate),
            Step::Pivot(pivot) => groups::pivot(&mut chain, pivot),
            Step::RunningTotal(total) => groups::running_total(&mut chain, total),
            Step::Lookup(lookup) => lookup::lookup(&mut chain, lookup),
            Step::Sql(sql) => own_sql::query(&mut chain, sql),
        }?;
        chain.at += 1;
    }
    Ok(chain)
}
