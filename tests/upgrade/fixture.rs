//! Puts back what a release stored, as if it had never left its server.
//!
//! A checkpoint rightly takes a restored dump for another server with other tables. So before the upgrade, and in the
//! release's own format, the physical identities that a dump cannot carry are replaced by their successors:
//!
//! - the source's system identifier and database oid;
//! - each table's oid and file number, in checkpoints, layouts and captured changes;
//! - the stamp of each capture, which digests the oids and transaction ids of its triggers;
//! - a watermark's `ties`, the transaction id before which its rows were written, since the restore wrote them anew.
//!
//! All else stays byte for byte. That includes snapshots and the transaction ids of captured changes: the server is
//! first made to count past them.

use std::collections::HashMap;
use std::process::Command;

use itertools::Itertools;

use crate::support::{Cluster, Db, Launch, Rig, postgres_bin};

/// Each identity as it was, and as it is.
const MOVED: &str = "
    select moved.*
      from dumped_from join pg_class on oid = name::regclass,
           lateral (values (id::text, oid::text), (file::text, relfilenode::text),
                           (server, (select system_identifier || '/1/' || oid from pg_control_system(), pg_database
                                      where datname = current_database()))) as moved";

/// Each change table's name and stamp, as format 1 works that out.
const STAMPS: &str = "
    select proname,
           concat((select left(encode(sha256(string_agg(concat(oid, ':', xmin), ',' order by oid)::bytea), 'hex'), 16)
                     from pg_trigger where tgfoid = pg_proc.oid),
                  ':', pg_proc.xmin, ':', relfilenode)
      from pg_proc join pg_class on (relname, relnamespace) = (proname, pronamespace)
     where pronamespace = 'siltline_capture'::regnamespace";

/// The source and the warehouse.
pub fn restored() -> (Db, Db) {
    let [source, warehouse] = ["source", "warehouse"].map(restore);
    let age = warehouse.value("select max(age) from dumped_from");
    source.exec(&format!("do $$ begin while txid_current() <= {age} loop commit; end loop; end $$"));

    let stamps = pairs(&source, STAMPS);
    let mut moved = pairs(&source, MOVED);
    // Only the source's server is ever recorded, and oids are unique across both databases.
    moved.extend(pairs(&warehouse, MOVED).into_iter().filter(|(was, _)| !was.contains('/')));
    for (changes, stamp) in stamps {
        source.exec(&format!(
            "update siltline_capture.{changes} set part = name::regclass from dumped_from where part = dumped_from.id"
        ));
        let stored = format!(
            "select distinct installed ->> 'stamp'
               from siltline.targets, json_extract_path(checkpoint, 'source', 'position', 'capture', 'installation') as installed
              where installed ->> 'changes' = '{changes}'"
        );
        moved.insert(warehouse.value(&stored), stamp);
    }
    let restored_by = source.value("select txid_current()");
    for (table, column) in ["targets", "undo"].into_iter().cartesian_product(["checkpoint", "layout"]) {
        let update = |(run_id, document): (String, String)| {
            let follow = |string| moved.get(string).map_or(string, String::as_str);
            let document = document.split('"').map(follow).join("\"");
            format!("update siltline.{table} set {column} = $json${document}$json$ where run_id = {run_id}")
        };
        let stored = format!("select run_id, {column} from siltline.{table} where {column} is not null");
        warehouse.exec(&pairs(&warehouse, &stored).into_iter().map(update).join(";"));
        warehouse.exec(&format!(
            r#"update siltline.{table} set {column} = regexp_replace({column}::text, '"ties":\d+', '"ties":{restored_by}')::json"#
        ));
    }
    (source, warehouse)
}

/// Starts today's daemon, which lets nothing expire however old the fixture is.
pub fn upgrade((source, warehouse): (Db, Db)) -> Rig {
    let launch = Launch::serve(warehouse.url()).env("SHOP_URL", source.url());
    Rig { daemon: launch.args(&["--keep-undo", "99y", "--keep-runs", "99y"]).start(), source, warehouse }
}

fn restore(name: &str) -> Db {
    let (db, mut psql) = (Cluster::shared().database(), Command::new(postgres_bin().join("psql")));
    let dump = format!("{}/tests/upgrade/format-1/{name}.sql", env!("CARGO_MANIFEST_DIR"));
    let output = psql.args(["-Xq1", "-v", "ON_ERROR_STOP=1", "-f", &dump, db.url()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    db
}

fn pairs(db: &Db, sql: &str) -> HashMap<String, String> {
    let pair = |row: &String| row.split_once('|').map(|(left, right)| (left.to_owned(), right.to_owned())).unwrap();
    db.rows(sql).iter().map(pair).collect()
}
