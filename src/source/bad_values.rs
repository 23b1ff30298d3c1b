//! What `source.on_bad_value` makes of a row with a value that the warehouse cannot hold.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

use super::session::Frame;
use crate::error::{Code, Error, Result};
use crate::model::batch::Marks;
use crate::spec::BadValue;

/// The marks of the rows that are sent on, which have a verdict wherever one may be set aside.
pub fn marks(frame: &Frame) -> Marks {
    let rejects = frame.marks.sequence || frame.on_bad_value == Some(BadValue::Reject);
    Marks { verdict: frame.marks.verdict || rejects, ..frame.marks }
}

pub struct Judge {
    frame: Frame,
    /// By the place of their column.
    nulled: BTreeMap<usize, u64>,
}

/// What its marks say of a row.
#[derive(Clone, Copy)]
pub struct Standing {
    /// It is gone, or has a verdict already.
    pub is_unloaded: bool,
    /// It is a captured state that has passed.
    pub is_past: bool,
}

pub enum Fate {
    /// It is sent with NULL in place of each bad value.
    Sent,
    Rejected,
    LeftOut,
}

impl Judge {
    pub fn new(frame: Frame) -> Self {
        Self { frame, nulled: BTreeMap::new() }
    }

    /// `flaws` has the place of each bad value, and what it holds. `show` gives the value in a place.
    pub fn judge(
        &mut self,
        flaws: &[(usize, impl Display)],
        standing: Standing,
        show: impl Fn(usize) -> Option<String>,
    ) -> Result<Fate> {
        let Some(policy) = self.frame.on_bad_value else { return Ok(Fate::Sent) };
        let name = |place: usize| self.frame.columns.get(place).map_or("", |column| &column.name);
        let in_key = flaws.iter().find(|(place, _)| self.frame.identifying.iter().any(|key| key == name(*place)));
        // Such a row is not loaded, and such a key never was.
        if standing.is_unloaded {
            return Ok(if in_key.is_some() { Fate::LeftOut } else { Fate::Sent });
        }
        if policy == BadValue::SetNull && in_key.is_none() {
            for (place, _) in flaws {
                *self.nulled.entry(*place).or_default() += 1;
            }
            return Ok(Fate::Sent);
        }
        // No one can correct a state that has passed, so it would fail every run from now on.
        if policy == BadValue::Reject || standing.is_past {
            return Ok(Fate::Rejected);
        }
        let (place, flaw) = in_key.unwrap_or(&flaws[0]);
        let message = format!("`{}` holds {flaw}, which the warehouse cannot", name(*place));
        let error = Error::new(Code::BadValue, message).hint(match in_key {
            Some(_) => "A key or a group is never altered. Correct the row, or set `source.on_bad_value` to `reject`.",
            None => "Correct the row, or set `source.on_bad_value` to `set_null` or `reject`.",
        });
        let shown = |key: &String| {
            let place = self.frame.columns.iter().position(|column| column.name == *key)?;
            Some(format!("{key} = {}", show(place).unwrap_or_else(|| "NULL".to_owned())))
        };
        let key = self.frame.key.iter().filter_map(shown).join(", ");
        Err(if key.is_empty() { error } else { error.values(key) })
    }

    /// Counts on the run what was altered.
    pub fn report(self) {
        for (place, count) in self.nulled {
            let name = &self.frame.columns[place].name;
            self.frame
                .progress
                .warn(format!("values of `{name}` that the warehouse cannot hold were set to NULL: {count}"));
        }
    }
}
