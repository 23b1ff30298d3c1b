//! What a stream must know and the log does not say. It is asked on an ordinary connection, beside the dump.

use std::collections::HashMap;

use super::cascade::{self, Watch};
use super::image::{Charsets, Known};
use super::place::{Head, Settings};
use crate::error::Result;
use crate::source::mysql::describe::{self, schema_of};
use crate::source::mysql::link::Link;
use crate::source::mysql::server::{Flavour, Identity};
use crate::source::mysql::syntax::{MySqlSyntax, table_name};
use crate::source::session::passing;
use crate::source::syntax::Syntax;
use crate::sql::TableName;

pub const NAMING: &str = "lower_case_table_names";
/// Unless both are 1, a crash may take different commits from the log and from the tables.
const DURABILITY: [&str; 2] = ["sync_binlog", "innodb_flush_log_at_trx_commit"];

/// How a server tells tables apart.
#[derive(Clone, Copy)]
pub struct Naming {
    ignores_case: bool,
}

impl Naming {
    pub fn of(settings: &Settings) -> Self {
        Self { ignores_case: settings.is_not(NAMING, "0") }
    }

    /// What the stream calls the table.
    pub fn relation(self, table: &TableName) -> String {
        let sql = MySqlSyntax.table(table);
        if self.ignores_case { sql.to_lowercase() } else { sql }
    }

    pub fn is_in(self, relation: &str, database: &str) -> bool {
        let database = if self.ignores_case { &database.to_lowercase() } else { database };
        table_name(relation).is_some_and(|table| schema_of(&table) == database)
    }
}

pub enum Question {
    /// Whether the log is still the one in which the stream has come to this place.
    Pulse(u64),
    Columns(String),
    Charset(String),
    /// What may change these relations by a cascade.
    Ancestors(Vec<String>),
}

pub struct Catalog {
    pub link: Link,
    server: Identity,
    pub head: Head,
    pub naming: Naming,
    pub is_durable: bool,
    logs_cascades: bool,
    pub charsets: Charsets,
    /// The answer to the last `Question::Columns`, until it is taken.
    pub columns: Option<Vec<Known>>,
    /// The captured relations whose ancestors are known.
    traced: Vec<String>,
    /// For each ancestor, its captured descendants.
    watches: HashMap<String, Vec<(String, Watch)>>,
}

impl Catalog {
    pub async fn new(mut link: Link, server: &Identity) -> Result<Self> {
        let names = [&DURABILITY[..], &[NAMING, cascade::SETTING]].concat();
        let settings = Settings::among(&link.run(&Settings::sql(&names)).await?);
        Ok(Self {
            head: Head::of(&mut link, server).await?,
            charsets: Charsets::new(&mut link).await?,
            link,
            server: server.clone(),
            naming: Naming::of(&settings),
            is_durable: DURABILITY.iter().all(|name| settings.is(name, "1")),
            logs_cascades: cascade::are_logged(&settings),
            columns: None,
            traced: Vec::new(),
            watches: HashMap::new(),
        })
    }

    pub fn flavour(&self) -> Flavour {
        self.server.flavour
    }

    pub async fn answer(mut self: Box<Self>, question: Question) -> Result<Box<Self>> {
        match question {
            // A dump goes on waiting at the end of a file that a reset has deleted.
            Question::Pulse(place) => {
                let now = Head::of(&mut self.link, &self.server).await?;
                if now.life != self.head.life || now.end < place {
                    return Err(passing("the binary log may have been reset"));
                }
            }
            Question::Columns(relation) => self.columns = Some(self.describe(&relation).await?),
            Question::Charset(name) => self.charsets.learn(&mut self.link, name).await?,
            Question::Ancestors(relations) => {
                for (relation, table) in relations.iter().filter_map(|relation| Some((relation, table_name(relation)?)))
                {
                    for watch in cascade::watches(&mut self.link, &table).await? {
                        let ancestor = self.naming.relation(&watch.table);
                        self.watches.entry(ancestor).or_default().push((relation.clone(), watch));
                    }
                }
                self.traced.extend(relations);
                self.traced.sort();
            }
        }
        Ok(self)
    }

    async fn describe(&mut self, relation: &str) -> Result<Vec<Known>> {
        let Some(table) = table_name(relation) else { return Ok(Vec::new()) };
        let indexes = describe::indexes(&mut self.link, &table).await?;
        let is_key = |name: &String| indexes.iter().any(|index| index.is_constraint && index.columns.contains(name));
        let columns = describe::columns(&mut self.link, &table).await?;
        Ok(columns.into_iter().map(|column| Known { is_key: is_key(&column.name), column }).collect())
    }

    /// What is to be asked before the changes of these relations can be told.
    pub fn untraced<'a>(&self, relations: impl Iterator<Item = &'a str>) -> Option<Question> {
        let is_new = |relation: &&str| self.traced.binary_search_by(|known| (**known).cmp(relation)).is_err();
        let new: Vec<_> = relations.filter(is_new).map(str::to_owned).collect();
        (!self.logs_cascades && !new.is_empty()).then_some(Question::Ancestors(new))
    }

    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.watches.keys().map(String::as_str)
    }

    pub fn descendants(&self, ancestor: &str) -> &[(String, Watch)] {
        self.watches.get(ancestor).map_or(&[], Vec::as_slice)
    }

    /// Its foreign keys, or those of an ancestor, may have changed.
    pub fn forget(&mut self, relation: &str) {
        self.traced.retain(|known| known != relation);
        self.watches.values_mut().for_each(|watches| watches.retain(|(descendant, _)| descendant != relation));
        self.watches.retain(|_, watches| !watches.is_empty());
    }
}
