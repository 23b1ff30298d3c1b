//! The columns of a batch: those of its files, in the order and the types that earlier ones have set.

use itertools::Itertools;

use super::folder::{Folder, Listed};
use super::format::{self, Expectation};
use super::limits;
use super::opened::with_file;
use crate::error::{Error, Result};
use crate::model::files::FileColumn;
use crate::model::shape::{Column, Kind, Shape};
use crate::spec::{FileKind, FileType, Job, folded_name};

pub fn expectation(job: &Job, known: &[FileColumn]) -> Expectation {
    let (source, target) = (&job.source, &job.target);
    let in_order = source.columns.iter().flatten().map(|name| folded_name(name));
    let in_order =
        in_order.filter(|name| Some(name) != source.file_column.as_deref().map(folded_name).as_ref()).collect_vec();
    let named = target.key.iter().chain(source.types.keys()).chain(&target.effective).chain(&job.extract.regroup);
    Expectation {
        format: source.format.clone(),
        named: named.map(|name| folded_name(name)).chain(in_order.clone()).collect(),
        needed: target
            .key
            .iter()
            .filter(|_| job.transform.is_empty())
            .chain(source.types.keys())
            .map(|name| folded_name(name))
            .collect(),
        known: known.iter().map(|column| column.name.clone()).collect(),
        in_order,
        excluded: source.exclude.iter().map(|name| folded_name(name)).collect(),
    }
}

/// `known`, once `files` have been seen. It blocks.
pub fn learn(folder: &dyn Folder, files: &[Listed], job: &Job, known: &[FileColumn]) -> Result<Vec<FileColumn>> {
    let (expected, typed) = (expectation(job, known), job.source.file_types()?);
    let mut columns = known.iter().map(|column| FileColumn { is_absent: true, ..column.clone() }).collect_vec();
    for file in files {
        let mut found = with_file(folder, file, |opened| format::columns(opened, &expected))?;
        // A key that no line has is NULL in all of them.
        if format::kind(&file.name, &expected.format)? == FileKind::Jsonl {
            let present = known.iter().filter(|column| !column.is_absent).map(|column| &column.name);
            found.extend(present.chain(typed.iter().map(|(name, _)| name)).map(|name| (name.clone(), None)));
        }
        for (name, ty) in found {
            match columns.iter_mut().find(|column| column.name == name) {
                Some(column) => {
                    (column.ty, column.is_absent) = (column.ty.into_iter().chain(ty).reduce(FileType::joined), false)
                }
                None => columns.push(FileColumn { name, ty, is_absent: false }),
            }
        }
        if columns.len() > 2 * limits::COLUMNS {
            return Err(limits::too_wide());
        }
    }
    // The target has it as text from now on.
    columns.iter_mut().for_each(|column| column.ty = column.ty.or(Some(FileType::Text)));
    Ok(columns)
}

/// Each column that the job can read, with the type that it reads it as.
pub fn typed(job: &Job, known: &[FileColumn]) -> Result<Vec<(String, FileType)>> {
    let stated = job.source.file_types()?;
    let ty =
        |column: &FileColumn| stated.iter().find(|(name, _)| *name == column.name).map(|(_, ty)| *ty).or(column.ty);
    let present = known.iter().filter(|column| !column.is_absent);
    let mut columns = present.map(|column| (column.name.clone(), ty(column).unwrap_or(FileType::Text))).collect_vec();
    if let Some(name) = job.source.file_column.as_deref().map(folded_name) {
        if columns.iter().any(|(own, _)| *own == name) {
            return Err(Error::invalid_job(
                "source.file_column",
                format!("the files have a column `{name}` of their own"),
            ));
        }
        columns.push((name, FileType::Text));
    }
    Ok(columns)
}

pub fn shape(columns: &[(String, FileType)]) -> Shape {
    let columns = columns.iter().map(|(name, ty)| Column::new(name, ty.column_type())).collect();
    Shape { kind: Kind::File, server: "files".to_owned(), ..Shape::of_query(columns) }
}
