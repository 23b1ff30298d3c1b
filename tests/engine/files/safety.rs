//! Where files may lie, when they are ready, and how large they may be.

use std::io::Write;
use std::os::unix::fs::symlink;

use itertools::Itertools;
use serde_json::json;

use super::*;
use crate::support::assert_contains;

#[test]
fn nothing_outside_the_folder_is_read() {
    let (case, outside) = (DropCase::new(), TempDir::new().unwrap());
    let beside = case.root.path().join("beside.csv");
    for path in [&beside, &outside.path().join("a.csv")] {
        fs::write(path, "id\n666").unwrap();
    }
    case.write(".store/a.csv", "id\n1");
    symlink(case.path(".store/a.csv"), case.path("a.csv")).unwrap();
    case.define(&["source: {files: '**/*.csv'}", FULL, SCD1]);
    case.load("d").counts("read: 1");
    for (name, target) in [("b.csv", beside.as_path()), ("more", outside.path())] {
        symlink(target, case.path(name)).unwrap();
        case.fails("d", "source_error").says(&format!("{name} is a link that leads out"));
        case.remove(name);
    }
    for pattern in ["../*.csv", "/etc/*", "{..,a}/*.csv"] {
        case.refuses(&format!("source: {{files: '{pattern}'}}, {SCD1}"), "beneath");
    }

    symlink(outside.path(), case.root.path().join("door")).unwrap();
    let (root, outside) = (case.root.path().display(), outside.path().display());
    for path in
        [format!("{outside}"), format!("{outside}/none"), format!("{root}/door"), format!("{root}/drop/%2E%2E/..")]
    {
        case.connection("src", &format!("file://{path}"));
        case.fails("d", "invalid_connection").says("--file-roots");
    }
    assert_contains(&case.put("/v1/connections/src", &json!({"url": "file://host/drop"})).text, "whole path");
}

#[test]
fn a_run_waits_for_a_file_that_is_being_copied() {
    let case = DropCase::new();
    case.define(&[ALL, "extract: {method: files}", SCD1]);
    let mut file = fs::File::create(case.path("a.csv")).unwrap();
    writeln!(file, "id").unwrap();
    let id = case.queue("d", "");
    for row in 1..=12 {
        writeln!(file, "{row}").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(250));
    }
    case.finished(id).succeeded().counts("inserted: 12");
}

#[test]
fn a_file_that_changes_under_a_run_is_read_again() {
    let case = DropCase::new();
    case.define(&[ALL, CHANGES, SCD1]);
    case.write("a.csv", "id\n1");
    case.load("d");
    case.write("b.csv", "id\n2");
    let blocker = case.warehouse.session();
    blocker.exec("begin; lock table d in share mode");
    case.write("c.csv", "id\n3");
    let id = case.queue("d", "");
    blocker.await_blocked_session();
    case.write("c.csv", "id\n3\n4");
    blocker.exec("commit");
    let run = case.finished(id).succeeded().counts("inserted: 3");
    assert_contains(&run["failed_attempts"].to_string(), "c.csv: it changed");
}

#[test]
fn a_kill_between_two_files_loads_neither_twice() {
    let case = DropCase::new();
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.dump(1, "1,a");
    case.load("d");
    case.warehouse.exec(
        "create function wait() returns trigger language plpgsql as $$ begin perform pg_advisory_xact_lock_shared(7); return new; end $$;
         create trigger wait before insert on d for each row when (new.v = 'c') execute function wait()",
    );
    let blocker = case.warehouse.session();
    blocker.exec("select pg_advisory_lock(7)");
    case.dump(2, "1,b");
    case.dump(3, "1,c");
    let id = case.queue("d", "");
    blocker.await_blocked_session();
    case.warehouse.expect(HISTORY, &["1|a|01|~"]);
    case.daemon.restart();
    blocker.exec("select pg_advisory_unlock(7)");
    case.finished(id).succeeded();
    case.warehouse.expect(HISTORY, &["1|a|01|02", "1|b|02|03", "1|c|03|~"]);
}

#[test]
fn what_is_too_large_is_refused_by_name() {
    let case = DropCase::new();
    case.define(&[ALL, FULL, SCD1]);
    let frames = |head: &str, piece: &[u8], count: usize| {
        let frame = zstd::encode_all(&piece.repeat((1 << 20) / piece.len())[..], 1).unwrap();
        [zstd::encode_all(head.as_bytes(), 1).unwrap(), frame.repeat(count)].concat()
    };
    let spaces = [vec![b' '; (1 << 20) - 3], b"{}\n".to_vec()].concat();
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive
        .start_file(
            "xl/sharedStrings.xml",
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
        )
        .unwrap();
    archive.write_all(&vec![b'x'; 17 << 20]).unwrap();
    let files = [
        ("a.csv.zst", frames("id,v\n1,", b"x", 17), "line 2, column `v` has over 16 MB"),
        ("a.csv.zst", frames("id,v\n1,\"", b"x", 9000), "line 2 starts a row of over 32 MB"),
        ("a.jsonl.zst", frames("{\"v\": \"", b"x", 9000), "line 1 starts a row of over 32 MB"),
        ("a.jsonl.zst", frames("", &spaces, 300), "it expands to over 256 MB"),
        ("a.csv", format!("id,{}\n", (0..1500).join(",")).into(), "over 1500 columns"),
        ("a.xlsx", archive.finish().unwrap().into_inner(), "a cell has over 16 MB"),
    ];
    for (name, content, cause) in files {
        case.only(name, content).failed("source_error").says(name).says(cause);
    }
}
