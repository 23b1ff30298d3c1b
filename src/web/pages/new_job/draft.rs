//! The form's answers, and the job that they describe.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::service::jobs::job_name;
use crate::spec::{Extract, Job, MethodName, OnDelete, Period, Step, Strategy};
use crate::sql::TableName;
use crate::web::parts::form::Answers;

const NIGHTLY: &str = "0 3 * * *";

/// The method of a job whose every file is a whole dump.
pub const SNAPSHOTS: &str = "snapshots";

impl Answers {
    pub(super) fn table(&self, field: &str) -> Result<TableName> {
        TableName::try_from(if field == "target" { self.one(field).trim() } else { self.one(field) }.to_owned())
            .map_err(|cause| Error::invalid_job(field, cause))
    }

    /// Adds the answers that describe `job`.
    pub(super) fn propose(&mut self, job: &Job, columns: &[String]) {
        let target = &job.target;
        let mut add = |field: &str, value: String| self.add(field, value);
        add("files", job.source.files.clone().unwrap_or_default());
        add("name", job_name(&target.table));
        add("target", target.table.to_string());
        add("strategy", target.strategy.to_string());
        add("method", job.extract.each.map_or_else(|| job.extract.method.to_string(), |_| SNAPSHOTS.to_owned()));
        add("watermark", job.extract.column.clone().unwrap_or_default());
        let is_blind = job.extract.method == MethodName::Files && job.extract.each.is_none();
        add("deletes", if is_blind { "ignore" } else { "follow" }.to_owned());
        for column in columns {
            add("column", column.clone());
            if target.key.iter().any(|key| key == loaded_as(job, column)) {
                add("key", column.clone());
            } else {
                add("track", column.clone());
            }
        }
    }

    /// `suggested` knows what the form does not ask, such as the bookkeeping of a table that exists.
    pub(super) fn job(&self, suggested: &Job, columns: &[String]) -> Result<Value> {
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
        let Extract { column, timezone, dated_by, .. } = &suggested.extract;
        job["extract"] = match method {
            SNAPSHOTS => json!({"method": "files", "each": "snapshot", "dated_by": dated_by}),
            "files" => json!({"method": method, "dated_by": dated_by}),
            _ => json!({
                "method": method,
                "column": watermark.filter(|column| !column.is_empty()),
                "timezone": timezone.filter(|_| watermark == column.as_deref()),
            }),
        };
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
            word if word.eq_ignore_ascii_case("continuous") => json!({"continuous": true}),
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
