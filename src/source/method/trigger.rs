//! `trigger`: the rows whose images siltline's triggers have captured, and the states that they passed through.

use itertools::Itertools;

use super::{Context, Extraction, group_scope};
use crate::error::{Error, Result};
use crate::model::batch::Scope;
use crate::model::checkpoint::Position;
use crate::model::shape::{Column, Kind};
use crate::source::origin::Origin;
use crate::source::select::{Branch, Select, where_clause};
use crate::source::session::{ImagesByKey, Session};
use crate::source::wanted::Wanted;
use crate::spec::{HistoryFidelity, Install, Trigger};
use crate::sql::render;

const IMAGES: &str = "dw_images";
const ORDERED: &str = "dw_ordered";
const STATES: &str = "dw_states";

pub async fn extract(session: &mut dyn Session, context: &Context<'_>, trigger: Trigger) -> Result<Extraction> {
    let (origin, request) = (context.origin, context.origin.request);
    refuse_unless_table(origin)?;
    refuse_working_names(origin)?;
    let (key, groups) = (context.key()?, context.regroup()?);
    let identity = match (&groups[..], &key[..]) {
        ([], []) => primary_key(origin)?,
        ([], _) => key.clone(),
        _ => groups.clone(),
    };
    let writes = context.runs && request.run.writes();
    let captured = session.captured(origin, trigger, writes, context.progress).await?;
    if writes && trigger.install == Install::Manual && captured.script.is_some() {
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
    let keeps_history = request.job.history_fidelity() == HistoryFidelity::EveryChange;
    let (mut select, mut scope, mut truncations) = (Select::everything(origin), Scope::Everything, Vec::new());
    match captured.images {
        Some(images) if trusted && !request.everything => {
            let purpose = format!("the rows of {} whose changes were captured", request.shape.title());
            select = Select { purpose, ..Select::default() };
            scope = if groups.is_empty() { Scope::Keys } else { group_scope(&groups) };
            let mut wanted = Wanted::new(origin, &identity).changed_in(&aliased(origin, IMAGES));
            match images.by_key.filter(|_| groups.is_empty()) {
                Some(ImagesByKey { keys, repeated }) => {
                    select.with.extend([(ImagesByKey::KEYS, keys), (IMAGES, repeated)]);
                    let changed_once = format!("(SELECT * FROM {} WHERE dw_repeats IS NULL)", ImagesByKey::KEYS);
                    wanted = wanted.changed_in(&aliased(origin, &changed_once));
                }
                None => select.with.push((IMAGES, images.all)),
            }
            match (&groups[..], &key[..]) {
                ([], []) => {
                    wanted.without_missing().add_to(&mut select, &[]);
                    select.branches.push(former_rows(origin));
                }
                ([], _) => wanted.add_to(&mut select, &[]),
                _ => wanted.in_any_spelling().add_to(&mut select, &[]),
            }
            if keeps_history {
                add_history(origin, &key, &mut select, States::Superseded);
            }
        }
        Some(images) if keeps_history => {
            select.with.push((IMAGES, images.all));
            select.purpose += ", and the states that were captured";
            add_history(origin, &key, &mut select, States::All);
            truncations = captured.truncations;
        }
        _ => {}
    }
    let position = captured.mark.map_or(Position::None, Position::Capture);
    Ok(Extraction {
        truncations,
        script: captured.script,
        ..Extraction::new(select, scope, captured.snapshot, position)
    })
}

fn refuse_unless_table(origin: &Origin) -> Result<()> {
    let shape = origin.request.shape;
    let what = match shape.kind {
        Kind::Table | Kind::Partitioned => return Ok(()),
        Kind::Inherited => "has children that its triggers do not cover",
        Kind::View => "is a view",
        Kind::Other => "is not a table that transactions write",
    };
    Err(Error::invalid_job("extract.method", format!("`trigger` needs a table, but {} {what}", shape.title())))
}

fn refuse_working_names(origin: &Origin) -> Result<()> {
    const TAKEN: [&str; 8] =
        ["dw_id", "dw_at", "dw_sign", "dw_transaction", "dw_last_transaction", "dw_place", "dw_rank", "dw_repeats"];
    match origin.request.shape.columns.iter().find(|column| TAKEN.contains(&column.name.as_str())) {
        Some(column) => Err(Error::invalid_job(
            "extract.method",
            format!("`trigger` needs the name of the column `{}` for itself", column.name),
        )
        .hint("Rename the column, or use another method.")),
        None => Ok(()),
    }
}

fn primary_key<'a>(origin: &Origin<'a>) -> Result<Vec<&'a Column>> {
    let shape = origin.request.shape;
    let Some(key) = shape.keys().next() else {
        let message =
            format!("with a key that a transform step computes, `trigger` needs a primary key on {}", shape.title());
        return Err(Error::invalid_job("target.key", message));
    };
    origin.columns(key, "target.key")
}

/// Under the table's own name, so that the job's conditions apply to images as they do to rows.
fn aliased(origin: &Origin, relation: &str) -> String {
    format!("{relation} AS {}", origin.alias)
}

/// Only the warehouse can work out which computed keys the old rows had, so they are sent whole.
fn former_rows(origin: &Origin) -> Branch {
    Branch {
        gone: Some("true".to_owned()),
        seen_at: Some("dw_at".to_owned()),
        from: aliased(origin, IMAGES),
        conditions: ["dw_sign < 0".to_owned()].into_iter().chain(origin.holds()).collect(),
        ..Branch::default()
    }
}

#[derive(Clone, Copy)]
enum States {
    All,
    /// All but those of each key's last transaction, for which its live row speaks.
    Superseded,
}

/// Adds what transactions left of each key. Where one both ended and began a row, the row stands.
fn add_history(origin: &Origin, key: &[&Column], select: &mut Select, states: States) {
    let spelling = key.iter().filter_map(|column| origin.syntax.exact(&origin.of(column), column));
    let key = key.iter().map(|column| origin.of(column)).chain(spelling).join(", ");
    let extend = |rows: &str, values: &str, conditions: Vec<String>| {
        render!(
            "
            SELECT {alias}.*,
                   {values}
              FROM {rows}
             {filter}",
            alias = origin.alias,
            values,
            rows = aliased(origin, rows),
            filter = where_clause(conditions),
        )
    };
    let order = format!("PARTITION BY {key}, dw_transaction ORDER BY dw_sign DESC, dw_id DESC");
    let ranks = format!("dw_id AS dw_place,\nrow_number() OVER ({order}) AS dw_rank");
    let conditions = Vec::from_iter((!key.is_empty()).then(|| "dw_rank = 1".to_owned()));
    let states = match states {
        _ if key.is_empty() => {
            extend(IMAGES, "max(dw_id) OVER (PARTITION BY dw_transaction) AS dw_place", origin.holds())
        }
        States::All => extend(IMAGES, &ranks, origin.holds()),
        // The live row is dated by the key's last transaction, even if the job's conditions leave its images out.
        States::Superseded => {
            let last = format!("first_value(dw_transaction) OVER (PARTITION BY {key} ORDER BY dw_id DESC)");
            select.with.push((ORDERED, extend(IMAGES, &format!("{last} AS dw_last_transaction"), Vec::new())));
            extend(ORDERED, &ranks, [origin.holds(), vec!["dw_transaction <> dw_last_transaction".to_owned()]].concat())
        }
    };
    select.with.push((STATES, states));
    select.branches.push(Branch {
        gone: Some("dw_sign < 0".to_owned()),
        seen_at: Some("dw_at".to_owned()),
        sequence: Some("dw_place".to_owned()),
        from: aliased(origin, STATES),
        conditions,
        ..Branch::default()
    });
}
