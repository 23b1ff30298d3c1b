//! The one error type: a stable code, a message that names the cause, and a hint.

use std::fmt;

use serde::{Deserialize, Serialize};
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgDatabaseError, PgErrorPosition, PgSeverity};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// In bytes. A key may be as long as any value.
const LONGEST_VALUES: usize = 4096;

/// Why a request or a run failed. Codes are stable; later releases may add more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidJob,
    InvalidConnection,
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    UnsupportedMediaType,
    SourceUnavailable,
    SourceError,
    WarehouseUnavailable,
    WarehouseError,
    DuplicateKey,
    NullKey,
    BadValue,
    GuardTripped,
    KeyStepExhausted,
    SchemaChange,
    CheckFailed,
    LookupMissing,
    Drift,
    Timeout,
    Cancelled,
    WorkerLost,
    Internal,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Serialises as the catalog stores it. A reply is built from [`Error::text`], which can leave row values out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    /// Never holds a row's values, so any role, log or webhook may see it.
    pub message: String,
    /// The rest of the message, where that quotes row values.
    pub values: Option<String>,
    pub hint: Option<String>,
    /// The field at fault, such as `target.track[1]`.
    pub field: Option<String>,
    /// Whether the same attempt might work later.
    pub passing: bool,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let passing = matches!(code, Code::SourceUnavailable | Code::WarehouseUnavailable | Code::WorkerLost);
        Self { code, message: message.into(), values: None, hint: None, field: None, passing }
    }

    pub fn invalid_job(field: impl Into<String>, message: impl fmt::Display) -> Self {
        Self::new(Code::InvalidJob, message.to_string()).at(field)
    }

    /// Names the field at fault, in the message too.
    pub fn at(mut self, field: impl Into<String>) -> Self {
        let field = field.into();
        self.message = format!("{field}: {}", self.message);
        self.field = Some(field);
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn values(mut self, values: impl Into<String>) -> Self {
        let mut values = values.into();
        values.truncate(values.floor_char_boundary(LONGEST_VALUES));
        self.values = Some(values);
        self
    }

    /// Hints at the candidate that `wrong` is most likely a misspelling of, if there is one.
    pub fn suggest<'a>(self, wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let wrong = wrong.to_lowercase();
        let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name));
        match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, near)) => self.hint(format!("Did you mean `{near}`?")),
            None => self,
        }
    }

    pub fn text(&self, with_values: bool) -> String {
        match &self.values {
            Some(values) if with_values => format!("{}: {values}", self.message),
            _ => self.message.clone(),
        }
    }

    /// Adds what a server said: to the message if it is known to quote no row, and otherwise to the values.
    pub fn quoting(self, refusal: &dyn DatabaseError, is_safe: bool) -> Self {
        let postgres = refusal.try_downcast_ref::<PgDatabaseError>();
        let (detail, hint) = (postgres.and_then(PgDatabaseError::detail), postgres.and_then(PgDatabaseError::hint));
        if is_safe {
            let message = format!("{}: {}", self.message, refusal.message());
            return Self { message, hint: self.hint.or(hint.map(str::to_owned)), ..self };
        }
        let message = format!("{} (SQLSTATE {})", self.message, refusal.code().unwrap_or_default());
        let said: Vec<_> = [Some(refusal.message()), detail, hint].into_iter().flatten().collect();
        Self { message, ..self }.values(said.join(". "))
    }

    /// Blames the job's `field` if PostgreSQL could not make sense of its SQL.
    pub fn mistake_in(field: &str, cause: &sqlx::Error) -> Option<Self> {
        let state = state_of(cause);
        let mistaken = ["42", "22", "0A", "3F"].iter().any(|class| state.starts_with(class)) && state != "42501";
        let refusal = cause.as_database_error().filter(|_| mistaken)?;
        let postgres = refusal.try_downcast_ref::<PgDatabaseError>()?;
        Some(match is_about_the_text(postgres) || quotes_no_row(refusal) {
            true => Self { hint: postgres.hint().map(str::to_owned), ..Self::invalid_job(field, refusal.message()) },
            false => Self::invalid_job(field, "the server refused it").quoting(refusal, false),
        })
    }

    pub fn source(cause: sqlx::Error) -> Self {
        Self::database(cause, "source", Code::SourceError, Code::SourceUnavailable)
    }

    /// The one place that decides which database faults are worth a retry.
    fn database(cause: sqlx::Error, side: &str, refused: Code, unavailable: Code) -> Self {
        use sqlx::Error::{Configuration, Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        let refusal = match &cause {
            Database(refusal) => &**refusal,
            Protocol(what) if UNKNOWN_LOGINS.iter().any(|start| what.starts_with(start)) => {
                return Self::new(refused, format!("the {side} asks for a kind of login that siltline lacks: {what}"))
                    .hint(
                        "Give the account a password under `mysql_native_password` or `caching_sha2_password`, \
                     or in PostgreSQL `scram-sha-256`.",
                    );
            }
            Io(_) | Tls(_) | PoolTimedOut | PoolClosed => {
                return Self::new(unavailable, format!("the {side} is out of reach: {cause}")).hint(remedy(&cause));
            }
            Configuration(what) => return Self::new(refused, format!("the {side}'s URL cannot be used: {what}")),
            Protocol(what) => {
                let message = format!("the {side} is out of reach: its reply broke the protocol");
                return Self::new(unavailable, message).values(what).hint(remedy(&cause));
            }
            _ => return Self::new(refused, format!("the {side}'s reply was not understood")).values(cause.to_string()),
        };
        let state = state_of(&cause);
        let class = state.get(..2).unwrap_or_default();
        let is_gone = class == "08" || matches!(&*state, "57P01" | "57P02" | "57P03" | "57P05" | "53300" | "25P03");
        let mut error = match is_gone {
            true => Self::new(unavailable, format!("the {side} is out of reach")),
            false => Self::new(refused, format!("the {side} refused")),
        };
        // Serialisation failures, deadlocks, lock time-outs and exhausted resources.
        error.passing |= matches!(class, "40" | "53") || state == "55P03";
        error.hint = setting_at_fault(&state, refusal.message()).map(str::to_owned);
        error.quoting(refusal, quotes_no_row(refusal))
    }
}

/// How the driver's complaints begin.
const UNKNOWN_LOGINS: [&str; 3] =
    ["unknown authentication plugin", "unsupported authentication method", "mysql_cleartext_plugin disabled"];

/// The routines of PostgreSQL, by how their names begin, that speak only of objects, privileges and limits.
const DISCREET_ROUTINES: [&str; 9] = [
    "aclcheck_error",
    "check_enable_rls",
    "ProcessInterrupts",
    "DeadLockReport",
    "PreventCommand",
    "reportDependentObjects",
    "ATPrep",
    "ATExec",
    "RememberAllDependent",
];

/// The SQLSTATEs of which the same holds, unless a function has raised them.
const DISCREET_STATES: [&str; 11] =
    ["25", "2B", "40", "53", "55000", "55006", "55P03", "57", "42701", "42P06", "42P07"];

/// Whether PostgreSQL's message is known to be safe. Its class does not tell: `to_tsquery` reports a value as a syntax
/// error, `regclass` as a missing table, and `RAISE` as whatever it likes.
pub fn quotes_no_row(refusal: &dyn DatabaseError) -> bool {
    let Some(refusal) = refusal.try_downcast_ref::<PgDatabaseError>() else { return false };
    // Only a pooler's errors come from no routine.
    let Some(routine) = refusal.routine() else { return refusal.code().starts_with("08") };
    let is_among = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let is_discreet = refusal.severity() == PgSeverity::Fatal || is_among(refusal.code(), &DISCREET_STATES);
    // A statement's constants may be keys, and only a data exception quotes a constant.
    (is_about_the_text(refusal) && !refusal.code().starts_with("22"))
        || is_among(routine, &DISCREET_ROUTINES)
        || (is_discreet && refusal.r#where().is_none())
}

/// The parser points into the statement that was sent, so no row had been read.
fn is_about_the_text(refusal: &PgDatabaseError) -> bool {
    matches!(refusal.position(), Some(PgErrorPosition::Original(_))) && refusal.r#where().is_none()
}

fn setting_at_fault(state: &str, message: &str) -> Option<&'static str> {
    Some(match state {
        "57014" if !message.contains("user request") => {
            "siltline respects the server's `statement_timeout`. Lift it for this login with \
             `ALTER ROLE … SET statement_timeout = 0`, and bound the run with the job's `timeout`."
        }
        "25P04" => "Lift the limit for this login with `ALTER ROLE … SET transaction_timeout = 0`.",
        "40001" if message.contains("recovery") => {
            "Turn on the standby's `hot_standby_feedback`, or raise its `max_standby_streaming_delay`."
        }
        _ => return None,
    })
}

/// The SQLSTATE, or nothing if the server did not answer.
pub fn state_of(cause: &sqlx::Error) -> String {
    cause.as_database_error().and_then(|refusal| refusal.code()).unwrap_or_default().into_owned()
}

fn remedy(unreachable: &sqlx::Error) -> &'static str {
    match unreachable.to_string() {
        cause if cause.contains("UnsupportedCertVersion") => {
            "Give the server an X.509 version 3 certificate in place of its version 1, or add `?sslmode=disable` to the URL."
        }
        cause if cause.contains("CaUsedAsEndEntity") => {
            "The server presents an authority's own certificate. Give it one with `basicConstraints=CA:FALSE`."
        }
        cause if cause.contains("certificate") => "Check the URL's host name, and the authority in its `sslrootcert`.",
        _ => "Check that the server is up, and the connection's host, port and TLS settings.",
    }
}

/// A plain `?` on a query blames the warehouse; talk with a source goes through [`Error::source`].
impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        Self::database(cause, "warehouse", Code::WarehouseError, Code::WarehouseUnavailable)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
