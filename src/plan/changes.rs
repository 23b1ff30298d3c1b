//! Reading a target's past out of its undo. Every relation here is called `target`, so that one key fits them all.

use itertools::Itertools;

use super::action::Action;
use super::columns::{key_text, named, none_null, qualified};
use super::history::own_columns;
use super::target::Table;
use super::workspace::Workspace;
use crate::model::recipe::{Recipe, Written};
use crate::model::row::clipped;
use crate::model::shape::Column;
use crate::spec::Bookkeeping::{Key, RunId};
use crate::sql::{Predicate, all, any, ident, literal, render, wrapped};

/// A page's keys may have this many rows, in the target or in the undo of one layout.
pub const MOST_ROWS: usize = 100_000;

pub struct Past<'a> {
    table: &'a Table,
    /// Oldest first. Each fits the table as it is.
    runs: &'a [(i64, Recipe)],
    /// The columns that some of them kept, and which.
    layouts: Vec<(Vec<&'a Column>, Vec<i64>)>,
}

impl<'a> Past<'a> {
    pub fn new(table: &'a Table, runs: &'a [(i64, Recipe)]) -> Self {
        let column = |name: &String| table.shape.columns.iter().find(|column| column.name == *name);
        let layouts = runs.iter().map(|(run_id, recipe)| (&recipe.kept, *run_id)).into_group_map().into_iter();
        let layouts = layouts.map(|(kept, runs)| (kept.iter().filter_map(column).collect(), runs)).collect();
        Self { table, runs, layouts }
    }

    /// The row's own columns, and then the bookkeeping.
    pub fn columns(&self) -> [Vec<&'a Column>; 2] {
        let own = own_columns(self.table);
        Recipe::stored(&self.table.shape).into_iter().partition(|column| own.contains(column)).into()
    }

    /// The types of the images.
    pub fn define(&self) -> Vec<Action> {
        let create = |(at, (kept, _)): (usize, &(Vec<&Column>, _))| {
            let definitions = kept.iter().map(|column| column.definition());
            Workspace::Session.create(&format!("image_{at}"), "The type of a kept row.", definitions)
        };
        self.layouts.iter().enumerate().flat_map(create).collect()
    }

    fn images(&self, at: usize, packs: Predicate) -> String {
        render!(
            "
            (SELECT run_id AS dw_undone_by, (image).*
               FROM (SELECT run_id, unnest(images)::dw_image_{at} AS image
                       FROM siltline.undo_rows
                      {filter}
                     OFFSET 0) AS kept)",
            at,
            filter = all![format!("run_id IN ({})", self.layouts[at].1.iter().join(", ")), packs].clause(),
        )
    }

    /// The keys that runs without a stamp have written.
    fn noted(&self) -> Option<String> {
        let runs =
            self.runs.iter().filter(|(_, recipe)| recipe.written == Written::OfKeys).map(|(id, _)| id).join(", ");
        let value = |(at, column): (usize, &Column)| named(format!("key[{}]::{}", at + 1, column.ty), &column.sql());
        (!runs.is_empty() && !self.table.key.is_empty()).then(|| {
            render!(
                "
                (SELECT run_id AS dw_undone_by, {key}
                   FROM siltline.undo_rows
                  WHERE run_id IN ({runs}) AND key IS NOT NULL
                 OFFSET 0)",
                key = wrapped(self.table.key.iter().enumerate().map(value)),
                runs,
            )
        })
    }

    /// Expressions and their types. A row with no key is known by its values.
    fn key(&self) -> Vec<(String, String)> {
        if !self.table.key.is_empty() {
            return self.table.key.iter().map(|column| (column.of("target"), column.ty.to_string())).collect();
        }
        let row = format!("ROW({})::text", qualified(self.columns()[0].iter().copied(), "target"));
        vec![(format!("left({row}, 200) || hashtextextended({row}, 0)"), "text".to_owned())]
    }

    /// Returns a page of the keys that the first run wrote, each as an array of text.
    pub fn keys(&self, skip: usize, limit: usize) -> String {
        let ((run_id, recipe), key) = (&self.runs[0], self.key());
        let is_written = |columns: &[&Column]| match &recipe.written {
            Written::Stamped(stamp) if columns.iter().any(|column| column.name == *stamp) => {
                format!("target.{} = {run_id}", ident(stamp)).into()
            }
            written => Predicate::from(*written == Written::Everything),
        };
        let is_own = || Predicate::from(format!("dw_undone_by = {run_id}"));
        let images = self.layouts.iter().enumerate();
        let images = images.map(|(at, (kept, _))| (self.images(at, Predicate::TRUE), any![is_own(), is_written(kept)]));
        let select = |(rows, condition): (String, Predicate)| {
            render!(
                "(SELECT DISTINCT {key}\n   FROM {rows} AS target\n  {filter}\n  ORDER BY {order}\n  LIMIT {most})",
                key = wrapped(key.iter().map(|(value, _)| value.clone())),
                rows,
                filter = all![condition, none_null(&self.table.key, "target")].clause(),
                order = (1..=key.len()).join(", "),
                most = skip + limit,
            )
        };
        let held = (self.table.sql.clone(), is_written(&self.columns()[1]));
        let names = (1..=key.len()).map(|at| format!("dw_{at}")).collect_vec();
        render!(
            "SELECT {text}\n  FROM ({keys}) AS keys ({names})\n ORDER BY {names}\nOFFSET {skip} LIMIT {limit}",
            text = key_text(names.iter().cloned()),
            keys = images.chain([held]).chain(self.noted().map(|rows| (rows, is_own()))).map(select).join("\nUNION\n"),
            names = names.join(", "),
            skip,
            limit,
        )
    }

    /// Each query returns rows of these keys: the key's place, the run whose undo has the row, and the row's values.
    /// The target's rows have no run, and a noted key has no values.
    pub fn rows(&self, keys: &[Vec<String>]) -> Vec<String> {
        let key = self.key();
        let constants = |(place, values): (usize, &Vec<String>)| {
            let typed = values.iter().zip(&key).map(|(value, (_, ty))| format!("{}::{ty}", literal(value)));
            format!("({place}, {})", { typed }.join(", "))
        };
        let select = |rows: String, run_id: &str, columns: &[&Column]| {
            render!(
                "
                SELECT dw_place, {run_id}::bigint, ARRAY[{values}]::text[]
                  FROM {rows} AS target
                  JOIN (VALUES {keys}) AS wanted (dw_place, {names}) ON {same}
                 LIMIT {MOST_ROWS}",
                run_id,
                values = wrapped(columns.iter().map(|column| clipped(&format!("{}::text", column.of("target"))))),
                rows,
                keys = keys.iter().enumerate().map(constants).join(", "),
                names = (1..=key.len()).map(|at| format!("dw_{at}")).join(", "),
                same = key.iter().zip(1..).map(|((value, _), at)| format!("{value} = wanted.dw_{at}")).join(" AND "),
                MOST_ROWS,
            )
        };
        let images = self.layouts.iter().enumerate();
        let images = images.map(|(at, (kept, _))| select(self.images(at, Predicate::TRUE), "dw_undone_by", kept));
        let noted = self.noted().map(|rows| select(rows, "dw_undone_by", &[]));
        images.chain(noted).chain([select(self.table.sql.clone(), "NULL", &self.columns().concat())]).collect()
    }

    /// Returns the surrogate key of each kept version of one key, and the earliest run that is known to have written it.
    pub fn earliest_writers(&self, key: &[&str]) -> Option<String> {
        let surrogate = self.table.book(Key).filter(|column| column.ty.is_number())?;
        let stamp = self.table.book(RunId)?;
        let has_key = format!("{}::text = ANY (keys)", key_text(key.iter().map(|value| literal(value))));
        let layouts = self.layouts.iter().positions(|(kept, _)| kept.contains(&surrogate) && kept.contains(&stamp));
        let select = |at: usize| {
            let columns = qualified([surrogate, stamp], "target");
            let filter = Predicate::all(
                self.table
                    .key
                    .iter()
                    .zip(key)
                    .map(|(column, value)| format!("{}::text = {}", column.of("target"), literal(value))),
            );
            format!("SELECT {columns} FROM {} AS target {}", self.images(at, has_key.clone().into()), filter.clause())
        };
        let kept = Some(layouts.map(select).join("\nUNION ALL\n")).filter(|kept| !kept.is_empty())?;
        Some(render!(
            "SELECT key::bigint, min(run_id)::bigint\n  FROM ({kept}) AS kept (key, run_id)\n GROUP BY key",
            kept
        ))
    }
}
