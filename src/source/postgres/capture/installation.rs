//! Finding, installing and mending the triggers on one table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use sqlx::types::Json;

use crate::error::{Error, Result, state_of};
use crate::model::shape::Shape;
use crate::source::postgres::link::Link;
use crate::spec::Install;
use crate::sql::{TableName, comment, ident, literal, render};

pub const SCHEMA: &str = "siltline_capture";
/// The comment on a capture that siltline installed, and so may remove.
pub const REMOVABLE: &str = "Installed by siltline, which removes it with the last job that reads it.";
const LONGEST_STEM: usize = 32;
const LOCK_ATTEMPTS: u32 = 3;

#[derive(Deserialize)]
pub struct Installation {
    /// The name of the change table and of the function that fills it.
    changes: Option<String>,
    /// Every part is there, and every trigger always fires.
    pub sound: bool,
    has_schema: bool,
    owner: String,
    login: String,
    /// Changes whenever a trigger is added, removed, disabled or enabled.
    pub stamp: String,
    /// How many columns the table has ever had.
    pub width: i16,
    /// For each partition that has its columns in another order: their numbers in the table.
    pub orders: BTreeMap<String, Vec<i16>>,
    /// The expressions of virtual columns, which a trigger sees as NULL.
    pub computed: BTreeMap<String, String>,
}

impl Installation {
    pub async fn of(link: &mut Link, table: &Shape) -> Result<Self> {
        let query = sqlx::query_scalar(include_str!("installation.sql")).bind(&table.storage.id);
        let Json(installation) = query.fetch_one(link.conn()).await.map_err(Error::source)?;
        Ok(installation)
    }

    /// A name that never needs quotes. It stays when the table is renamed or restored.
    pub fn changes(&self, table: &Shape) -> String {
        self.changes.clone().unwrap_or_else(|| {
            let name = table.name.iter().flat_map(|table| table.name.chars());
            let stem: String = name.filter(|c| c.is_ascii_alphabetic() || *c == '_').take(LONGEST_STEM).collect();
            format!("{}_{}", stem.to_lowercase(), table.storage.id)
        })
    }

    /// Statements that can be run again, and that leave captured changes alone.
    pub fn script(&self, table: &Shape, install: Install) -> String {
        let name = self.changes(table);
        let (changes, login) = (format!("{SCHEMA}.{}", ident(&name)), ident(&self.login));
        let handover = match install {
            Install::Auto => format!("COMMENT ON FUNCTION {changes}() IS\n    {};", literal(REMOVABLE)),
            Install::Manual => format!(
                "GRANT USAGE ON SCHEMA {SCHEMA} TO {login};\n\
                 GRANT SELECT, DELETE ON {changes} TO {login};\n\
                 GRANT SELECT, INSERT, UPDATE, DELETE ON {SCHEMA}.readers TO {login};"
            ),
        };
        render!(
            "
            -- Capture each change to {title}.
            BEGIN READ WRITE;
            SET LOCAL lock_timeout = '500ms';
            {create_schema}
            CREATE TABLE IF NOT EXISTS {schema}.readers (
                changes    text,
                reader     text,
                read_to    pg_snapshot,
                kept_from  pg_snapshot,
                kept_until timestamptz,
                retain     interval NOT NULL,
                seen_at    timestamptz NOT NULL DEFAULT now(),
                PRIMARY KEY (changes, reader)
            );
            -- A row with neither image stands for a TRUNCATE.
            CREATE TABLE IF NOT EXISTS {changes} (
                xid     xid8 DEFAULT pg_current_xact_id(),
                id      bigint GENERATED ALWAYS AS IDENTITY,
                at      timestamptz DEFAULT clock_timestamp(),
                part    oid,
                old_row text,
                new_row text,
                PRIMARY KEY (xid, id)
            );
            -- It names no column, needs no privilege of the writer, and ignores the writer's output settings.
            CREATE OR REPLACE FUNCTION {changes}() RETURNS trigger
                LANGUAGE plpgsql SECURITY DEFINER
                SET search_path = pg_catalog, pg_temp
                SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3
                {money}
            AS $$
            BEGIN
                INSERT INTO {changes} (part, old_row, new_row)
                VALUES (TG_RELID, textin(record_out(OLD)), textin(record_out(NEW)));
                RETURN NULL;
            END
            $$;
            REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC;
            -- Adding a partition copies the trigger, which takes this privilege.
            GRANT EXECUTE ON FUNCTION {changes}() TO {owner};
            {handover}
            -- The condition makes the trigger depend on the change table, which then cannot be dropped from under it.
            CREATE OR REPLACE TRIGGER {on_rows}
                AFTER INSERT OR UPDATE OR DELETE ON {table}
                FOR EACH ROW WHEN ({exists}) EXECUTE FUNCTION {changes}();
            CREATE OR REPLACE TRIGGER {on_truncate}
                AFTER TRUNCATE ON {table}
                FOR EACH STATEMENT WHEN ({exists}) EXECUTE FUNCTION {changes}();
            ALTER TABLE {table}
                ENABLE ALWAYS TRIGGER {on_rows},
                ENABLE ALWAYS TRIGGER {on_truncate};
            COMMIT",
            title = comment(&table.title()),
            create_schema =
                if self.has_schema { String::new() } else { format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA};") },
            schema = SCHEMA,
            money = if table.columns.iter().any(|column| column.ty.is("money")) {
                "SET lc_monetary FROM CURRENT"
            } else {
                ""
            },
            owner = ident(&self.owner),
            on_rows = ident(&format!("siltline_{name}_rows")),
            on_truncate = ident(&format!("siltline_{name}_truncate")),
            table = table.name.as_ref().map(TableName::sql).unwrap_or_default(),
            exists = format!("{}::regclass IS NOT NULL", literal(&changes)),
            changes,
            handover,
        )
    }
}

/// Runs a transaction that gives up on its locks quickly, because the application queues behind it while it waits.
pub async fn briefly_locking(link: &mut Link, transaction: &str) -> Result<()> {
    let mut attempt = 1;
    loop {
        match link.try_run(transaction).await {
            Err(cause) if state_of(&cause) == "55P03" && attempt < LOCK_ATTEMPTS => link.run("ROLLBACK").await?,
            outcome => return outcome.map(drop).map_err(Error::source),
        };
        tokio::time::sleep(Duration::from_millis(250) * attempt).await;
        attempt += 1;
    }
}
