//! What a slice may hold, and when jobs can share a table.

use itertools::Itertools;

use super::require::{new_name, require};
use super::target::{Bookkeeping, History, Target};
use crate::error::Result;

const FIELD: &str = "target.slice";

impl Target {
    pub(super) fn validate_slice(&self) -> Result<()> {
        require(self.slice.identity().len() == self.slice.constants().count(), FIELD, "names a column twice")?;
        let roles = self.key.iter().chain(self.track.iter().flatten()).chain(&self.overwrite).chain(&self.fixed);
        let books = Bookkeeping::ALL.into_iter().filter_map(|book| self.name_of(book));
        let members = self.unknown_member.iter().flat_map(|member| member.keys());
        for other in roles.chain(members).cloned().chain(books) {
            let twice = format!("`{other}` is in the rows and in the key already, so can have no other role");
            require(self.slice.get(&other).is_none(), FIELD, twice)?;
        }
        for (name, value) in &self.slice.0 {
            let field = format!("{FIELD}.{name}");
            new_name(name, &field)?;
            require(!name.starts_with("dw_"), &field, "may not start with `dw_`")?;
            let is_plain =
                value.as_str().is_some_and(|text| !text.contains('\0')) || value.is_i64() || value.is_boolean();
            require(is_plain, &field, "must be text, a whole number, true or false")?;
        }
        Ok(())
    }

    /// Refuses to share the table with `other`, the target of the job `name`, unless each keeps to rows of its own.
    pub(super) fn validate_beside(&self, name: &str, other: &Self) -> Result<()> {
        let taken = format!("job `{name}` already loads {}", other.table);
        if self.slice.is_empty() || other.slice.is_empty() {
            let sharing = "Jobs share a table only if each has a `target.slice`.";
            return require(false, "target.table", taken).map_err(|error| error.hint(sharing));
        }
        require(self.slice.identity() != other.slice.identity(), FIELD, format!("{taken} with the same slice"))?;
        let other_columns = format!("{taken} with the slice {}, which has other columns or types", other.slice);
        require(self.slice.columns() == other.slice.columns(), FIELD, other_columns)?;
        let key = |of: &Self| of.key.iter().map(|name| name.to_lowercase()).sorted().collect_vec();
        let is_named_alike = |book: &Bookkeeping| {
            // The column of a flag is set by the jobs that need it.
            let is_optional = matches!(book, Bookkeeping::Deleted | Bookkeeping::Inferred)
                && !(self.names.contains_key(book) || other.names.contains_key(book));
            is_optional || self.name_of(*book) == other.name_of(*book)
        };
        let shared = [
            ("table", self.table == other.table),
            ("strategy", self.strategy == other.strategy),
            ("key", key(self) == key(other)),
            ("history", History::ALL.iter().all(|kind| self.keeps(*kind) == other.keeps(*kind))),
            ("names", Bookkeeping::ALL.iter().all(is_named_alike)),
            ("open_end", self.open_end() == other.open_end()),
            ("key_step", self.key_step == other.key_step),
            ("unknown_member", self.unknown_member == other.unknown_member),
            ("partition", self.partition == other.partition),
            ("distribute_by", self.distribute_by == other.distribute_by),
        ];
        shared.into_iter().try_for_each(|(field, agrees)| {
            require(agrees, &format!("target.{field}"), format!("{taken}, with another `{field}`")).map_err(|error| {
                error.hint("Give all of a table's jobs the same. `siltline apply` edits them together.")
            })
        })
    }
}
