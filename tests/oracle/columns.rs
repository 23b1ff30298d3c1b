//! The source's columns as they are now, and which of them a job reads, writes and compares.

use super::recipe::{Grouping, Key, Method, Projection, Recipe, Strategy};

pub type Column = &'static str;

/// The columns that schema changes come to. No step names them, so a job needs no edit to follow.
#[derive(Clone)]
pub struct Columns {
    /// Its name, until it is dropped.
    pub spare: Option<Column>,
    pub spare_length: u8,
    /// The name of the column that jobs exclude.
    pub secret: Column,
    pub has_added: bool,
}

impl Default for Columns {
    fn default() -> Self {
        Self { spare: Some("spare"), spare_length: 12, secret: "secret", has_added: false }
    }
}

impl Columns {
    pub fn in_source(&self, recipe: &Recipe) -> Vec<Column> {
        let mut all = vec!["id", "site", "code", "team", "city", "amount", "email", "origin", "digits", "kind"];
        all.extend(["shown", "inside", "gone", "day", "at", self.secret]);
        all.extend(recipe.has_watermark().then_some("stamp"));
        all.extend(self.spare);
        all.extend(self.has_added.then_some("added"));
        all
    }

    /// A job that leaves columns out also leaves out `site` until its key has it, which is then a new column.
    pub fn read(&self, recipe: &Recipe) -> Vec<Column> {
        let hidden = |column: Column| column == self.secret || column == "site" && !has_site_in_key(recipe);
        let mut read = self.in_source(recipe);
        read.retain(|column| match recipe.source.projection {
            Projection::All => true,
            Projection::Exclude => !hidden(column),
            Projection::Columns => !hidden(column) && !self.is_unsteady(column) && !["inside", "gone"].contains(column),
        });
        read
    }

    fn is_unsteady(&self, column: Column) -> bool {
        [self.secret, "added"].contains(&column) || self.spare == Some(column)
    }

    /// The columns that the job's steps end with.
    pub fn written(&self, recipe: &Recipe) -> Vec<Column> {
        let steps = &recipe.steps;
        let mut columns = match steps.grouping {
            Grouping::Aggregate => vec![recipe.group_column(), "city", "amount", "email", "origin", "at"],
            _ => self.read(recipe),
        };
        let made = [
            ("number", recipe.key == Key::Cast),
            ("scaled", steps.factor > 0),
            ("label", steps.join.is_some()),
            ("shout", steps.per_row_sql),
            ("total", steps.grouping == Grouping::RunningTotal),
            ("team_key", steps.lookup.is_some()),
            ("team_name", steps.lookup.is_some()),
        ];
        columns.extend(made.iter().filter(|(_, is_made)| *is_made).map(|(column, _)| *column));
        if steps.select {
            columns.retain(|column| !self.is_unsteady(column) && !["digits", "kind", "shown"].contains(column));
        }
        columns.into_iter().map(|column| renamed(recipe, column)).collect()
    }

    /// Those that plain SQL can give: all but a surrogate key that was looked up.
    pub fn predictable(&self, recipe: &Recipe) -> Vec<Column> {
        self.written(recipe).into_iter().filter(|column| *column != "team_key").collect()
    }

    /// The key, and the columns whose change is a change.
    pub fn tracked(&self, recipe: &Recipe) -> Vec<Column> {
        let target = &recipe.target;
        let has_dates = recipe.has_versions() || recipe.strategy == Strategy::Scd3;
        let is_tracked = |column: Column| match column {
            _ if recipe.key_columns().contains(&column) => true,
            _ if !target.track.is_empty() => target.track.iter().any(|listed| renamed(recipe, listed) == column),
            "origin" => !target.fixed,
            "at" => !target.effective,
            "stamp" => !has_dates,
            _ => !target.overwrite.contains(&column),
        };
        self.predictable(recipe).into_iter().filter(|column| is_tracked(column)).collect()
    }

    /// The columns whose live values follow from the source's present state alone.
    pub fn determined(&self, recipe: &Recipe) -> Vec<Column> {
        [&self.tracked(recipe), recipe.target.overwrite].concat()
    }

    pub fn type_of(&self, recipe: &Recipe, column: Column) -> String {
        let ty = match column {
            _ if self.spare == Some(column) => return format!("varchar({})", self.spare_length),
            "id" | "team" | "amount" | "origin" | "kind" | "added" | "number" | "scaled" => "integer",
            "stamp" if recipe.method == Method::TimeWatermark => "timestamptz",
            "stamp" | "total" | "team_key" => "bigint",
            "shown" | "inside" | "gone" => "boolean",
            "day" => "date",
            "at" => "timestamptz",
            _ => "text",
        };
        ty.to_owned()
    }
}

pub fn has_site_in_key(recipe: &Recipe) -> bool {
    matches!(recipe.key, Key::IdAndSite | Key::Composite)
}

/// A column's name after the `rename` step.
pub fn renamed(recipe: &Recipe, column: Column) -> Column {
    if recipe.steps.rename && column == "city" { "town" } else { column }
}
