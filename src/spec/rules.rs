//! Which combinations of a job's fields have a meaning.

use itertools::Itertools;

use super::document::check_name;
use super::extract::{Method, MethodName};
use super::job::{Job, Rows};
use super::period::Unit;
use super::require::{new_name, require, warehouse_sql};
use super::step::Step;
use super::target::{Bookkeeping, History, Index, OnDelete, Strategy, Target};
use crate::error::{Code, Error, Result};
use crate::sql::find_name;
use crate::sql::fragment::{self, Dialect};

const MAX_STEPS: usize = 200;
const MAX_CHECKS: usize = 200;

impl Job {
    /// Refuses what no source could give a meaning to.
    pub fn validate(&self) -> Result<()> {
        self.validate_source()?;
        self.target.validate()?;
        let method = self.extract.checked()?;
        self.validate_files(method)?;
        self.validate_extract(method)?;
        self.source.mask.keys().try_for_each(|name| self.validate_mask(name))?;
        if self.source.rows == Rows::Events {
            self.validate_events()?;
        }
        self.validate_rules()?;
        self.validate_former_name()?;
        for (at, tag) in self.tags.iter().enumerate() {
            check_name(tag, Code::InvalidJob).map_err(|error| error.at(format!("tags[{at}]")))?;
        }
        require(self.timeout.is_none_or(|timeout| timeout.count > 0), "timeout", "must be above zero")?;
        if let Some(notify) = &self.notify {
            let is_web = url::Url::parse(&notify.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            require(is_web, "notify.url", "must be an http:// or https:// URL")?;
        }
        self.schedule.iter().try_for_each(|schedule| schedule.validate())
    }

    /// The source's fragments, with their fields.
    pub fn source_sql(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let source = &self.source;
        [
            ("source.query", &source.query),
            ("source.where", &source.filter),
            ("source.deleted_when", &source.deleted_when),
        ]
        .into_iter()
        .filter_map(|(field, text)| Some((field, text.as_deref()?)))
    }

    fn validate_source(&self) -> Result<()> {
        let source = &self.source;
        let given = [source.table.is_some(), source.query.is_some(), source.files.is_some()];
        require(given.iter().filter(|is| **is).count() == 1, "source", "give either `table` or `query`, or `files`")?;
        require(source.columns.as_ref().is_none_or(|names| !names.is_empty()), "source.columns", "is empty")?;
        // The dialect is known only once the source is reached, where the check is made again.
        for (field, text) in self.source_sql() {
            fragment::check(text, Dialect::MySql).or_else(|_| warehouse_sql(text, field))?;
        }
        let acts_on_deletes = self.target.removes_rows();
        require(
            source.deleted_when.is_none() || acts_on_deletes,
            "source.deleted_when",
            "has no effect with `on_delete: ignore`; set `target.on_delete`, or use `where`",
        )
    }

    fn validate_extract(&self, method: Method) -> Result<()> {
        let regroups = !self.extract.regroup.is_empty();
        let (name, is_whole) = (self.extract.method, self.extract.reads_whole());
        require(
            !name.captures() || self.source.table.is_some(),
            "extract.method",
            format!("`{name}` needs a `source.table`, not a query"),
        )?;
        require(
            name != MethodName::Replication || self.source.filter.is_none(),
            "source.where",
            "cannot be applied to the log by `replication`; use a `filter` step",
        )?;
        require(
            !self.is_continuous() || name != MethodName::Full,
            "schedule.continuous",
            "needs an incremental `extract.method`: `full` cannot tell whether there is something to load",
        )?;
        require(
            !matches!(method, Method::Upstream) || self.warehouse_source().is_some(),
            "extract.method",
            "`upstream` needs a `source.table` on the connection `warehouse`",
        )?;
        require(
            self.target.strategy != Strategy::Replace || regroups || is_whole || matches!(method, Method::Window(_)),
            "target.strategy",
            format!(
                "`replace` needs `full`, `window`, `each: snapshot` or `regroup`: `{}` alone cannot tell what to remove",
                self.extract.method
            ),
        )?;
        if regroups || is_whole {
            return Ok(());
        }
        // Whether a step groups by the right columns shows once the source's columns are known.
        let by_window = |by: &[String]| matches!(method, Method::Window(_)) && !by.is_empty();
        let partial = |step: &Step| match step {
            Step::Sql(sql) => !sql.is_per_row(),
            _ => step.windows().iter().map(Vec::as_slice).chain(step.groups_by()).any(|by| !by_window(by)),
        };
        match self.transform.iter().find_position(|step| partial(step)) {
            Some((index, step)) => Err(Error::invalid_job(
                step.field(index),
                "looks across rows, but an incremental run reads only some of them; set `extract.regroup`",
            )
            .hint(
                "Regroup by columns that the step groups or partitions by. A `sql` step may instead say `per_row: true`.",
)),
            None => Ok(()),
        }
    }

    fn validate_events(&self) -> Result<()> {
        let (target, field) = (&self.target, "source.rows");
        require(target.strategy == Strategy::Scd2, field, "`events` need `strategy: scd2`")?;
        require(target.effective.is_some(), field, "`events` need `target.effective`")?;
        require(target.keeps(History::Dates), field, "`events` need `dates` in `target.history`")?;
        require(target.key_step.is_none(), field, "`events` exclude `target.key_step`")?;
        require(!self.extract.method.captures(), field, format!("`events` exclude `method: {}`", self.extract.method))?;
        let loses_rows = |step: &Step| match step {
            Step::Sql(sql) => !sql.is_per_row(),
            _ => matches!(step, Step::Aggregate(_) | Step::Pivot(_)),
        };
        require(
            self.source.deleted_when.is_none() || !self.transform.iter().any(loses_rows),
            "source.deleted_when",
            "cannot follow an event through `aggregate`, `pivot`, or a `sql` step that is not `per_row`",
        )
    }

    fn validate_rules(&self) -> Result<()> {
        require(self.transform.len() <= MAX_STEPS, "transform", format!("has more than {MAX_STEPS} steps"))?;
        for (index, step) in self.transform.iter().enumerate() {
            step.validate(&step.field(index), &self.target.slice)?;
        }
        validate_named("checks", self.checks.iter().map(|check| (&*check.name, &*check.sql)).collect())?;
        validate_named("assertions", self.assertions.iter().map(|claim| (&*claim.name, &*claim.sql)).collect())
    }
}

/// `entries` are the names and the SQL of the job's `list`.
fn validate_named(list: &str, entries: Vec<(&str, &str)>) -> Result<()> {
    require(entries.len() <= MAX_CHECKS, list, format!("has more than {MAX_CHECKS} entries"))?;
    for (index, (name, sql)) in entries.iter().enumerate() {
        let field = format!("{list}[{index}].name");
        new_name(name, &field)?;
        require(!name.starts_with("dw_"), &field, "may not start with `dw_`")?;
        let repeated = entries[..index].iter().any(|(earlier, _)| earlier == name);
        require(!repeated, &field, format!("two {list} are named `{name}`"))?;
        warehouse_sql(sql, &format!("{list}[{index}].sql"))?;
    }
    Ok(())
}

impl Target {
    fn validate(&self) -> Result<()> {
        self.table.schema.iter().chain([&self.table.name]).try_for_each(|part| new_name(part, "target.table"))?;
        let reserved =
            |schema: &String| schema.eq_ignore_ascii_case("siltline") || schema.to_lowercase().starts_with("pg_");
        require(!self.table.schema.iter().any(reserved), "target.table", "that schema is reserved")?;
        let keyed = !self.key.is_empty();
        require(keyed || self.strategy == Strategy::Replace, "target.key", format!("`{}` needs a key", self.strategy))?;
        self.validate_strategy_fields()?;
        self.validate_history()?;
        self.validate_names()?;
        self.validate_slice()?;
        let roles = self.key.iter().chain(self.track.iter().flatten()).chain(&self.overwrite).chain(&self.fixed);
        if let Some(twice) = roles.duplicates().next() {
            return Err(Error::invalid_job(
                "target",
                format!("`{twice}` is listed twice in `key`, `track`, `overwrite` and `fixed`"),
            ));
        }
        require((0.0..=1.0).contains(&self.max_delete_ratio()), "target.max_delete_ratio", "must be from 0 to 1")?;
        if let Some(partition) = &self.partition {
            let whole_hours = !matches!(partition.every.unit, Unit::Second | Unit::Minute) && partition.every.count > 0;
            require(whole_hours, "target.partition.every", "must be in hours or a longer unit")?;
            let is_reference = self.distribute_by.is_some() && self.distribution_column().is_none();
            require(!is_reference, "target.distribute_by", "a `reference` table cannot be partitioned")?;
        }
        if let Some(column) = self.distribution_column() {
            let in_key = !keyed || find_name(column, &self.key, |name| name).is_some();
            require(in_key, "target.distribute_by", format!("`{column}` must be one of `key`"))?;
            let members = self.unknown_member.is_none();
            require(members, "target.distribute_by", "an `unknown_member` has a NULL key, so needs `reference`")?;
            for (at, index) in self.indexes.iter().enumerate().filter(|(_, index)| index.unique) {
                let has_it = find_name(column, &index.columns, |name| name).is_some();
                let fault = format!("to be unique, it must have the distribution column `{column}`");
                require(has_it, &format!("target.indexes[{at}]"), fault)?;
            }
        }
        self.indexes.iter().enumerate().try_for_each(|(at, index)| index.validate(&format!("target.indexes[{at}]")))
    }

    fn validate_strategy_fields(&self) -> Result<()> {
        use Strategy::{Scd1, Scd2, Scd3};
        let dimensions: &[Strategy] = &[Scd1, Scd2, Scd3];
        let fields = [
            ("track", self.track.is_some(), dimensions),
            ("overwrite", !self.overwrite.is_empty(), dimensions),
            ("fixed", !self.fixed.is_empty(), dimensions),
            ("unknown_member", self.unknown_member.is_some(), dimensions),
            ("inferred_members", self.inferred_members, dimensions),
            ("effective", self.effective.is_some(), &[Scd2, Scd3]),
            ("history", self.history.is_some(), &[Scd2]),
            ("key_step", self.key_step.is_some(), &[Scd2]),
            ("open_end", self.open_end.is_some(), &[Scd2]),
        ];
        for (field, given, strategies) in fields {
            let message = format!("has no meaning with `strategy: {}`", self.strategy);
            require(!given || strategies.contains(&self.strategy), &format!("target.{field}"), message)?;
        }
        let fits = match self.on_delete {
            OnDelete::Ignore => true,
            OnDelete::Close => self.strategy == Scd2,
            OnDelete::Mark => dimensions.contains(&self.strategy),
            OnDelete::Delete => matches!(self.strategy, Scd1 | Scd3),
        };
        require(
            fits,
            "target.on_delete",
            format!("`{}` has no meaning with `strategy: {}`", self.on_delete, self.strategy),
        )
    }

    fn validate_history(&self) -> Result<()> {
        let dates = self.keeps(History::Dates);
        require(self.history.as_ref().is_none_or(|kinds| !kinds.is_empty()), "target.history", "is empty")?;
        let can_close = dates || self.keeps(History::Flag);
        require(
            self.on_delete != OnDelete::Close || can_close,
            "target.on_delete",
            "`close` needs `dates` or `flag` in `history`",
        )?;
        require(self.open_end.is_none() || dates, "target.open_end", "needs `dates` in `history`")?;
        self.open_end().map_err(|cause| Error::invalid_job("target.open_end", cause))?;
        require(self.key_step.is_none_or(|step| step > 1), "target.key_step", "must be at least 2")
    }

    fn validate_names(&self) -> Result<()> {
        for (column, name) in &self.names {
            let field = format!("target.names.{column}");
            let Some(name) = name else {
                require(
                    matches!(column, Bookkeeping::Key | Bookkeeping::RunId),
                    &field,
                    "only `key` and `run_id` can be left out",
                )?;
                continue;
            };
            require(self.calls_for(*column), &field, "this target has no such column")?;
            new_name(name, &field)?;
        }
        if let Some(twice) = Bookkeeping::ALL.into_iter().filter_map(|column| self.name_of(column)).duplicates().next()
        {
            return Err(Error::invalid_job("target.names", format!("two columns would be named `{twice}`")));
        }
        let needs_key = self.key_step.is_some() || self.unknown_member.is_some() || self.inferred_members;
        let has_key = self.name_of(Bookkeeping::Key).is_some();
        require(!needs_key || has_key, "target.names.key", "`key_step` and members need the surrogate key")?;
        let undoes_replace = self.strategy == Strategy::Replace && self.keeps_undo();
        require(
            !undoes_replace || self.name_of(Bookkeeping::RunId).is_some(),
            "target.undo",
            "`replace` needs `run_id` to undo",
        )
    }
}

impl Index {
    fn validate(&self, field: &str) -> Result<()> {
        require(self.columns.is_empty() == self.expression.is_some(), field, "give either `columns` or `expression`")?;
        self.expression.iter().chain(&self.filter).try_for_each(|text| warehouse_sql(text, field))
    }
}
