//! What a run says of the surrogate keys that its target holds, and the index by which it finds their rows.

use itertools::Itertools;

use super::flow::Flow;
use super::pointer::Pointer;
use crate::error::{Code, Error, Result};
use crate::model::shape::Column;
use crate::model::task::Mode;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::columns::names;
use crate::plan::load::Load;
use crate::plan::run::Members;
use crate::spec::{Missing, Strategy};
use crate::sql::{Predicate, all, literal, render};

/// Counts those of `rows`, called `changes`, that meet `condition` and have got an unknown member.
pub fn count_unknown(load: &Load, rows: &str, condition: &Predicate) -> Vec<Action> {
    let count = |pointer: &Pointer| {
        let key = &pointer.key.filter(|_| pointer.dimension.missing(pointer.lookup) == Missing::Unknown)?.column;
        let filter = all![format!("{} = '-1'", key.of("changes")), condition].clause();
        let sql = render!("SELECT count(*)\n  FROM {rows} AS changes\n {filter}", rows, filter);
        let fault = format!("got the unknown member of {} in `{}`", pointer.dimension.table.name, key.name);
        let action = Action::new("count_unknown", "Count the rows that have no member.", sql);
        Some(action.with(Effect::Warn { noun: "row", fault }))
    };
    load.pointers.iter().filter_map(count).collect()
}

/// Once all else is done: finds keys that no member has. No lookup could mend those, or the run would have.
pub fn find_dangling(load: &Load) -> Vec<Action> {
    let (table, request) = (load.table, load.run.request);
    let find = |pointer: &Pointer, is_past: bool| {
        let (key, dimension) = (&pointer.key?.column, pointer.dimension);
        let surrogate = dimension.surrogate();
        let is_thorough = load.run.members.get(&pointer.at) == Some(&Members::All)
            || request.mode != Mode::Load
            || (load.run.batch.complete && !load.design.job.extract.reads_whole());
        let is_live = table.is_live("target");
        let wanted = if is_past {
            all![table.is_versioned(), table.is_member("target"), is_live.is_not_true()]
        } else {
            is_live
        };
        let rows =
            (is_thorough && wanted.can_hold()).then(|| format!("{} AS target {}", table.sql, wanted.clause()))?;
        // A set operation, since Citus joins a distributed table by its own column only.
        let dangling = render!(
            "SELECT DISTINCT {key} FROM {rows}\nEXCEPT\nSELECT {theirs} FROM {dimension}",
            key = surrogate.ty.cast(&key.of("target"), &key.ty),
            rows,
            theirs = surrogate.sql(),
            dimension = dimension.table.whole,
        );
        let select = |values: String| {
            render!("SELECT {values}\n  FROM ({dangling}) AS dangling (key)\n WHERE key IS NOT NULL", values, dangling)
        };
        let (purpose, shown) = ("Look for keys that point at nothing.", literal(&format!("{} = ", key.name)));
        let fault = format!("in `{}` that {} does not have", key.name, dimension.table.name);
        // Such a key is all that is left of what was true, and a revert may bring its member back.
        if is_past {
            let warning = Effect::Warn { noun: "key", fault: format!("{fault} can be found in past versions") };
            let is_wanted = request.writes() || request.mode == Mode::Verify;
            return is_wanted.then(|| Action::new("check_past_keys", purpose, select("count(*)".into())).with(warning));
        }
        if request.mode == Mode::Verify {
            let error = Error::new(Code::Drift, format!("{} holds keys {fault}", table.name))
                .hint("Bring their members back, or give the dimension an `unknown_member`.");
            let sql = format!("{}\n LIMIT {SHOWN_KEYS}", select(format!("{shown} || key")));
            return Some(Action::refuse("check_keys", purpose, sql, error));
        }
        let warning = Effect::Warn { noun: "key", fault: format!("{fault} could not be re-pointed") };
        request.writes().then(|| Action::new("check_keys", purpose, select("count(*)".into())).with(warning))
    };
    let pointers = load.pointers.iter().filter(|_| load.design.target_rows > 0);
    pointers.cartesian_product([false, true]).filter_map(|(pointer, is_past)| find(pointer, is_past)).collect()
}

/// The columns of the target's key that follow from a table which has changed, and that no re-pointing sees to.
pub fn unfollowed<'a>(load: &Load<'a>) -> Result<Vec<&'a Column>> {
    if load.run.members.is_empty() || load.table.spec.strategy != Strategy::Append {
        return Ok(Vec::new());
    }
    let flow = Flow::of(load.design)?;
    let is_followed = |at: &usize| load.pointers.iter().any(|pointer| pointer.at == *at && pointer.suffices);
    let steps = load.run.members.keys().filter(|at| !is_followed(at));
    Ok(steps.flat_map(|at| flow.keyed_by(*at)).unique_by(|column| &column.name).collect())
}

/// Those that the target lacks.
pub fn indexes(load: &Load) -> Vec<Action> {
    let table = &load.design.fit.table;
    let key = table.slice_columns().chain(&table.key).map(|column| column.name.clone()).collect_vec();
    let listed = table.spec.indexes.iter().filter(|index| index.filter.is_none()).map(|index| &index.columns);
    let existing = table.shape.indexes.iter().map(|index| &index.columns);
    let indexes = existing.chain(listed).chain((!load.design.fit.exists).then_some(&key)).collect_vec();
    let is_served = |columns: &Vec<&Column>| {
        let is_matched = |name: &String| columns.iter().any(|column| column.name == *name);
        let is_constant = |name: &&String| table.slice_columns().any(|column| column.name == **name);
        indexes.iter().any(|index| {
            let varying = index.iter().skip_while(is_constant);
            varying.take(columns.len()).filter(|name| is_matched(name)).count() == columns.len()
        })
    };
    let owns = load.pointers.iter().filter(|pointer| !pointer.written.is_empty()).flat_map(|pointer| &pointer.own);
    let matched = owns.map(|own| own.matched.iter().map(|(field, _)| &field.column).collect_vec());
    let index = |columns: String| {
        let purpose = "Index what a lookup matches, to find a changed member's rows by.";
        Action::new("index_members", purpose, format!("CREATE INDEX ON {} ({columns})", table.whole)).with(Effect::Aid)
    };
    matched.filter(|columns| !is_served(columns)).map(names).unique().map(index).collect()
}
