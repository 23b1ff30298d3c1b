//! The dashboard's account of what a load changed, for the last load and for one that others have followed.

use itertools::Itertools;

use super::Play;
use crate::oracle::fault::{Verdict, require, same};
use crate::oracle::table::{Table, show};

/// How many rows the one has that the other lacks.
fn surplus(ours: &Table, theirs: &Table) -> usize {
    let [ours, theirs] = [ours, theirs].map(|table| table.versions().map(|row| show(row, &table.columns())).counts());
    ours.iter().map(|(row, count)| count.saturating_sub(theirs.get(row).copied().unwrap_or(0))).sum()
}

impl Play<'_> {
    pub(super) fn tells_what_changed(&self) -> Verdict {
        let mut after = &self.table;
        for load in self.revertible.iter().rev().take_while(|load| load.is_plain()).take(2) {
            let page = self.desk.warehouse().get(&format!("/runs/{}/changes", load.id));
            let is_known = page.status == 200 && !page.text.contains("Not known");
            require(is_known, "a load's changes are not shown", || page.text.clone())?;
            if !page.text.contains("rel=\"next\"") && !page.text.contains(" of this key.") {
                let count = |labels: [&str; 2]| labels.map(|it| page.text.matches(&format!("badge {it}\"")).count());
                let shown = [["before", "removed"], ["after", "added"]].map(|labels| count(labels).iter().sum());
                let real = [surplus(&load.before, after), surplus(after, &load.before)];
                let [shown, real] = [shown, real].map(|[gone, come]| [format!("#{}: -{gone} +{come}", load.id)]);
                same("other changes are shown than were made", shown, real)?;
            }
            after = &load.before;
        }
        Ok(())
    }
}
