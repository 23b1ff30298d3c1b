//! Whom the triggers run as. The server fails a write whose trigger has lost its definer, before any handler can
//! catch that, so the definer is a role of siltline's own, which outlives every login and as which no one can log in.

use super::objects::{Objects, digest};
use crate::error::{Error, Result};
use crate::source::mysql::fault::{DENIED, is_among, refused};
use crate::source::mysql::link::Link;
use crate::source::mysql::server::{self, Flavour};
use crate::source::mysql::syntax::ident;
use crate::source::session::only;

const PREFIX: &str = "siltline_capture_";
/// No such definer, no such role of the login's, no right to a routine, and the ways to lack the right to grant.
const UNFIT: [u16; 6] = [1449, 1959, 1370, 1045, 1410, 1698];

pub struct Definer {
    /// As SQL.
    pub role: String,
    /// The login's, as SQL.
    pub account: String,
    schema: String,
    flavour: Flavour,
}

/// Whether a trigger's `definer`, as the catalog shows it, is such a role.
pub fn is_role(definer: &str) -> bool {
    definer.starts_with(PREFIX)
}

fn is_unfit(cause: &sqlx::Error) -> bool {
    is_among(cause, &DENIED) || is_among(cause, &UNFIT)
}

impl Definer {
    /// One for each database and login, since in MariaDB only the login that made a role can take it on.
    pub async fn of(link: &mut Link, objects: &Objects, flavour: Flavour) -> Result<Self> {
        let account = server::account(link).await?;
        let role = ident(&format!("{PREFIX}{}", digest(&format!("{account} {}", objects.schema))));
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(Self { role, account: format!("{}@{}", ident(user), ident(host)), schema: ident(&objects.schema), flavour })
    }

    /// A grant on one table would not follow it through a `RENAME TABLE`, as its triggers do.
    pub fn statements(&self) -> [String; 2] {
        let Self { role, schema, .. } = self;
        [
            format!("CREATE ROLE IF NOT EXISTS {role}"),
            format!("GRANT SELECT, INSERT, TRIGGER, EXECUTE ON {schema}.* TO {role}"),
        ]
    }

    /// What would let the login use the role.
    pub fn remedy(&self) -> String {
        let Self { role, account, .. } = self;
        let handover = match self.flavour {
            Flavour::MariaDb => format!("GRANT {role} TO {account}`"),
            Flavour::MySql => format!("GRANT SET_ANY_DEFINER ON *.* TO {account}` (SET_USER_ID before MySQL 8.2)"),
        };
        format!("Have a DBA run `{}; {handover}, or see `install: manual`.", self.statements().join("; "))
    }

    pub fn refusal(&self) -> Error {
        let message = "the login may not give the triggers a role as their definer, and with itself as their definer, \
                       dropping it would fail the application's writes";
        Error::invalid_job("extract.install", message).hint(self.remedy())
    }

    /// Makes the role if need be. Says whether the login can make triggers that work in its name.
    pub async fn prepare(&self, writer: &mut Link, objects: &Objects) -> Result<bool> {
        if self.passes_trial(writer, objects).await? {
            return Ok(true);
        }
        match writer.try_run(&self.statements().join("; ")).await {
            Err(cause) if is_unfit(&cause) => Ok(false),
            Err(cause) => Err(refused(cause)),
            Ok(_) => self.passes_trial(writer, objects).await,
        }
    }

    /// Has the role do all that a trigger does, to a table that no one else uses.
    async fn passes_trial(&self, writer: &mut Link, objects: &Objects) -> Result<bool> {
        let (trial, role, clear) = (objects.sql("trial"), &self.role, objects.dropping_trial().join("; "));
        writer.run(&format!("{clear}; CREATE TABLE {trial} (id int PRIMARY KEY) ENGINE = InnoDB")).await?;
        let made = format!(
            "CREATE DEFINER = {role} PROCEDURE {trial} () INSERT INTO {trial} VALUES (1);
             CREATE DEFINER = {role} TRIGGER {trial} AFTER INSERT ON {trial} FOR EACH ROW DO NEW.id"
        );
        let outcome = match self.create(writer, &made).await {
            Ok(()) => writer.try_run(&format!("CALL {trial}")).await.map(drop),
            failed => failed,
        };
        writer.run(&clear).await?;
        match outcome {
            Err(cause) if is_unfit(&cause) => Ok(false),
            outcome => outcome.map(|()| true).map_err(refused),
        }
    }

    /// Runs DDL that names the role as definer. MariaDB allows that to a login which has taken the role on.
    pub async fn create(&self, writer: &mut Link, sql: &str) -> sqlx::Result<()> {
        match writer.try_run(sql).await {
            Err(cause) if self.flavour == Flavour::MariaDb && is_among(&cause, &DENIED) => {}
            outcome => return outcome.map(drop),
        }
        let own = writer.try_run(&format!("SELECT current_role(); SET ROLE {}", self.role)).await?;
        let outcome = writer.try_run(sql).await;
        let own = only(own).ok().and_then(|mut row| row.swap_remove(0));
        writer.try_run(&format!("SET ROLE {}", own.map_or_else(|| "NONE".to_owned(), |role| ident(&role)))).await?;
        outcome.map(drop)
    }
}
