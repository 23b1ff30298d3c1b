//! Sources that publish all their tables.

use super::recovery::{on_source, pass_through};
use super::{HISTORY, STAGES, change_table};
use crate::support::Cluster;

const UNLOGGED: &str = "select bool_and(relpersistence = 'u') from pg_class
                         where relnamespace = 'siltline_capture'::regnamespace and relkind = 'r'";

#[test]
fn a_subscriber_goes_on_whether_its_publication_comes_before_the_capture_or_after() {
    for is_before in [true, false] {
        let server = Cluster::new();
        server.configure("wal_level = logical");
        server.restart();
        let (case, subscriber) = (on_source(&server), Cluster::shared().database());
        let subscribe = || {
            case.source.exec("create publication everything for all tables");
            subscriber.exec("create table t (id int primary key, stage text)");
            let url = case.source.url();
            subscriber.exec(&format!("create subscription s connection '{url}' publication everything"));
        };
        if is_before {
            subscribe();
        }
        case.start("d", HISTORY);
        if !is_before {
            case.source.expect(UNLOGGED, &["f"]);
            pass_through(&case, &["weighed"]);
            subscribe();
        }
        pass_through(&case, &["weighed", "loaded"]);
        case.load("d");
        pass_through(&case, &["shipped"]);
        subscriber.await_rows("table t", &["1|shipped"]);
        subscriber.exec("drop subscription s");

        server.crash();
        server.start();
        case.source.disconnect();
        case.load("d").says("unlogged");
        case.warehouse.expect(STAGES, &["packed weighed loaded shipped"]);
        case.change("d", "drop publication everything");
        case.source.expect(UNLOGGED, &["f"]);
        case.delete("/v1/jobs/d").ok();
        case.source.await_rows("select to_regnamespace('siltline_capture'), count(*) from pg_event_trigger", &["~|0"]);
    }
}

#[test]
fn a_run_takes_the_capture_out_of_a_publication_that_nothing_has_watched_for() {
    let case = super::Case::new(super::PARCELS);
    let has_schemas = case.source.value("select to_regclass('pg_publication_namespace') is not null") == "t";
    case.start("d", HISTORY);
    pass_through(&case, &["loaded", "landed"]);
    let scope = if has_schemas { "tables in schema public, siltline_capture" } else { "all tables" };
    case.change("d", &format!("create publication wide for {scope}"));
    case.source.expect("select tablename from pg_publication_tables", &["t"]);
    case.source.expect(&format!("select count(*) from {}", change_table(&case)), &["2"]);
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
}
