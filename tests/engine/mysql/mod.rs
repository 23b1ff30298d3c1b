//! MariaDB, or the MySQL in `MYSQL_BIN`, as a source.

mod bad_values;
mod capture_columns;
mod fences;
mod joins;
mod log_table;
mod names;
mod reading;
mod recovery;
mod replication;
mod trigger;
mod values;

use std::ops::Deref;

use itertools::Itertools;

use super::case::Case;
use crate::support::{MySqlDb, MySqlServer, Run};

/// A [`Case`] whose connection `src` leads to a fresh MySQL database.
struct MySqlCase {
    case: Case,
    source: MySqlDb,
}

impl MySqlCase {
    #[track_caller]
    fn new(source_sql: &str) -> Self {
        Self::on(MySqlServer::shared(), source_sql)
    }

    #[track_caller]
    fn on(server: &MySqlServer, source_sql: &str) -> Self {
        let (case, source) = (Case::new(""), server.database());
        source.exec(source_sql);
        case.connection("src", source.url());
        Self { case, source }
    }

    /// Makes `src` log in as a new account, with `grants` in which `{account}` is filled in.
    fn log_in_with(&self, grants: &str) {
        let user = self.source.name();
        let account = format!("'{user}'@'%'");
        self.source
            .exec(&format!("create user {account} identified by 'sesame'; {}", grants.replace("{account}", &account)));
        self.connection("src", &self.source.url_as(&format!("{user}:sesame")));
    }

    /// Makes `src` log in with what installing triggers takes, and no more.
    fn log_in_to_install(&self) {
        let (privileges, database) = (trigger::INSTALLER, self.source.name());
        let roles = if self.source.is_mariadb() { "create user" } else { "create role, set_any_definer, lock tables" };
        self.log_in_with(&format!(
            "grant {privileges} on {database}.* to {{account}} with grant option; grant {roles} on *.* to {{account}}"
        ));
    }

    #[track_caller]
    fn change(&self, job: &str, source_sql: &str) -> Run {
        self.source.exec(source_sql);
        self.load(job)
    }

    /// Asserts that the two queries give the same rows, in any order, and at least one.
    #[track_caller]
    fn same(&self, in_warehouse: &str, in_source: &str) {
        let wanted = self.source.rows(in_source).into_iter().sorted().collect_vec();
        assert!(!wanted.is_empty(), "no rows from {in_source}");
        assert_eq!(self.warehouse.rows(in_warehouse).into_iter().sorted().collect_vec(), wanted, "{in_warehouse}");
    }
}

impl Deref for MySqlCase {
    type Target = Case;

    fn deref(&self) -> &Case {
        &self.case
    }
}
