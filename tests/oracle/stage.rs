//! The databases and daemons on which one player plays job after job.

use std::ops::Deref;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::plain::MASK_KEY;
use crate::support::{Cluster, Daemon, Db, Launch};

/// The dimension that jobs look up. It lacks team 3.
const TEAMS: &str = "create table teams (id int primary key, name text, note text);
                     insert into teams select n, 'team ' || n from generate_series(1, 600) as n where n <> 3";

/// A star's sources lie in its warehouse, and may be replicated.
static WAREHOUSES: LazyLock<Cluster> = LazyLock::new(Cluster::logical);

/// Players share no source, because a run waits for the transactions that are open in it.
pub struct Stage {
    pub usual: Warehouse,
    pub eager: Warehouse,
    pub twin: Warehouse,
    pub source: Db,
    plays: u32,
}

impl Stage {
    pub fn new() -> Self {
        let source = Cluster::shared_logical().database();
        source.exec(TEAMS);
        let [usual, eager, twin] =
            [None, Some("eager"), Some("none")].map(|short_cuts| Warehouse::new(&source, short_cuts));
        Self { usual, eager, twin, source, plays: 0 }
    }

    /// A name for a job and its schemas that has not been used here.
    pub fn next_name(&mut self) -> String {
        self.plays += 1;
        format!("j{}", self.plays)
    }

    /// The record of runs grows with each job, and a dump with it.
    pub fn is_worn(&self) -> bool {
        self.plays >= 150
    }
}

/// Dereferences to its daemon.
pub struct Warehouse {
    daemon: Daemon,
    pub db: Db,
    /// The connection `drop`.
    pub folder: TempDir,
    short_cuts: Option<&'static str>,
}

impl Warehouse {
    fn new(source: &Db, short_cuts: Option<&'static str>) -> Self {
        let (db, folder) = (WAREHOUSES.database(), TempDir::new().unwrap());
        let daemon = serve(&db, &folder, short_cuts);
        daemon.connection("drop", &format!("file://{}", folder.path().display()));
        daemon.connection("src", source.url());
        daemon
            .job("teams", "source: {table: teams}, target: {strategy: scd1, key: [id], unknown_member: {note: none}}");
        daemon.run("teams").succeeded();
        Self { daemon, db, folder, short_cuts }
    }

    pub fn dump_and_restore(&mut self) {
        self.daemon.kill();
        let restored = WAREHOUSES.database();
        self.db.copy_to(&restored);
        self.daemon = serve(&restored, &self.folder, self.short_cuts);
        self.db = restored;
    }
}

fn serve(warehouse: &Db, folder: &TempDir, short_cuts: Option<&str>) -> Daemon {
    let launch = Launch::serve(warehouse.url()).args(&["--workers", "1", "--log-level", "warn"]);
    let launch = launch.env("SILTLINE_FILE_ROOTS", folder.path().to_str().unwrap()).env("SILTLINE_MASK_KEY", MASK_KEY);
    short_cuts.into_iter().fold(launch, |launch, which| launch.env("SILTLINE_SHORT_CUTS", which)).start()
}

impl Deref for Warehouse {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}
