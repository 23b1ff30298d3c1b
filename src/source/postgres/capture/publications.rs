//! Capture in a source that publishes every table. A subscriber stops at a table that it lacks, and a crash would empty
//! an unlogged one, which alone escapes `FOR ALL TABLES`. So there it is a DBA who adds the tables, on subscribers first.

use super::functions::dollar_quoted;
use crate::error::Error;
use crate::sql::render;

/// That subscribers would be sent the rows of a new table in the capture's schema.
pub const IS_PUBLISHED: &str = "
    current_setting('wal_level') = 'logical'
    AND (EXISTS (SELECT FROM pg_publication WHERE puballtables)
         OR EXISTS (SELECT FROM pg_depend
                     WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('siltline_capture')
                       AND classid = to_regclass('pg_catalog.pg_publication_namespace')))";

pub fn refusal() -> Error {
    let message = "the capture needs new tables, which a publication would take in, and a subscriber stops at a table \
                   that it lacks";
    Error::invalid_job("extract.install", message).hint(
        "Have the publication list its tables or schemas. Or set `install: manual`, and have a DBA run \
         `prepare_subscribers` from `siltline sql` on each subscriber, and then `install_capture` on the source.",
    )
}

/// Stops the script of a DBA who has not said that the subscribers have the tables.
pub fn guard() -> String {
    let body = render!(
        "
        BEGIN
            IF current_setting('siltline.subscribers', true) IS DISTINCT FROM 'prepared' THEN
                RAISE 'a publication takes in the new tables, and a subscriber stops at a table that it lacks'
                    USING HINT = 'Run prepare_subscribers on each. Then run this after: SET siltline.subscribers = prepared';
            END IF;
        END"
    );
    format!("DO {};\n", dollar_quoted(&body))
}

pub fn subscribed(changes: &str) -> Error {
    Error::invalid_job(
        "extract.method",
        "the table's triggers were copied from a publisher, which fills their change table",
    )
    .hint(format!("Capture on the publisher, or first run here: DROP FUNCTION {changes}() CASCADE"))
}
