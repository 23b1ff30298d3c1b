//! What each keyed strategy should do, in memory.

use std::collections::BTreeMap;

/// One column of each role.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub tracked: [Option<u8>; 2],
    pub overwritten: Option<u8>,
    pub fixed: Option<u8>,
    pub carried: Option<u8>,
}

impl Row {
    pub fn values(&self) -> [Option<u8>; 5] {
        [self.tracked[0], self.tracked[1], self.overwritten, self.fixed, self.carried]
    }
}

#[derive(Clone, Copy)]
pub struct Version {
    pub row: Row,
    pub previous: [Option<u8>; 2],
    pub current: bool,
    pub deleted: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    pub inserted: i64,
    pub updated: i64,
    pub deleted: i64,
}

pub struct Model {
    pub strategy: &'static str,
    pub on_delete: &'static str,
    pub keys: BTreeMap<u32, Vec<Version>>,
}

impl Model {
    pub fn load(&mut self, source: &BTreeMap<u32, Row>) -> Counts {
        let mut counts = Counts::default();
        for (id, row) in source {
            self.read(*id, *row, &mut counts);
        }
        let absent: Vec<_> = self.keys.keys().copied().filter(|id| !source.contains_key(id)).collect();
        counts.deleted = absent.into_iter().filter(|id| self.delete(*id)).count() as i64;
        counts
    }

    fn read(&mut self, id: u32, row: Row, counts: &mut Counts) {
        let versions = self.keys.entry(id).or_default();
        let Some(&last) = versions.last() else {
            versions.push(Version { row, previous: [None; 2], current: true, deleted: false });
            counts.inserted += 1;
            return;
        };
        if self.strategy == "append" {
            return;
        }
        let returning = last.deleted || !last.current;
        let changed = last.row.tracked != row.tracked;
        counts.inserted += i64::from(returning);
        counts.updated += i64::from(!returning && (changed || last.row.overwritten != row.overwritten));
        if returning || changed {
            let previous = [0, 1].map(|column| match last.row.tracked[column] {
                old if old != row.tracked[column] => old,
                _ => last.previous[column],
            });
            self.supersede(
                id,
                Version { row: Row { fixed: last.row.fixed, ..row }, previous, current: true, deleted: false },
            );
        }
        self.keys.get_mut(&id).unwrap().iter_mut().for_each(|version| version.row.overwritten = row.overwritten);
    }

    fn delete(&mut self, id: u32) -> bool {
        let last = self.keys.get_mut(&id).unwrap().last_mut().unwrap();
        match self.on_delete {
            _ if last.deleted || !last.current => return false,
            "close" => last.current = false,
            "mark" => {
                let marked = Version { deleted: true, ..*last };
                self.supersede(id, marked);
            }
            "delete" => drop(self.keys.remove(&id)),
            _ => return false,
        }
        true
    }

    fn supersede(&mut self, id: u32, next: Version) {
        let versions = self.keys.get_mut(&id).unwrap();
        let last = versions.pop().unwrap();
        if self.strategy == "scd2" {
            versions.push(Version { current: false, ..last });
        }
        versions.push(next);
    }
}
