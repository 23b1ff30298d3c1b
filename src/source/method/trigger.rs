//! `trigger`: the rows whose images siltline's triggers have captured, and the states that they passed through.

use itertools::Itertools;

use super::captured;
use super::context::ReadContext;
use super::extraction::{Extraction, History, Selection};
use crate::error::{Error, Result};
use crate::model::batch::BAD_VALUE;
use crate::model::position::Position;
use crate::model::unit::UnitKind;
use crate::source::capture::{Driver, ImagesByKey};
use crate::source::scan::Scan;
use crate::source::select::{Branch, Select};
use crate::source::wanted::Wanted;
use crate::spec::{CaptureSettings, Install};
use crate::sql::{Predicate, all, literal, render};

const CAPTURED: &str = "dw_captured";
const IMAGES: &str = "dw_images";
const ORDERED: &str = "dw_ordered";
const STATES: &str = "dw_states";

pub async fn extract(
    session: &mut dyn Driver,
    context: &ReadContext<'_>,
    trigger: CaptureSettings,
) -> Result<Extraction> {
    let (scan, request) = (context.scan, context.scan.request);
    captured::refuse_unfit(scan)?;
    let writes = context.runs && request.writes;
    let captured = session.captured(scan, trigger, writes, context.progress).await?;
    if writes && trigger.install == Install::Manual && captured.mark.is_none() {
        let message = format!("the capture triggers on {} are missing, disabled or out of date", request.shape.title());
        return Err(Error::invalid_job("extract.install", message)
            .hint("Have a DBA run the statement `install_capture` that `siltline sql` prints for this job."));
    }

    let earlier = context.position().filter(|position| matches!(position, Position::Capture(_)));
    let mut trusted = context.trusted(earlier, &captured.snapshot).is_some();
    if let Some(gap) = captured.gap.as_ref().filter(|_| trusted) {
        context.distrust(gap);
        trusted = false;
    }
    let (mut selection, mut history) = (Selection::everything(scan), History::default());
    let resumes = trusted && !request.everything;
    if let Some(images) = captured.images.filter(|_| resumes || request.every_state) {
        if resumes {
            selection = Selection::units(scan, changed_units(scan, images.all, images.by_key));
        } else {
            match images.doubtful {
                Some(condition) => set_aside(scan, &mut selection.select, images.all, condition),
                None => selection.select.with.push((IMAGES, images.all)),
            }
            selection.select.purpose += ", and the states that were captured";
            (history.truncations, history.undecodable) = (images.truncations, images.undecodable);
        }
        if request.nets_states() {
            add_netted_states(scan, &mut selection.select, if resumes { States::Superseded } else { States::All });
        } else if request.every_state {
            add_signed_images(scan, &mut selection.select);
            history.signed = true;
        }
    }
    let position = captured.mark.map_or(Position::None, Position::Capture);
    let mut extraction = Extraction::new(selection, captured.snapshot, position);
    extraction.next.is_blind = captured.is_blind;
    Ok(Extraction { history, scripts: captured.scripts, ..extraction })
}

/// The rows, as they are now, of each unit that an image lies in.
fn changed_units(scan: &Scan, images: String, by_key: Option<ImagesByKey>) -> Select {
    let mut select = Select::new(format!("the rows of {} whose changes were captured", scan.request.shape.title()));
    let mut wanted = Wanted::new(scan, &scan.by).changed_in(&aliased(scan, IMAGES));
    match by_key {
        Some(ImagesByKey { keys, repeated }) => {
            select.with.extend([(ImagesByKey::KEYS, keys), (IMAGES, repeated)]);
            let changed_once = format!("(SELECT * FROM {} WHERE dw_repeats IS NULL)", ImagesByKey::KEYS);
            wanted = wanted.changed_in(&aliased(scan, &changed_once));
        }
        None => select.with.push((IMAGES, images)),
    }
    if scan.request.unit.kind == UnitKind::Group {
        wanted = wanted.in_any_spelling();
    }
    wanted.and_given().add_to(&mut select, &Predicate::TRUE);
    select
}

/// Under the table's own name, so that the job's conditions apply to images as they do to rows.
fn aliased(scan: &Scan, relation: &str) -> String {
    format!("{relation} AS {}", scan.alias)
}

#[derive(Clone, Copy)]
enum States {
    All,
    /// All but those of each key's last transaction, for which its live row speaks.
    Superseded,
}

/// Defines `IMAGES` as those that are not in doubt, and adds the other states that meet `condition` as rejects.
fn set_aside(scan: &Scan, select: &mut Select, images: String, condition: Predicate) {
    select.with.extend([(CAPTURED, images), (IMAGES, format!("SELECT * FROM {CAPTURED} WHERE NOT dw_doubt"))]);
    select.branches.push(Branch {
        seen_at: Some("dw_at".to_owned()),
        sequence: Some("dw_id".to_owned()),
        verdict: Some(literal(BAD_VALUE)),
        ..Branch::new(scan, aliased(scan, CAPTURED), all!["dw_doubt", "dw_sign > 0", condition])
    });
}

/// Adds what transactions left of each key. Where one both ended and began a row, the row stands.
fn add_netted_states(scan: &Scan, select: &mut Select, states: States) {
    let spelling = scan.by.iter().filter_map(|column| scan.syntax.exact(&scan.of(column), column));
    let key = scan.by.iter().map(|column| scan.of(column)).chain(spelling).join(", ");
    let order = format!("PARTITION BY {key}, dw_transaction ORDER BY dw_sign DESC, dw_id DESC");
    let ranks = format!("dw_id AS dw_place,\nrow_number() OVER ({order}) AS dw_rank");
    let states = match states {
        States::All => extended(scan, IMAGES, &ranks, &scan.is_live()),
        // The live row is dated by the key's last transaction, even if the job's conditions leave its images out.
        States::Superseded => {
            let last = format!(
                "first_value(dw_transaction) OVER (PARTITION BY {key} ORDER BY dw_id DESC) AS dw_last_transaction"
            );
            select.with.push((ORDERED, extended(scan, IMAGES, &last, &Predicate::TRUE)));
            extended(scan, ORDERED, &ranks, &all![scan.is_live(), "dw_transaction <> dw_last_transaction"])
        }
    };
    add_states(scan, select, states, "dw_rank = 1".into());
}

/// Adds each image, in its transaction's place. Only the warehouse can tell which of them yield which key.
fn add_signed_images(scan: &Scan, select: &mut Select) {
    let images = extended(scan, IMAGES, "max(dw_id) OVER (PARTITION BY dw_transaction) AS dw_place", &scan.is_live());
    add_states(scan, select, images, Predicate::TRUE);
}

fn add_states(scan: &Scan, select: &mut Select, states: String, condition: Predicate) {
    select.with.push((STATES, states));
    select.branches.push(Branch {
        gone: "dw_sign < 0".into(),
        seen_at: Some("dw_at".to_owned()),
        sequence: Some("dw_place".to_owned()),
        ..Branch::new(scan, aliased(scan, STATES), condition)
    });
}

/// Those of the `images` that meet `condition`, with further `values`.
fn extended(scan: &Scan, images: &str, values: &str, condition: &Predicate) -> String {
    render!(
        "
        SELECT {alias}.*,
               {values}
          FROM {images}
         {filter}",
        alias = scan.alias,
        values,
        images = aliased(scan, images),
        filter = condition.clause(),
    )
}
