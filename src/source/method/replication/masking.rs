//! Masking the images that a stream brought before a job masked their columns.

use sqlx::PgConnection;

use crate::catalog::{self, captures, inbox};
use crate::error::Result;
use crate::model::inbox::{Layout, Wants};
use crate::model::mask::{MaskKey, Spelling};
use crate::model::position::Position;
use crate::source::log::Wait;
use crate::source::method::context::ReadContext;

const IMAGES_AT_ONCE: i64 = 5_000;

/// What one column of a layout's images still needs.
struct Need {
    place: usize,
    /// The job's own copy, which is to be added.
    hash: Option<Spelling>,
    /// No job reads the clear value.
    blanks: bool,
}

/// Says whether the stream is in its log. Values keep their slots, since other jobs may be reading the same images.
pub async fn mask_inbox(context: &ReadContext<'_>, own: &Wants, capture_id: i32) -> Result<bool> {
    let (feed, masks) = (context.feed, &context.scan.request.masks);
    let Some(key) = feed.mask_key.as_ref().filter(|_| !masks.is_empty()) else { return Ok(true) };
    let readers = captures::wants(&feed.pool, capture_id).await?;
    for (id, layout) in inbox::layouts(&feed.pool, capture_id).await? {
        if needs(context, &layout, own, &readers).is_empty() {
            continue;
        }
        // From then on it writes under other layouts.
        if feed.wait(Wait::Serving).await?.is_none() {
            return Ok(false);
        }
        let mut tx = catalog::begin(&feed.pool).await?;
        let mut layout = inbox::lock_layout(&mut tx, capture_id, id).await?;
        for need in needs(context, &layout, own, &readers) {
            meet(&mut tx, (capture_id, id), &mut layout, &need, key).await?;
        }
        inbox::amend_layout(&mut tx, capture_id, id, &Layout { is_amended: true, ..layout }).await?;
        tx.commit().await?;
    }
    Ok(true)
}

fn needs(context: &ReadContext, layout: &Layout, own: &Wants, readers: &[Wants]) -> Vec<Need> {
    let request = context.scan.request;
    let earlier = match context.position() {
        Some(Position::Inbox(mark)) => &mark.columns[..],
        _ => &[],
    };
    // The column may have been renamed since the last run.
    let mask = |name: &String| {
        let number = earlier.iter().find(|was| was.logged.name == *name).and_then(|was| was.number);
        let now = request.shape.columns.iter().find(|column| number.is_some() && column.number == number);
        own.masked.get_key_value(name).or_else(|| own.masked.get_key_value(&now?.name))
    };
    let may_grow = !layout.is_wanting && (layout.masked.is_empty() || layout.mask_key == request.masks.fingerprint);
    let need = |place: &usize| {
        layout.slot(*place, None)?;
        let (name, spelling) = mask(&layout.columns[*place].name)?;
        let hash = (may_grow && own.read.contains(name) && !layout.masked.contains(place)).then_some(*spelling);
        let blanks = !layout.is_wanting && !readers.iter().any(|wants| wants.keeps(&layout.columns, *place));
        (hash.is_some() || blanks).then_some(Need { place: *place, hash, blanks })
    };
    layout.kept.iter().filter_map(need).collect()
}

async fn meet(conn: &mut PgConnection, ids: (i32, i64), layout: &mut Layout, need: &Need, key: &MaskKey) -> Result<()> {
    let from = layout.slot(need.place, None).expect("a need is of a clear value");
    if need.hash.is_some() {
        layout.masked.push(need.place);
        layout.mask_key = Some(key.fingerprint());
    }
    layout.blanked.extend(need.blanks.then_some(need.place));
    let to = need.hash.and_then(|_| layout.slot(need.place, layout.mask_key.as_deref()));
    let mut after = (i64::MIN, 0);
    loop {
        let mut cells = inbox::cells(conn, ids, from, after, IMAGES_AT_ONCE).await?;
        let Some((position, ordinal, _)) = cells.last() else { return Ok(()) };
        after = (*position, *ordinal);
        for (.., text) in &mut cells {
            *text = text.take().zip(need.hash).map(|(text, spelling)| key.hash(&spelling.canonical(text.as_bytes())));
        }
        inbox::mask_cells(conn, ids.0, (from, need.blanks), to, cells).await?;
    }
}
