//! Files as a source.

mod archive;
mod bucket;
mod delimited;
mod json_lines;
pub mod late;
mod parquet;
mod safety;
pub mod series;
mod values;
mod workbook;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use tempfile::TempDir;

use super::case::Case;
use super::citus;
use crate::support::{Rig, Run};

const SNAPSHOTS: &str = "extract: {method: files, each: snapshot, dated_by: '%F', settle: 0s}";
const CHANGES: &str = "extract: {method: files, settle: 0s}";
const FULL: &str = "extract: {settle: 0s}";
const ALL: &str = "source: {files: '*', types: {id: integer}}";
const SCD1: &str = "target: {strategy: scd1, key: [id]}";
const SCD2: &str = "target: {strategy: scd2, key: [id], on_delete: close}";
const HISTORY: &str =
    "select id, v, to_char(dw_valid_from, 'DD'), to_char(dw_valid_to, 'DD') from d order by id, dw_version";

/// A case whose connection `src` is a folder, which lies in the daemon's only root.
struct DropCase {
    case: Case,
    root: TempDir,
}

impl DropCase {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        fs::create_dir(root.path().join("drop")).unwrap();
        let adjust = |launch: crate::support::Launch| launch.env("SILTLINE_FILE_ROOTS", root.path().to_str().unwrap());
        let rig = citus::rig_with(adjust).unwrap_or_else(|| Rig::with(adjust));
        rig.connection("src", &format!("file://{}/drop", root.path().display()));
        Self { case: Case::on(rig, "select"), root }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("drop").join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// The dump of that day of January, whose rows are given with spaces between them.
    fn dump(&self, day: u32, rows: &str) {
        self.write(&format!("2024-01-{day:02}.csv"), format!("id,v\n{}", rows.replace(' ', "\n")));
    }

    /// Defines the job `d` from its parts.
    #[track_caller]
    fn define(&self, parts: &[&str]) {
        self.job("d", &parts.join(", "));
    }

    /// Runs `d` with this file alone in the folder.
    #[track_caller]
    fn only(&self, name: &str, content: impl AsRef<[u8]>) -> Run {
        self.write(name, content);
        let run = self.untouched_if_failed();
        self.remove(name);
        run
    }

    #[track_caller]
    fn untouched_if_failed(&self) -> Run {
        let (before, run) = (self.contents("d"), self.run("d"));
        assert!(run.status() == "succeeded" || self.contents("d") == before, "{}", run.0);
        run
    }
}

impl Deref for DropCase {
    type Target = Case;

    fn deref(&self) -> &Case {
        &self.case
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut packer = flate2::read::GzEncoder::new(bytes.as_ref(), flate2::Compression::fast());
    std::io::copy(&mut packer, &mut packed).unwrap();
    packed
}
