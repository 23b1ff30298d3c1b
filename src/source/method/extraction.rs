//! What an extract method settles.

use chrono::{DateTime, Utc};

use crate::model::batch::{Marks, Scope};
use crate::model::inbox::Images;
use crate::model::journal::Revisit;
use crate::model::position::{Position, SourceMark};
use crate::model::unit::UnitKind;
use crate::source::scan::Scan;
use crate::source::select::Select;
use crate::source::session::{Footing, LogCleanup, Snapshot};
use crate::source::syntax::Row;

/// Which rows to read, and what they speak for.
pub struct Selection {
    pub select: Select,
    /// The changed rows alone, where the warehouse must say which units they have left.
    pub changes: Option<Select>,
    pub scope: Scope,
}

impl Selection {
    pub fn everything(scan: &Scan) -> Self {
        Self { select: Select::everything(scan), changes: None, scope: Scope::Everything }
    }

    /// `select` gives whole read units.
    pub fn units(scan: &Scan, select: Select) -> Self {
        let unit = scan.request.unit;
        let scope = if unit.kind == UnitKind::Group { Scope::Groups(unit.by.clone()) } else { Scope::Keys };
        Self { select, changes: None, scope }
    }
}

pub struct Extraction {
    pub select: Select,
    pub changes: Option<Select>,
    pub scope: Scope,
    pub complete: bool,
    pub read_at: DateTime<Utc>,
    pub next: SourceMark,
    pub history: History,
    /// What to do to the application's log once the load has committed.
    pub cleanup: Option<LogCleanup>,
    /// The capture scripts by name, while they have yet to be run.
    pub scripts: Vec<(&'static str, String)>,
    /// What the SELECTs are given after the request's own: units, and rows to revisit.
    pub named: (Vec<Row>, Option<Revisit>),
    /// See `Reading`.
    pub highest: Option<String>,
}

/// What a load must know of the captured states among the rows. `Batch` and `Reading` explain the fields.
#[derive(Default)]
pub struct History {
    pub signed: bool,
    pub truncations: Vec<(i64, DateTime<Utc>)>,
    pub undecodable: Vec<DateTime<Utc>>,
    /// With the marks that they need in the stage.
    pub images: Option<(Images, Marks)>,
}

impl Extraction {
    /// For a method whose position is fenced.
    pub fn resting_on(mut self, footing: Footing, is_blind: bool) -> Self {
        (self.next.uptime, self.next.is_blind) = (footing.uptime, is_blind);
        self
    }

    pub fn new(selection: Selection, snapshot: Snapshot, position: Position) -> Self {
        let Selection { select, changes, scope } = selection;
        let Snapshot { server, age, read_at, storage, .. } = snapshot;
        let (complete, next) =
            (scope == Scope::Everything, SourceMark { server, age, storage, position, is_blind: false, uptime: None });
        Self {
            select,
            changes,
            scope,
            complete,
            read_at,
            next,
            history: History::default(),
            cleanup: None,
            scripts: Vec::new(),
            named: (Vec::new(), None),
            highest: None,
        }
    }
}
