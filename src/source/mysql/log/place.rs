//! Places in the binary log, each a file's number and an offset in it, and what the server says of its files.

use std::collections::HashMap;

use itertools::Itertools;

use crate::error::Result;
use crate::source::mysql::footing;
use crate::source::mysql::link::Link;
use crate::source::mysql::server::{Flavour, Identity};
use crate::source::session::{field, unexpected};
use crate::source::syntax::Row;

/// A transaction is never split over files, so an offset may not fit the 32 bits that events have for it.
const OFFSET_BITS: u32 = 40;
/// It leaves a position room for the gaps that shift it.
pub const LAST_FILE: u64 = 1 << 21;
/// Of a file's first event.
pub const FIRST_OFFSET: u64 = 4;

pub fn file_number(name: &str) -> Option<u64> {
    name.rsplit_once('.')?.1.parse().ok()
}

pub fn of(file: &str, offset: u64) -> Option<u64> {
    Some(file_number(file).filter(|number| *number <= LAST_FILE)? << OFFSET_BITS | offset)
}

pub fn start_of_file(place: u64) -> u64 {
    place >> OFFSET_BITS << OFFSET_BITS
}

pub fn offset(place: u64) -> u64 {
    place - start_of_file(place)
}

/// In a row that starts with a file's name and an offset.
pub fn in_row(row: &Row) -> Result<u64> {
    of(&field::<String>(row, 0)?, field(row, 1)?).ok_or_else(|| unexpected("the name of a binary log"))
}

/// It gives the present file, its end, and the databases that are logged and ignored. Without a log it gives no row.
pub fn status_sql(server: &Identity) -> &'static str {
    let is_renamed = server.flavour == Flavour::MySql && server.release[..] >= [8, 2][..];
    if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }
}

/// Where each file that the server still has ends, from the oldest.
pub async fn file_ends(link: &mut Link) -> Result<Vec<u64>> {
    link.run("SHOW BINARY LOGS").await?.iter().map(in_row).collect()
}

/// The end of the log.
pub struct Head {
    /// It changes with each start of the server, and each `RESET`, which may have begun the log anew.
    pub life: String,
    pub end: u64,
    /// What the files' names start with.
    stem: String,
}

impl Head {
    pub async fn of(link: &mut Link, server: &Identity) -> Result<Self> {
        let (status, started) = (status_sql(server), footing::started(server.flavour));
        let rows = link.run(&format!("{status}; {started}; SHOW GLOBAL STATUS LIKE 'Com_reset'")).await?;
        let [status, started, resets] = &rows[..] else { return Err(unexpected("the server has no binary log")) };
        let life = format!("{} {} {}", server.name, field::<i64>(started, 0)?, field::<u64>(resets, 1)?);
        let stem = field::<String>(status, 0)?.rsplit_once('.').unwrap_or_default().0.to_owned();
        Ok(Self { life, end: in_row(status)?, stem })
    }

    pub fn file_of(&self, place: u64) -> String {
        format!("{}.{:06}", self.stem, place >> OFFSET_BITS)
    }
}

/// Some of the server's variables or counters. Those that it does not know are missing.
pub struct Settings(HashMap<String, String>);

impl Settings {
    pub fn sql(names: &[&str]) -> String {
        format!("SHOW GLOBAL VARIABLES WHERE variable_name IN ('{}')", names.join("', '"))
    }

    /// Rows of other statements may be among them, unless those have two fields too.
    pub fn among(rows: &[Row]) -> Self {
        Self(rows.iter().filter_map(|row| row.iter().cloned().map(Option::unwrap_or_default).collect_tuple()).collect())
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.0.get(name).is_some_and(|found| found == value)
    }

    /// The server knows it, and it has another value.
    pub fn is_not(&self, name: &str, value: &str) -> bool {
        self.0.get(name).is_some_and(|found| found != value)
    }
}
