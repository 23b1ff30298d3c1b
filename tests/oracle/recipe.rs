//! The choices that make a job. The first variant of each is the simplest, and is what shrinking tends to.

#[derive(Clone, Debug)]
pub struct Recipe {
    pub method: Method,
    pub strategy: Strategy,
    pub key: Key,
    pub check: Check,
    pub source: Source,
    pub steps: Steps,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Full,
    IntegerWatermark,
    TimeWatermark,
    Trigger,
    Replication,
    /// With its `cleanup`.
    LogTable(&'static str),
    Window,
    /// The table's states are written out as files.
    Files(Dumps),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dumps {
    Snapshots,
    /// Each has the keys or groups that have changed, with a row that is `gone` for each that has none left.
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    Scd1,
    Scd2,
    Scd3,
    Append,
    Replace,
    KeylessReplace,
    Events,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    /// The source's primary key.
    Id,
    /// The primary key and a column that can change.
    IdAndSite,
    /// A primary key of two columns.
    Composite,
    /// A column that is not unique in the source.
    Code,
    /// Computed, so that two codes give one key.
    Lowered,
    /// Computed by SQL that fails on the rows that a filter drops.
    Cast,
    /// What an aggregate groups by, or what events are about.
    Group,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    None,
    Warn,
    Reject,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub has_where: bool,
    pub soft_deletes: bool,
    pub projection: Projection,
    pub lacks_primary_key: bool,
    /// Reads whole groups even if no step needs them.
    pub regroups: bool,
    pub masks_email: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Projection {
    All,
    Exclude,
    Columns,
}

/// In the order in which the job has them.
#[derive(Clone, Debug)]
pub struct Steps {
    pub defaults: bool,
    pub filter: bool,
    /// What a `derive` multiplies by. Without one, zero.
    pub factor: u8,
    /// The join's `type`.
    pub join: Option<&'static str>,
    pub per_row_sql: bool,
    pub grouping: Grouping,
    /// Groups by the window's column, which needs no `regroup`.
    pub by_window: bool,
    /// The filter follows `latest`, as for a log with tombstones.
    pub filters_late: bool,
    /// The lookup's `missing`.
    pub lookup: Option<&'static str>,
    pub rename: bool,
    pub select: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grouping {
    None,
    Latest,
    Aggregate,
    RunningTotal,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub on_delete: OnDelete,
    /// Empty for the default.
    pub track: &'static [&'static str],
    pub overwrite: &'static [&'static str],
    pub fixed: bool,
    pub effective: bool,
    /// Empty for the default.
    pub history: &'static [&'static str],
    pub names: Names,
    pub open_end: Option<&'static str>,
    pub key_step: bool,
    pub unknown_member: bool,
    pub partition: bool,
    pub existing: Existing,
    pub neighbour: Neighbour,
}

/// When another job loads a slice of the table, with the same keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Neighbour {
    Never,
    After,
    Before,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnDelete {
    /// `close` or `delete`, whichever the strategy has.
    End,
    Mark,
    Ignore,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Names {
    Default,
    Own,
    /// Its own, and neither a surrogate key nor a run's id.
    Bare,
}

/// The table that the job takes over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    None,
    WithMembers,
    WithDates,
}

impl Recipe {
    /// Gives up the choices that the others rule out. Any recipe, also a shrunk or edited one, so becomes a valid job.
    pub fn legal(mut self) -> Self {
        if self.is_events() {
            self.fit_events();
        }
        self.source.has_where &= !matches!(self.method, Method::Replication | Method::Files(_));
        self.source.soft_deletes |= self.method == Method::Files(Dumps::Changes) && !self.is_events();
        self.fit_key();
        self.fit_target();
        self.source.soft_deletes &= !self.keeps_deleted_keys();
        // Something must tell apart the rows that share a key.
        self.steps.filter |= self.has_rival_rows() && !self.source.soft_deletes && !self.source.has_where;
        self
    }

    fn fit_events(&mut self) {
        let Self { method, check, source, steps, target, .. } = self;
        if matches!(method, Method::Trigger | Method::Replication) {
            *method = Method::IntegerWatermark;
        }
        // Whether an event that is dropped or rejected ends its key is not promised.
        if *check == Check::Reject {
            *check = Check::Warn;
        }
        (source.has_where, source.regroups, steps.filter, steps.grouping) = (false, false, false, Grouping::None);
        (steps.join, steps.lookup) = (steps.join.and(Some("left")), steps.lookup.and(Some("unknown")));
        (target.effective, target.key_step, target.existing) = (true, false, Existing::None);
        if !target.history.contains(&"dates") {
            target.history = &[];
        }
    }

    fn fit_key(&mut self) {
        let logs = matches!(self.method, Method::LogTable(_));
        self.key = match (self.steps.grouping, self.key) {
            _ if self.is_events() => Key::Group,
            (Grouping::Aggregate, _) => Key::Group,
            (Grouping::Latest, _) => Key::Code,
            (_, Key::Lowered | Key::Cast) if logs => Key::Code,
            (_, key) => key,
        };
        self.source.lacks_primary_key &= !(self.replays() && matches!(self.key, Key::Lowered | Key::Cast));
        if logs && self.strategy == Strategy::KeylessReplace {
            self.strategy = Strategy::Replace;
        }
        let sums = matches!(self.steps.grouping, Grouping::Aggregate | Grouping::RunningTotal);
        self.steps.by_window &= sums && self.method == Method::Window;
        self.steps.filters_late &= self.steps.grouping == Grouping::Latest;
        if self.steps.grouping == Grouping::Aggregate && self.steps.by_window {
            self.steps.lookup = None;
        }
    }

    fn fit_target(&mut self) {
        let (is_dimension, has_versions) = (self.is_dimension(), self.has_versions());
        let has_day = self.steps.grouping != Grouping::Aggregate || self.steps.by_window;
        let target = &mut self.target;
        if !is_dimension {
            (target.track, target.overwrite, target.fixed) = (&[], &[], false);
            (target.on_delete, target.names) = (OnDelete::Ignore, Names::Default);
        }
        target.existing = match (self.strategy, target.existing) {
            _ if self.steps.by_window => Existing::None,
            // No file of changes speaks for the key that it has.
            (_, Existing::WithDates) if self.method == Method::Files(Dumps::Changes) => Existing::None,
            (Strategy::Scd2, Existing::WithDates) => Existing::WithDates,
            (Strategy::Scd1 | Strategy::Scd2, Existing::WithMembers) if target.names != Names::Bare => target.existing,
            _ => Existing::None,
        };
        if target.existing != Existing::None {
            target.neighbour = Neighbour::Never;
        }
        let keeps_dates = |history: &[&str]| history.is_empty() || history.contains(&"dates");
        let cannot_close = target.history == ["version"] && target.on_delete == OnDelete::End;
        if !has_versions || cannot_close || target.existing == Existing::WithDates && !keeps_dates(target.history) {
            target.history = &[];
        }
        let issues_keys = is_dimension && target.names != Names::Bare && target.existing == Existing::None;
        target.open_end = target.open_end.filter(|_| has_versions && keeps_dates(target.history));
        target.effective &= has_versions || self.strategy == Strategy::Scd3;
        target.key_step &= has_versions && issues_keys;
        target.unknown_member &= issues_keys;
        target.partition &= has_day && target.existing == Existing::None;
        if target.overwrite.contains(&"amount") && target.track.contains(&"amount") {
            target.track = &["city"];
        }
    }

    pub fn is_dimension(&self) -> bool {
        matches!(self.strategy, Strategy::Scd1 | Strategy::Scd3) || self.has_versions()
    }

    pub fn has_versions(&self) -> bool {
        matches!(self.strategy, Strategy::Scd2 | Strategy::Events)
    }

    pub fn is_events(&self) -> bool {
        self.strategy == Strategy::Events
    }

    pub fn replaces(&self) -> bool {
        matches!(self.strategy, Strategy::Replace | Strategy::KeylessReplace)
    }

    pub fn has_watermark(&self) -> bool {
        matches!(self.method, Method::IntegerWatermark | Method::TimeWatermark)
    }

    /// Whether a run may load states that the source no longer has.
    pub fn replays(&self) -> bool {
        matches!(self.method, Method::Trigger | Method::Replication)
    }

    /// Whether the log must hold all that a row was, and not only its primary key.
    pub fn needs_whole_rows(&self) -> bool {
        let is_by_primary_key = matches!(self.key, Key::Id | Key::Composite) || self.regroup().is_some();
        let is_by_row = matches!(self.key, Key::Lowered | Key::Cast) && self.strategy != Strategy::Scd2;
        self.source.lacks_primary_key || !(is_by_primary_key || is_by_row)
    }

    pub fn keeps_deleted_keys(&self) -> bool {
        self.target.on_delete == OnDelete::Ignore && !self.replaces()
    }

    /// Whether several source rows can yield one key, with no step to choose between them.
    pub fn has_rival_rows(&self) -> bool {
        matches!(self.key, Key::Code | Key::Lowered | Key::Cast) && self.steps.grouping != Grouping::Latest
    }

    /// Whether each committed state of a source row must become a version.
    pub fn records_every_state(&self) -> bool {
        let by_row = self.regroup().is_none() && !self.has_rival_rows();
        let by_instant = self.target.existing != Existing::WithDates;
        self.replays() && self.strategy == Strategy::Scd2 && by_row && by_instant
    }

    pub fn group_column(&self) -> &'static str {
        match self.steps.grouping {
            Grouping::Latest => "code",
            _ if self.steps.by_window => "day",
            _ => "team",
        }
    }

    pub fn regroup(&self) -> Option<&'static str> {
        let needed = self.steps.grouping != Grouping::None || self.replaces() && self.method != Method::Window;
        let possible = !matches!(self.method, Method::Full | Method::Files(Dumps::Snapshots)) && !self.steps.by_window;
        (possible && (needed || self.source.regroups)).then(|| self.group_column())
    }

    pub fn primary_key(&self) -> &'static [&'static str] {
        if self.key == Key::Composite { &["id", "site"] } else { &["id"] }
    }

    pub fn key_columns(&self) -> Vec<&'static str> {
        match self.key {
            _ if self.strategy == Strategy::KeylessReplace => vec![],
            Key::Id => vec!["id"],
            Key::IdAndSite | Key::Composite => vec!["id", "site"],
            Key::Code | Key::Lowered => vec!["code"],
            Key::Cast => vec!["number"],
            Key::Group => vec![self.group_column()],
        }
    }
}
