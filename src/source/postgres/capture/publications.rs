//! Keeping the capture's tables out of publications. A subscriber stops at a table that it lacks, and only an
//! unlogged table escapes `FOR ALL TABLES`.
//!
//! A crash empties unlogged tables. The readers' record is always emptied with the changes, so the next run notices.

use serde::Deserialize;

use super::functions::dollar_quoted;
use crate::sql::render;

const IS_PUBLISHED: &str = "
    EXISTS (SELECT FROM pg_publication WHERE puballtables)
    OR EXISTS (SELECT FROM pg_depend
                WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('siltline_capture')
                  AND classid = to_regclass('pg_catalog.pg_publication_namespace'))";
const TABLES: &str = "pg_class WHERE relnamespace = to_regnamespace('siltline_capture') AND relkind = 'r'";
const IS_UNGUARDED: &str = "
    current_setting('wal_level') = 'logical' AND current_setting('is_superuser') = 'on'
    AND NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'siltline_capture')";
/// The function of the event trigger.
pub const GUARD: &str = "siltline_capture.stay_unpublished()";

#[derive(Deserialize)]
pub struct Publications {
    /// Some publication takes in any logged table of the schema.
    pub published: bool,
    logical: bool,
    /// The tables are logged though published, or unlogged for no reason.
    pub misplaced: bool,
    /// This login could have the tables unlogged as soon as a publication is made, and has not.
    unguarded: bool,
}

impl Publications {
    /// An expression that gives this as JSON.
    pub fn query() -> String {
        format!(
            "(SELECT json_build_object(
                         'published', published, 'logical', current_setting('wal_level') = 'logical',
                         'misplaced', EXISTS (SELECT FROM {TABLES} AND (relpersistence = 'p') = published),
                         'unguarded', {IS_UNGUARDED})
                FROM (SELECT {IS_PUBLISHED} OFFSET 0) AS found (published))"
        )
    }

    pub fn need_attention(&self) -> bool {
        self.misplaced || self.unguarded
    }

    /// For the transaction that creates the tables, before it writes to them.
    pub fn statements(&self) -> String {
        if !(self.published || self.logical || self.misplaced) {
            return String::new();
        }
        let guard = render!(
            "
            BEGIN
                IF {is_unguarded} THEN
                    DROP FUNCTION IF EXISTS {GUARD};
                    CREATE FUNCTION {GUARD} RETURNS event_trigger
                        LANGUAGE plpgsql SECURITY DEFINER
                        SET search_path = pg_catalog, pg_temp SET lock_timeout = '500ms'
                    AS {unlog};
                    CREATE EVENT TRIGGER siltline_capture ON ddl_command_end
                        WHEN TAG IN ('CREATE PUBLICATION', 'ALTER PUBLICATION') EXECUTE FUNCTION {GUARD};
                END IF;
            END",
            is_unguarded = render!(IS_UNGUARDED),
            unlog = dollar_quoted(&placing("published AND relpersistence = 'p'")),
            GUARD,
        );
        format!(
            "-- A subscriber would stop at these tables, so they are unlogged while a publication would take them in.\n\
             {}\nDO {};",
            place(),
            dollar_quoted(&guard)
        )
    }
}

/// Makes the tables logged or unlogged, as the publications now require.
pub fn place() -> String {
    format!("DO {};", dollar_quoted(&placing("(relpersistence = 'p') = published")))
}

/// Runs hold the readers' record for long, so it goes first, while the application still waits for nothing.
fn placing(condition: &str) -> String {
    render!(
        "
        DECLARE
            published boolean := {is_published};
            own regclass;
        BEGIN
            FOR own IN SELECT oid FROM {TABLES}
                          AND {condition} ORDER BY relname <> 'readers'
            LOOP
                EXECUTE format('ALTER TABLE %s SET %s', own, CASE WHEN published THEN 'UNLOGGED' ELSE 'LOGGED' END);
            END LOOP;
        END",
        is_published = render!(IS_PUBLISHED),
        TABLES,
        condition,
    )
}
