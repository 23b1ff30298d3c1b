//! What MySQL's error numbers mean. Its SQLSTATEs say too little: most errors share `HY000`.

use sqlx::mysql::MySqlDatabaseError;

use crate::error::{Code, Error};

pub const LOCK_TIMEOUT: u16 = 1205;
/// To a database, a table, a column, or an operation that takes a global privilege.
pub const DENIED: [u16; 4] = [1044, 1142, 1143, 1227];
/// No such database, or no such table.
pub const MISSING: [u16; 2] = [1049, 1146];
pub const NO_SUCH_PARTITION: u16 = 1735;
pub const VIEW_NOT_EXPLAINED: u16 = 1345;

/// Too many connections, a shutdown, or a connection that was killed or timed out.
const UNAVAILABLE: [u16; 6] = [1040, 1053, 1203, 1226, 1927, 4031];
/// A lock wait, a deadlock, or a table that was rebuilt after the snapshot.
const PASSING: [u16; 3] = [LOCK_TIMEOUT, 1213, 1412];
/// SQL that makes no sense: ambiguous names, misplaced aggregates, clashing collations and operands.
const MISTAKES: [u16; 8] = [1052, 1111, 1241, 1267, 1270, 1271, 1356, 4078];
/// Other mistakes whose messages quote only the statement: its syntax, and names that are unknown, doubled or ungrouped.
const MISSPELLINGS: [u16; 10] = [1054, 1055, 1056, 1060, 1064, 1066, 1140, 1305, 1582, 1630];
/// MariaDB's `max_statement_time`, and MySQL's `max_execution_time`.
const TIME_LIMITS: [u16; 2] = [1969, 3024];
/// What a write may meet on a read-only server or engine.
const WRITE_REFUSALS: [u16; 7] = [1005, 1015, 1030, 1036, 1290, 1836, 1874];

/// The errors that are known to quote no row, each with words of its message, since `SIGNAL` can raise any number.
const DISCREET: [(&[u16], &str); 22] = [
    (&[1044, 1045, 1227, 1698], "Access denied"),
    (&[1142, 1143, 1370], "command denied"),
    (&[1049], "Unknown database"),
    (&[1054], "Unknown column"),
    (&[1146], "doesn't exist"),
    (&[1040, 1203], "connections"),
    (&[1226], "has exceeded the"),
    (&[1053], "shutdown in progress"),
    (&[1927], "Connection was killed"),
    (&[4031], "disconnected by the server"),
    (&[3159], "insecure transport"),
    (&[1129, 1130], "Host '"),
    (&[LOCK_TIMEOUT], "Lock wait timeout"),
    (&[1213], "Deadlock found"),
    (&[1412], "Table definition has changed"),
    (&[1317, 1969, 3024], "execution was interrupted"),
    (&[1419, 1665], "binary log"),
    (&[1356, 1449], "definer"),
    (&[1267, 1270, 1271], "Illegal mix of collations"),
    (&[1792], "READ ONLY transaction"),
    (&WRITE_REFUSALS, "read only"),
    (&WRITE_REFUSALS, "read-only"),
];

fn refusal(cause: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    cause.as_database_error()?.try_downcast_ref()
}

pub fn is_among(cause: &sqlx::Error, numbers: &[u16]) -> bool {
    refusal(cause).is_some_and(|refusal| numbers.contains(&refusal.number()))
}

fn quotes_no_row(refusal: &MySqlDatabaseError) -> bool {
    DISCREET.iter().any(|(numbers, words)| numbers.contains(&refusal.number()) && refusal.message().contains(words))
}

pub fn refused(cause: sqlx::Error) -> Error {
    let Some(refusal) = refusal(&cause) else { return Error::source(cause) };
    let is_safe = quotes_no_row(refusal);
    let is_in_class = |class| refusal.code().is_some_and(|state| state.starts_with(class));
    let mut error = match is_among(&cause, &UNAVAILABLE) || is_in_class("08") {
        true => Error::new(Code::SourceUnavailable, "the source is out of reach"),
        false => Error::new(Code::SourceError, "the source refused"),
    };
    error.passing |= is_among(&cause, &PASSING) || is_in_class("40");
    if is_among(&cause, &TIME_LIMITS) {
        error = error.hint(
            "siltline respects the server's `max_statement_time`, or MySQL's `max_execution_time`. \
             Raise it, and bound the run with the job's `timeout`.",
        );
    } else if is_safe && is_among(&cause, &WRITE_REFUSALS) {
        error = error.hint(
            "The server runs with `innodb_read_only` or `read_only`. Triggers and log clean-up must write: \
             connect to a server that can, or use a method that only reads.",
        );
    }
    error.quoting(refusal, is_safe)
}

/// Blames the job's `field` if the server could not make sense of its SQL. Even planning may read a row.
pub fn misfit(cause: sqlx::Error, field: &str) -> Error {
    let syntactic = |refusal: &MySqlDatabaseError| refusal.code().is_some_and(|state| state.starts_with("42"));
    let mistaken = |refusal: &&_| is_among(&cause, &MISTAKES) || (syntactic(refusal) && !is_among(&cause, &DENIED));
    match refusal(&cause).filter(mistaken) {
        Some(refusal) if is_among(&cause, &MISTAKES) || is_among(&cause, &MISSPELLINGS) || quotes_no_row(refusal) => {
            Error::invalid_job(field, refusal.message())
        }
        Some(refusal) => Error::invalid_job(field, "the source refused it").quoting(refusal, false),
        None => refused(cause),
    }
}
