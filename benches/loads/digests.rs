//! What a source would pay, and a network save, if a full compare read digests of the rows in their place.

use std::process::Stdio;

use crate::Bench;
use crate::report::{self, seconds};
use crate::workload::{Workload, psql};

pub fn against_rows(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    let [rows, row_bytes, digests, digest_bytes] = bench.medians(|_| {
        let [rows, digests] =
            ["*", "id, substr(sha256(record_send(t)), 1, 16)"].map(|values| export(&accounts, values));
        [rows.0, rows.1, digests.0, digests.1]
    });
    report::times("reading keys and 128-bit digests", digests, "the rows", rows);
    let (digests, rows) = (digest_bytes / 1e6, row_bytes / 1e6);
    report::figure("bytes of keys and digests, and of the rows", &format!("{digests:.1} MB, {rows:.1} MB"));
}

/// The seconds and the bytes.
fn export(accounts: &Workload, values: &str) -> (f64, f64) {
    let mut command = psql(&accounts.source, &[&format!("copy (select {values} from t order by id) to stdout binary")]);
    let mut bytes = 0;
    let time = seconds(|| {
        let mut reader = command.stdout(Stdio::piped()).spawn().unwrap();
        bytes = std::io::copy(&mut reader.stdout.take().unwrap(), &mut std::io::sink()).unwrap();
        assert!(reader.wait().unwrap().success());
    });
    (time, bytes as f64)
}
