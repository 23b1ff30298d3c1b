//! The transaction in which a source is read.

use itertools::Itertools;

use super::link::Link;
use crate::error::Result;
use crate::model::shape::Storage;
use crate::source::session::{Snapshot, field, instant, passing, unexpected};
use crate::source::syntax::Row;
use crate::sql::{Predicate, any};

const ATTEMPTS: usize = 4;

/// The snapshot, and then a row for each relation that is locked: what the snapshot takes it for, and whether it
/// still is that. A view's definition stands for its file. `pg_class` shows the snapshot's view, and the two functions the present.
const TAKEN: &str = "
    SELECT txid_current_snapshot(), (extract(epoch FROM clock_timestamp()) * 1e6)::bigint,
           NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus');
    SELECT relation, relkind,
           coalesce((SELECT hashtext(ev_action::text)::text FROM pg_rewrite WHERE ev_class = relation AND relkind = 'v' AND ev_type = '1'),
                    relfilenode || CASE relkind WHEN 'm' THEN '/' || pg_class.xmin ELSE '' END),
           EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation),
           (coalesce(pg_relation_filenode(relation), 0), (pg_identify_object('pg_class'::regclass, relation, 0)).identity)
               = (relfilenode, relnamespace::regnamespace || '.' || quote_ident(relname)),
           relam = (SELECT oid FROM pg_am WHERE amname = 'heap'), has_table_privilege(relation, 'SELECT')
      FROM pg_locks LEFT JOIN pg_class ON pg_class.oid = relation
     WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384";

struct Locked {
    oid: String,
    kind: char,
    file: String,
    is_child: bool,
    is_heap: bool,
    readable: bool,
}

/// To an older snapshot, a table that was truncated, rewritten or swapped looks empty. `LOCK` would prevent that,
/// but takes no query and needs more than column privileges. So the snapshot is retaken if it came before the locks
/// and something happened in between.
pub async fn take(link: &mut Link, server: &str, relations: &[&str]) -> Result<(Snapshot, Visibility)> {
    let locks = relations.iter().map(|from| format!("SELECT FROM {from} LIMIT 0;")).join("\n");
    for _ in 0..ATTEMPTS {
        let rows = link.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;\n{locks}{TAKEN}")).await?;
        let (taken, locked) = rows.split_first().ok_or_else(|| unexpected("there is no snapshot"))?;
        if !locked.iter().all(|row| is_true(row, 4)) {
            link.run("ROLLBACK").await?;
            continue;
        }
        let locked: Vec<_> = locked.iter().map(Locked::from).try_collect()?;
        let tables = || locked.iter().filter(|relation| "rpvmf".contains(relation.kind));
        let leaves = || tables().filter(|table| "rmf".contains(table.kind));
        let storage = Storage {
            id: tables().filter(|table| !table.is_child).map(|table| &table.oid).sorted().join(" "),
            files: tables()
                .filter(|table| table.kind != 'p')
                .map(|leaf| (leaf.oid.clone(), leaf.file.clone()))
                .collect(),
        };
        let visibility: Visibility = field(taken, 0)?;
        let has_xmin = is_true(taken, 2) && leaves().all(|leaf| leaf.is_heap) && tables().any(|table| table.readable);
        let (age, horizon) = (visibility.end, has_xmin.then_some(visibility.oldest));
        return Ok((
            Snapshot { server: server.to_owned(), age, read_at: instant(taken, 1)?, storage, horizon },
            visibility,
        ));
    }
    Err(passing("the source's tables were rewritten each time that they were to be read"))
}

impl Locked {
    fn from(row: &Row) -> Result<Self> {
        let (oid, kind, file) = (field(row, 0)?, field(row, 1)?, field(row, 2)?);
        Ok(Self { oid, kind, file, is_child: is_true(row, 3), is_heap: is_true(row, 5), readable: is_true(row, 6) })
    }
}

pub fn is_true(row: &Row, place: usize) -> bool {
    row[place].as_deref() == Some("t")
}

/// A `pg_snapshot`: the transactions that had ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Visibility {
    oldest: u64,
    /// No transaction from this one on.
    pub end: u64,
    running: Vec<u64>,
}

impl Visibility {
    /// Whether `later` sees all that this does.
    pub fn precedes(&self, later: &Self) -> bool {
        self.end <= later.end && later.running.iter().all(|xid| *xid >= self.end || self.running.contains(xid))
    }

    /// The condition that a change's `xid` had not ended, in a form that its index serves.
    pub fn unseen(&self) -> String {
        match self.running.iter().map(|xid| format!("'{xid}'")).join(", ") {
            running if running.is_empty() => format!("xid >= '{}'", self.end),
            running => format!("(xid >= '{}' OR xid IN ({running}))", self.end),
        }
    }

    /// The same of an `xid` as the log gives it, which is the low half of a recent one.
    pub fn unseen_in_log(&self) -> Predicate {
        let low = |xid: &u64| xid % (1 << 32);
        let running = self.running.iter().map(low).join(", ");
        let is_later = format!("(xid - {}) & 4294967295 < 2147483648", low(&self.end));
        any![is_later, (!running.is_empty()).then(|| format!("xid IN ({running})"))]
    }
}

impl std::str::FromStr for Visibility {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (oldest, end, running) = text.split(':').collect_tuple().ok_or(())?;
        let number = |text: &str| text.parse().map_err(drop);
        let running = running.split_terminator(',').map(number).try_collect()?;
        Ok(Self { oldest: number(oldest)?, end: number(end)?, running })
    }
}

impl std::fmt::Display for Visibility {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.oldest, self.end, self.running.iter().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::Visibility;

    #[test]
    fn snapshots_with_one_end_are_ordered_by_what_still_ran() {
        let ordered = ["5:9:5,7", "5:9:5", "9:9:", "9:12:9,10"].map(|text| text.parse::<Visibility>().unwrap());
        for (first, earlier) in ordered.iter().enumerate() {
            for (second, later) in ordered.iter().enumerate() {
                assert_eq!(earlier.precedes(later), first <= second, "{earlier} and {later}");
            }
        }
    }
}
