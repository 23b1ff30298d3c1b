//! Masking what is stored of a column that was loaded in the clear.
//!
//! It commits with the target's alterations, and with the layout that says it is done, so nothing is hashed twice.

use bytes::BufMut;
use itertools::Itertools;
use serde_json::Value;
use serde_json::value::to_raw_value;
use sqlx::{PgConnection, Row};

use super::prepare::Prepared;
use super::record::record;
use crate::catalog::masking::Reject;
use crate::catalog::undo::Undo;
use crate::error::Result;
use crate::model::mask::{MaskKey, Spelling, is_hash};
use crate::model::recipe::Recipe;
use crate::model::report::Progress;
use crate::model::store::Store;
use crate::plan::masking::{self, Masking};
use crate::plan::target::HASHES;
use crate::source::discreet;
use crate::spec::{Roster, Rows};
use crate::sql::binary::{HEADER, TRAILER};
use crate::{catalog, warehouse};

const VALUES_AT_ONCE: usize = 5_000;

pub struct Rewriter<'a> {
    job: &'a str,
    prepared: &'a Prepared,
    key: &'a MaskKey,
    progress: &'a Progress,
    /// Every name that the source has had for each newly masked column.
    names: Vec<(String, Spelling)>,
}

impl<'a> Rewriter<'a> {
    /// `None` if no column is newly masked.
    pub fn new(job: &'a str, prepared: &'a Prepared, key: Option<&'a MaskKey>, progress: &'a Progress) -> Option<Self> {
        let (design, new) = (&prepared.design, &prepared.newly_masked);
        let named = |(name, spelling): (&'a str, Spelling)| {
            let copies = design.fit.layout.columns.iter().map(|known| &known.source_names);
            let former = copies.filter(move |names| names.last().is_some_and(|last| last == name)).flatten();
            former.map(String::as_str).chain([name]).unique().map(move |name| (name.to_owned(), spelling))
        };
        let names = design.masks.iter().filter(|(name, _)| new.iter().any(|new| new == name)).flat_map(named).collect();
        (!new.is_empty() || !design.fit.rewrites.is_empty()).then_some(Self {
            job,
            prepared,
            key: key?,
            progress,
            names,
        })
    }

    /// For a run that may not write, which sees the rows as they would be.
    pub async fn rehearse(&self, conn: &mut PgConnection) -> Result<()> {
        self.hash(conn, &Masking::of_rows(&self.prepared.design, &self.prepared.found)).await?;
        self.warn(conn).await
    }

    /// Before the target's alterations. What it returns is to be `finish`ed after them.
    pub async fn begin(&self, conn: &mut PgConnection) -> Result<Masking> {
        let Prepared { design, found, .. } = self.prepared;
        let mut masking = Masking::of_rows(design, found);
        masking.pending(found.id, &self.names.iter().map(|(name, _)| name.clone()).collect_vec());
        let key = found.layout.as_ref().and_then(|layout| layout.key.as_deref()).unwrap_or_default();
        masking.unfilled(found.id, key, &design.fit.rewrites);
        self.amend_undo(conn, &mut masking).await?;
        self.hash(conn, &masking).await?;
        Ok(masking)
    }

    pub async fn finish(&self, conn: &mut PgConnection, masking: &Masking) -> Result<()> {
        let Prepared { design, found, .. } = self.prepared;
        for action in &masking.updates {
            let update = async { warehouse::execute(conn, &action.sql).await.map(Some) };
            record(self.progress, action, update).await.map_err(|cause| discreet(cause.into()))?;
        }
        let unread_events =
            (design.job.source.rows != Rows::Events || design.events.is_none()).then_some(Store::Events);
        catalog::stores::clear(conn, found.id, [Store::RowIndex].into_iter().chain(unread_events).collect_vec())
            .await?;
        if !design.fit.rewrites.is_empty() {
            // A turn with no journal has the table's followers read all of it.
            catalog::stores::clear(conn, found.journal.id, [Store::Journal]).await?;
            catalog::journal::take_turn(conn, found.journal.id, None).await?;
        }
        self.mask_rejects(conn).await?;
        catalog::quotes::forget(conn, &[self.job.to_owned()]).await?;
        self.warn(conn).await
    }

    /// A revert must find the masked columns, and leave a layout that knows of them.
    async fn amend_undo(&self, conn: &mut PgConnection, masking: &mut Masking) -> Result<()> {
        let Prepared { design, found, .. } = self.prepared;
        let (fit, mut undos) = (&design.fit, catalog::masking::undos(conn, found.id).await?);
        // A run that loaded other columns cannot be reverted, and bars the way to those before it.
        let columns = found.shape.as_ref().map(Recipe::definitions);
        let is_void =
            |undo: &&Undo| undo.recipe.as_ref().is_some_and(|recipe| Some(&recipe.columns) != columns.as_ref());
        let barrier = undos.iter().rfind(is_void).map_or(0, |undo| undo.run_id);
        catalog::masking::forget_undo(conn, found.id, barrier).await?;
        undos.retain(|undo| undo.run_id > barrier);

        let recipes = undos.iter().filter_map(|undo| Some((undo.run_id, undo.recipe.as_ref()?)));
        for alike in recipes.into_group_map_by(|(_, recipe)| (&recipe.kept, &recipe.key)).into_values() {
            masking.undo(&alike.iter().map(|(run_id, _)| *run_id).collect_vec(), alike[0].1, &fit.rewrites);
        }
        for undo in &mut undos {
            for rewrite in &fit.rewrites {
                let (was, mut now) = (rewrite.was.definition(), rewrite.was.clone());
                now.ty = rewrite.now.ty.clone();
                let definitions = undo.recipe.iter_mut().flat_map(|recipe| &mut recipe.columns);
                definitions.filter(|column| **column == was).for_each(|column| *column = now.definition());
                let known = undo.layout.iter_mut().flat_map(|layout| &mut layout.columns);
                for known in known.filter(|known| known.name.to_lowercase() == now.name.to_lowercase()) {
                    (known.ty, known.mask) = (now.ty.clone(), fit.layout.mask(&now.name));
                }
            }
            if let Some(layout) = &mut undo.layout {
                (layout.masks, layout.mask_key) = (fit.layout.masks.clone(), fit.layout.mask_key.clone());
            }
            catalog::masking::amend_undo(conn, undo).await?;
        }
        Ok(())
    }

    /// Fills the table of hashes, some values at a time.
    async fn hash(&self, conn: &mut PgConnection, masking: &Masking) -> Result<()> {
        let Some(values) = masking.distinct_values() else { return Ok(()) };
        let cursor = format!("DECLARE dw_clear NO SCROLL CURSOR FOR {values}");
        let opening = masking.prepare.iter().cloned().chain([masking::create_hashes(), cursor]).join(";\n");
        warehouse::execute(conn, &opening).await?;
        loop {
            let rows = warehouse::fetch(conn, &format!("FETCH {VALUES_AT_ONCE} FROM dw_clear")).await?;
            let mut data = HEADER.to_vec();
            for row in &rows {
                let clear = row.try_get::<&str, _>(0)?.as_bytes();
                data.put_i16(2);
                for field in [clear, self.key.hash(clear).as_bytes()] {
                    data.put_i32(field.len() as i32);
                    data.put(field);
                }
            }
            data.put(TRAILER);
            let mut copy = conn.copy_in_raw(&format!("COPY {HASHES} FROM STDIN (FORMAT binary)")).await?;
            copy.send(data).await?;
            copy.finish().await?;
            if rows.len() < VALUES_AT_ONCE {
                break;
            }
        }
        warehouse::execute(conn, "CLOSE dw_clear").await?;
        Ok(warehouse::analyze(conn, &format!("ANALYZE {HASHES}")).await?)
    }

    /// A row in which a step has made or renamed a column may hold the value anywhere, so it is deleted.
    async fn mask_rejects(&self, conn: &mut PgConnection) -> Result<()> {
        let Prepared { design, found, .. } = self.prepared;
        let is_own = |name: &String| {
            design.source.columns.iter().any(|column| column.name == *name)
                || self.names.iter().any(|(own, _)| own == name)
                || design.job.target.slice.get(name).is_some()
        };
        let mut after = 0;
        loop {
            let rejects = catalog::masking::rejects(conn, (self.job, found.id), after).await?;
            let Some(last) = rejects.last() else { return Ok(()) };
            after = last.id;
            let is_plain = |reject: &Reject| {
                let has = |name: &String| reject.content.contains_key(name);
                reject.content.keys().all(is_own) && self.names.iter().any(|(name, _)| has(name))
            };
            let (mut plain, other): (Vec<_>, Vec<_>) = rejects.into_iter().partition(is_plain);
            plain.iter_mut().for_each(|reject| self.mask_reject(reject));
            catalog::masking::amend_rejects(conn, &plain, &other.iter().map(|reject| reject.id).collect_vec()).await?;
        }
    }

    fn mask_reject(&self, reject: &mut Reject) {
        for (name, spelling) in &self.names {
            let Some(raw) = reject.content.get_mut(name).filter(|raw| raw.get() != "null") else { continue };
            let text = serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned());
            // A dry run under the mask may have rejected it.
            if is_hash(&text) {
                continue;
            }
            let clear = spelling.canonical(text.as_bytes());
            let hash = self.key.hash(&clear);
            *raw = to_raw_value(&hash).expect("a string is JSON");
            let key = reject.key.iter_mut().flatten().flatten();
            key.filter(|value| value.as_bytes() == &*clear).for_each(|value| value.clone_from(&hash));
            if let Some(value) = reject.unit.as_mut().and_then(|unit| unit.get_mut(name)) {
                *value = Value::String(hash);
            }
        }
    }

    /// Names what may still hold the clear values, or not match the hashes.
    async fn warn(&self, conn: &mut PgConnection) -> Result<()> {
        let Prepared { design, found, newly_masked, .. } = self.prepared;
        let listed = |names: &[String]| names.iter().map(|name| format!("`{name}`")).join(", ");
        let others = catalog::masking::under_other_keys(conn, self.job, &self.key.fingerprint()).await?;
        if !others.is_empty() {
            self.progress
                .warn(format!("the hashes will not join those of {}, masked under another key", listed(&others)));
        }
        if found.rows == 0 {
            return Ok(());
        }
        let derived = masking::derived_from(design, newly_masked)?;
        let derived = derived.into_iter().map(|at| design.outputs[at].column.name.clone()).collect_vec();
        if !derived.is_empty() {
            self.progress.warn(format!(
                "what steps worked out from clear values is not rewritten, and is now worked out from hashes: {}",
                listed(&derived)
            ));
        }
        if design.fit.rewrites.is_empty() {
            return Ok(());
        }
        let columns = design.fit.rewrites.iter().map(|rewrite| rewrite.now.name.clone()).collect_vec();
        self.progress.warn(format!("the stored values of {} are replaced by their hashes", listed(&columns)));
        let jobs = catalog::jobs::definitions(conn).await?;
        let roster = Roster::new(jobs.iter().map(|(name, job)| (&**name, job)));
        let holders = jobs.iter().filter(|(name, job)| {
            let needs_it = roster.needs(job).iter().any(|(need, _)| *need == self.job);
            name != self.job && (needs_it || job.target.table.resembles(&design.job.target.table))
        });
        let holders = holders.map(|(name, _)| name.clone()).collect_vec();
        if !holders.is_empty() {
            self.progress.warn(format!(
                "these jobs use or share the table, and keep any clear values that they have loaded: {}",
                listed(&holders)
            ));
        }
        Ok(())
    }
}
