//! What MySQL's error numbers mean. Its SQLSTATEs say too little: most errors share `HY000`.

use sqlx::mysql::MySqlDatabaseError;

use crate::error::{Code, Error};
use crate::source::session::passing;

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
/// Hosts, read-only servers, interruptions, definers, binary logging and time limits. These quote no row.
const ABOUT_THE_SERVER: [u16; 9] = [1129, 1130, 1290, 1317, 1419, 1449, 1665, 1969, 3024];

fn refusal(cause: &sqlx::Error) -> Option<&MySqlDatabaseError> {
    cause.as_database_error()?.try_downcast_ref()
}

pub fn is_among(cause: &sqlx::Error, numbers: &[u16]) -> bool {
    refusal(cause).is_some_and(|refusal| numbers.contains(&refusal.number()))
}

pub fn refused(cause: sqlx::Error) -> Error {
    let message = refusal(&cause).map(MySqlDatabaseError::message).unwrap_or_default();
    if is_among(&cause, &UNAVAILABLE) {
        Error::new(Code::SourceUnavailable, format!("the source is out of reach: {message}"))
    } else if is_among(&cause, &PASSING) {
        passing(format!("the source refused: {message}"))
    } else if is_among(&cause, &ABOUT_THE_SERVER) || is_among(&cause, &MISTAKES) {
        Error::new(Code::SourceError, format!("the source refused: {message}"))
    } else {
        Error::source(cause)
    }
}

/// Blames the job's `field` if the server could not make sense of its SQL. No row was read, so none is quoted.
pub fn misfit(cause: sqlx::Error, field: &str) -> Error {
    let syntactic = |refusal: &MySqlDatabaseError| refusal.code().is_some_and(|state| state.starts_with("42"));
    let mistaken = |refusal: &&_| is_among(&cause, &MISTAKES) || (syntactic(refusal) && !is_among(&cause, &DENIED));
    match refusal(&cause).filter(mistaken) {
        Some(refusal) => Error::invalid_job(field, refusal.message()),
        None => refused(cause),
    }
}
