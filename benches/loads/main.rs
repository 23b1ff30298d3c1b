//! Times loads against bare PostgreSQL on the same server, and checks what they wrote. Run it with `scripts/bench`.

mod by_hand;
mod digests;
mod dimension;
mod distance;
mod erasure;
mod facts;
mod files;
mod mysql;
mod pages;
mod polling;
mod profile;
mod project;
mod recovery;
mod replication;
mod report;
mod shapes;
mod star;
#[path = "../../tests/support/mod.rs"]
mod support;
mod workload;

use clap::{Parser, ValueEnum};

use crate::support::Cluster;

/// Durable, and sized like a small warehouse.
const SETTINGS: &str = "
fsync = on
full_page_writes = on
max_connections = 100
shared_buffers = 2GB
work_mem = 64MB
max_wal_size = 8GB
track_commit_timestamp = on
wal_retrieve_retry_interval = 50ms
";

#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
    /// Rows of the source table. Other sizes are derived from it.
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(i64).range(2_000..))]
    rows: i64,
    /// Each figure is the median of this many.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(i64).range(1..30))]
    repeats: i64,
    /// Default: all.
    cases: Vec<Case>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// An scd2 load into an empty target, indexes included
    First,
    /// 1% changed, found by comparing everything
    Full,
    /// 1% changed, and nothing changed, by watermark
    Watermark,
    /// 1% changed, and nothing changed, by trigger
    Trigger,
    /// 1% changed by each method, with no checkpoint since the last load
    Steady,
    /// One changed row and none, from a source 20 ms away
    Distant,
    /// Reading digests of the rows, against reading the rows
    Digests,
    /// What the triggers cost single-row updates
    Capture,
    /// Half as many logged changes as rows, in small transactions, against PostgreSQL's subscriber
    CatchUp,
    /// From a commit to its version, at 1,000 changes a second
    Latency,
    /// What continuous replication costs single-row updates, against a subscriber
    Streaming,
    /// The daemon's memory, with one logged transaction of five times the rows
    Transaction,
    /// A first load from CSV and from Parquet, against `\copy` and, if it is installed, pgloader
    Files,
    /// Ten times a file's rows
    FileRows,
    /// Ten times the files
    FileCount,
    /// 1% changed, with and without undo
    Undo,
    /// Reverting 1% changed
    Revert,
    /// Erasing one key in a thousand, against a load
    Erase,
    /// Loads with a tenth of the keys erased
    Erased,
    /// A first load and 1,000 changes, at the row count and at ten times that
    Scale,
    /// Five facts per row with three dated lookups, against hand-written SQL
    Facts,
    /// Five facts per row and their summary after backdated changes, and idle runs
    Star,
    /// A dated lookup on ten times the facts and versions
    Dated,
    /// 200 columns
    Wide,
    /// Values of 1 MB
    Large,
    /// Keys with 1,000 versions
    Versions,
    /// Captured history of a source whose key has no index, at two sizes
    Unindexed,
    /// The first load and the full comparison at PostgreSQL's default work_mem
    WorkMem,
    /// Up to 500 small jobs at once
    Jobs,
    /// `init` on 200 tables and their first batch; idle batches of 200 and 2,000 jobs
    Project,
    /// Run status for 100 pollers during a load, with as many past runs as rows
    Polling,
    /// The dashboard's pages, with 500 jobs and 100,000 runs, against a tenth of those
    Pages,
    /// How soon a cancel stops its query, and a dead daemon's run is taken over
    Recovery,
    /// A first load, trigger runs and their cost, from MariaDB or the MySQL in MYSQL_BIN
    Mysql,
}

pub struct Bench {
    cluster: Cluster,
    rows: i64,
    repeats: i64,
}

fn main() {
    let Options { rows, repeats, cases, .. } = Options::parse();
    let bench = Bench { cluster: Cluster::new(), rows, repeats };
    bench.cluster.configure(SETTINGS);
    bench.cluster.restart();
    report::header(&bench);
    for case in if cases.is_empty() { Case::value_variants() } else { &cases } {
        match case {
            Case::First => dimension::first_load(&bench),
            Case::Full => dimension::changes(&bench, "full compare", dimension::FULL),
            Case::Watermark => dimension::changes(&bench, "watermark", dimension::WATERMARK),
            Case::Trigger => dimension::changes(&bench, "trigger", dimension::TRIGGER),
            Case::Steady => dimension::steady_state(&bench),
            Case::Distant => distance::round_trips(&bench),
            Case::Digests => digests::against_rows(&bench),
            Case::Capture => dimension::capture_cost(&bench),
            Case::CatchUp => replication::catching_up(&bench),
            Case::Latency => replication::latency(&bench),
            Case::Streaming => replication::cost_to_the_application(&bench),
            Case::Transaction => replication::huge_transaction(&bench),
            Case::Files => files::first_load(&bench),
            Case::FileRows => files::tenfold_rows(&bench),
            Case::FileCount => files::tenfold_files(&bench),
            Case::Undo => dimension::undo_cost(&bench),
            Case::Revert => dimension::revert(&bench),
            Case::Erase => erasure::against_a_load(&bench),
            Case::Erased => erasure::cost_to_loads(&bench),
            Case::Unindexed => shapes::unindexed_key(&bench),
            Case::Scale => shapes::tenfold(&bench),
            Case::Facts => facts::dated_lookups(&bench),
            Case::Star => star::stays_right(&bench),
            Case::Dated => star::tenfold(&bench),
            Case::Wide => shapes::many_columns(&bench),
            Case::Large => shapes::large_values(&bench),
            Case::Versions => shapes::many_versions(&bench),
            Case::WorkMem => shapes::default_work_mem(&bench),
            Case::Jobs => shapes::small_jobs(&bench),
            Case::Project => project::many_tables(&bench),
            Case::Recovery => recovery::delays(&bench),
            Case::Polling => polling::status_under_load(&bench),
            Case::Pages => pages::tenfold(&bench),
            Case::Mysql => mysql::loads(&bench),
        }
    }
}
