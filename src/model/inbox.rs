//! The inbox: row images from a source's log, kept in the warehouse until jobs have loaded them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::mask::Spelling;
use super::shape::Column;

/// What an entry of the inbox says.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Entry {
    /// A row arrives: it is inserted, or takes another key.
    Arrival = b'I',
    Update = b'U',
    /// What a row was before it was deleted, or before the arrival that follows.
    Departure = b'D',
    Truncation = b'T',
    /// The table has changed in a way that the log does not spell out.
    Break = b'B',
    /// A partition is written. That matters to a job that has never seen it: it may since have been dropped, unlogged.
    Partition = b'P',
}

impl Entry {
    pub const ALL: [Self; 6] =
        [Self::Arrival, Self::Update, Self::Departure, Self::Truncation, Self::Break, Self::Partition];

    pub fn sql(self) -> String {
        format!("'{}'", char::from(self as u8))
    }
}

/// A column as the log describes it. Stored as JSON: a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedColumn {
    pub name: String,
    /// In the source's own terms. Values of one such type read alike.
    pub ty: String,
}

/// Stored as JSON: a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<LoggedColumn>,
    /// The places among those of the ones that images hold.
    pub kept: Vec<usize>,
    /// Those of them that have been set to NULL since, because they are masked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blanked: Vec<usize>,
    /// The places of the columns whose hashes follow those in an image, and the fingerprint of their key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key: Option<String>,
    /// The stream's daemon lacked the key for some hashes, and left those columns out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_wanting: bool,
    /// Its images were masked after they were written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_amended: bool,
}

impl Layout {
    /// Where an image has the column at `place`, counting from 1: its hash under the key of this fingerprint, or else
    /// its clear value.
    pub fn slot(&self, place: usize, mask_key: Option<&str>) -> Option<usize> {
        let among = |places: &[usize]| Some(places.iter().position(|own| *own == place)? + 1);
        match mask_key {
            None => among(&self.kept).filter(|_| !self.blanked.contains(&place)),
            Some(_) => Some(self.kept.len() + among(&self.masked)?).filter(|_| self.mask_key.as_deref() == mask_key),
        }
    }
}

/// What one job needs of a table's changes. Stored as JSON: a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wants {
    /// The table's columns when the job last ran, in order, and those of them that it reads.
    pub known: Vec<String>,
    pub read: Vec<String>,
    /// It reads columns that are added, too.
    pub later: bool,
    /// What a row was is needed whenever one of these changes.
    pub key: Vec<String>,
    /// It is needed always.
    pub before_images: bool,
    /// It takes each key for one row, which older images need not bear out.
    #[serde(default)]
    pub is_by_row: bool,
    /// The columns of which it may have only the hashes, and the fingerprint of their key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub masked: BTreeMap<String, Spelling>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key: Option<String>,
}

impl Wants {
    /// The log tells no rename, so a new name is passed over wherever it may be that of a column which is not read.
    pub fn keeps(&self, columns: &[LoggedColumn], place: usize) -> bool {
        let (name, is_read) = (&columns[place].name, |name: &String| self.read.contains(name));
        if self.masked.contains_key(name) || self.may_be_masked(columns, place) {
            return false;
        }
        if self.known.contains(name) {
            return is_read(name);
        }
        let mut gone = self.known.iter().filter(|known| columns.iter().all(|column| column.name != **known)).peekable();
        let may_be_renamed = gone.peek().is_some();
        (self.later || may_be_renamed) && gone.all(is_read) && self.known.get(place).is_none_or(is_read)
    }

    /// Whether the column at `place` may be a masked one under another name.
    fn may_be_masked(&self, columns: &[LoggedColumn], place: usize) -> bool {
        let names = || columns.iter().map(|column| &column.name);
        let name = &columns[place].name;
        if self.masked.is_empty()
            || self.known.get(place) == Some(name)
            || names().take(self.known.len()).eq(&self.known)
        {
            return false;
        }
        // Dropping other columns moves it, and leaves no doubt.
        let remaining =
            self.known.iter().filter(|known| self.masked.contains_key(*known) || names().any(|name| name == *known));
        !(self.known.contains(name) && remaining.eq(names().filter(|name| self.known.contains(name))))
    }

    /// How the column at `place` is spelt, if its hash is wanted. That of a column which has taken its place does no harm.
    pub fn hashes(&self, columns: &[LoggedColumn], place: usize) -> Option<Spelling> {
        let wanted = |name: &String| self.masked.get(name).copied().filter(|_| self.read.contains(name));
        let former = || self.known.get(place).filter(|_| self.may_be_masked(columns, place));
        wanted(&columns[place].name).or_else(|| wanted(former()?))
    }
}

/// The images that a run loads. Its source has worked out how they read.
#[derive(Clone, Debug)]
pub struct Images {
    /// A SELECT of `columns`, then `dw_kind`, `dw_place`, `dw_ordinal`, `dw_at` and the flags named below.
    pub select: String,
    /// Those that the job reads, and those that `computed` and `deleted_when` need.
    pub columns: Vec<Column>,
    /// What those two call an image.
    pub alias: String,
    /// Generated columns, which the log leaves out, with their expressions.
    pub computed: Vec<(Column, String)>,
    pub deleted_when: Option<String>,
    /// Places in `columns` of large values that some updates left as they were. Each has the flag `unsent(place)`.
    pub unsent: Vec<usize>,
    /// The same SELECT of images that were loaded before, if nothing unlogged has happened since those.
    pub earlier: Option<String>,
    /// Places of columns that were not kept in some images, or had another type. Each has the flag `unknown(place)`.
    pub unknown: Vec<usize>,
    /// Places of columns with values that the warehouse cannot hold. Each has the flag `flawed(place)`.
    pub flawed: Vec<usize>,
    /// Rows may be read from the source as well.
    pub meets_rows: bool,
    /// From this position on, a row's last image outranks the row that was read from the source.
    pub present_from: Option<i64>,
    /// Where the images must tell the whole story: a SELECT that has a row if some may have been pruned meanwhile.
    pub pruned: Option<String>,
}

impl Images {
    pub fn unsent(place: usize) -> String {
        format!("dw_unsent_{place}")
    }

    pub fn unknown(place: usize) -> String {
        format!("dw_unknown_{place}")
    }

    pub fn flawed(place: usize) -> String {
        format!("dw_flawed_{place}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_is_not_read_is_not_kept_under_a_new_name() {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let kept = |later, names: &str| {
            let (known, read) = (words("id secret v"), words("id v"));
            let wants = Wants { known, read, later, ..Wants::default() };
            let columns: Vec<_> = words(names).into_iter().map(|name| LoggedColumn { name, ty: "".into() }).collect();
            let kept = (0..columns.len()).filter(|place| wants.keeps(&columns, *place));
            kept.map(|place| &*columns[place].name).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(kept(true, "id secret v added"), "id v added");
        assert_eq!(kept(false, "id secret v added"), "id v");
        assert_eq!(kept(false, "id secret renamed"), "id renamed");
        assert_eq!(kept(true, "id private v"), "id v");
        assert_eq!(kept(true, "id private secret"), "id");
    }

    #[test]
    fn a_masked_column_is_not_kept_in_the_clear_under_any_name() {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let kept = |names: &str| {
            let (known, masked) = (words("id x email v"), [("email".to_owned(), Spelling::Text)].into());
            let wants = Wants { read: known.clone(), known, later: true, masked, ..Wants::default() };
            let columns: Vec<_> = words(names).into_iter().map(|name| LoggedColumn { name, ty: "".into() }).collect();
            let kept = (0..columns.len()).filter(|place| wants.keeps(&columns, *place));
            kept.map(|place| &*columns[place].name).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(kept("id x email v added"), "id x v added");
        assert_eq!(kept("id email v"), "id v");
        assert_eq!(kept("id x mail v"), "id x v");
        assert_eq!(kept("id x v email"), "id x");
        assert_eq!(kept("id x v"), "id x");
        assert_eq!(kept("id old v email"), "id");
    }
}
