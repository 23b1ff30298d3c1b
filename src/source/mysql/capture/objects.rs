//! The names of one table's capture: three tables, three triggers and a procedure, in the table's own database.

use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::source::mysql::describe::schema_of;
use crate::source::mysql::link::{Link, is_true};
use crate::source::mysql::syntax::{ident, literal};
use crate::source::session::{only, passing};
use crate::sql::TableName;

pub const EVENTS: [&str; 3] = ["insert", "update", "delete"];
const LONGEST_STEM: usize = 32;
const LOCK_WAIT_SECONDS: u32 = 600;

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Objects {
    pub schema: String,
    prefix: String,
}

impl Objects {
    pub fn of(table: &TableName) -> Self {
        let stem = table.name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(LONGEST_STEM);
        let prefix = format!("siltline_{}_{}", String::from_iter(stem).to_lowercase(), digest(&table.name));
        Self { schema: schema_of(table).to_owned(), prefix }
    }

    pub fn from_changes(changes: &TableName) -> Option<Self> {
        Some(Self { schema: schema_of(changes).to_owned(), prefix: changes.name.strip_suffix("_changes")?.to_owned() })
    }

    pub fn name(&self, part: &str) -> TableName {
        TableName::new(&self.schema, &format!("{}_{part}", self.prefix))
    }

    pub fn sql(&self, part: &str) -> String {
        format!("{}.{}", ident(&self.schema), ident(&self.name(part).name))
    }

    pub fn changes(&self) -> String {
        self.sql("changes")
    }

    pub fn readers(&self) -> String {
        self.sql("readers")
    }

    pub fn columns(&self) -> String {
        self.sql("columns")
    }

    /// Drops what a definer is tried on.
    pub fn dropping_trial(&self) -> [String; 2] {
        ["TABLE", "PROCEDURE"].map(|kind| format!("DROP {kind} IF EXISTS {}", self.sql("trial")))
    }

    pub fn procedure(&self) -> String {
        self.sql("record")
    }

    /// Drops the triggers, and then their procedure.
    pub fn dropping_code(&self) -> Vec<String> {
        let triggers = EVENTS.map(|event| format!("DROP TRIGGER IF EXISTS {}", self.sql(event)));
        triggers.into_iter().chain([format!("DROP PROCEDURE IF EXISTS {}", self.procedure())]).collect()
    }

    pub async fn has_procedure(&self, link: &mut Link) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM information_schema.routines WHERE routine_schema = {} AND routine_name = {}",
            literal(&self.schema),
            literal(&self.name("record").name)
        );
        Ok(!link.run(&sql).await?.is_empty())
    }

    /// The condition that a row of `information_schema.triggers` is one of these.
    pub fn own_triggers(&self) -> String {
        let names = EVENTS.map(|event| literal(&self.name(event).name)).join(", ");
        format!("event_object_schema = {} AND trigger_name IN ({names})", literal(&self.schema))
    }

    /// Installing, numbering, pruning and removing exclude each other.
    pub async fn lock(&self, writer: &mut Link) -> Result<()> {
        let sql = format!("SELECT get_lock({}, {LOCK_WAIT_SECONDS})", self.lock_name());
        let taken = is_true(&only(writer.run(&sql).await?)?, 0);
        if taken { Ok(()) } else { Err(passing(format!("another run is still busy with {}", self.name("changes")))) }
    }

    pub async fn unlock(&self, writer: &mut Link) -> Result<()> {
        writer.run(&format!("DO release_lock({})", self.lock_name())).await.map(drop)
    }

    fn lock_name(&self) -> String {
        literal(&format!("{} {}", self.prefix, digest(&self.schema)))
    }
}

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}
