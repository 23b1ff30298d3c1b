//! Where the images in a change table have their key and their erased values, as far as the catalog tells.
//!
//! No checkpoint describes images of every age. But the catalog remembers dropped columns, and a column that was added
//! or dropped before some snapshot was so for each change which that snapshot did not see.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::source::postgres::link::Link;
use crate::source::postgres::snapshot::Visibility;
use crate::source::session::{field, unexpected};
use crate::sql::{literal, render};

/// With more layouts of one length than this, any field may be any column.
const MOST_LAYOUTS: usize = 200;

/// A column that a table or partition has or had.
#[derive(Deserialize)]
struct Attribute {
    /// `None` once it is dropped.
    name: Option<String>,
    /// It has been as it is now since before the images were written.
    is_settled: bool,
}

/// What is known of the images of one `part`, era and length. Places count from 1.
#[derive(Debug, PartialEq, Serialize)]
pub struct Places {
    part: u32,
    era: usize,
    length: usize,
    /// They are from before the table had its key.
    is_keyless: bool,
    /// `None` where the possible layouts disagree.
    key: Option<Vec<usize>>,
    blanks: Option<Vec<usize>>,
    /// Each place that holds part of the key in some layout.
    near: Vec<usize>,
}

/// The names of the columns that are looked for.
#[derive(Clone, Copy)]
pub struct Sought<'a> {
    pub key: &'a [&'a str],
    pub erased: &'a [&'a str],
    /// An erased column is gone, so it may be any of the dropped ones.
    pub has_lost_one: bool,
}

/// Snapshots, newest first. A change's era is the place of the first that did not see it.
pub struct Eras(pub Vec<Visibility>);

impl Eras {
    /// The era of the change by `xid`.
    pub fn sql(&self) -> String {
        let branch = |(era, snapshot)| format!("WHEN NOT pg_visible_in_snapshot(xid, '{snapshot}') THEN {era}");
        match self.0.len() {
            0 => "0".to_owned(),
            oldest => format!("CASE {}\n     ELSE {oldest} END", self.0.iter().enumerate().map(branch).join("\n     ")),
        }
    }
}

impl Sought<'_> {
    /// For the images of `part` in `era`, which have the columns of `relation`.
    pub async fn places(
        self,
        link: &mut Link,
        relation: u32,
        part: u32,
        eras: &Eras,
        era: usize,
    ) -> Result<Vec<Places>> {
        // A catalog row has only the low half of its writer's id.
        let sql = render!(
            "
            SELECT json_build_object(
                       'name', CASE WHEN NOT attisdropped THEN attname END,
                       'is_settled', pg_visible_in_snapshot(
                           greatest(next - ((next - xmin::text::bigint) & 4294967295), 0)::text::xid8, {snapshot}) IS TRUE)
              FROM pg_attribute, CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS bigint) AS next
             WHERE attrelid = {relation} AND attnum > 0
             ORDER BY attnum",
            snapshot = eras.0.get(era).map_or_else(|| "NULL".to_owned(), |snapshot| literal(&snapshot.to_string())),
            relation,
        );
        let attribute = |row| serde_json::from_str(&field::<String>(row, 0)?).map_err(|_| unexpected("a column"));
        let attributes: Vec<Attribute> = link.run(&sql).await?.iter().map(attribute).try_collect()?;
        Ok((1..=attributes.len()).filter_map(|length| self.among(&layouts(&attributes, length), part, era)).collect())
    }

    fn among(self, layouts: &[Vec<Option<&str>>], part: u32, era: usize) -> Option<Places> {
        let length = layouts.first().filter(|_| layouts.len() <= MOST_LAYOUTS)?.len();
        let key = |layout: &Vec<Option<&str>>| -> Option<Vec<usize>> {
            self.key.iter().map(|name| Some(layout.iter().position(|field| *field == Some(*name))? + 1)).collect()
        };
        let is_erased = |field: Option<&str>| field.map_or(self.has_lost_one, |name| self.erased.contains(&name));
        let blanks =
            |layout: &Vec<Option<&str>>| (1..=length).filter(|place| is_erased(layout[place - 1])).collect_vec();
        let keys = layouts.iter().map(key).collect_vec();
        Some(Places {
            part,
            era,
            length,
            is_keyless: keys.iter().all(Option::is_none),
            near: keys.iter().flatten().flatten().copied().unique().collect(),
            key: keys.into_iter().all_equal_value().ok().flatten(),
            blanks: layouts.iter().map(blanks).all_equal_value().ok(),
        })
    }
}

/// The ways in which an image may have come by `length` fields. Columns are added at the end, and dropped in any order.
fn layouts(attributes: &[Attribute], length: usize) -> Vec<Vec<Option<&str>>> {
    let narrowest = attributes.iter().rposition(|attribute| attribute.is_settled).map_or(0, |last| last + 1);
    let of_width = |width: usize| {
        let then = &attributes[..width];
        let dropped =
            then.iter().positions(|attribute| attribute.name.is_none() && !attribute.is_settled).collect_vec();
        let lacking = length.checked_sub(then.iter().filter(|attribute| attribute.name.is_some()).count());
        let choices = lacking.map(|lacking| dropped.into_iter().combinations(lacking)).into_iter().flatten();
        choices.map(move |present| {
            let fields = then.iter().enumerate().filter(|(at, field)| field.name.is_some() || present.contains(at));
            fields.map(|(_, field)| field.name.as_deref()).collect()
        })
    };
    (narrowest..=attributes.len()).flat_map(of_width).take(MOST_LAYOUTS + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_column_leaves_places_in_doubt_only_if_it_may_be_younger_than_the_image() {
        let places = |is_settled, length| {
            let attribute = |name: Option<&str>| Attribute { name: name.map(str::to_owned), is_settled };
            let attributes = [None, Some("id"), Some("mail"), Some("note")].map(attribute);
            let sought = Sought { key: &["id"], erased: &["mail"], has_lost_one: false };
            sought.among(&layouts(&attributes, length), 0, 0).map(|places| (places.key, places.blanks, places.near))
        };
        assert_eq!(places(true, 3), Some((Some(vec![1]), Some(vec![2]), vec![1])));
        assert_eq!(places(true, 4), None);
        assert_eq!(places(false, 4), Some((Some(vec![2]), Some(vec![3]), vec![2])));
        assert_eq!(places(false, 3), Some((None, None, vec![2, 1])));
    }
}
