//! The statements that mask what a target and its stores hold already.

use itertools::Itertools;

use super::action::Action;
use super::columns::assignments;
use super::design::Design;
use super::output::Lineage;
use super::target::{Found, HASHES, Rewrite, masked};
use super::transform::{self, Chain, Purpose};
use crate::error::Result;
use crate::model::batch::Marks;
use crate::model::mask::Spelling;
use crate::model::recipe::Recipe;
use crate::model::store::Store;
use crate::spec::Bookkeeping::Key;
use crate::spec::{Rows, Step};
use crate::sql::{all, any, lines, literal, render, wrapped};

#[derive(Default)]
pub struct Masking {
    /// What `values` need.
    pub prepare: Vec<String>,
    /// SELECTs of the text to be hashed, from the tables as they are before their alterations.
    values: Vec<String>,
    /// For after those.
    pub updates: Vec<Action>,
}

/// A B-tree could not hold a long value.
pub fn create_hashes() -> String {
    render!(
        "
        CREATE TEMPORARY TABLE IF NOT EXISTS {HASHES} (dw_clear text COLLATE \"C\", dw_hash text) ON COMMIT DROP;
        CREATE INDEX IF NOT EXISTS {HASHES}_by_value ON {HASHES} USING hash (dw_clear)",
        HASHES
    )
}

impl Masking {
    /// Of the target's rows, and of the events that they are made from.
    pub fn of_rows(design: &Design, found: &Found) -> Self {
        let (mut masking, table, rewrites) = (Self::default(), &design.fit.table, &design.fit.rewrites);
        let surrogate = table.book(Key).filter(|key| key.ty.is_number()).map(|key| format!("{} < 0", key.of("target")));
        let is_unknown_member = all![any![surrogate], !table.is_member("target")];
        let is_own = all![table.is_in_slice("target"), is_unknown_member.is_not_true()];
        masking.columns("target", &found.name.sql(), rewrites.iter().collect(), &is_own.clause());
        if let Some(events) = design.events.as_ref().filter(|_| design.job.source.rows == Rows::Events) {
            let is_held = |rewrite: &&Rewrite| events.columns.iter().any(|column| column.name == rewrite.was.name);
            let store = Store::Events.table(found.id).sql();
            masking.columns("events", &store, rewrites.iter().filter(is_held).collect(), "");
        }
        masking
    }

    fn columns(&mut self, what: &str, table: &str, rewrites: Vec<&Rewrite>, filter: &str) {
        if rewrites.is_empty() {
            return;
        }
        self.values.extend(rewrites.iter().map(|rewrite| format!("SELECT {}::text FROM {table}", rewrite.was.sql())));
        let set = rewrites.iter().map(|rewrite| (rewrite.now.sql(), rewrite.masked(&rewrite.now.of("target"))));
        let set = assignments(&set.collect_vec());
        self.update(what, render!("UPDATE {table} AS target\n   SET {set}\n {filter}", table, set, filter));
    }

    fn update(&mut self, what: &str, sql: String) {
        let purpose = format!("Replace the clear values in the {what} by their hashes, which the daemon works out.");
        self.updates.push(Action::new(&format!("mask_{}", what.replace(' ', "_")), &purpose, sql));
    }

    /// The units to read again, which name the source's columns by any of `names`.
    pub fn pending(&mut self, target_id: i64, names: &[String]) {
        for name in names.iter().map(|name| literal(name)) {
            let text = format!("(unit ->> {name})");
            let filter = all![format!("target_id = {target_id}"), format!("{text} IS NOT NULL")].clause();
            self.values.push(render!("SELECT {text} FROM siltline.pending {filter}", text, filter));
            let sql = render!(
                "UPDATE siltline.pending\n   SET unit = unit || jsonb_build_object({name}, {hash})\n {filter}",
                name,
                hash = masked(&text, true),
                filter,
            );
            self.update("pending units", sql);
        }
    }

    /// The keys that missed a fill, whose columns are `key`.
    pub fn unfilled(&mut self, target_id: i64, key: &[String], rewrites: &[Rewrite]) {
        if let Some(masked) = self.key(key, rewrites, &format!("siltline.unfilled WHERE target_id = {target_id}")) {
            let sql = render!(
                "UPDATE siltline.unfilled\n   SET key = {masked}\n WHERE target_id = {target_id}",
                masked,
                target_id
            );
            self.update("unfilled keys", sql);
        }
    }

    /// What the array `key` of `rows` becomes, if one of its `columns` is rewritten.
    fn key(&mut self, columns: &[String], rewrites: &[Rewrite], rows: &str) -> Option<String> {
        let before = self.values.len();
        let mut element = |(at, name): (usize, &String)| {
            let text = format!("key[{}]", at + 1);
            let Some(rewrite) = rewrites.iter().find(|rewrite| rewrite.was.name == *name) else { return text };
            self.values.push(format!("SELECT {text} FROM {rows}"));
            rewrite.masked(&text)
        };
        let array = format!("ARRAY[{}]", columns.iter().enumerate().map(&mut element).join(", "));
        (self.values.len() > before).then_some(array)
    }

    /// The undo of runs that kept the same columns as `recipe`.
    pub fn undo(&mut self, run_ids: &[i64], recipe: &Recipe, rewrites: &[Rewrite]) {
        let (runs, kept) = (format!("run_id IN ({})", run_ids.iter().join(", ")), format!("dw_kept_{}", run_ids[0]));
        let update = |column: &str, value: &str| {
            render!(
                "
                UPDATE siltline.undo_rows
                   SET {column} = {value}
                 WHERE {runs} AND {column} IS NOT NULL",
                column,
                value,
                runs,
            )
        };
        // As fields of text, the other values come out as they went in.
        let images = format!("unnest(images::{kept}[])");
        let before = self.values.len();
        let mut field = |(at, name): (usize, &String)| {
            let text = format!("field_{at}");
            let Some(rewrite) = rewrites.iter().find(|rewrite| rewrite.was.name == *name) else { return text };
            let is_padded = Spelling::of(&rewrite.was) == Some(Spelling::Padded);
            let text = if is_padded { format!("rtrim({text})") } else { text };
            self.values.push(format!("SELECT {text} FROM siltline.undo_rows, {images} AS image WHERE {runs}"));
            rewrite.masked(&text)
        };
        let fields = recipe.kept.iter().enumerate().map(&mut field).collect_vec();
        if self.values.len() > before {
            let columns = wrapped((0..fields.len()).map(|at| format!("field_{at} text")));
            self.prepare.push(render!("CREATE TEMPORARY TABLE {kept} ({columns}) ON COMMIT DROP", kept, columns));
            let value = render!(
                "
                ARRAY(SELECT ROW({fields})::text
                        FROM {images} WITH ORDINALITY AS image
                       ORDER BY ordinality)",
                fields = lines(fields),
                images,
            );
            self.update("undo", update("images", &value));
        }

        let packed =
            "(SELECT packed::text[] AS key, place FROM unnest(keys) WITH ORDINALITY AS pack (packed, place)) AS keyed";
        let rows = format!("(SELECT keys FROM siltline.undo_rows WHERE {runs}) AS packs, LATERAL {packed}");
        if let Some(key) = self.key(&recipe.key, rewrites, &rows) {
            let value = render!("ARRAY(SELECT {key}::text\n        FROM {packed}\n       ORDER BY place)", key, packed);
            self.update("undo", update("keys", &value));
        }
        if let Some(key) = self.key(&recipe.key, rewrites, &format!("siltline.undo_rows WHERE {runs}")) {
            self.update("undo", update("key", &key));
        }
    }

    /// A SELECT of each text to be hashed, once.
    pub fn distinct_values(&self) -> Option<String> {
        let selects =
            self.values.iter().map(|select| format!("SELECT value COLLATE \"C\" FROM ({select}) AS own (value)"));
        (!self.values.is_empty()).then(|| {
            render!(
                "SELECT DISTINCT value\n  FROM ({selects}) AS stored (value)\n WHERE value IS NOT NULL",
                selects = { selects }.join("\n UNION ALL\n")
            )
        })
    }
}

/// The places of the outputs that steps may have worked out from these columns of the source.
pub fn derived_from(design: &Design, names: &[String]) -> Result<Vec<usize>> {
    let mut chain = Chain::new(&design.job, &design.context, Purpose::Describe, "", Marks::default());
    let mut steps = Vec::new();
    for (at, step) in design.job.transform.iter().enumerate() {
        let is_tainted = |lineage: &Lineage| match lineage {
            Lineage::Source(name) => names.contains(name),
            Lineage::Step(at, _) => steps.contains(at),
            Lineage::Slice(_) => false,
        };
        let uses = chain.columns.iter().any(|column| is_tainted(&column.lineage) && step.uses(&column.name));
        // What these give is the other table's.
        let takes = matches!(step, Step::Join(_) | Step::Lookup(_));
        steps.extend((uses && !takes).then_some(at));
        chain = transform::steps(chain, at + 1)?;
    }
    let is_derived = |lineage: &Lineage| matches!(lineage, Lineage::Step(at, _) if steps.contains(at));
    Ok(design.outputs.iter().positions(|output| is_derived(&output.lineage)).collect())
}
