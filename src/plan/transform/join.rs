//! Taking columns from a warehouse table.

use itertools::Itertools;

use super::chain::Chain;
use crate::error::Result;
use crate::model::shape::Column;
use crate::plan::columns::{names, on};
use crate::spec::{Join, JoinType};
use crate::sql::{Predicate, any, fragment, render, wrapped};

pub fn join(chain: &mut Chain, join: &Join) -> Result<()> {
    let shape = &chain.context.joined[&chain.at];
    let theirs = |name: &String| shape.column(name, &chain.field);
    let matched: Vec<_> =
        join.on.iter().map(|(ours, name)| Ok((chain.find(ours)?, theirs(name)?))).collect::<Result<_>>()?;
    let taken: Vec<_> = join.take.iter().map(|(name, new)| Ok((new.as_str(), theirs(name)?))).collect::<Result<_>>()?;
    let picks: Vec<_> = join.pick.iter().map(theirs).try_collect()?;

    let table = shape.name.as_ref().expect("a joined table has a name").sql();
    let keys = names(matched.iter().map(|(_, column)| *column));
    let columns = names(
        matched
            .iter()
            .map(|(_, column)| *column)
            .chain(taken.iter().map(|(_, column)| *column))
            .unique_by(|column| &column.name),
    );
    let filter =
        join.filter.as_ref().map(|filter| format!("WHERE {}", fragment::expression(filter))).unwrap_or_default();
    let relation = match (&picks[..], &join.filter) {
        ([], None) => table,
        ([], _) => render!("(SELECT {columns}\n   FROM {table}\n  {filter})", columns, table, filter),
        _ => {
            let highest = picks.iter().map(|column| format!("{} DESC NULLS LAST", column.sql()));
            // A tie falls the same way in every run.
            let ties = taken.iter().map(|(_, column)| column.comparable(&column.sql()));
            render!(
                "
                (SELECT DISTINCT ON ({keys}) {columns}
                   FROM {table}
                  {filter}
                  ORDER BY {order})",
                keys,
                columns,
                table,
                filter,
                order = wrapped([keys.clone()].into_iter().chain(highest).chain(ties)),
            )
        }
    };

    let inner = join.kind == JoinType::Inner && !chain.keeps_every_row();
    let exempt = chain.is_exempt();
    let is_found = format!("{} IS NOT NULL", Column::of(matched[0].1, "joined"));
    let rest = render!(
        "
        {from}
          {kind} {relation} AS joined
           {on}
         {kept}",
        from = chain.from(),
        kind = if inner && !exempt.can_hold() { "JOIN" } else { "LEFT JOIN" },
        relation,
        on = on(Predicate::all(matched.iter().map(|(ours, theirs)| format!(
            "{} = {}",
            theirs.of("joined"),
            ours.input()
        )))),
        kept = any![!inner || !exempt.can_hold(), is_found, &exempt].clause(),
    );
    chain.add(chain.extended(taken.iter().map(|(name, column)| (*name, column.of("joined")))), &rest)
}
