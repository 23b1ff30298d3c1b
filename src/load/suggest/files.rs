//! A first job for a family of files.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use crate::error::{Error, Result};
use crate::model::shape::{Column, Shape};
use crate::source::files::{Family, Folder, Profile, families, profile};
use crate::spec::{Each, Job, MethodName, OnDelete, Strategy, Target};
use crate::sql::{ColumnType, TableName};

/// `wanted` is a family's name, or a pattern. The shape has its name and its columns' names, for the caller to find
/// the job a target by.
pub async fn job(connection: &str, folder: Arc<dyn Folder>, wanted: &TableName) -> Result<(Job, Shape)> {
    let text = wanted.schema.iter().chain([&wanted.name]).join(".");
    let is_pattern = text.contains(['.', '*', '/']);
    let mut found = families(&*folder, is_pattern.then_some(&*text)).await?;
    let Some(at) = found.iter().position(|family| is_pattern || family.stem == text) else {
        let unknown = Error::invalid_job("source.files", format!("the folder has no files called `{text}`"));
        return Err(unknown.suggest(&text, found.iter().map(|family| &*family.stem)));
    };
    let family = found.swap_remove(at);
    if family.has_doubtful_dates {
        return Err(Error::invalid_job(
            "extract.dated_by",
            format!("the dates in `{}` may have the day or the month first", family.pattern),
        )
        .hint("Write this job by hand, and name the other files to `init`."));
    }
    let Profile { columns, types, key, repeats_keys, is_series } = profile(folder, &family).await?;
    let Family { stem, pattern, dated_by, .. } = family;

    let name = TableName { schema: None, name: stem };
    let outline = json!({
        "source": {"connection": connection, "files": pattern, "types": types},
        "target": Target::new(name.clone(), Strategy::Replace),
    });
    let mut job: Job = serde_json::from_value(outline).expect("the rest is optional");
    let is_whole = repeats_keys || !is_series;
    if let Some(key) = key {
        job.target.key = vec![key];
        job.target.strategy = Strategy::Scd2;
        job.target.on_delete = if is_whole { OnDelete::Close } else { OnDelete::Ignore };
        if is_series {
            job.extract.method = MethodName::Files;
            (job.extract.each, job.extract.dated_by) = (is_whole.then_some(Each::Snapshot), dated_by);
        }
    }
    let columns = columns.into_iter().map(|name| Column::new(name, ColumnType::new("text"))).collect();
    Ok((job, Shape { name: Some(name), ..Shape::of_query(columns) }))
}
