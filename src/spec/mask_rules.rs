//! What a masked column cannot be used for.

use super::extract::MethodName;
use super::job::Job;
use super::require::require;
use crate::error::Result;
use crate::sql::fragment;

impl Job {
    /// Refuses the uses that need the clear values of the source's column `name`.
    pub fn validate_mask(&self, name: &str) -> Result<()> {
        let is_it = |given: Option<&String>| given.is_some_and(|given| given.to_lowercase() == name.to_lowercase());
        let unordered = format!("`{name}` is masked, and hashes have no order");
        require(!is_it(self.extract.column.as_ref()), "extract.column", &unordered)?;
        // A step may give the name to another column.
        let target = Some(&self.target).filter(|_| self.transform.is_empty());
        require(!is_it(target.and_then(|target| target.effective.as_ref())), "target.effective", &unordered)?;
        let partition = target.and_then(|target| target.partition.as_ref());
        require(!is_it(partition.map(|partition| &partition.column)), "target.partition", &unordered)?;
        require(
            !is_it(self.source.file_column.as_ref()),
            "source.mask",
            format!("`{name}` holds the files' names, which the ledger keeps as they are"),
        )?;
        let is_judged_here = self.source.files.is_some() || self.extract.method == MethodName::Replication;
        require(
            !(is_judged_here && self.source.deleted_when.as_ref().is_some_and(|sql| fragment::mentions(sql, name))),
            "source.deleted_when",
            format!("for files and `replication` the warehouse works it out, and sees `{name}` only masked"),
        )
    }
}
