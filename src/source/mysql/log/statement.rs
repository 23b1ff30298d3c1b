//! What a statement in the log does, as far as captured tables care.

use super::words::{Word, Words};
use crate::sql::TableName;

#[derive(Debug, PartialEq)]
pub enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// Each with the transaction's id, as the server spells it.
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Truncate(TableName),
    /// These tables are created, altered, renamed or dropped.
    Define(Vec<TableName>),
    /// MySQL's `CREATE TABLE … SELECT`, whose rows follow in the same transaction.
    BeginWith(TableName),
    DropDatabase(String),
    /// Through a view, a trigger or a function it may write any table.
    Write,
    Harmless,
}

impl Statement {
    /// `database` is the session's.
    pub fn parse(database: &str, sql: &str) -> Self {
        Self::read(database, &mut Words(sql)).unwrap_or(Self::Write)
    }

    fn read(database: &str, words: &mut Words) -> Option<Self> {
        Some(match &*words.keyword() {
            "BEGIN" => Self::Begin,
            "COMMIT" => Self::Commit,
            "ROLLBACK" if words.eat("TO") => Self::RollbackTo(words.name()?.to_lowercase()),
            "ROLLBACK" => Self::Rollback,
            "SAVEPOINT" => Self::Savepoint(words.name()?.to_lowercase()),
            "XA" => match (&*words.keyword(), words.0.trim().to_owned()) {
                ("START" | "BEGIN", _) => Self::Begin,
                ("END", id) => Self::XaEnd(id),
                ("COMMIT", id) if id.ends_with("ONE PHASE") => Self::Commit,
                ("COMMIT", id) => Self::XaCommit(id),
                ("ROLLBACK", id) => Self::XaRollback(id),
                _ => return None,
            },
            "SET" if words.eat("STATEMENT") => return words.eat_past("FOR").then(|| Self::read(database, words))?,
            "TRUNCATE" => {
                words.eat("TABLE");
                Self::Truncate(words.table(database)?)
            }
            verb @ ("CREATE" | "ALTER" | "DROP" | "RENAME" | "REPAIR") => {
                return Self::definition(verb, database, words);
            }
            // Hosted servers keep their heartbeats in `mysql`, by statements.
            "INSERT" | "REPLACE" | "UPDATE" | "DELETE" => {
                words.eat_any(&["LOW_PRIORITY", "IGNORE", "INTO", "FROM"]);
                let is_own = words.table(database)?.schema.as_deref() == Some("mysql");
                if is_own { Self::Harmless } else { Self::Write }
            }
            "GRANT" | "REVOKE" | "SET" | "FLUSH" | "ANALYZE" | "OPTIMIZE" | "INSTALL" | "UNINSTALL" | "RELEASE" => {
                Self::Harmless
            }
            // The server puts a comment in the place of an event that it holds back.
            "" if words.0.is_empty() => Self::Harmless,
            _ => Self::Write,
        })
    }

    fn definition(verb: &str, database: &str, words: &mut Words) -> Option<Self> {
        let replaces = words.eat("OR");
        words.eat_any(&["REPLACE", "ONLINE", "IGNORE", "NO_WRITE_TO_BINLOG", "LOCAL"]);
        let object = words.keyword();
        words.eat_any(&["IF", "NOT", "EXISTS"]);
        match &*object {
            "TABLE" | "TABLES" => {}
            "DATABASE" | "SCHEMA" if verb == "DROP" || replaces => return Some(Self::DropDatabase(words.name()?)),
            _ => return Some(Self::Harmless),
        }
        let first = words.table(database)?;
        if verb == "CREATE" {
            let begins = words.0.trim_end().ends_with("START TRANSACTION");
            return Some(if begins { Self::BeginWith(first) } else { Self::Define(vec![first]) });
        }
        let mut tables = vec![first];
        while let Some(word) = words.next() {
            let names_table = match word {
                Word::Sign(',') => verb != "ALTER",
                Word::Bare(word) => match &*word.to_ascii_uppercase() {
                    "TO" => verb == "RENAME",
                    // A partition is exchanged with it, or converted.
                    "TABLE" => true,
                    "RENAME" => !["COLUMN", "INDEX", "KEY"].iter().any(|part| words.eat(part)),
                    _ => false,
                },
                _ => false,
            };
            if names_table {
                words.eat_any(&["TO", "AS", "="]);
                tables.push(words.table(database)?);
            }
        }
        Some(Self::Define(tables))
    }
}

#[cfg(test)]
mod tests {
    use super::Statement::{self, *};
    use crate::sql::TableName;

    #[test]
    fn a_statement_names_the_tables_that_it_changes_and_no_others() {
        let table = |name: &str| name.split_once('.').map(|(schema, name)| TableName::new(schema, name)).unwrap();
        let define = |names: &str| Define(names.split(' ').map(table).collect());
        for (sql, meaning) in [
            ("/* x */ truncate -- y\n `a``b` . t", Truncate(table("a`b.t"))),
            ("SET STATEMENT lock_wait_timeout=1 FOR TRUNCATE TABLE \"t\"", Truncate(table("d.t"))),
            ("DROP TABLE IF EXISTS `a`,e.b /* generated by server */", define("d.a e.b")),
            ("rename table a to b, e.c to a", define("d.a d.b e.c d.a")),
            ("/*!40000 ALTER TABLE a add t int comment 'table \\' u', rename column x to y */", define("d.a")),
            ("alter online table a exchange partition p with table e.b", define("d.a e.b")),
            ("alter table a add x int, rename as b", define("d.a d.b")),
            ("create or replace table a like t", define("d.a")),
            ("CREATE TABLE `a` (`t` int) START TRANSACTION", BeginWith(table("d.a"))),
            ("create or replace database e", DropDatabase("e".into())),
            ("DROP /*!40005 TEMPORARY */ TABLE t", Harmless),
            ("create definer=a@b trigger x after insert on t for each row delete from t", Harmless),
            ("INSERT INTO mysql.heartbeat VALUES (1)", Harmless),
            ("update v set n = 1", Write),
            ("SELECT `d`.`f`()", Write),
            ("ROLLBACK TO `Sp`", RollbackTo("sp".into())),
            ("XA COMMIT X'61',X'',1", XaCommit("X'61',X'',1".into())),
        ] {
            assert_eq!(Statement::parse("d", sql), meaning, "{sql}");
        }
    }
}
