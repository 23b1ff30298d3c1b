//! Asking in one round trip, outside any transaction, whether a capture is as a checkpoint left it and holds nothing new.

use std::time::Instant;

use chrono::{DateTime, Utc};

use super::installation::Installation;
use super::installed::Installed;
use super::layout::Layout;
use super::offers::Offer;
use super::readers::{Readers, Registration};
use super::upkeep::Survey;
use crate::error::Result;
use crate::model::position::CaptureMark;
use crate::model::report::Progress;
use crate::source::postgres::link::Link;
use crate::source::postgres::probe::ask;
use crate::source::postgres::snapshot::is_true;
use crate::source::scan::Scan;
use crate::source::session::{instant, record};
use crate::spec::CaptureSettings;
use crate::sql::{all, render};

/// The source's clock, if so. `age` is the server's at the checkpoint.
pub async fn probe(
    link: &mut Link,
    scan: &Scan<'_>,
    trigger: CaptureSettings,
    (mark, age): (&CaptureMark, u64),
    progress: &Progress,
) -> Result<Option<DateTime<Utc>>> {
    let (request, table) = (scan.request, scan.request.shape);
    let Some((earlier, position)) = Installed::of(mark).filter(|(earlier, _)| earlier.has_columns) else {
        return Ok(None);
    };
    let reader = Registration { changes: &earlier.changes, reader: request.reader, retain: trigger.retain.duration() };
    let offer = Offer { history: earlier.history.clone().unwrap_or_default(), position };
    let sql = render!(
        "
        -- Find out whether there is anything to read.
        SELECT {is_still},
               (extract(epoch FROM clock_timestamp()) * 1e6)::bigint",
        is_still = all![
            format!("NOT EXISTS (SELECT FROM {} WHERE {})", earlier.table(), offer.position.unseen()),
            scan.is_readable(),
            offer.stands(&reader),
            reader.rests_at(&offer.position),
            request.writes.then(|| format!("NOT {}", reader.needs_upkeep())),
            format!("pg_snapshot_xmax(pg_current_snapshot()) >= '{age}'"),
        ],
    );
    let survey = [Installation::query(table), Readers::query(&earlier.changes, request.reader, true)].join(";\n");
    let start = Instant::now();
    let rows = ask(link, &format!("{sql};\n{survey}")).await?;
    record(progress, "probe", sql, start);
    let [answer, installation, readers @ ..] = &rows[..] else { return Ok(None) };
    let now = instant(answer, 1)?;
    let survey = Survey::new(scan, trigger, Installation::from_row(installation)?, Readers::from_rows(readers), now);
    let installation = &survey.installation;
    let is_same = installation.changes(table) == earlier.changes
        && installation.stamp() == earlier.stamp
        && Layout::of(table, installation) == earlier.layout
        && survey.reads.gained_since(table, earlier.read_at).is_empty();
    let is_in_order = survey.scripts().is_empty() && !survey.needs_attention(true) && !installation.is_subscribed;
    Ok((is_true(answer, 0) && is_same && is_in_order).then_some(now))
}
