//! The slot, by which the server keeps its log for the stream.

use std::time::Duration;

use crate::error::Result;
use crate::source::log::Site;
use crate::source::postgres::link::Link;
use crate::source::postgres::snapshot::is_true;
use crate::source::session::field;

/// A stream that was closed a moment ago may not have let go yet.
const ATTEMPTS: u32 = 20;

pub struct Slot {
    /// The stream would start here. `None` while the slot is being made.
    pub confirmed: Option<u64>,
    /// The server has given up its log, or it is another database's, whose copy this is.
    pub is_lost: bool,
    pub is_active: bool,
    pub retained_bytes: i64,
}

pub async fn find(link: &mut Link, site: &Site) -> Result<Option<Slot>> {
    let sql = format!(
        "SELECT confirmed_flush_lsn - '0/0',
                wal_status IS NOT DISTINCT FROM 'lost' OR restart_lsn IS NULL OR database <> current_database(), active,
                greatest(pg_current_wal_lsn() - restart_lsn, 0)
           FROM pg_replication_slots WHERE slot_name = '{}'",
        site.name
    );
    let Some(row) = link.run(&sql).await?.pop() else { return Ok(None) };
    let (confirmed, retained_bytes) = (field(&row, 0).ok(), field(&row, 3)?);
    Ok(Some(Slot { confirmed, is_lost: is_true(&row, 1), is_active: is_true(&row, 2), retained_bytes }))
}

pub async fn drop(link: &mut Link, site: &Site) -> Result<()> {
    for _ in 0..ATTEMPTS {
        match find(link, site).await? {
            None => return Ok(()),
            Some(slot) if slot.is_active => tokio::time::sleep(Duration::from_millis(100)).await,
            Some(_) => break,
        }
    }
    link.run(&format!("SELECT pg_drop_replication_slot('{}')", site.name)).await.map(|_| ())
}
