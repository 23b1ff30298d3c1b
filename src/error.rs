//! The one error type: a stable code, a message that names the cause, and a hint.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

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
        self.values = Some(values.into());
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

    /// Blames the job's `field` if PostgreSQL could not make sense of its SQL. No row was read, so none is quoted.
    pub fn mistake_in(field: &str, cause: &sqlx::Error) -> Option<Self> {
        let state = state_of(cause);
        let mistaken = ["42", "22", "0A", "3F"].iter().any(|class| state.starts_with(class)) && state != "42501";
        let refusal = cause.as_database_error().filter(|_| mistaken)?;
        let hint = refusal.try_downcast_ref::<sqlx::postgres::PgDatabaseError>().and_then(|refusal| refusal.hint());
        Some(Self { hint: hint.map(str::to_owned), ..Self::invalid_job(field, refusal.message()) })
    }

    pub fn source(cause: sqlx::Error) -> Self {
        Self::database(cause, "source", Code::SourceError, Code::SourceUnavailable)
    }

    /// The one place that decides which database faults are worth a retry.
    fn database(cause: sqlx::Error, side: &str, refused: Code, unavailable: Code) -> Self {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        let refusal = match cause {
            Database(refusal) => refusal,
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => {
                return Self::new(unavailable, format!("the {side} is out of reach: {cause}")).hint(remedy(&cause));
            }
            _ => return Self::new(refused, format!("the {side}'s reply was not understood: {cause}")),
        };
        let state = refusal.code().unwrap_or_default().into_owned();
        let class = state.get(..2).unwrap_or_default();
        if class == "08" || matches!(&*state, "57P01" | "57P02" | "57P03" | "57P05" | "53300") {
            return Self::new(unavailable, format!("the {side} is out of reach: {}", refusal.message()));
        }
        let postgres = refusal.try_downcast_ref::<sqlx::postgres::PgDatabaseError>();
        // Only these classes are known to speak of objects and privileges, never of data.
        let mut error = if matches!(class, "0A" | "25" | "28" | "2B" | "3D" | "3F" | "40" | "42" | "53" | "55" | "57") {
            Self::new(refused, format!("the {side} refused: {}", refusal.message()))
        } else {
            let detail = postgres.and_then(|refusal| refusal.detail()).map(|detail| format!(". {detail}"));
            Self::new(refused, format!("the {side} refused the data (SQLSTATE {state})")).values(format!(
                "{}{}",
                refusal.message(),
                detail.unwrap_or_default()
            ))
        };
        error.hint = postgres.filter(|_| error.values.is_none()).and_then(|refusal| refusal.hint()).map(str::to_owned);
        // Serialisation failures, deadlocks, lock time-outs and exhausted resources.
        error.passing = matches!(class, "40" | "53") || state == "55P03";
        error
    }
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
