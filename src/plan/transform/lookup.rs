//! The step `lookup`.

use itertools::Itertools;

use super::chain::{Chain, Failure};
use super::finder::Finder;
use crate::error::{Code, Error, Result};
use crate::spec::{Lookup, Missing};
use crate::sql::all;
use crate::sql::render;

pub fn lookup(chain: &mut Chain, lookup: &Lookup) -> Result<()> {
    let dimension = &chain.context.dimensions[&chain.at];
    let table = &dimension.table;
    let theirs = |name: &String| table.shape.column(name, &chain.field);
    let ours = |ours: &String, theirs: &String| {
        chain.find(ours).map_err(|error| match table.spec.slice.get(theirs) {
            Some(_) => error.hint(format!(
                "`{theirs}` tells the slices of {} apart, so `match` needs a column for it.",
                table.name
            )),
            None => error,
        })
    };
    let matched: Vec<_> =
        lookup.on.iter().map(|(own, name)| Ok((ours(own, name)?, theirs(name)?))).collect::<Result<_>>()?;
    if matched.len() != table.key.len() || !table.key.iter().all(|key| matched.iter().any(|(_, column)| *column == key))
    {
        let wanted = format!("`match` must name exactly the key of `{}`: {}", lookup.job, table.key_names().join(", "));
        return Err(Error::invalid_job(&chain.field, wanted));
    }
    let taken: Vec<_> =
        lookup.take.iter().map(|(name, new)| Ok((new.as_str(), theirs(name)?))).collect::<Result<_>>()?;
    let at = lookup.at.as_ref().map(|name| chain.find(name)).transpose()?.filter(|_| table.is_versioned());
    let finder = Finder {
        lookup,
        dimension,
        matched: matched.iter().map(|(ours, theirs)| (ours.input(), *theirs)).collect(),
        at: at.map(|at| at.input()),
        taken: taken.iter().map(|(_, column)| *column).collect(),
        imagines: lookup.missing == Some(Missing::Infer) && chain.run().is_some() && chain.writing_run().is_none(),
    };
    if let Some(run) = chain.writing_run().filter(|_| finder.infers()) {
        chain.write_down(&format!("before_step_{}", chain.at));
        chain.actions.push(finder.infer(run, &chain.rows, !chain.is_exempt()));
    }
    let made = [(lookup.output.as_str(), dimension.surrogate())].into_iter().chain(taken);
    let list = chain.extended(made.map(|(name, column)| (name, finder.value(column))));

    let mut verdicts = Vec::new();
    if finder.missing() != Missing::Unknown && chain.run().is_some() {
        let verdict = lookup.verdict();
        let is_missing = all![finder.is_missing(), !finder.is_erased()];
        verdicts.push((if finder.infers() { finder.has_null() } else { is_missing }, verdict.clone()));
        chain.may_reject |= finder.missing() == Missing::Reject;
        if finder.missing() == Missing::Fail {
            let error = Error::new(Code::LookupMissing, format!("a key is not in {}", table.name))
                .at(&chain.field)
                .hint(format!(
                    "Run `{}` first, or set the lookup's `missing` to `unknown`, `reject` or `infer`.",
                    lookup.job
                ));
            let culprits = matched.into_iter().map(|(ours, _)| ours.lineage).collect_vec();
            chain.failures.push(Failure { verdict, error, culprits });
        }
    }
    let few = chain.run().is_some_and(|run| !run.batch.complete).then(|| chain.rows.clone());
    let joins = finder.joins(few.as_deref(), |subquery| chain.share(subquery));
    let rest = render!("{from}\n  {joins}", from = chain.from(), joins);
    chain.add_judged("SELECT", list, &verdicts, &rest)
}
