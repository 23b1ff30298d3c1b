//! Which fields go with a source of files.

use itertools::Itertools;

use super::extract::{Each, Method, MethodName};
use super::file_names::{DatePattern, FilePattern};
use super::file_type::FileType;
use super::job::{Job, Source};
use super::require::{new_name, require, warehouse_sql};
use crate::error::{Error, Result};

/// A column's name as files are matched by it, and as the target has it.
pub fn folded_name(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_lowercase()
}

impl Source {
    /// `types`, by folded name.
    pub fn file_types(&self) -> Result<Vec<(String, FileType)>> {
        let typed = |(name, ty): (&String, &String)| {
            let refusal = |fault| {
                Error::invalid_job(format!("source.types.{name}"), fault).hint(
                    "Use text, a number, boolean, date, time, timestamp, timestamptz, uuid, json, jsonb or bytea. \
                     For any other, leave the column text and cast it in a `derive` step.",
                )
            };
            Ok((folded_name(name), ty.parse().map_err(refusal)?))
        };
        self.types.iter().map(typed).collect()
    }
}

impl Job {
    pub(super) fn validate_files(&self, method: Method) -> Result<()> {
        let (source, name) = (&self.source, self.extract.method);
        let Some(files) = &source.files else {
            let fields = [
                ("source.types", !source.types.is_empty()),
                ("source.format", source.format != Default::default()),
                ("source.file_column", source.file_column.is_some()),
                ("extract.settle", self.extract.settle.is_some()),
                ("extract.method", name == MethodName::Files),
            ];
            return fields
                .into_iter()
                .try_for_each(|(field, is_given)| require(!is_given, field, "needs `source.files`"));
        };
        FilePattern::new(files)?;
        let reads_files = matches!(name, MethodName::Full | MethodName::Files);
        require(reads_files, "extract.method", format!("`{name}` cannot read files; use `full` or `files`"))?;
        require(source.filter.is_none(), "source.where", "cannot be applied to files; use a `filter` step")?;
        source.deleted_when.iter().try_for_each(|sql| warehouse_sql(sql, "source.deleted_when"))?;
        source.file_column.iter().try_for_each(|name| new_name(&folded_name(name), "source.file_column"))?;
        if let Some(twice) = source.file_types()?.iter().map(|(name, _)| name).duplicates().next() {
            return Err(Error::invalid_job("source.types", format!("`{twice}` is listed twice")));
        }
        source.format.validate()?;
        let has_names = source.format.header_row != Some(0) || source.columns.is_some();
        require(has_names, "source.format.header_row", "0 needs `source.columns`, which names the columns in order")?;
        let Method::Files(series) = method else { return Ok(()) };
        series.dated_by.map(DatePattern::new).transpose()?;
        let whole = "has no meaning with `each: snapshot`, where a file holds every group";
        require(series.each == Each::Changes || self.extract.regroup.is_empty(), "extract.regroup", whole)
    }
}
