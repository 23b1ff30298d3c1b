//! Staging the inbox's images beside the rows that were read: a key's last one as its present state, the others as its past.

mod unsent;

use itertools::Itertools;

use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::{choice, equal, named, names, on, qualified, quoted};
use super::load::Load;
use crate::error::{Code, Error};
use crate::model::batch::{BAD_VALUE, GONE, HAS_PAST, ROW_ID, SEEN_AT, SEQUENCE};
use crate::model::inbox::{Entry, Images};
use crate::model::shape::Column;
use crate::spec::BadValue;
use crate::sql::{Predicate, all, any, ident, lines, literal, render, wrapped};

struct Staging<'a> {
    load: &'a Load<'a>,
    images: &'a Images,
    stage: &'a str,
    /// The columns that name a row's unit, if the stage has them all.
    by: Vec<Column>,
    /// Where the images are, as a FROM item.
    rows: String,
}

pub fn stage(load: &Load, images: &Images, stage: &str) -> Vec<Action> {
    let read = load.design.read();
    let by = load.unit.by.iter().map(|name| read.iter().find(|column| column.name == *name).cloned());
    let (by, rows) = (by.collect::<Option<_>>().unwrap_or_default(), render!("({all})", all = images.select));
    let mut staging = Staging { load, images, stage, by, rows };
    let mut actions = Vec::new();
    if !images.unsent.is_empty() && !load.run.batch.signed {
        actions = unsent::fill(load, images, stage, &staging.by);
        staging.rows = unsent::IMAGES.to_owned();
    }
    actions.extend(staging.judge_flaws());
    let sql = if load.run.batch.signed { staging.signed() } else { staging.states() };
    actions
        .push(Action::new("stage_changes", "Take in the states that the log has brought.", sql).with(Effect::Restage));
    actions.extend(images.pruned.clone().map(|sql| {
        Action::new("check_inbox", "Make sure that none was pruned meanwhile.", sql)
            .with(Effect::Doubt("changes were left unread for longer than `extract.retain`"))
    }));
    actions
}

impl Staging<'_> {
    fn is_departure() -> Predicate {
        format!("dw_kind = {}", Entry::Departure.sql()).into()
    }

    fn is_deleted(&self) -> Predicate {
        any![self.images.deleted_when.as_ref().map(|deleted| format!("{deleted} IS TRUE"))]
    }

    fn flags(&self) -> impl Iterator<Item = String> {
        let (unsent, flawed) = (self.images.unsent.iter(), self.images.flawed.iter());
        unsent.map(|at| Images::unsent(*at)).chain(flawed.map(|at| Images::flawed(*at)))
    }

    /// The images as whole rows, under the table's own name. An unknown column takes its present value.
    fn whole(&self) -> String {
        let Images { columns, unknown, computed, alias, .. } = self.images;
        let mut rows = self.rows.clone();
        if !unknown.is_empty() && !self.by.is_empty() {
            let value = |(at, column): (usize, &Column)| {
                let is_unknown = any![unknown.contains(&at).then(|| Images::unknown(at))];
                named(choice([(is_unknown, column.of("present"))], &column.of("image")), &column.sql())
            };
            let facts = ["dw_kind, dw_place, dw_ordinal, dw_at".to_owned()].into_iter().chain(self.flags());
            rows = render!(
                "
                (SELECT {values}
                   FROM {rows} AS image
                   LEFT JOIN (SELECT DISTINCT ON ({by}) * FROM {stage}) AS present
                    {on})",
                values = wrapped(columns.iter().enumerate().map(value).chain(facts)),
                rows,
                by = names(&self.by),
                stage = self.stage,
                on = on(equal(&self.by, "present", "image")),
            );
        }
        if !computed.is_empty() {
            // What a row was may be known only by its key.
            let is_partial = all![!self.load.run.batch.signed, Self::is_departure()];
            let is_partial = any![is_partial, self.flags().collect_vec()];
            let value = |(column, sql): &(Column, String)| {
                let value = choice([(is_partial.clone(), "NULL".to_owned())], sql);
                format!("({value})::{} AS {}", column.ty, column.sql())
            };
            let values = lines(computed.iter().map(value));
            rows = render!("(SELECT *,\n        {values}\n   FROM {rows} AS {alias})", values, rows, alias);
        }
        render!("{rows} AS {alias}", rows, alias)
    }

    /// That an image holds a bad value which no NULL may stand in for.
    fn is_flawed(&self) -> Predicate {
        let sets_null = self.load.design.job.source.on_bad_value == BadValue::SetNull;
        let is_grave = |at: &&usize| !sets_null || self.by.contains(&self.images.columns[**at]);
        Predicate::any(self.images.flawed.iter().filter(is_grave).map(|at| Images::flawed(*at)))
    }

    fn is_unsent(&self) -> Predicate {
        all![!Self::is_departure(), Predicate::any(self.images.unsent.iter().map(|at| Images::unsent(*at)))]
    }

    /// Each image with the place of its key's next one.
    fn ordered(&self) -> String {
        render!(
            "
            SELECT *, lead(dw_place) OVER history AS dw_next{first}
              FROM {whole}
            WINDOW history AS (PARTITION BY {by} ORDER BY dw_place, dw_ordinal ROWS UNBOUNDED PRECEDING)",
            first = if self.load.stages_moments() { ", first_value(dw_place) OVER history AS dw_first" } else { "" },
            by = names(&self.by),
            whole = self.whole(),
        )
    }

    /// That an image is its row's present state. Where it is not whole, the source's row is.
    fn is_present(&self) -> Predicate {
        let is_late = |from: i64| all![self.load.run.batch.complete.then(|| format!("dw_place >= {from}"))];
        all!["dw_next IS NULL", self.images.present_from.map_or(Predicate::FALSE, is_late), !self.is_unsent()]
    }

    /// What `source.on_bad_value` asks for, beyond setting a state aside.
    fn judge_flaws(&self) -> Vec<Action> {
        let policy = self.load.design.job.source.on_bad_value;
        let judge = |at: &usize| {
            let (column, flag) = (&self.images.columns[*at], Images::flawed(*at));
            let is_loaded = all![flag, !Self::is_departure(), !self.is_deleted()];
            if policy == BadValue::SetNull && !self.by.contains(column) {
                let sql = render!(
                    "SELECT count(*)\n  FROM {whole}\n {filter}",
                    whole = self.whole(),
                    filter = is_loaded.clause()
                );
                let fault = format!("of `{}` that the warehouse cannot hold became NULL", column.name);
                return Some(
                    Action::new("warn", "Count the bad values.", sql).with(Effect::Warn { noun: "value", fault }),
                );
            }
            let key = self.by.iter().map(|column| &*column.name).collect_vec();
            (policy != BadValue::Reject && !self.load.run.batch.signed).then(|| {
                let sql = render!(
                    "SELECT {shown}\n  FROM ({ordered}) AS {alias}\n {filter}\n LIMIT {SHOWN_KEYS}",
                    shown = quoted(&key),
                    ordered = self.ordered(),
                    alias = self.images.alias,
                    filter = all![is_loaded, self.is_present()].clause(),
                    SHOWN_KEYS,
                );
                let error = Error::new(
                    Code::BadValue,
                    format!("`{}` holds a value that the warehouse cannot", column.name),
                )
                .hint("Correct the row, or set `source.on_bad_value` to `reject`, or outside the key to `set_null`.");
                Action::refuse("check_values", "Stop at a bad value that a row still has.", sql, error)
            })
        };
        self.images.flawed.iter().filter_map(judge).collect()
    }

    /// The stage's columns, of an image.
    fn values(&self, is_gone: &Predicate, sequence: &str) -> String {
        let (marks, alias) = (self.load.run.batch.marks, &self.images.alias);
        let mark = |name: &str| match name {
            GONE => is_gone.to_string(),
            SEEN_AT => "dw_at".to_owned(),
            SEQUENCE => sequence.to_owned(),
            // It only has to tell one row's images from another's.
            ROW_ID => format!("md5(ROW({})::text)::uuid", self.load.unit.by.iter().map(|name| ident(name)).join(", ")),
            HAS_PAST => "dw_next IS NOT NULL OR dw_first < dw_place".to_owned(),
            _ => choice([(any![self.is_flawed(), self.is_unsent()], literal(BAD_VALUE))], "NULL"),
        };
        let marks = marks.names().into_iter().chain(self.load.stages_moments().then_some(HAS_PAST));
        lines([qualified(&self.load.design.read(), alias)].into_iter().chain(marks.map(mark)))
    }

    /// What each transaction left of each key.
    fn states(&self) -> String {
        let (batch, alias, is_present) = (self.load.run.batch, &self.images.alias, self.is_present());
        let is_kept = match batch.marks.sequence {
            true => all!["dw_next IS DISTINCT FROM dw_place", !all![self.is_unsent(), "dw_next IS NULL"]],
            false => is_present.clone(),
        };
        let is_gone = any![Self::is_departure(), self.is_deleted()];
        let mut selects = vec![(choice([(is_present.clone(), "NULL".to_owned())], "dw_place"), is_kept.clone())];
        // A read of everything does not date what it lacks, so there a key's last state is in its past too.
        if batch.complete {
            selects = vec![("dw_place".to_owned(), is_kept), ("NULL".to_owned(), is_present.clone())];
        }
        let select = |(sequence, condition): &(String, Predicate)| {
            let (values, filter) = (self.values(&is_gone, sequence), condition.clause());
            render!("SELECT {values}\n  FROM dw_states AS {alias}\n {filter}", values, alias, filter)
        };
        let outranked = render!(
            "
            , dw_outranked AS (
                DELETE FROM {stage} AS stage
                 USING dw_states AS image
                 {filter}
            )",
            stage = self.stage,
            filter = all![equal(&self.by, "stage", "image"), &is_present].clause(),
        );
        render!(
            "
            WITH dw_states AS (
                {ordered}
            ){outranked}
            INSERT INTO {stage}
            {selects}",
            ordered = self.ordered(),
            outranked = if self.images.meets_rows && is_present.can_hold() { &outranked } else { "" },
            stage = self.stage,
            selects = selects.iter().filter(|(_, condition)| condition.can_hold()).map(select).join("\n UNION ALL\n"),
        )
    }

    /// What rows were before and after each transaction. Equal images cancel out.
    fn signed(&self) -> String {
        let alias = &self.images.alias;
        render!(
            "
            INSERT INTO {stage}
            SELECT {values}
              FROM (SELECT *, sum(CASE WHEN {is_departure} THEN -1 ELSE 1 END) OVER same AS dw_net,
                           row_number() OVER same AS dw_rank
                      FROM {whole}
                     {is_live}
                    WINDOW same AS (PARTITION BY dw_place, ROW({row})::text)) AS {alias}
             WHERE dw_rank <= abs(dw_net)",
            stage = self.stage,
            values = self.values(&"dw_net < 0".into(), "dw_place"),
            is_departure = Self::is_departure(),
            whole = self.whole(),
            is_live = (!self.is_deleted()).clause(),
            row = wrapped(self.images.columns.iter().map(Column::sql).chain(self.flags())),
            alias,
        )
    }
}
