//! The text of the function that the triggers run.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::shape::{Column, Kind, Shape};
use crate::source::capture::Reads;
use crate::sql::{TableName, literal, render};

/// Stand in for an old and a new image that could not be made. They differ, so that they never cancel out.
pub const NO_OLD_IMAGE: &str = "'-'";
pub const NO_NEW_IMAGE: &str = "'+'";
/// The `part` of an image whose fields are in the table's order, whichever partition it is from.
pub const ANY_PART: &str = "0";
/// A change's row, and what reading it takes, must stay within PostgreSQL's 1 GB.
const LARGEST_IMAGE: u32 = 250_000_000;
/// Starts the line in which the function holds its [`Label`].
pub const LABEL: &str = "-- For siltline: ";

/// What a function was written for.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub table: Option<TableName>,
    pub copies: Reads,
    /// The version of the function that it took over from with no change missed.
    pub continues: Option<String>,
}

/// `body` as a string constant.
pub fn dollar_quoted(body: &str) -> String {
    let mut tags = (0..).map(|length| format!("${}$", "x".repeat(length)));
    let tag = tags.find(|tag| !body.contains(tag)).unwrap_or_default();
    format!("{tag}\n{body}\n{tag}")
}

pub struct Functions<'a> {
    /// The change table, whose name they share.
    pub changes: &'a str,
    pub table: &'a Shape,
    pub label: Label,
}

impl Functions<'_> {
    pub fn statements(&self) -> String {
        let has_money = self.table.columns.iter().any(|column| column.ty.is("money"));
        render!(
            "
            -- The fields of a row image, as the table is now. Only a change of the table has it worked out again.
            CREATE OR REPLACE FUNCTION {changes}(captured regclass) RETURNS text
                LANGUAGE plpgsql IMMUTABLE
                SET search_path = pg_catalog, pg_temp
            AS {lister};
            -- It outlives any change of a column, needs no privilege of the writer, and ignores the writer's output settings.
            CREATE OR REPLACE FUNCTION {changes}() RETURNS trigger
                LANGUAGE plpgsql SECURITY DEFINER
                SET search_path = pg_catalog, pg_temp
                SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3
                SET plan_cache_mode = force_generic_plan
                {money}
            AS {recorder};",
            changes = self.changes,
            lister = dollar_quoted(&self.lister()),
            money = if has_money { "SET lc_monetary FROM CURRENT" } else { "" },
            recorder = dollar_quoted(&self.recorder()),
        )
    }

    fn is_copied(&self, column: &Column) -> bool {
        self.label.copies.includes(self.table, column)
    }

    /// A writer's snapshot may show `pg_attribute` as it was, but these functions show the present.
    /// Columns go by number, or by name once a dump has given the table another oid.
    fn lister(&self) -> String {
        let later = self.label.copies.includes_later_columns();
        let exceptions = || self.table.columns.iter().filter(|column| self.is_copied(column) != later);
        render!(
            "
            DECLARE
                fields text[];
                called text;
            BEGIN
                FOR number IN 1..1600 LOOP
                    called := (pg_identify_object_as_address('pg_class'::regclass, captured, number)).object_names[3];
                    EXIT WHEN called IS NULL;
                    CONTINUE WHEN has_column_privilege(captured, number::smallint, 'SELECT') IS NULL;
                    fields := fields || CASE WHEN {negation}(CASE WHEN captured::oid = {oid} THEN number = ANY (ARRAY[{numbers}]::int[])
                                                        ELSE called = ANY (ARRAY[{names}]::text[]) END)
                                             THEN '($1).\"' || replace(called, '\"', '\"\"') || '\"' ELSE 'NULL' END;
                END LOOP;
                RETURN array_to_string(fields, ', ');
            END",
            negation = if later { "NOT " } else { "" },
            oid = literal(&self.table.storage.id),
            numbers = exceptions().filter_map(|column| column.number).join(", "),
            names = exceptions().map(|column| literal(&column.name)).join(", "),
        )
    }

    /// Only the INSERT writes, and it lies outside the blocks that catch errors, so those take no transaction id.
    fn recorder(&self) -> String {
        let is_whole = self.label.copies == Reads::EVERYTHING;
        let second_try = |row: &str, image: &str, absent_in: &str, stand_in: &str| {
            render!(
                "
                IF {image} IS NULL AND TG_OP NOT IN ('{absent_in}', 'TRUNCATE') THEN
                    BEGIN
                        {assignment};
                    EXCEPTION WHEN OTHERS THEN
                        {image} := {stand_in};
                    END;
                END IF;",
                assignment = if is_whole { format!("{image} := {}", text_of(row)) } else { self.look_up(row, image) },
                image,
                absent_in,
                stand_in,
            )
        };
        let first_tries = match is_whole {
            true => attempt(text_of),
            false => render!(
                "
                {by_name}
                -- The columns have changed since this was written.
                IF coalesce(old_image, new_image) IS NULL THEN
                    {by_place}
                    {blanking}
                END IF;",
                by_name = attempt(|row| self.by_name(row)),
                by_place =
                    if self.table.kind == Kind::Table { attempt(|row| self.by_place(row)) } else { String::new() },
                blanking = self.blanking(),
            ),
        };
        render!(
            "
            {label}
            DECLARE
                old_image text;
                new_image text;
            BEGIN
                -- A copy of a publisher's schema has this trigger too, and is sent the publisher's changes.
                IF current_setting('session_replication_role') = 'replica' THEN
                    IF EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = {changes_name}::regclass) THEN
                        RETURN NULL;
                    END IF;
                END IF;
                {first_tries}
                {old_again}
                {new_again}
                {skip}
                INSERT INTO {changes} (part, old_row, new_row)
                VALUES ({part},
                        CASE WHEN octet_length(old_image) > {LARGEST_IMAGE} THEN {NO_OLD_IMAGE} ELSE old_image END,
                        CASE WHEN octet_length(new_image) > {LARGEST_IMAGE} THEN {NO_NEW_IMAGE} ELSE new_image END);
                RETURN NULL;
            END",
            label = format!("{LABEL}{}", json!(self.label)),
            changes_name = literal(self.changes),
            first_tries,
            old_again = second_try("OLD", "old_image", "INSERT", NO_OLD_IMAGE),
            new_again = second_try("NEW", "new_image", "DELETE", NO_NEW_IMAGE),
            skip = if is_whole { "" } else { "IF old_image = new_image THEN\n    RETURN NULL;\nEND IF;" },
            changes = self.changes,
            part = if is_whole { "TG_RELID" } else { ANY_PART },
            LARGEST_IMAGE,
            NO_OLD_IMAGE,
            NO_NEW_IMAGE,
        )
    }

    /// The fields of an image, as the table is when the expression is planned. Naming the table has it planned again
    /// after each `ALTER TABLE`.
    fn present_fields(&self) -> String {
        format!(
            "{}({}::regclass)",
            self.changes,
            literal(&self.table.name.as_ref().map(TableName::sql).unwrap_or_default())
        )
    }

    fn fields(&self, copy: impl Fn(usize, &Column) -> String) -> String {
        let field = |(place, column)| if self.is_copied(column) { copy(place, column) } else { "NULL".to_owned() };
        (1..).zip(&self.table.columns).map(field).join(", ")
    }

    /// The image of `row`, or NULL or an error once the columns have changed.
    fn by_name(&self, row: &str) -> String {
        format!(
            "CASE WHEN {} = {}\n     THEN {} END",
            self.present_fields(),
            literal(&self.fields(|_, column| field_of("($1)", column))),
            text_of(&format!("ROW({})", self.fields(|_, column| field_of(row, column)))),
        )
    }

    /// The same, but it outlives renames. A partition's columns may be in other places.
    fn by_place(&self, row: &str) -> String {
        format!(
            "(SELECT {}\n   FROM (SELECT {row}.*) AS whole ({})\n  WHERE regexp_replace({}, '\"[^\"]*\"', '', 'g') = {})",
            text_of(&format!("ROW({})", self.fields(|place, _| format!("c{place}")))),
            (1..=self.table.columns.len()).map(|place| format!("c{place}")).join(", "),
            self.present_fields(),
            literal(&self.fields(|_, _| "($1).".to_owned())),
        )
    }

    /// `look_up` fetches each value of the row, so those that may be large go first, if they still have their names.
    fn blanking(&self) -> String {
        let blank = |column: &Column| {
            render!(
                "
                BEGIN
                    IF strpos({fields}, {listed}) = 0 THEN
                        {old} := NULL;
                        {new} := NULL;
                    END IF;
                EXCEPTION WHEN OTHERS THEN
                    NULL;
                END;",
                fields = self.present_fields(),
                listed = literal(&field_of("($1)", column)),
                old = field_of("OLD", column),
                new = field_of("NEW", column),
            )
        };
        let is_small = |column: &Column| column.ty.is_number() || column.ty.is_time() || column.ty.is("boolean");
        self.table.columns.iter().filter(|column| !self.is_copied(column) && !is_small(column)).map(blank).join("\n")
    }

    /// The slowest way, which serves whatever has become of the columns.
    fn look_up(&self, row: &str, image: &str) -> String {
        render!(
            "
            EXECUTE (SELECT format('SELECT {text}', {changes}(tgrelid))
                       FROM pg_trigger
                      WHERE tgrelid = ANY (TG_RELID || ARRAY(SELECT pg_partition_ancestors(TG_RELID)::oid))
                        AND tgname = TG_NAME AND tgparentid = 0)
               INTO {image} USING {row}",
            text = text_of("ROW(%s)"),
            changes = self.changes,
            image,
            row,
        )
    }
}

/// A block that makes each image that the operation has, or leaves it NULL.
fn attempt(image: impl Fn(&str) -> String) -> String {
    render!(
        "
        BEGIN
            IF TG_OP IN ('UPDATE', 'DELETE') THEN
                old_image := {old};
            END IF;
            IF TG_OP IN ('UPDATE', 'INSERT') THEN
                new_image := {new};
            END IF;
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;",
        old = image("OLD"),
        new = image("NEW"),
    )
}

/// Always quoted, as the function that lists the fields has it.
fn field_of(row: &str, column: &Column) -> String {
    format!("{row}.\"{}\"", column.name.replace('"', "\"\""))
}

/// A cast would run whatever function the table's owner has declared for it.
fn text_of(row: &str) -> String {
    format!("textin(record_out({row}))")
}
