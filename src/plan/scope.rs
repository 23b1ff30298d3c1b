//! Which of the target's rows a read speaks for.

use super::Load;
use super::columns::{any_null, equal};
use crate::error::{Error, Result};
use crate::model::batch::Scope;
use crate::model::shape::Column;
use crate::sql::{Axis, ColumnType, all_of, literal, render};

/// Whether storing a time as `target` could move it into another window.
fn is_coarser(target: &ColumnType, source: &ColumnType) -> bool {
    let digits = |ty: &ColumnType| match ty.axis() {
        Some(Axis::Instant | Axis::LocalTime) => ty.modifiers().first().copied().unwrap_or(6),
        Some(Axis::Date) => -1,
        _ => -2,
    };
    digits(target) < digits(source)
}

impl Load<'_> {
    /// Conditions on `target`, of which at most one holds of any row. An `OR` of them could use no index.
    /// A scope of keys is left to the join with `looked`.
    pub(super) fn scope(&self) -> Result<Vec<String>> {
        let groups = self.incoming.groups.as_deref().unwrap_or_default();
        let in_groups =
            |same: String| render!("EXISTS (SELECT FROM {groups} AS groups\n         WHERE {same})", groups, same);
        Ok(match &self.run.batch.scope {
            Scope::Everything | Scope::Keys => vec!["true".to_owned()],
            Scope::Groups(names) => {
                let columns = names.iter().map(|name| self.design.copy_of(name, "extract.regroup").cloned());
                let columns: Vec<Column> = columns.collect::<Result<_>>()?;
                // Arrays take NULL for equal to NULL, and can still be hashed.
                let alike = columns
                    .iter()
                    .map(|column| format!("ARRAY[{}] = ARRAY[{}]", column.of("groups"), column.of("target")));
                let with_null = [
                    render!(
                        "EXISTS (SELECT FROM {groups} AS groups WHERE {null})",
                        groups,
                        null = any_null(&columns, "groups")
                    ),
                    any_null(&columns, "target"),
                    in_groups(all_of(alike)),
                ];
                vec![in_groups(equal(&columns, "groups", "target")), all_of(with_null)]
            }
            Scope::Range { column, from, to, revisits } => {
                let (read, column) = (
                    self.design.source.column(column, "extract.column")?,
                    self.design.copy_of(column, "extract.column")?,
                );
                if is_coarser(&column.ty, &read.ty) {
                    let coarser = format!(
                        "the target holds `{}` as {}, which cannot tell a window's rows",
                        column.name, column.ty
                    );
                    return Err(Error::invalid_job("extract.column", coarser)
                        .hint(format!("Alter that column to {}.", read.ty)));
                }
                let value = column.of("target");
                let bound = |text: &str| match column.ty.axis() == read.ty.axis() {
                    true => literal(text),
                    false => format!("{}::{}::{}", literal(text), read.ty, column.ty),
                };
                let bounds = from.iter().map(|from| format!("{value} >= {}", bound(from)));
                let within = all_of(bounds.chain([format!("{value} < {}", bound(to))]));
                let revisited = all_of([
                    render!("NOT ({within})", within),
                    in_groups(equal(std::slice::from_ref(column), "groups", "target")),
                ]);
                if *revisits { vec![within, revisited] } else { vec![within] }
            }
        })
    }

    /// That the key of the row `alias` has no row that is true now and set aside.
    pub(super) fn is_not_held(&self, alias: &str) -> Option<String> {
        let is_now = self.incoming.marks.sequence.then(|| "held.dw_sequence IS NULL".to_owned());
        let same = all_of([equal(&self.table.key, "held", alias)].into_iter().chain(is_now));
        self.incoming
            .held
            .as_ref()
            .map(|held| render!("NOT EXISTS (SELECT FROM {held} AS held\n             WHERE {same})", held, same))
    }
}
