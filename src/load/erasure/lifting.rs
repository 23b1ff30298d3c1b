//! Letting erased keys back in.

use itertools::Itertools;

use super::eraser::Eraser;
use super::subject::Subject;
use crate::catalog;
use crate::error::Result;
use crate::model::erasure::{Extent, Remembered};
use crate::plan::erasure::digests;
use crate::spec::Named;
use crate::warehouse::survey;

impl Eraser<'_> {
    /// With `names`, only those columns come back, and a key that was erased whole stays so.
    pub async fn unerase(&mut self, origin: &Subject, names: Option<&[String]>) -> Result<()> {
        let table = &origin.table;
        let named = |(at, name): (usize, &String)| origin.column(name, &format!("columns[{at}]"));
        let named: Vec<_> = names.into_iter().flatten().enumerate().map(named).try_collect()?;
        let is_named = |column: &Remembered| table.recall(column).is_some_and(|column| named.contains(&column));
        let (mut ids, mut lifted) = (Vec::new(), 0);
        for erasure in table.own_erasures().collect_vec() {
            let extent = erasure.extent.clone();
            let (back, staying): (Vec<_>, Vec<_>) =
                extent.columns.iter().flatten().cloned().partition(|column| names.is_none() || is_named(column));
            let key = extent.key.iter().map(|column| table.recall(column).filter(|own| table.key.contains(own)));
            let key = key.collect::<Option<Vec<_>>>().filter(|key| key.len() == table.key.len());
            let Some(key) = key.filter(|_| names.is_none() || !back.is_empty()) else { continue };
            let given = digests::spelt_as(&extent, key.into_iter().map(|column| (column.sql(), column)));
            let mut rest = None;
            if !staying.is_empty() {
                let extent = Extent { columns: Some(staying), spared: [extent.spared, back].concat(), ..extent };
                rest = Some(catalog::erasures::enter(self.conn, &origin.name, table.id, &extent).await?);
            }
            lifted += self.execute(digests::forget(erasure.id, &format!("SELECT {given} FROM dw_given"), rest)).await?;
            ids.extend([erasure.id].into_iter().chain(rest));
        }
        self.note_lifted(&origin.name, &ids, lifted).await
    }

    /// The only way to lift those that go by a key which the job no longer has. The job need not fit its table.
    pub async fn unerase_all(&mut self, (name, job): Named<'_>) -> Result<()> {
        let (found, _) = survey::target(self.conn, name, &job.target).await?;
        let own = found.occupancy.erasures.iter().flatten().filter(|erasure| erasure.is_own);
        let ids = own.map(|erasure| erasure.id).unique().collect_vec();
        let lifted = self.execute(ids.iter().map(|id| digests::forget_all(*id)).collect_vec()).await?;
        self.note_lifted(name, &ids, lifted).await
    }

    async fn note_lifted(&mut self, job: &str, ids: &[i64], lifted: i64) -> Result<()> {
        catalog::erasures::drop_empty(self.conn, ids).await?;
        self.progress.update(|report| report.rows.updated = lifted);
        match lifted {
            0 => self.progress.warn("none of these keys was erased so"),
            _ => self.distrust(job, "keys were let back in").await?,
        }
        Ok(())
    }
}
