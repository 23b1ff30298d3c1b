//! The statement that takes erased values out of a change table's images.
//!
//! An image that may be an erased row's, but cannot be told to be, gives way to a stand-in. Nothing of it stays, and a
//! run that meets it reads everything, so another key loses at most that state.

use itertools::Itertools;
use serde_json::json;

use super::decoding::{FIELD, unquoted};
use super::functions::{NO_NEW_IMAGE, NO_OLD_IMAGE};
use super::places::{Eras, Places};
use crate::model::shape::Column;
use crate::sql::{ColumnType, literal, render};

/// The setting that holds the erased keys, as a JSON array of arrays of text.
pub const KEYS: &str = "siltline.keys";
/// Of an image in which each comma parts two fields. Splitting it takes a fraction of the time.
const IS_PLAIN: &str = r#"image <> '()' AND image ~ '^[^"]*(?:"[^",]*"[^"]*)*$'"#;

pub struct Rewriting<'a> {
    pub changes: &'a str,
    /// Which of its rows to look at.
    pub condition: &'a str,
    pub eras: &'a Eras,
    pub places: &'a [Places],
    pub key: &'a [&'a Column],
    /// The images lose some values. Otherwise they go.
    pub blanks: bool,
    /// What it may do to the rows, beyond counting them.
    pub deletes: bool,
    pub updates: bool,
}

impl Rewriting<'_> {
    /// Answers with how many rows are to go, how many are to be rewritten, and how many of those get a stand-in.
    /// A value that fails a cast is caught in the server, whose log would otherwise quote it.
    pub fn sql(&self) -> String {
        let block = render!(
            "
            DECLARE
                counted text;
                tried text;
                failed text[];
            BEGIN
                {resets}
                FOR attempt IN 1..2 LOOP
                    BEGIN
                        {statement};
                        EXIT;
                    EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
                        IF attempt = 2 THEN
                            RAISE 'the captured keys cannot be compared';
                        END IF;
                    END;
                    {trials}
                END LOOP;
                PERFORM set_config('siltline.counted', counted, true);
            END",
            resets = (0..self.key.len())
                .map(|nth| format!("PERFORM set_config('siltline.unfit_{nth}', '{{}}', true);"))
                .join("\n"),
            statement = self.statement(),
            trials = (0..self.key.len()).map(|nth| self.trial(nth)).join("\n"),
        );
        format!(
            "DO {}; SELECT n[1], n[2], n[3] FROM CAST(current_setting('siltline.counted') AS bigint[]) AS n",
            literal(&block)
        )
    }

    /// A FROM item with each image, its fields `f`, and what is known of their places.
    fn images(&self) -> String {
        render!(
            "
            (SELECT xid, id, part, {era} AS era, is_old, image, stand_in,
                    CASE WHEN {IS_PLAIN} THEN string_to_array(left(substr(image, 2), -1), ',')
                         ELSE ARRAY(SELECT parts[1] FROM regexp_matches(image, {FIELD}, 'g') AS parts) END AS f
               FROM {changes},
                    LATERAL (VALUES (true, old_row, {NO_OLD_IMAGE}), (false, new_row, {NO_NEW_IMAGE}))
                         AS side (is_old, image, stand_in)
              WHERE {condition} AND image <> stand_in
             OFFSET 0) AS images
            LEFT JOIN jsonb_to_recordset({places})
                   AS places (part oid, era int, length int, is_keyless boolean, key int[], blanks int[], near int[])
                   ON (places.part, places.era, places.length) = (images.part, images.era, cardinality(f))",
            era = self.eras.sql(),
            changes = self.changes,
            condition = self.condition,
            places = literal(&json!(self.places).to_string()),
            IS_PLAIN,
            FIELD,
            NO_OLD_IMAGE,
            NO_NEW_IMAGE,
        )
    }

    fn statement(&self) -> String {
        let each = |part: &dyn Fn(usize) -> String, separator| (0..self.key.len()).map(part).join(separator);
        let own = |nth| unquoted(&format!("f[key[{}]]", nth + 1));
        // NULL in a column that allows none was never copied.
        let is_legible = |nth: usize| match self.key[nth].not_null {
            true => format!("{} AND f[key[{}]] <> ''", fits(nth, &own(nth)), nth + 1),
            false => fits(nth, &own(nth)),
        };
        // A key from before its column's type changed can match only as text.
        let is_near = |nth| {
            render!(
                "
                EXISTS (SELECT FROM ({candidates}) AS candidates (value)
                         WHERE value IN (SELECT erased ->> {nth} FROM listed)
                            OR CASE WHEN {fits} THEN {value} IN (SELECT key_{nth} FROM given) END)",
                candidates = candidates("near"),
                fits = fits(nth, "value"),
                value = self.typed(nth, "value"),
                nth,
            )
        };
        let blanked = "
            CASE WHEN blanks IS NULL THEN stand_in
                 ELSE (SELECT '(' || string_agg(CASE WHEN place = ANY (blanks) THEN '' ELSE field END, ',' ORDER BY place) || ')'
                         FROM unnest(f) WITH ORDINALITY AS fields (field, place)) END";
        let deleted = "
            , deleted AS (
                DELETE FROM {changes} AS change USING edits
                 WHERE (change.xid, change.id) = (edits.xid, edits.id) AND goes)";
        let updated = "
            , updated AS (
                UPDATE {changes} AS change SET old_row = edits.old_row, new_row = edits.new_row FROM edits
                 WHERE (change.xid, change.id) = (edits.xid, edits.id) AND NOT goes)";
        let write = |does, template| if does { render!(template, changes = self.changes) } else { String::new() };
        render!(
            "
            WITH listed AS MATERIALIZED (
                SELECT erased FROM jsonb_array_elements(current_setting('{KEYS}')::jsonb) AS erased
            ), given AS MATERIALIZED (
                SELECT {given}
                  FROM listed
                 WHERE {given_fits}
            ), judged AS (
                SELECT xid, id, is_old, image, stand_in,
                       CASE WHEN is_keyless THEN stand_in
                            WHEN key IS NULL THEN CASE WHEN {is_near} THEN stand_in ELSE image END
                            WHEN NOT ({is_legible}) THEN stand_in
                            WHEN ({own}) IN (SELECT * FROM given) THEN {scrubbed}
                            ELSE image END AS outcome
                  FROM {images}
                OFFSET 0
            ), touched AS (
                SELECT xid, id, bool_or(outcome = stand_in) AS is_doubtful,
                       bool_or(is_old) AS has_old, max(outcome) FILTER (WHERE is_old) AS old_outcome,
                       bool_or(NOT is_old) AS has_new, max(outcome) FILTER (WHERE NOT is_old) AS new_outcome
                  FROM judged
                 WHERE outcome IS DISTINCT FROM image
                 GROUP BY xid, id
            ), edits AS MATERIALIZED (
                -- A row that was left with neither image would stand for a TRUNCATE.
                SELECT *, old_row IS NULL AND new_row IS NULL AS goes
                  FROM (SELECT xid, id, is_doubtful,
                               CASE WHEN has_old THEN old_outcome ELSE old_row END AS old_row,
                               CASE WHEN has_new THEN new_outcome ELSE new_row END AS new_row
                          FROM touched JOIN {changes} USING (xid, id)) AS edited
            )
            {deleted}
            {updated}
            SELECT ARRAY[count(*) FILTER (WHERE goes), count(*) FILTER (WHERE NOT goes), count(*) FILTER (WHERE is_doubtful)]
              INTO counted FROM edits",
            given = each(&|nth| format!("{} AS key_{nth}", self.typed(nth, &format!("erased ->> {nth}"))), ",\n"),
            given_fits = each(&|nth| fits(nth, &format!("erased ->> {nth}")), "\nAND "),
            is_near = each(&is_near, "\nAND "),
            is_legible = each(&is_legible, "\nAND "),
            own = each(&|nth| self.typed(nth, &own(nth)), ",\n"),
            scrubbed = if self.blanks { render!(blanked) } else { "NULL".to_owned() },
            images = self.images(),
            changes = self.changes,
            deleted = write(self.deletes, deleted),
            updated = write(self.updates, updated),
            KEYS,
        )
    }

    /// Notes the texts that the key's `nth` column cannot hold, such as those from before it had its type.
    fn trial(&self, nth: usize) -> String {
        render!(
            "
            failed := ARRAY[]::text[];
            FOR tried IN
                SELECT value FROM {images},
                                  LATERAL ({candidates}) AS candidates (value)
                 UNION
                SELECT erased ->> {nth} FROM jsonb_array_elements(current_setting('{KEYS}')::jsonb) AS erased
            LOOP
                BEGIN
                    PERFORM {typed};
                EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
                    failed := array_append(failed, tried);
                END;
            END LOOP;
            PERFORM set_config('siltline.unfit_{nth}', failed::text, true);",
            images = self.images(),
            candidates = candidates(&format!("coalesce(key[{0}:{0}], near)", nth + 1)),
            typed = self.typed(nth, "tried"),
            nth,
            KEYS,
        )
    }

    /// `text` as a value of the key's `nth` column, neither cut nor rounded. In an array, NULL equals NULL and can be hashed.
    fn typed(&self, nth: usize, text: &str) -> String {
        let (ty, text) = (&self.key[nth].ty, format!("({text})"));
        let value = match () {
            () if ty.is("numeric") => format!("{text}::numeric"),
            () if ty.is("money") => format!("{text}::money::numeric"),
            () if ty.is("bit") || ty.is("bit varying") => text,
            () => ty.cast(&text, &ColumnType::new("text")),
        };
        format!("ARRAY[{value}]")
    }
}

/// The texts of the fields at `places`, or if that is NULL of all.
fn candidates(places: &str) -> String {
    render!(
        "
        SELECT {value}
          FROM unnest(f) WITH ORDINALITY AS fields (field, place)
         WHERE coalesce(place = ANY ({places}), true)",
        value = unquoted("field"),
        places,
    )
}

fn fits(nth: usize, text: &str) -> String {
    format!("(({text}) IN (SELECT unnest(current_setting('siltline.unfit_{nth}')::text[]))) IS NOT TRUE")
}
