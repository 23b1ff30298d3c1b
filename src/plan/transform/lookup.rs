//! Finding a dimension's surrogate key.

use itertools::Itertools;

use super::chain::{Chain, ChainColumn, Failure};
use super::context::Dimension;
use crate::error::{Code, Error, Result};
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{equal, on, qualified};
use crate::plan::run::Run;
use crate::plan::target::{Table, Version};
use crate::spec::{Bookkeeping, Lookup, Missing};
use crate::sql::{Axis, Predicate, all, render};

pub fn lookup(chain: &mut Chain, lookup: &Lookup) -> Result<()> {
    let dimension = &chain.context.dimensions[&chain.at];
    let table = &dimension.table;
    let theirs = |name: &String| table.shape.column(name, &chain.field);
    let matched: Vec<_> =
        lookup.on.iter().map(|(ours, name)| Ok((chain.find(ours)?, theirs(name)?))).collect::<Result<_>>()?;
    if matched.len() != table.key.len() || !table.key.iter().all(|key| matched.iter().any(|(_, column)| *column == key))
    {
        let wanted = format!("`match` must name exactly the key of `{}`: {}", lookup.job, table.key_names().join(", "));
        return Err(Error::invalid_job(&chain.field, wanted));
    }
    let taken: Vec<_> =
        lookup.take.iter().map(|(name, new)| Ok((new.as_str(), theirs(name)?))).collect::<Result<_>>()?;
    let at = lookup.at.as_ref().map(|name| chain.find(name)).transpose()?.filter(|_| table.is_versioned());
    let surrogate = table.book(Bookkeeping::Key).expect("a lookup's dimension has a surrogate key");

    let infers = lookup.missing == Some(Missing::Infer);
    if let Some(run) = chain.writing_run().filter(|_| infers) {
        chain.write_down(&format!("before_step_{}", chain.at));
        chain.actions.push(infer(chain, run, table, &matched));
    }
    let fallback = if table.spec.unknown_member.is_some() { Missing::Unknown } else { Missing::Fail };
    let missing = lookup.missing.filter(|_| !infers).unwrap_or(fallback);
    let is_missing = Predicate::from(format!("{} IS NULL", surrogate.of("found")));
    let is_null = Predicate::any(matched.iter().map(|(ours, _)| format!("{} IS NULL", ours.input())));
    let imagines = infers && chain.run().is_some() && chain.writing_run().is_none();
    let value = |column: &Column| match missing {
        // A dry run adds no placeholder, so it makes up a key for each that it would have.
        _ if imagines && column == surrogate => {
            let ours = matched.iter().map(|(ours, _)| ours.input()).join(", ");
            let made_up = format!("hashtext(ROW({ours})::text) & 1073741823 | 1073741824");
            format!("coalesce({}, CASE WHEN {is_null} THEN -1 ELSE {made_up} END)", column.of("found"))
        }
        Missing::Unknown if column == surrogate => format!("coalesce({}, -1)", column.of("found")),
        Missing::Unknown => {
            let unknown = format!("(SELECT {} FROM {} WHERE {} = -1)", column.sql(), table.sql, surrogate.sql());
            format!("CASE WHEN {is_missing} THEN {unknown} ELSE {} END", column.of("found"))
        }
        _ => column.of("found"),
    };
    let list = chain.extended(
        [(lookup.output.as_str(), surrogate)]
            .into_iter()
            .chain(taken.clone())
            .map(|(name, column)| (name, value(column))),
    );

    let mut verdicts = Vec::new();
    if missing != Missing::Unknown && chain.run().is_some() {
        let verdict = format!("lookup_missing:{}", lookup.output);
        verdicts.push((if infers { is_null.clone() } else { is_missing }, verdict.clone()));
        chain.may_reject |= missing == Missing::Reject;
        if missing == Missing::Fail {
            let error = Error::new(Code::LookupMissing, format!("a key is not in {}", table.name))
                .at(&chain.field)
                .hint(format!(
                    "Run `{}` first, or set the lookup's `missing` to `unknown`, `reject` or `infer`.",
                    lookup.job
                ));
            chain.failures.push(Failure {
                verdict,
                error,
                culprits: matched.iter().map(|(ours, _)| ours.lineage.clone()).collect(),
            });
        }
    }

    let columns = [surrogate].into_iter().chain(&table.key).chain(taken.iter().map(|(_, column)| *column));
    let versions =
        versions(chain, dimension, &matched, &columns.unique_by(|column| &column.name).collect_vec(), at.is_some());
    let versions = if at.is_some() { chain.share(versions) } else { versions };
    let same_key = matched.iter().map(|(ours, theirs)| format!("{} = {}", theirs.of("found"), ours.input()));
    let covers = at.iter().flat_map(|at| {
        [
            format!("(found.dw_changed_at <= {}) IS NOT FALSE", at.input()),
            format!("(found.dw_ends_at <= {}) IS NOT TRUE", at.input()),
        ]
    });
    // With no date to go by, only the first version fits.
    let undated = at.iter().map(|at| format!("({} IS NOT NULL OR found.dw_changed_at IS NULL)", at.input()));
    let rest = render!(
        "{from}\n  LEFT JOIN {versions} AS found\n   {on}",
        from = chain.from(),
        versions,
        on = on(Predicate::all(same_key.chain(covers).chain(undated))),
    );
    chain.add_judged("SELECT", list, &verdicts, &rest)
}

/// The rows to choose from. Dated, each stands until the next one starts, and the first from the beginning of time.
fn versions(
    chain: &Chain,
    dimension: &Dimension,
    matched: &[(ChainColumn, &Column)],
    columns: &[&Column],
    dated: bool,
) -> String {
    let table = &dimension.table;
    if !table.is_versioned() {
        return table.sql.clone();
    }
    let (key, order) = (qualified(&table.key, "version"), table.version_order("version"));
    let undeleted = !table.flagged(Bookkeeping::Deleted, "version");
    let wanted = chain.run().is_some_and(|run| !run.batch.complete).then(|| {
        let ours = matched.iter().map(|(ours, _)| ours.input()).join(", ");
        format!(
            "({}) IN (SELECT {ours} FROM {} AS input)",
            qualified(matched.iter().map(|(_, theirs)| *theirs), "version"),
            chain.rows
        )
    });
    let (columns, filter) = (qualified(columns.iter().copied(), "version"), all![undeleted, wanted].clause());
    if !dated {
        return render!(
            "
            (SELECT DISTINCT ON ({key}) {columns}
               FROM {table} AS version
              {filter}
              ORDER BY {key}, {order} DESC)",
            key,
            columns,
            table = table.sql,
            filter,
            order,
        );
    }
    let start = match table.date_type().axis() {
        Some(Axis::Instant) => order.clone(),
        _ => format!("{order}::timestamp AT TIME ZONE {}", dimension.zone.sql()),
    };
    render!(
        "
        (SELECT {columns},
                CASE WHEN row_number() OVER history > 1 THEN {start} END AS dw_changed_at,
                lead({start}) OVER history AS dw_ends_at
           FROM {table} AS version
          {filter}
         WINDOW history AS (PARTITION BY {key} ORDER BY {order}))",
        columns,
        start,
        table = table.sql,
        filter,
        key,
        order,
    )
}

fn infer(chain: &Chain, run: &Run, table: &Table, matched: &[(ChainColumn, &Column)]) -> Action {
    let theirs = || matched.iter().map(|(_, theirs)| *theirs);
    let key = table.next_key(&format!("row_number() OVER (ORDER BY {})", qualified(theirs(), "wanted")));
    let version = Version { inferred: true, ..Version::first(key, run.read_at(), run.id) };
    let values = theirs().map(|column| (column.sql(), column.of("wanted"))).chain(table.stamp(&version)).collect_vec();
    let conditions = matched.iter().map(|(ours, _)| format!("{} IS NOT NULL", ours.input()));
    let rest = render!(
        "
        {from} (SELECT DISTINCT {keys}
                  FROM {rows} AS input
                 {filter}) AS wanted
          LEFT JOIN {table} AS member ON {same_key}
         WHERE {member} IS NULL",
        from = "  FROM",
        keys = matched.iter().map(|(ours, theirs)| format!("{} AS {}", ours.input(), theirs.sql())).join(", "),
        rows = chain.rows,
        filter = all![conditions.collect_vec(), !chain.is_exempt()].clause(),
        table = table.sql,
        member = table.key[0].of("member"),
        same_key = equal(&table.key, "member", "wanted"),
    );
    let purpose = format!("Add a placeholder to {} for each key that it has never had.", table.name);
    Action::new("infer_members", &purpose, table.insert(&values, &rest))
}
