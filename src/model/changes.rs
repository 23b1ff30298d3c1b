//! What a run did to the rows of one key, found by taking that run and the later ones back.

use itertools::{EitherOrBoth, Itertools};

/// A row's values, as PostgreSQL prints them.
pub type Cells = Vec<Option<String>>;

/// Some of the keys that a run wrote.
pub struct Changes {
    pub columns: Vec<String>,
    /// The places of the business key's.
    pub key: Vec<usize>,
    /// How many of the columns are the row's own. The bookkeeping follows.
    pub own: usize,
    pub keys: Vec<Vec<Change>>,
    pub has_more: bool,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    /// With the key's version before, if it has one.
    Added(Cells, Option<Cells>),
    Updated {
        before: Cells,
        after: Cells,
    },
    Removed(Cells),
}

/// What tells the rows that a run wrote.
pub enum Mark {
    /// The column at this place holds the run's id.
    Stamp(usize, String),
    /// All of the key's rows, or none.
    Key(bool),
}

/// A run's undo of one key.
pub struct Undone<'a> {
    pub mark: Mark,
    /// The places of the columns that the images have.
    pub kept: &'a [usize],
    pub images: Vec<Cells>,
}

/// Where a row has what.
pub struct Places {
    pub width: usize,
    pub surrogate: Option<usize>,
    /// What orders a key's versions. Empty if it has one row at a time, or rows that have nothing to do with each other.
    pub order: Vec<usize>,
}

impl Places {
    /// A key's rows as they were before the run.
    pub fn take_back(&self, mut rows: Vec<Cells>, Undone { mark, kept, images }: Undone) -> Vec<Cells> {
        let in_image = self.surrogate.and_then(|place| Some((place, kept.iter().position(|at| *at == place)?)));
        let mut restored = Vec::new();
        for image in images {
            let found = in_image.and_then(|(place, at)| rows.iter().position(|row| row[place] == image[at]));
            let mut row = match found {
                Some(at) => rows.remove(at),
                // It has been deleted by hand since.
                None if kept.len() < self.width => continue,
                None => vec![None; self.width],
            };
            kept.iter().zip(image).for_each(|(place, value)| row[*place] = value);
            restored.push(row);
        }
        rows.retain(|row| match &mark {
            Mark::Stamp(place, run_id) => row[*place].as_ref() != Some(run_id),
            Mark::Key(is_written) => !is_written,
        });
        rows.into_iter().chain(restored).collect()
    }

    pub fn compare(&self, before: Vec<Cells>, after: Vec<Cells>) -> Vec<Change> {
        let [mut gone, after] = [before, after].map(|rows| self.sorted(rows));
        let mut unmatched = gone.iter().cloned().counts();
        let is_new = |row: &Cells| unmatched.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_none();
        let come = after.iter().positions(is_new).collect_vec();
        gone.retain(|row| unmatched.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_some());

        let added = |at: usize| {
            let earlier = at.checked_sub(1).filter(|_| !self.order.is_empty());
            Change::Added(after[at].clone(), earlier.map(|earlier| after[earlier].clone()))
        };
        let updated = |before, at: usize| Change::Updated { before, after: after[at].clone() };
        let Some(surrogate) = self.surrogate else {
            let pair = |pair| match pair {
                EitherOrBoth::Both(before, at) => updated(before, at),
                EitherOrBoth::Left(before) => Change::Removed(before),
                EitherOrBoth::Right(at) => added(at),
            };
            return gone.into_iter().zip_longest(come).map(pair).collect();
        };
        let pair = |at: usize| match gone.iter().position(|row| row[surrogate] == after[at][surrogate]) {
            Some(place) => updated(gone.remove(place), at),
            None => added(at),
        };
        let written = come.into_iter().map(pair).collect_vec();
        gone.into_iter().map(Change::Removed).chain(written).collect()
    }

    fn sorted(&self, mut rows: Vec<Cells>) -> Vec<Cells> {
        let rank = |text: &Option<String>| (text.as_ref().and_then(|text| text.parse::<i64>().ok()), text.clone());
        rows.sort_by_cached_key(|row| self.order.iter().map(|place| rank(&row[*place])).collect_vec());
        rows
    }
}
