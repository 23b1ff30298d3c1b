//! The accounts as files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use crate::report::{self, seconds};
use crate::workload::{Workload, psql};
use crate::{Bench, by_hand};

const TYPES: &str = "{id: bigint, balance: 'numeric(12,2)', verified: boolean, opened: date, changed_at: timestamptz}";

/// The connection `drop`.
fn folder(accounts: &Workload) -> TempDir {
    let folder = TempDir::new().unwrap();
    accounts.connection("drop", &format!("file://{}", folder.path().display()));
    folder
}

fn export(accounts: &Workload, rows: &str, path: &Path) {
    let command = format!("\\copy {rows} to '{}' csv header", path.display());
    assert!(psql(&accounts.source, &[&command]).status().unwrap().success());
    // Or writing it back would fall into the timings.
    File::open(path).unwrap().sync_all().unwrap();
}

fn export_parquet(accounts: &Workload, path: &Path) {
    let plain = path.with_extension("numbers");
    let numbers = "id, company, contact, region, plan, (balance * 100)::bigint, verified, opened - date '1970-01-01', memo, \
                   (extract(epoch from changed_at) * 1e6)::bigint";
    export(accounts, &format!("(select {numbers} from t)"), &plain);
    let mut writer = None;
    for lines in &BufReader::new(File::open(&plain).unwrap()).lines().skip(1).map(Result::unwrap).chunks(100_000) {
        let lines = lines.collect_vec();
        let rows = lines.iter().map(|line| line.split(',').collect_vec()).collect_vec();
        let texts = |at: usize| rows.iter().map(move |row| row[at]);
        let numbers = |at| texts(at).map(|text| text.parse::<i64>().unwrap());
        let text = |at| Arc::new(StringArray::from_iter_values(texts(at))) as ArrayRef;
        let columns: [ArrayRef; 10] = [
            Arc::new(Int64Array::from_iter_values(numbers(0))),
            text(1),
            text(2),
            text(3),
            text(4),
            Arc::new(
                Decimal128Array::from_iter_values(numbers(5).map(i128::from)).with_precision_and_scale(12, 2).unwrap(),
            ),
            Arc::new(BooleanArray::from(texts(6).map(|flag| flag == "t").collect_vec())),
            Arc::new(Date32Array::from_iter_values(numbers(7).map(|days| days as i32))),
            text(8),
            Arc::new(TimestampMicrosecondArray::from_iter_values(numbers(9)).with_timezone("+00:00")),
        ];
        let batch = RecordBatch::try_from_iter(accounts.names().zip(columns)).unwrap();
        let snappy = Some(WriterProperties::builder().set_compression(Compression::SNAPPY).build());
        let open = || ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), snappy).unwrap();
        writer.get_or_insert_with(open).write(&batch).unwrap();
    }
    writer.unwrap().into_inner().unwrap().sync_all().unwrap();
    fs::remove_file(plain).unwrap();
}

/// Loads all matching files into a new table, which must then equal the source.
fn time_files(accounts: &Workload, job: &str, (files, each): (&str, &str), counts: &str) -> f64 {
    let source = format!("source: {{connection: drop, files: '{files}', types: {TYPES}}}");
    accounts.job(
        job,
        &format!(
            "{source}, extract: {{method: files, each: {each}, settle: 0s}}, target: {{strategy: scd2, key: [id]}}"
        ),
    );
    let time = accounts.time_load(job, counts);
    accounts.discard(job);
    time
}

/// Times what `command` does to a bare table.
fn time_bare(accounts: &Workload, mut command: Command) -> f64 {
    accounts.warehouse.exec(&format!("create table bare ({})", accounts.columns));
    accounts.warehouse.exec("checkpoint");
    let time = seconds(|| assert!(command.output().unwrap().status.success()));
    assert_eq!(accounts.warehouse.value("select count(*) from bare"), accounts.rows.to_string());
    accounts.warehouse.exec("drop table bare");
    time
}

pub fn first_load(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    let (folder, counts) = (folder(&accounts), format!("inserted: {}", bench.rows));
    let csv = folder.path().join("t.csv");
    export(&accounts, "t", &csv);
    export_parquet(&accounts, &folder.path().join("t.parquet"));
    let copy = |table: &str| format!("\\copy {table} from '{}' csv header", csv.display());
    let has_pgloader = Command::new("pgloader").arg("--version").output().is_ok();
    let pgloader = || {
        let (mut command, names) = (Command::new("pgloader"), accounts.names().join(","));
        command.args([
            "--type",
            "csv",
            "--field",
            &names,
            "--with",
            "skip header = 1",
            "--with",
            "fields terminated by ','",
        ]);
        command
            .arg("--root-dir")
            .args([folder.path(), &csv])
            .arg(format!("{}?sslmode=disable&tablename=bare", accounts.warehouse.url()));
        time_bare(&accounts, command)
    };
    let [floor, from_csv, from_parquet, by_hand, rival] = bench.medians(|round| {
        [
            time_bare(&accounts, psql(&accounts.warehouse, &[&copy("bare")])),
            time_files(&accounts, &format!("csv_{round}"), ("t.csv", "snapshot"), &counts),
            time_files(&accounts, &format!("parquet_{round}"), ("t.parquet", "snapshot"), &counts),
            by_hand::first_load_from_file(&accounts, copy),
            if has_pgloader { pgloader() } else { 0.0 },
        ]
    });
    report::times("first load from CSV", from_csv, "\\copy", floor);
    report::times("first load from Parquet", from_parquet, "\\copy", floor);
    report::times("first load from CSV", from_csv, "hand-written SQL", by_hand);
    if has_pgloader {
        report::times("first load from CSV", from_csv, "pgloader, bare table", rival);
    }
    report::peak_memory("first load from files", &accounts);
}

pub fn tenfold_rows(bench: &Bench) {
    let [small, large] = [bench.rows, bench.rows * 10].map(|rows| {
        let accounts = Workload::accounts(bench, rows);
        let folder = folder(&accounts);
        export(&accounts, "t", &folder.path().join("t.csv"));
        let time = bench.median(|round| {
            time_files(&accounts, &format!("d{round}"), ("t.csv", "snapshot"), &format!("inserted: {rows}"))
        });
        report::peak_memory(&format!("a CSV of {rows} rows"), &accounts);
        time
    });
    report::times("a CSV of ten times the rows", large, "a tenth of that", small);
}

pub fn tenfold_files(bench: &Bench) {
    for each in ["changes", "snapshot"] {
        let [few, many] = [100, 1000].map(|days| series(bench, days, each));
        report::times(&format!("1,000 files in one run, each: {each}"), many, "100 files", few);
    }
}

/// Each day, one account in a hundred changes.
fn series(bench: &Bench, days: i64, each: &str) -> f64 {
    let accounts = Workload::accounts(bench, bench.rows / 200);
    let (folder, mut updated) = (folder(&accounts), 0);
    export(&accounts, "t", &folder.path().join("0000.csv"));
    for day in 1..days {
        let changing = format!("id % 100 = {day} % 100");
        updated +=
            accounts.source.rows(&format!("update t set balance = balance + 1 where {changing} returning 1")).len();
        let rows = if each == "changes" { format!("(select * from t where {changing})") } else { "t".to_owned() };
        export(&accounts, &rows, &folder.path().join(format!("{day:04}.csv")));
    }
    let counts = format!("inserted: {}, updated: {updated}", accounts.rows);
    let time = bench.median(|round| time_files(&accounts, &format!("d{round}"), ("*.csv", each), &counts));
    report::peak_memory(&format!("{days} files, each: {each}"), &accounts);
    time
}
