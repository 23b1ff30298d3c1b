//! A source table `t`, the ways to change it, and the checks on what was loaded.

use std::ops::Deref;
use std::process::{Command, Stdio};

use crate::Bench;
use crate::report::seconds;
use crate::support::{Cluster, Db, Rig, postgres_bin};

const ACCOUNT_COLUMNS: &str = "id bigint primary key, company text, contact text, region text, plan text,
    balance numeric(12, 2), verified boolean, opened date, memo text, changed_at timestamptz";
const ACCOUNT_VALUES: &str = "n, 'Company ' || n, 'desk' || n || '@example.org', 'Zone ' || n % 997,
    (array['starter', 'team', 'business', 'government'])[n % 4 + 1], n * 6151 % 9999991 * 0.01, n % 9 > 0,
    date '1960-01-01' + (n % 21000)::int, 'memo of ' || md5('memo' || n)";

pub struct Workload {
    rig: Rig,
    pub rows: i64,
    /// The source's columns, as `CREATE TABLE` takes them.
    pub columns: String,
    names: Vec<String>,
}

impl Workload {
    /// `values` are expressions of the row's number, `n`.
    pub fn new(bench: &Bench, rows: i64, columns: &str, values: &str) -> Self {
        Self::on(bench, &bench.cluster, rows, columns, values)
    }

    pub fn on(bench: &Bench, source: &Cluster, rows: i64, columns: &str, values: &str) -> Self {
        let mut rig = Rig::on(source.database(), bench.cluster.database(), |launch| {
            launch.env("SILTLINE_FILE_ROOTS", std::env::temp_dir().to_str().unwrap())
        });
        rig.daemon.allow_runs(std::time::Duration::from_secs(3600));
        rig.source.exec(&format!(
            "create table t ({columns}); insert into t select {values} from generate_series(1, {rows}::bigint) as n"
        ));
        rig.source.exec("vacuum analyze t");
        let names = rig
            .source
            .rows("select attname from pg_attribute where attrelid = 't'::regclass and attnum > 0 order by attnum");
        Self { rig, rows, columns: columns.replace(" primary key", ""), names }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.names.iter()
    }

    /// Ten columns of mixed types.
    pub fn accounts(bench: &Bench, rows: i64) -> Self {
        Self::accounts_on(bench, &bench.cluster, rows)
    }

    pub fn accounts_on(bench: &Bench, source: &Cluster, rows: i64) -> Self {
        let values = format!("{ACCOUNT_VALUES}, timestamptz '2019-01-01Z' + n * interval '1 s'");
        let workload = Self::on(bench, source, rows, ACCOUNT_COLUMNS, &values);
        workload.source.exec("create index on t (changed_at)");
        workload
    }

    /// Updates every `stride`th account, other ones each round, and adds a tenth as many. Gives the counts to expect.
    ///
    /// Stamps rise but lie in the past, as they do for runs that are further apart than `lookback`.
    pub fn change_accounts(&self, round: i64, stride: i64) -> String {
        let stamp = |number| format!("{} + {number} * interval '1 us'", day_of(round));
        let added = self.rows / stride / 10;
        let updated = self.source.value(&format!(
            "with moved as (update t set region = 'New zone {round}', balance = balance + 1, changed_at = {}
                             where id <= {} and id % {stride} = {round} % {stride} returning 1)
             select count(*) from moved",
            stamp("id"),
            self.rows
        ));
        self.source.exec(&format!(
            "insert into t select {ACCOUNT_VALUES}, {}
               from (select max(id) as last from t) as ids, generate_series(last + 1, last + {added}) as n",
            stamp("n")
        ));
        self.source.exec("vacuum analyze t");
        format!("updated: {updated}, inserted: {added}, deleted: 0")
    }

    pub fn floor(&self) -> f64 {
        self.warehouse.exec(&format!("create table floor ({})", self.columns));
        let time = pipe(&self.source, "t", &self.warehouse, &["copy floor from stdin binary"]);
        assert_eq!(self.warehouse.value("select count(*) from floor"), self.source.value("select count(*) from t"));
        self.warehouse.exec("drop table floor");
        time
    }

    /// Defines an scd2 job with default settings.
    pub fn define(&self, job: &str, extract: &str, target: &str) {
        self.job(job, &format!("extract: {{{extract}}}, target: {{strategy: scd2, key: [id], {target}}}"));
    }

    /// From the HTTP request to the finished run, whose counts are checked.
    pub fn time_run(&self, job: &str, counts: &str) -> f64 {
        self.warehouse.exec("checkpoint");
        seconds(|| drop(self.run(job).succeeded().counts(counts)))
    }

    /// Also checks that the target's current rows equal the source.
    pub fn time_load(&self, job: &str, counts: &str) -> f64 {
        let time = self.time_run(job, counts);
        self.assert_loaded(job);
        time
    }

    pub fn assert_loaded(&self, job: &str) {
        let columns = self.names.join(", ");
        let loaded = digest(&self.warehouse, &columns, &format!("{job} where dw_current"));
        assert_eq!(loaded, digest(&self.source, &columns, "t"), "{job} differs from its source");
    }

    /// Loads a new job, leaving its target in place.
    pub fn time_first_load(&self, job: &str, extract: &str, target: &str) -> f64 {
        self.define(job, extract, target);
        self.time_load(job, &format!("inserted: {}", self.source.value("select count(*) from t")))
    }

    pub fn last_run(&self, job: &str) -> i64 {
        self.warehouse.value(&format!("select max(id) from siltline.runs where job = '{job}'")).parse().unwrap()
    }

    pub fn discard(&self, job: &str) {
        self.delete(&format!("/v1/jobs/{job}")).ok();
        self.warehouse.exec(&format!("drop table {job}"));
    }
}

impl Deref for Workload {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

pub fn digest(db: &Db, columns: &str, rows: &str) -> String {
    db.value(&format!("select count(*), sum(hashtextextended(row({columns})::text, 0)) from {rows}"))
}

/// When the changes of a round are stamped.
pub fn day_of(round: i64) -> String {
    format!("date '2023-01-01' + {round}")
}

/// Runs `commands` as one transaction.
pub fn psql(db: &Db, commands: &[&str]) -> Command {
    let mut command = Command::new(postgres_bin().join("psql"));
    command.args(["-Xq", "--single-transaction", "--set=ON_ERROR_STOP=1", "-d", db.url()]);
    command.args(commands.iter().flat_map(|sql| ["-c", sql]));
    command
}

/// Times `commands` in the warehouse, one of which copies `rows` of the source in.
pub fn pipe(source: &Db, rows: &str, warehouse: &Db, commands: &[&str]) -> f64 {
    warehouse.exec("checkpoint");
    seconds(|| {
        let mut reader =
            psql(source, &[&format!("copy {rows} to stdout binary")]).stdout(Stdio::piped()).spawn().unwrap();
        let written = psql(warehouse, commands).stdin(reader.stdout.take().unwrap()).status();
        assert!(reader.wait().unwrap().success() && written.unwrap().success());
    })
}
