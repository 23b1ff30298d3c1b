//! Scratch relations that serve one batch of a run after another. A transaction keeps the locks of all that it has
//! dropped, so making them anew for each of a thousand files would exhaust the server's.

use itertools::Itertools;
use sqlx::{PgConnection, Row};

use crate::error::Result;
use crate::model::shape::Column;
use crate::plan::{Action, Design, Plan, Scratch};
use crate::sql::literal;
use crate::warehouse;

#[derive(Default)]
pub struct Reuse {
    /// Those that earlier batches may have made, and whether each is a table.
    relations: Vec<(String, bool)>,
    /// All that their columns depend on.
    layout: (Vec<String>, Vec<Column>),
}

impl Reuse {
    /// Makes `plan` use what the batch before has left, if that fits.
    pub async fn adapt(
        &mut self,
        conn: &mut PgConnection,
        plan: &mut Plan,
        design: &Design,
        is_last: bool,
    ) -> Result<()> {
        let (mut relations, mut layout) = (Vec::new(), (Vec::new(), design.fit.table.shape.columns.clone()));
        for action in plan.actions().chain(&plan.diagnoses) {
            match &action.scratch {
                Some(Scratch::Table(name, query)) => {
                    relations.push((name.clone(), true));
                    layout.0.push(if query.is_some() { name.clone() } else { action.sql.clone() });
                }
                Some(Scratch::View(name, _)) => relations.push((name.clone(), false)),
                _ => {}
            }
        }
        if layout != self.layout || relations != self.relations {
            self.clear(conn).await?;
        }
        let left = self.existing(conn).await?;
        let tables = left.iter().filter(|(_, is_table)| *is_table).map(|(name, _)| name).join(", ");
        // Outside any savepoint, where the old rows' files would stay until the commit.
        if !tables.is_empty() {
            warehouse::execute(conn, &format!("TRUNCATE {tables}")).await?;
        }
        let is_left = |name: &String| left.iter().any(|(own, _)| own == name);
        let again = |action: Action| match &action.scratch {
            Some(Scratch::Table(name, query)) if is_left(name) => {
                query.as_ref().map(|query| action.restated(&format!("INSERT INTO {name}\n{query}")))
            }
            Some(Scratch::Placing(name)) if is_left(name) => None,
            Some(Scratch::View(name, query)) if is_left(name) => {
                Some(action.restated(&format!("CREATE OR REPLACE TEMPORARY VIEW {name} AS\n{query}")))
            }
            Some(Scratch::Clearing) if !is_last => None,
            _ => Some(action),
        };
        for phase in plan.phases_mut() {
            *phase = std::mem::take(phase).into_iter().filter_map(again).collect();
        }
        (self.relations, self.layout) = (relations, layout);
        Ok(())
    }

    pub async fn clear(&mut self, conn: &mut PgConnection) -> Result<()> {
        let drop = |(name, is_table): &(String, bool)| {
            format!("DROP {} IF EXISTS {name} CASCADE", if *is_table { "TABLE" } else { "VIEW" })
        };
        let sql = self.existing(conn).await?.iter().map(drop).join(";\n");
        if !sql.is_empty() {
            warehouse::execute(conn, &sql).await?;
        }
        self.relations.clear();
        Ok(())
    }

    /// A batch with nothing to do makes only some.
    async fn existing(&self, conn: &mut PgConnection) -> Result<Vec<(String, bool)>> {
        if self.relations.is_empty() {
            return Ok(Vec::new());
        }
        let found =
            self.relations.iter().map(|(name, _)| format!("to_regclass({}) IS NOT NULL", literal(name))).join(", ");
        let row =
            warehouse::fetch(conn, &format!("SELECT ARRAY[{found}]")).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        let exists: Vec<bool> = row.try_get(0)?;
        Ok(self
            .relations
            .iter()
            .zip(exists)
            .filter(|(_, exists)| *exists)
            .map(|(relation, _)| relation.clone())
            .collect())
    }
}
