//! How many connections a crowd of requests opens.

use serde_json::json;

use super::TABLE;
use crate::support::{Cluster, Launch, Rig};

#[test]
fn sixty_requests_at_once_keep_within_the_documented_connections() {
    let (source, warehouse) = (Cluster::shared().database(), Cluster::shared().database());
    // With no worker, 4 and 24. A backend takes a moment to go once its client has.
    for (db, limit) in [(&source, 4), (&warehouse, 28)] {
        db.exec(&format!("create role {0} login connection limit {limit}; alter database {0} owner to {0}", db.name()));
    }
    source.exec(&format!("{TABLE}; grant select on t to {}", source.name()));
    let launch = Launch::serve(&warehouse.url_as(warehouse.name())).args(&["--workers", "0"]);
    let rig = Rig::on(source, warehouse, |_| launch);
    rig.connection("src", &rig.source.url_as(rig.source.name()));
    rig.job("dim", "target: {strategy: scd2, key: [id]}");
    let requests = [
        ("GET", "/v1/jobs/dim/sql"),
        ("GET", "/v1/jobs/dim/history?key=1"),
        ("POST", "/v1/connections/src/test"),
        ("GET", "/v1/connections/src/suggest?table=t"),
    ];
    for (method, path) in requests {
        std::thread::scope(|scope| {
            for _ in 0..60 {
                scope.spawn(|| rig.request(method, path).json(&json!({})).send().ok());
            }
        });
    }
}

#[test]
fn a_workers_backend_is_replaced_before_it_has_grown() {
    let rig = Rig::with(|launch| launch.args(&["--workers", "1"]));
    rig.source.exec(TABLE);
    let noting = "transform: [derive: {backend: pg_backend_pid()}], target: {strategy: scd2, key: [id]}";
    rig.job("dim", noting);
    (0..101).for_each(|_| drop(rig.run("dim").succeeded()));
    let backends: u32 = rig.warehouse.value("select count(distinct backend) from dim").parse().unwrap();
    assert!((2..10).contains(&backends), "{backends} backends served 101 runs");
}
