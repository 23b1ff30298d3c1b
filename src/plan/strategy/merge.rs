//! Changing the target's rows by those of `changes`.

use itertools::Itertools;

use super::Values;
use crate::plan::Load;
use crate::plan::action::Action;
use crate::plan::columns::{assignments, equal, filter, on};
use crate::spec::Bookkeeping;
use crate::sql::render;

/// What happens to a matched row. No row may meet the conditions of two clauses of one merge.
pub(super) struct Clause {
    condition: String,
    /// `None` deletes the row.
    set: Option<String>,
}

impl Clause {
    pub(super) fn delete_when(condition: String) -> Self {
        Self { condition, set: None }
    }

    fn in_merge(&self) -> String {
        let when = match self.condition.as_str() {
            "true" => "WHEN MATCHED".to_owned(),
            condition => render!("WHEN MATCHED AND {condition}", condition),
        };
        let then = self.set.as_ref().map_or_else(|| "DELETE".to_owned(), |set| render!("UPDATE SET {set}", set));
        render!("{when} THEN\n     {then}", when, then)
    }

    fn by_itself(&self, table: &str, changes: &str, matched: &[String]) -> String {
        let filter = filter(matched.iter().chain([&self.condition]).cloned());
        match &self.set {
            Some(set) => render!(
                "UPDATE {table} AS target\n   SET {set}\n  FROM {changes} AS changes\n {filter}",
                table,
                set,
                changes,
                filter
            ),
            None => {
                render!("DELETE FROM {table} AS target\n USING {changes} AS changes\n {filter}", table, changes, filter)
            }
        }
    }
}

impl Load<'_> {
    /// An update that also says which run wrote the row. Nothing, if there is nothing to set.
    pub(super) fn update_when(&self, condition: &str, values: Values) -> Option<Clause> {
        let run_id = self.table.set(Bookkeeping::RunId, &self.run.id.to_string());
        let set = assignments(&values.iter().cloned().chain(run_id).collect::<Values>());
        (!values.is_empty()).then(|| Clause { condition: condition.to_owned(), set: Some(set) })
    }

    /// From the rows of `changes` that are `wanted`, into the rows of their keys that meet `condition`.
    pub(super) fn merge(
        &self,
        name: &str,
        purpose: &str,
        wanted: Vec<String>,
        condition: String,
        clauses: Vec<Option<Clause>>,
    ) -> Vec<Action> {
        let (table, changes) = (&self.table.sql, self.changes());
        let (clauses, matched) =
            (clauses.into_iter().flatten().collect_vec(), [equal(&self.table.key, "target", "changes"), condition]);
        if clauses.is_empty() || !self.workspace.merges() {
            let matched = [&matched[..], &wanted].concat();
            return clauses
                .iter()
                .map(|clause| Action::new(name, purpose, clause.by_itself(table, &changes, &matched)))
                .collect();
        }
        let source = match filter(wanted).as_str() {
            "" => changes,
            filter => render!("(SELECT *\n   FROM {changes} AS changes\n  {filter})", changes, filter),
        };
        let sql = render!(
            "
            MERGE INTO {table} AS target
            USING {source} AS changes
              {on}
             {clauses}",
            table,
            source,
            on = on(matched),
            clauses = clauses.iter().map(Clause::in_merge).join("\n"),
        );
        vec![Action::new(name, purpose, sql)]
    }
}
