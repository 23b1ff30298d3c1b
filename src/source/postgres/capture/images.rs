//! Turning the change table's text back into rows.

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::Memory;
use super::installation::Installation;
use crate::error::{Error, Result, state_of};
use crate::model::shape::{Column, Portability, Storage};
use crate::source::origin::Origin;
use crate::source::postgres::link::Link;
use crate::source::session::{Images, ImagesByKey, field, instant};
use crate::spec::HistoryFidelity;
use crate::sql::{ColumnType, render};

/// One field of a row as text, with the comma or parenthesis before it.
const FIELD: &str = r#"'[(,]("(?:[^"]|"")*"|[^,)"]*)'"#;
const IS_TRUNCATION: &str = "old_row IS NULL AND new_row IS NULL";

/// The changes that one reader has yet to load.
pub struct Unread<'a> {
    pub origin: &'a Origin<'a>,
    pub installation: &'a Installation,
    pub now: &'a Memory,
    pub earlier: &'a Memory,
    pub earlier_storage: &'a Storage,
    /// Which of the change table's rows they are.
    pub condition: String,
}

/// The place of each among the changes, and its time.
type Truncations = Vec<(i64, DateTime<Utc>)>;

impl Unread<'_> {
    /// `None` if they can no longer be read as rows of the table.
    pub async fn images(&self, link: &mut Link) -> Result<Option<(Images, Truncations)>> {
        let (shape, layout) = (self.origin.request.shape, &self.now.layout);
        let reshaped = !layout.has_columns_of(&self.earlier.layout);
        let kinds = format!(
            "SELECT DISTINCT part, {fields}, NULL::xid8, NULL::bigint, NULL::bigint
               FROM {changes} WHERE {unread} AND NOT ({IS_TRUNCATION})
              UNION ALL
             SELECT NULL, NULL, xid, max(id), (extract(epoch FROM max(at)) * 1e6)::bigint
               FROM {changes} WHERE {unread} AND {IS_TRUNCATION} GROUP BY xid",
            fields = match reshaped {
                true => format!("(SELECT count(*) FROM regexp_matches(coalesce(new_row, old_row), {FIELD}, 'g'))"),
                false => "NULL::bigint".to_owned(),
            },
            changes = self.now.table(),
            unread = self.condition,
        );
        let (kinds, truncations): (Vec<_>, Vec<_>) =
            link.run(&kinds).await?.into_iter().partition(|row| row[0].is_some());
        let truncations: Vec<_> =
            truncations.iter().map(|row| Ok::<_, Error>((field(row, 3)?, instant(row, 4)?))).try_collect()?;
        let mut rearrangements = Vec::new();
        for kind in &kinds {
            let (part, count): (String, _) = (field(kind, 0)?, field(kind, 1).ok());
            let is_new = !self.earlier_storage.files.contains_key(&part);
            let known =
                (!is_new || shape.storage.files.contains_key(&part)) && layout.keeps_values_of(&self.earlier.layout);
            let Some(fields) = layout.fields(&self.earlier.layout, &part, is_new, count).filter(|_| known) else {
                return Ok(None);
            };
            if fields != layout.numbers() {
                rearrangements.push(rearrangement(&part, &fields, &layout.numbers()));
            }
        }
        let all = self.select(&self.changes(!truncations.is_empty()), &rearrangements);
        // An enum's label may have been renamed since, or a domain's rule tightened.
        let plain = |column: &Column| {
            column.portability == Portability::BuiltIn && ColumnType::new(&column.declared) == column.ty
        };
        let certain = kinds.is_empty() || (!reshaped && shape.columns.iter().all(plain));
        let are_plain = rearrangements.is_empty() && truncations.is_empty() && self.installation.computed.is_empty();
        let by_key = match self.by_key()?.filter(|_| are_plain) {
            // It reads even the images that cancel out, and so all that `all` does.
            Some(by_key) if certain || parses(link, &by_key.keys).await? => Some(by_key),
            _ => None,
        };
        let readable = certain || by_key.is_some() || parses(link, &all).await?;
        Ok(readable.then(|| (Images { all, by_key }, truncations.into_iter().sorted().collect())))
    }

    /// It saves netting and ordering, which only a job that keeps every change needs.
    fn by_key(&self) -> Result<Option<ImagesByKey>> {
        let (origin, key) = (self.origin, self.origin.columns(self.origin.request.key, "target.key")?);
        if key.is_empty() || origin.request.job.history_fidelity() == HistoryFidelity::EachRun {
            return Ok(None);
        }
        let value = |column: &&Column| column.of("(dw_row)");
        let spelling = key.iter().filter_map(|column| origin.syntax.exact(&value(column), column));
        let keys = render!(
            "
            SELECT {values}, max(at) AS dw_at,
                   CASE WHEN min(id) <> max(id) THEN array_agg(ctid) END AS dw_repeats
              FROM (SELECT CAST(image AS {table}) AS dw_row, ctid, id, at
                      FROM {changes},
                           LATERAL (VALUES (old_row), (new_row)) AS side (image)
                     WHERE {unread} AND image IS NOT NULL AND old_row IS DISTINCT FROM new_row
                    OFFSET 0) AS dw_change
             GROUP BY {groups}",
            values = key.iter().map(value).join(", "),
            table = origin.from,
            changes = self.now.table(),
            unread = self.condition,
            groups = key.iter().map(value).chain(spelling).join(", "),
        );
        // Planned apart, it goes straight to those rows. Otherwise it might search the array for each change.
        let repeated = render!(
            "
            (SELECT * FROM {changes}
              WHERE ctid = ANY (ARRAY(SELECT unnest(dw_repeats) FROM {keys}))
             OFFSET 0) AS changes",
            changes = self.now.table(),
            keys = ImagesByKey::KEYS,
        );
        Ok(Some(ImagesByKey { keys, repeated: self.select(&repeated, &[]) }))
    }

    /// The change table, as a FROM item.
    fn changes(&self, truncated: bool) -> String {
        let changes = self.now.table();
        // What a transaction did before its TRUNCATE is void, and what it did afterwards counts as part of that.
        match truncated {
            false => changes,
            true => render!(
                "
                (SELECT xid, coalesce(emptied.id, change.id) AS id, coalesce(emptied.at, change.at) AS at,
                        part, old_row, new_row
                   FROM {changes} AS change
                   LEFT JOIN (SELECT xid, max(id) AS id, max(at) AS at FROM {changes}
                               WHERE {is_truncation} GROUP BY xid) AS emptied USING (xid)
                  WHERE change.id > coalesce(emptied.id, 0)) AS changes",
                changes,
                is_truncation = IS_TRUNCATION,
            ),
        }
    }

    /// The images of the unread ones among `changes`.
    fn select(&self, changes: &str, rearrangements: &[String]) -> String {
        let origin = self.origin;
        let image = match rearrangements {
            [] => "image".to_owned(),
            _ => render!(
                "
                (SELECT CASE {cases}
                             ELSE image END
                   FROM (SELECT array_agg(found[1]) FROM regexp_matches(image, {field}, 'g') AS found) AS split (f))",
                cases = rearrangements.join("\n"),
                field = FIELD,
            ),
        };
        // Nested triggers fire out of order, so a transaction's outcome is found by cancelling equal images.
        let (facts, netting) = match origin.request.job.history_fidelity() {
            HistoryFidelity::EveryChange => ("sum(sign), max(id), max(at)", "GROUP BY 1, 2\nHAVING sum(sign) <> 0"),
            HistoryFidelity::EachRun => ("sign, id, at", ""),
        };
        let column = |column: &Column| match self.installation.computed.get(&column.name) {
            Some(expression) => format!("({expression})::{} AS {}", column.ty, column.sql()),
            None => column.of("dw_row"),
        };
        render!(
            "
            SELECT {columns},
                   dw_transaction, dw_sign, dw_id, dw_at
              FROM (SELECT xid, {image},
                           {facts}
                      FROM {changes},
                           LATERAL (VALUES (old_row, -1), (new_row, 1)) AS side (image, sign)
                     WHERE {unread} AND image IS NOT NULL
                     {netting}) AS dw_change (dw_transaction, dw_image, dw_sign, dw_id, dw_at),
                   CAST(dw_image AS {table}) AS dw_row",
            columns = match self.installation.computed.is_empty() {
                true => "dw_row.*".to_owned(),
                false => crate::sql::wrapped(origin.request.shape.columns.iter().map(column)),
            },
            unread = self.condition,
            table = origin.from,
            image,
            facts,
            changes,
            netting,
        )
    }
}

/// A branch of a CASE that rewrites an image with the fields `f`. A column that it lacks becomes NULL.
fn rearrangement(part: &str, fields: &[i16], wanted: &[i16]) -> String {
    let value =
        |number| fields.iter().position(|field| field == number).map_or("''".to_owned(), |at| format!("f[{}]", at + 1));
    format!(
        "WHEN part = {part} AND cardinality(f) = {}\nTHEN '(' || array_to_string(ARRAY[{}], ',') || ')'",
        fields.len(),
        wanted.iter().map(value).join(", ")
    )
}

async fn parses(link: &mut Link, images: &str) -> Result<bool> {
    match link.try_run(&format!("SAVEPOINT trial; SELECT count(images) FROM ({images}) AS images; RELEASE trial")).await
    {
        Ok(_) => Ok(true),
        Err(cause) if ["22", "23", "42"].iter().any(|class| state_of(&cause).starts_with(class)) => {
            link.run("ROLLBACK TO trial; RELEASE trial").await.map(|_| false)
        }
        Err(cause) => Err(Error::source(cause)),
    }
}
