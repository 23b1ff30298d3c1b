//! Results that the server cuts short, or turns into NULL, with no more than a warning.

use super::link::Link;
use super::server::Flavour;
use crate::error::{Code, Error, Result};

/// Lets `group_concat` grow as far as any value may, and keeps harmless warnings from crowding out the others.
/// MySQL lets only an administrator raise its 1,024.
pub fn settings(flavour: Flavour) -> String {
    let room = if flavour == Flavour::MariaDb { ", max_error_count = 65535" } else { "" };
    format!("SET group_concat_max_len = 1073741824, sql_notes = 0{room}")
}

const PACKET: &str = "Raise `max_allowed_packet` in the source.";
/// Each warning's number, what it means, and its remedy. The server's own text may quote a value.
const CUTS: [(&str, &str, &str); 4] = [
    ("1301", "dropped or cut a value that is larger than its `max_allowed_packet`", PACKET),
    ("1260", "cut the result of a `group_concat` or `json_arrayagg`", PACKET),
    ("1256", "dropped a value that was too large to uncompress", PACKET),
    ("1931", "stopped the query early", "Raise `max_recursive_iterations` in the source, or remove `ROWS EXAMINED`."),
];

/// Fails unless the last statement's rows were whole.
pub async fn require_whole(link: &mut Link) -> Result<()> {
    let warnings = link.run("SHOW WARNINGS").await?;
    match CUTS.iter().find(|(number, ..)| warnings.iter().any(|warning| warning[1].as_deref() == Some(number))) {
        Some((_, what, remedy)) => Err(Error::new(Code::SourceError, format!("the source {what}")).hint(*remedy)),
        None => Ok(()),
    }
}
