//! Taking erased values out of rejected rows, and out of the units that are to be read again for them.

use itertools::Itertools;

use super::purge::{Purge, read};
use crate::plan::action::Action;
use crate::plan::workspace::temporary;
use crate::sql::{Predicate, all, any, literal, render};

/// `jobs` is a SELECT of the names under which the target has been loaded. A dry run before the first load knows no
/// target.
pub fn purge(purge: &Purge, jobs: &str) -> Vec<Action> {
    let (table, among) = (&purge.table, &purge.among);
    let field = |name: &str| format!("fields -> {}", literal(name));
    let by_key = purge.keys().and_then(|keys| keys.holds_key(&table.key, "key"));
    let by_content = among.holds(|column| Some(read(&format!("({} #>> '{{}}')", field(&column.name)), column)));
    // A row may have been rejected before a step made the columns that would tell.
    let lacks_one = Predicate::any(among.ours.iter().map(|column| format!("{} IS NULL", field(&column.name))));
    let has_no_key = any![!purge.is_by_key(), "key IS NULL", format!("cardinality(key) <> {}", table.key.len())];
    let query = render!(
        r"
        SELECT id, fields, ({is_meant}) IS TRUE AS is_certain
          FROM siltline.rejects,
               -- No operator can read past such an escape.
               LATERAL (SELECT CASE WHEN content::text !~ '\\u(0000|[dD][89a-fA-F])' THEN content ELSE '{none}' END) AS own (fields)
         WHERE (target_id = {target_id} AND target_id <> 0
                OR id IN (SELECT reject.id FROM siltline.run_rejects AS reject JOIN siltline.runs ON runs.id = run_id
                           WHERE reject.target_id = 0 AND job IN ({jobs})))
           AND {is_found}",
        is_meant = any![by_key.clone(), by_content.clone()],
        is_found = any![by_key, by_content, all![lacks_one, has_no_key, "fields -> 'captured_at' IS NULL"]].operand(),
        none = "{}",
        target_id = table.id,
        jobs,
    );
    let found = format!("dw_rejected_{}", purge.number);
    let mut actions = temporary(&found[3..], "The rejected rows that are meant, or may be.", &query).to_vec();

    // Any other field may be an erased column under the name that it had at an earlier step.
    let spared =
        table.shape.columns.iter().filter(|column| purge.blanks.is_some() && purge.blanked(&column.name).is_none());
    let sql = render!(
        "
        UPDATE siltline.rejects AS reject
           SET content = (SELECT coalesce(json_object_agg(name, CASE WHEN name = ANY (ARRAY[{spared}]::text[]) THEN value END), '{none}')
                            FROM json_each(found.fields) AS field (name, value)),
               key = CASE WHEN {keeps_key} THEN key END,
               unit = CASE WHEN unit IS NOT NULL THEN jsonb '{none}' END
          FROM {found} AS found
         {filter}",
        spared = spared.map(|column| literal(&column.name)).join(", "),
        none = "{}",
        keeps_key = purge.blanks.is_some() && !purge.changes_key(),
        found,
        filter = all!["found.id = reject.id", purge.blanks.is_none().then_some("NOT found.is_certain")].clause(),
    );
    actions.push(Action::new("erase_rejects", "Take the values out of those.", sql));
    actions.extend(purge.blanks.is_none().then(|| {
        let sql = format!("DELETE FROM siltline.rejects WHERE id IN (SELECT id FROM {found} WHERE is_certain)");
        Action::new("erase_rejects", "Remove those of the erased keys.", sql)
    }));
    actions
}

/// After `purge`, a unit that no reject has any more may be an erased one. The empty unit stands for everything.
pub fn purge_pending(purge: &Purge) -> Action {
    let sql = render!(
        "
        UPDATE siltline.pending
           SET unit = '{none}'
         WHERE target_id = {target_id}
           AND unit <> '{none}'
           AND unit NOT IN (SELECT unit FROM siltline.rejects WHERE target_id = {target_id} AND unit IS NOT NULL)",
        none = "{}",
        target_id = purge.table.id,
    );
    Action::new("erase_pending", "Read everything again, in place of the units that those rows were in.", sql)
}
