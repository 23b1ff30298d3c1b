//! The way to a database: poolers, TLS, several hosts, silence, and what comes back along it.

mod bounds;
mod errors;
mod leaks;
mod pooler;
mod silence;
mod tls;
mod urls;

use serde_json::json;

use crate::support::{Api, Reply};

const TABLE: &str = "create table t (id int primary key, n int, at timestamp default now());
                     insert into t (id, n) values (1, 0), (2, 0), (3, 0)";
const MYSQL_TABLE: &str = "create table t (id int primary key, n int); insert into t values (1, 0), (2, 0), (3, 0)";
const SCD1: &str = "target: {strategy: scd1, key: [id]}";

/// Saves `url` as the connection `src`, and tests it.
fn test_url(api: &Api, url: &str) -> Reply {
    api.connection("src", url);
    api.post("/v1/connections/src/test", &json!({}))
}
