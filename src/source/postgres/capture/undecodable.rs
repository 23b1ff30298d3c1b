//! Finding the row images that no longer read as the rows that they were: an enum's label may have been renamed
//! since, a domain's rule tightened, or a column narrowed. Nor does what stands in for a row that was too large.
//!
//! The read's transaction can write no table, so the findings are kept in a setting that ends with it.

use chrono::{DateTime, Utc};

use super::decoding::{Decoder, FIELD, unquoted};
use super::functions::{NO_NEW_IMAGE, NO_OLD_IMAGE};
use crate::error::{Error, Result, state_of};
use crate::model::shape::Column;
use crate::source::postgres::link::Link;
use crate::source::session::instant;
use crate::source::syntax::Row;
use crate::sql::{ColumnType, Predicate, literal, render};

/// Names the `image` of the transaction `xid`.
const DIGEST: &str = "encode(sha256(textsend(xid || image)), 'base64')";

/// The unread images of one change table.
pub struct Trial<'a> {
    pub decoder: &'a Decoder<'a>,
    /// The change table as a FROM item, and the condition on it.
    pub changes: &'a str,
    pub unread: &'a str,
    /// `image`, with its fields in the table's present order.
    pub rearranged: &'a str,
    /// Columns that may round a value: each with its place from 1, and its earlier type.
    pub narrowed: Vec<(&'a Column, usize, &'a ColumnType)>,
}

pub struct Findings {
    /// Whether any image is left out, be it only one from before a change.
    pub any: bool,
    /// The times of the states that are lost.
    pub states: Vec<DateTime<Utc>>,
}

/// The condition that an `image` has passed this transaction's trial.
pub fn has_passed() -> String {
    format!("{DIGEST}\n    NOT IN (SELECT unnest(current_setting('siltline.left_out')::text[]))")
}

impl Trial<'_> {
    /// Tries each image that its transaction did not cancel. `None` if the trial itself cannot run.
    pub async fn run(&self, link: &mut Link) -> Result<Option<Findings>> {
        let block = render!(
            "
            DECLARE
                tried record;
                decoded record;
                failed text[] := ARRAY[]::text[];
                lost text[] := ARRAY[]::text[];
                times bigint[] := ARRAY[]::bigint[];
            BEGIN
                FOR tried IN
                    SELECT {DIGEST} AS digest, {rearranged} AS fields, sum(sign) AS sign, max(at) AS at
                      FROM {changes},
                           LATERAL (VALUES (old_row, -1), (new_row, 1)) AS side (image, sign)
                     WHERE {unread} AND image IS NOT NULL
                     GROUP BY xid, part, image
                    HAVING sum(sign) <> 0
                LOOP
                    BEGIN
                        SELECT dw_row.* INTO decoded FROM {row};
                        IF tried.fields IN ({NO_OLD_IMAGE}, {NO_NEW_IMAGE}) OR {rounded} THEN
                            RAISE data_exception;
                        END IF;
                    EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
                        failed := array_append(failed, tried.digest);
                        IF tried.sign > 0 THEN
                            lost := array_append(lost, tried.digest);
                            times := array_append(times, (extract(epoch FROM tried.at) * 1e6)::bigint);
                        END IF;
                    END;
                END LOOP;
                -- Without the state that replaced it, the image from before an update would pass for a delete.
                failed := failed || ARRAY(
                    WITH RECURSIVE updates AS (
                        SELECT xid, old_row, new_row AS image FROM {changes} WHERE {unread} AND old_row IS NOT NULL
                    ), replaced (xid, image) AS (
                        SELECT xid, old_row FROM updates WHERE {DIGEST} IN (SELECT unnest(lost))
                         UNION
                        SELECT xid, old_row FROM replaced JOIN updates USING (xid, image))
                    SELECT {DIGEST} FROM replaced);
                PERFORM set_config('siltline.left_out', failed::text, true), set_config('siltline.lost_at', times::text, true);
            END",
            DIGEST,
            rearranged = self.rearranged,
            changes = self.changes,
            unread = self.unread,
            row = self.decoder.row("tried.fields"),
 NO_OLD_IMAGE, NO_NEW_IMAGE,
            rounded = Predicate::any(self.narrowed.iter().map(|(column, place, was)| is_rounded(column, *place, was))),
        );
        let sql = format!(
            "DO {};
             SELECT NULL::bigint WHERE current_setting('siltline.left_out') <> '{{}}'
              UNION ALL
             SELECT unnest(current_setting('siltline.lost_at')::bigint[])",
            literal(&block)
        );
        let Some(rows) = attempt(link, &sql).await? else { return Ok(None) };
        let states = rows.iter().filter(|row| row[0].is_some()).map(|row| instant(row, 0)).collect::<Result<_>>()?;
        Ok(Some(Findings { any: !rows.is_empty(), states }))
    }
}

/// That the decoded row does not hold the value which the image's text has in the column's earlier type.
fn is_rounded(column: &Column, place: usize, was: &ColumnType) -> String {
    format!(
        r#"(SELECT {}
              FROM regexp_matches(tried.fields, {FIELD}, 'g') WITH ORDINALITY AS field (parts, place)
             WHERE place = {place})::{was} IS DISTINCT FROM {now}::{was}"#,
        unquoted("parts[1]"),
        now = column.of("decoded"),
    )
}

/// Whether every row of the query can be worked out.
pub async fn parses(link: &mut Link, images: &str) -> Result<bool> {
    Ok(attempt(link, &format!("SELECT count(images) FROM ({images}) AS images")).await?.is_some())
}

/// `None` if `sql` fails on a value or a name, which leaves the transaction usable.
async fn attempt(link: &mut Link, sql: &str) -> Result<Option<Vec<Row>>> {
    match link.try_run(&format!("SAVEPOINT trial; {sql}; RELEASE trial")).await {
        Ok(rows) => Ok(Some(rows)),
        Err(cause) if ["22", "23", "42"].iter().any(|class| state_of(&cause).starts_with(class)) => {
            link.run("ROLLBACK TO trial; RELEASE trial").await.map(|_| None)
        }
        Err(cause) => Err(Error::source(cause)),
    }
}
