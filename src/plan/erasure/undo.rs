//! Taking erased values out of the rows that are kept for a revert. The other rows of a pack stay as they are.

use itertools::Itertools;

use super::purge::{Among, Purge, constant};
use crate::model::recipe::Recipe;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::names;
use crate::plan::workspace::Workspace;
use crate::sql::{all, render, wrapped};

/// `runs` are those of the target that can still be reverted, by their ids, oldest first.
pub fn purge(purge: &Purge, runs: &[(i64, Recipe)]) -> Vec<Action> {
    let (table, hits) = (&purge.table, format!("dw_undone_{}", purge.number));
    let fits = |recipe: &Recipe| {
        let is_same_key = recipe.key.iter().sorted().eq(table.key_names().into_iter().sorted());
        recipe.columns == Recipe::definitions(&table.shape) && is_same_key && !purge.changes_key()
    };
    // No revert gets past a run whose rows no longer fit the table.
    let first = runs.iter().rposition(|(_, recipe)| !fits(recipe)).map_or(0, |last| last + 1);
    let mut actions = drop_unusable(table.id, first.checked_sub(1).map(|last| runs[last].0));

    let alike = runs[first..].iter().into_group_map_by(|(_, recipe)| (&recipe.kept, &recipe.key));
    let packs =
        alike.into_iter().sorted_by_key(|(layout, _)| *layout).enumerate().map(|(at, ((kept, key), runs))| Packs {
            purge,
            kept,
            key,
            runs: runs.iter().map(|(run_id, _)| run_id).join(", "),
            image: format!("image_{}_{at}", purge.number),
        });
    let (mut direct, mut by_key) = (Vec::new(), Vec::new());
    for packs in packs {
        direct.extend(packs.define());
        match packs.find(&purge.among, &hits) {
            Some(found) => direct.extend([found, packs.note_rows(&hits)].into_iter().chain(packs.note_keys(&hits))),
            None => by_key.extend(purge.keys().and_then(|keys| packs.find(&keys, &hits))),
        }
    }
    if direct.is_empty() {
        return actions;
    }
    let columns =
        ["run_id bigint", "id bigint", "place bigint", "key text", "image text", "rest text"].map(str::to_owned);
    let purpose = "The kept rows that are meant, each with what is left of it.";
    actions.extend(Workspace::Session.create(&format!("undone_{}", purge.number), purpose, columns));
    actions.extend(direct.into_iter().chain(by_key).chain([repack(&hits)]));
    actions.extend(drop_noted_keys(purge));
    actions
}

pub fn drop_unusable(target_id: i64, up_to: Option<i64>) -> Vec<Action> {
    let runs = up_to.map(|run_id| {
        let sql = format!("DELETE FROM siltline.undo WHERE target_id = {target_id} AND run_id <= {run_id}");
        Action::define("drop_undo", "Forget the runs whose rows no longer fit the table.", sql)
    });
    let sql = render!(
        "
        DELETE FROM siltline.undo_rows
         WHERE target_id = {target_id}
           AND run_id NOT IN (SELECT run_id FROM siltline.undo WHERE target_id = {target_id})",
        target_id,
    );
    runs.into_iter().chain([Action::define("drop_undo", "Drop the rows that no revert can use.", sql)]).collect()
}

/// The packs of some runs that kept the same columns.
struct Packs<'a> {
    purge: &'a Purge,
    kept: &'a [String],
    key: &'a [String],
    runs: String,
    /// The stem of a type with a field of text for each kept column.
    image: String,
}

impl Packs<'_> {
    fn define(&self) -> Vec<Action> {
        let fields = (1..=self.kept.len()).map(|place| format!("field_{place} text"));
        Workspace::Session.create(&self.image, "The type of a kept row.", fields)
    }

    fn value(&self, column: &Column) -> Option<String> {
        let place = |names: &[String]| names.iter().position(|name| *name == column.name).map(|at| at + 1);
        let in_key = place(self.key).map(|place| format!("(kept.key::text[])[{place}]"));
        let text = in_key.or_else(|| Some(format!("(kept.image::dw_{}).field_{}", self.image, place(self.kept)?)))?;
        Some(format!("{text}::{}", column.ty))
    }

    /// `None` if the packs lack a column of `among`.
    fn find(&self, among: &Among, hits: &str) -> Option<Action> {
        let field = |(place, name): (usize, &String)| match self.purge.blanked(name) {
            Some((_, value)) => constant(value.as_ref()),
            None => format!("field_{place}"),
        };
        let fields = wrapped((1..).zip(self.kept).map(field));
        let left =
            render!("(SELECT ROW({fields})::text\n   FROM CAST(kept.image AS dw_{image}))", fields, image = self.image);
        let sql = render!(
            "
            INSERT INTO {hits}
            SELECT * FROM (SELECT pack.run_id, pack.id, kept.place, kept.key, kept.image,
                                  {left} AS rest
                             FROM siltline.undo_rows AS pack, unnest(keys, images) WITH ORDINALITY AS kept (key, image, place)
                            {filter}) AS found",
            hits,
            left = if self.purge.blanks.is_some() { &left } else { "NULL::text" },
            filter = all![format!("pack.run_id IN ({})", self.runs), among.holds(|column| self.value(column))?].clause(),
        );
        let has_values = self.purge.blanks.is_none() || self.kept.iter().any(|name| self.purge.blanked(name).is_some());
        let purpose = "Find them among the rows that are kept for a revert.";
        Some(if has_values {
            Action::new("find_undo", purpose, sql)
        } else {
            Action::define("find_undo", purpose, sql)
        })
    }

    /// A dependant may have taken from a row as it was then.
    fn note_rows(&self, hits: &str) -> Action {
        let known = self.purge.table.shape.columns.iter().filter_map(|column| Some((column, self.value(column)?)));
        let (columns, values): (Vec<_>, Vec<_>) = known.unzip();
        let sql = render!(
            "
            INSERT INTO {rows} ({columns})
            SELECT {values}
              FROM {hits} AS kept
             WHERE run_id IN ({runs})",
            rows = self.purge.rows(),
            columns = names(columns),
            values = wrapped(values),
            hits,
            runs = self.runs,
        );
        Action::define("note_rows", "Note what they were.", sql)
    }

    /// Other runs may have kept the same rows without the columns to know them by.
    fn note_keys(&self, hits: &str) -> Option<Action> {
        let keys = self.purge.keys().filter(|_| !self.purge.is_by_key())?;
        let sql = render!(
            "INSERT INTO {keys} ({columns})\nSELECT DISTINCT {values}\n  FROM {hits} AS kept\n WHERE run_id IN ({runs})",
            keys = keys.rows,
            columns = names(&keys.ours),
            values = wrapped(keys.ours.iter().filter_map(|column| self.value(column))),
            hits,
            runs = self.runs,
        );
        Some(Action::define("note_keys", "Note their keys.", sql))
    }
}

/// A full join is never a nested loop, which the planner would pick for what it takes to be a short array.
fn repack(hits: &str) -> Action {
    let sql = render!(
        "
        UPDATE siltline.undo_rows AS pack
           SET (keys, images) = (
                   SELECT array_agg(kept.key), array_agg(coalesce(hit.rest, kept.image))
                     FROM unnest(keys, images) WITH ORDINALITY AS kept (key, image, place)
                     FULL JOIN (SELECT * FROM {hits} WHERE (run_id, id) = (pack.run_id, pack.id)) AS hit USING (place)
                    WHERE hit.id IS NULL OR hit.rest IS NOT NULL)
         WHERE (run_id, id) IN (SELECT run_id, id FROM {hits})",
        hits,
    );
    Action::define("erase_undo", "Pack what is left.", sql)
}

fn drop_noted_keys(purge: &Purge) -> Option<Action> {
    let holds = purge.keys().filter(|_| purge.blanks.is_none())?.holds_key(&purge.table.key, "key")?;
    let filter = all![format!("target_id = {}", purge.table.id), "key IS NOT NULL", holds].clause();
    let sql = render!("DELETE FROM siltline.undo_rows\n {filter}", filter);
    Some(Action::new("erase_undo", "And the keys that runs have noted.", sql))
}
