//! Judges what a load did to the past.

use std::collections::{HashMap, HashSet};

use chrono::{Days, Utc};
use itertools::Itertools;

use super::columns::Column;
use super::expected::{Events, Expected};
use super::fault::{Verdict, require, same};
use super::live::Load;
use super::recipe::{Existing, OnDelete};
use super::table::{Row, Standing, Table, by_key, show};
use crate::support::Bookkeeping;

fn text<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    row.get(column)?.as_str()
}

/// A time after every date in the source, and before any run.
fn yesterday() -> String {
    (Utc::now().date_naive() - Days::new(1)).to_string()
}

/// The states that a table records, as opposed to their ends.
pub fn states(table: &Table, names: &Bookkeeping, columns: &[Column]) -> Vec<String> {
    let mark = names.column("deleted");
    let is_state = |row: &&Row| mark.as_ref().is_none_or(|mark| row[mark] != true);
    table.versions().filter(is_state).map(|row| show(row, columns)).collect()
}

impl Load<'_> {
    /// Facts hold surrogate keys, so one never passes to another business key, and a live key's is not taken away.
    pub fn keeps_surrogate_keys(&self, names: &Bookkeeping) -> Verdict {
        let Some(surrogate) = names.column("key").filter(|_| !self.rekeys) else { return Ok(()) };
        let key = self.recipe.key_columns();
        let owners: HashMap<_, _> = self.after.versions().map(|row| (&row[&surrogate], show(row, &key))).collect();
        let present: HashSet<_> = owners.values().collect();
        // A replay may delete a key and insert it again, and a corrected event may leave a version with no cause.
        let may_go = self.recipe.is_events() || self.replays && !self.recipe.has_versions();
        self.before.versions().filter(|row| row.contains_key(&surrogate)).try_for_each(|row| {
            let owner = show(row, &key);
            let kept = owners.get(&row[&surrogate]).map_or(may_go || !present.contains(&owner), |now| *now == owner);
            require(kept, "a surrogate key was lost or passed on", || format!("{owner} had {}", row[&surrogate]))
        })
    }

    pub fn keeps_the_past(&self, names: &Bookkeeping) -> Verdict {
        let target = &self.recipe.target;
        let mut causes: Vec<_> = target.overwrite.iter().map(|column| column.to_string()).collect();
        causes.extend(names.column("run_id"));
        if self.rekeys {
            causes.extend(names.column("version").into_iter().chain(["site".to_owned()]));
        }
        // A version that was taken over without a key is re-pointed.
        if self.before.versions().any(|row| row.get("team_key").is_some_and(|key| key.is_null())) {
            causes.extend(["team_key", "team_name"].map(str::to_owned));
        }
        let mut columns = self.before.columns_shared_with(self.after);
        columns.retain(|column| !causes.iter().any(|cause| cause == column));
        self.keeps_those("a closed version changed", Standing::Closed, &columns, names)?;
        if self.reshapes {
            return Ok(());
        }
        let ending = ["valid_to", "current"].map(|role| names.column(role));
        columns.retain(|column| !ending.iter().flatten().any(|end| end == column));
        self.keeps_those("a current version was rewritten", Standing::Live, &columns, names)
    }

    fn keeps_those(&self, kind: &str, standing: Standing, columns: &[&str], names: &Bookkeeping) -> Verdict {
        let (start, yesterday) = (names.column("valid_from"), yesterday());
        // Where validity is kept in dates, a day's version may be corrected: by the clock's day, or by the source's.
        let may_be_corrected = |row: &Row| {
            let is_recent = start.as_ref().and_then(|start| text(row, start)) >= Some(&yesterday);
            self.recipe.target.existing == Existing::WithDates
                && (is_recent || self.recipe.target.effective && standing == Standing::Live)
        };
        let kept: HashSet<_> = self.after.versions().map(|row| show(row, columns)).collect();
        let mut earlier =
            self.before.those(standing).filter(|row| !may_be_corrected(row)).map(|row| show(row, columns));
        earlier.try_for_each(|version| require(kept.contains(&version), kind, || format!("no longer there: {version}")))
    }

    /// A key that stays live has no time without a version.
    pub fn leaves_no_gap(&self, names: &Bookkeeping) -> Verdict {
        let (Some(from), Some(to)) = (names.column("valid_from"), names.column("valid_to")) else { return Ok(()) };
        if self.rekeys || self.replays && self.recipe.target.on_delete == OnDelete::End {
            return Ok(());
        }
        let key = self.recipe.key_columns();
        let (live, versions) = (by_key(self.after.those(Standing::Live), &key), by_key(self.after.versions(), &key));
        let stayed = self.before.those(Standing::Live).filter(|row| live.contains_key(&show(row, &key)));
        stayed.map(|old| (show(old, &key), text(old, &from))).try_for_each(|(key, start)| {
            let since = versions[&key].iter().filter(|row| text(row, &from) >= start);
            let ordered = since.sorted_by_key(|row| (text(row, &from), text(row, &to).unwrap_or("infinity")));
            let is_unbroken = ordered.tuple_windows().all(|(earlier, later)| earlier[&to] == later[&from]);
            require(is_unbroken, "a gap between versions", || key.clone())
        })
    }

    /// A new version starts when the source says, or else when it was read: never at some other time in the past.
    pub fn dates_new_versions(&self, names: &Bookkeeping) -> Verdict {
        let Some(start) = names.column("valid_from").filter(|_| !self.rekeys) else { return Ok(()) };
        let identity = [self.recipe.key_columns(), vec![&start]].concat();
        let known: HashSet<_> = self.before.versions().map(|row| show(row, &identity)).collect();
        let yesterday = yesterday();
        self.after.versions().filter(|row| !known.contains(&show(row, &identity))).try_for_each(|row| {
            let from = text(row, &start).unwrap_or_default();
            let is_effective = self.recipe.target.effective && text(row, "at").is_some_and(|at| at.starts_with(from));
            // A corrected day keeps its start, and takes the correction's `at`.
            let is_corrected = self.recipe.target.existing == Existing::WithDates && self.replays;
            let is_dated = is_effective || is_corrected || from >= yesterday.as_str();
            require(is_dated, "a version is misdated", || show(row, &[&identity[..], &["at"]].concat()))
        })
    }

    /// `trail` is what the plain statement gave after each of the source's transactions.
    pub fn records(&self, trail: &[Expected], names: &Bookkeeping) -> Verdict {
        let (key, tracked) = (self.recipe.key_columns(), self.columns.tracked(self.recipe));
        let mut wanted = states(self.before, names, &tracked);
        let mut live: HashMap<_, _> =
            self.before.those(Standing::Live).map(|row| (show(row, &key), show(row, &tracked))).collect();
        for committed in trail {
            let present: HashSet<_> =
                committed.accepted.iter().chain(&committed.rejected).map(|row| show(row, &key)).collect();
            live.retain(|key, _| self.recipe.keeps_deleted_keys() || present.contains(key));
            for row in &committed.accepted {
                let state = show(row, &tracked);
                if live.insert(show(row, &key), state.clone()).as_ref() != Some(&state) {
                    wanted.push(state);
                }
            }
        }
        same("versions are not the committed states", states(self.after, names, &tracked), wanted)
    }

    /// At each event's time, the version in force has that event's values in these columns.
    pub fn follows(&self, events: &Events, columns: &[Column], names: &Bookkeeping) -> Verdict {
        let key = self.recipe.key_columns();
        let [from, to] = ["valid_from", "valid_to"].map(|role| names.column(role).expect("events need dates"));
        let (versions, mark) = (by_key(self.after.versions(), &key), names.column("deleted"));
        events.all().try_for_each(|event| {
            let at = text(event, "at");
            let in_force = versions.get(&show(event, &key)).into_iter().flatten().filter(|row| {
                let is_marked = mark.as_ref().is_some_and(|mark| row[mark] == true);
                !is_marked && text(row, &from) <= at && text(row, &to).is_none_or(|end| at < Some(end))
            });
            let shown = |row: &Row| format!("at {}: {}", event["at"], show(row, columns));
            let wanted = (event["ends"] != true).then(|| shown(event));
            same("an event is not in the history", in_force.map(|row| shown(row)), wanted)
        })
    }
}
