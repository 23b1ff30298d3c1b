//! The form's answers, and the job that they describe.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::service::jobs::job_name;
use crate::spec::{Job, MethodName, OnDelete, Period, Step, Strategy};
use crate::sql::TableName;

const NIGHTLY: &str = "0 3 * * *";

/// A form's fields. A name repeats for each ticked box.
pub struct Answers(pub Vec<(String, String)>);

impl Answers {
    pub fn all(&self, field: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == field).map(|(_, value)| value.as_str())
    }

    pub fn one(&self, field: &str) -> &str {
        self.all(field).next().unwrap_or_default()
    }

    pub fn table(&self, field: &str) -> Result<TableName> {
        TableName::try_from(if field == "target" { self.one(field).trim() } else { self.one(field) }.to_owned())
            .map_err(|cause| Error::invalid_job(field, cause))
    }

    /// Adds the answers that describe `job`.
    pub fn propose(&mut self, job: &Job, columns: &[String]) {
        let target = &job.target;
        let mut add = |field: &str, value: String| self.0.push((field.to_owned(), value));
        add("name", job_name(&target.table));
        add("target", target.table.to_string());
        add("strategy", target.strategy.to_string());
        add("method", job.extract.method.to_string());
        add("watermark", job.extract.column.clone().unwrap_or_default());
        add("deletes", "follow".to_owned());
        for column in columns {
            if target.key.iter().any(|key| key == loaded_as(job, column)) {
                add("key", column.clone());
            } else {
                add("track", column.clone());
            }
        }
    }

    /// `suggested` knows what the form does not ask, such as the bookkeeping of a table that exists.
    pub fn job(&self, suggested: &Job, columns: &[String]) -> Result<Value> {
        let (strategy, method) = (self.one("strategy"), self.one("method"));
        let is_suggested = strategy == suggested.target.strategy.to_string();
        let mut job = json!(suggested);
        if !is_suggested {
            job["target"] = json!({"table": suggested.target.table, "strategy": strategy});
        }
        let names = |columns: &[&str]| json!(Vec::from_iter(columns.iter().map(|it| loaded_as(suggested, it))));
        let key: Vec<_> = self.all("key").collect();
        job["target"]["key"] = names(if strategy == Strategy::Replace.to_string() { &[] } else { &key });

        let watermark = Some(self.one("watermark")).filter(|_| method == MethodName::Watermark.to_string());
        job["extract"] = json!({"method": method, "column": watermark.filter(|column| !column.is_empty())});
        if strategy.starts_with("scd") {
            // A row that is only stamped again has not changed.
            let is_compared = |column: &str| !key.contains(&column) && watermark != Some(column);
            let track: Vec<_> = self.all("track").filter(|column| is_compared(column)).collect();
            let usual = columns.iter().filter(|column| is_compared(column));
            if track.is_empty() && usual.clone().next().is_some() {
                return Err(Error::invalid_job("track", "no column is compared, so no change would be found")
                    .hint("Tick a column, or keep new rows only."));
            }
            // Left unsaid, `track` takes in the columns that the source gains later.
            job["target"]["track"] = if usual.eq(&track) { Value::Null } else { names(&track) };
            job["target"]["on_delete"] = match (self.one("deletes"), strategy) {
                // A table that exists may have its own way to end a row.
                ("follow", _) if is_suggested && suggested.target.on_delete != OnDelete::Ignore => {
                    json!(suggested.target.on_delete)
                }
                ("follow", "scd2") => json!("close"),
                ("follow", _) => json!("delete"),
                (other, _) => json!(other),
            };
            if watermark.is_some() {
                job["extract"]["reconcile"] = json!(NIGHTLY);
            }
        }
        job["schedule"] = match self.one("schedule").trim() {
            "" => Value::Null,
            every if Period::try_from(every.to_owned()).is_ok() => json!({"every": every}),
            cron => json!({"cron": cron}),
        };
        Ok(job)
    }
}

fn loaded_as<'a>(job: &'a Job, column: &'a str) -> &'a str {
    let renamed = job.transform.iter().find_map(|step| match step {
        Step::Rename(names) => names.get(column),
        _ => None,
    });
    renamed.map_or(column, String::as_str)
}
