//! Sources and warehouses behind PgBouncer.

use serde_json::json;

use super::{SCD1, TABLE, test_url};
use crate::support::{Cluster, Gate, Launch, Pooler, Rig, assert_contains};

/// All that one client of a backend can leave for the next.
const SESSION_STATE: &str = "
    select (select string_agg(name || '=' || setting, ' ' order by name) from pg_settings where name !~ '^plpgsql'),
           (select count(*) from pg_prepared_statements), current_user,
           (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid())";

const METHODS: [(&str, &str); 4] = [
    ("by_full", "method: full"),
    ("by_watermark", "method: watermark, column: at, timezone: Asia/Tokyo"),
    ("by_log", "method: log_table, table: journal, id: entry, log_key: [id], cleanup: delete"),
    ("by_trigger", "method: trigger"),
];

fn behind(settings: &str) -> (Rig, Pooler) {
    let rig = Rig::new();
    rig.source.exec(&format!("{TABLE}; create table journal (entry serial, id int)"));
    let pooler = Pooler::new(&rig.source, settings);
    rig.connection("src", &pooler.url);
    (rig, pooler)
}

#[test]
fn every_method_loads_through_both_modes() {
    for mode in ["session", "transaction"] {
        let (rig, pooler) = behind(&format!("pool_mode = {mode}"));
        test_url(&rig, &pooler.url).ok();
        for (name, extract) in METHODS {
            rig.job(name, &format!("extract: {{{extract}}}, {SCD1}"));
            rig.get(&format!("/v1/jobs/{name}/sql?explain=true")).ok();
            rig.run(name).succeeded().counts("inserted: 3");
        }
        rig.job("by_window", "extract: {method: window, column: at, every: 1d}, target: {strategy: replace}");
        rig.run_with("by_window", "window: {from: '2000-01-01', to: '2100-01-01'}").succeeded().counts("inserted: 3");
        pooler.ask("update t set n = 1, at = now() where id = 2; insert into journal (id) values (2)");
        for (name, _) in METHODS {
            rig.run(name).succeeded().counts("updated: 1");
        }
        rig.source.await_rows("select count(*) from journal", &["0"]);
        rig.delete("/v1/jobs/by_trigger");
        rig.source.await_rows("select count(*) from pg_trigger", &["0"]);
    }
}

#[test]
fn nothing_is_left_on_the_applications_connection() {
    let (rig, pooler) =
        behind("pool_mode = transaction\ndefault_pool_size = 1\nignore_startup_parameters = extra_float_digits");
    let (before, backend) = (pooler.ask(SESSION_STATE), pooler.ask("select pg_backend_pid()"));
    let tested = test_url(&rig, &format!("{}?application_name=loader", pooler.url));
    pooler.ask("update t set n = 1");
    tested.ok();
    assert_eq!(pooler.ask(SESSION_STATE), before);
    rig.connection("src", &pooler.url);
    for (name, extract) in [METHODS[1], METHODS[3]] {
        rig.job(name, &format!("extract: {{{extract}}}, {SCD1}"));
        rig.run(name).succeeded();
        assert_eq!(pooler.ask(SESSION_STATE), before, "after {name}");
    }
    assert_eq!(pooler.ask("select pg_backend_pid()"), backend, "the state was looked for on another backend");
}

#[test]
fn a_fence_waits_for_the_application_on_a_backend_that_siltline_has_used() {
    let (rig, pooler) = behind("pool_mode = transaction");
    rig.job("dim", &format!("extract: {{method: watermark, column: at, lookback: 0s}}, {SCD1}"));
    rig.run("dim").succeeded();
    let gate = Gate::closed(&rig.source);
    std::thread::scope(|scope| {
        scope.spawn(|| pooler.ask("update t set n = 1, at = now() where id = 1; select gate()"));
        gate.await_waiting(1);
        rig.source.exec("update t set n = 2, at = now() where id = 2");
        let run = rig.run("dim");
        gate.open();
        run.succeeded().counts("updated: 1");
    });
    rig.run("dim").succeeded().counts("updated: 1");
}

#[test]
fn a_cancel_stops_the_runs_query_and_not_the_applications() {
    let (rig, pooler) = behind("pool_mode = transaction");
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD1}"));
    let gate = Gate::closed(&rig.source);
    std::thread::scope(|scope| {
        // The application takes the backend that siltline logged in on.
        test_url(&rig, &pooler.url).ok();
        let application = scope.spawn(|| pooler.ask("select gate()"));
        gate.await_waiting(1);
        let id = rig.queue("dim", "");
        gate.await_waiting(2);
        rig.post(&format!("/v1/runs/{id}/cancel"), &json!({})).ok();
        rig.source.exec("alter table t add extra int");
        gate.open();
        assert_eq!(application.join().unwrap(), "t");
    });
}

#[test]
fn a_warehouse_works_in_session_mode_and_is_refused_in_transaction_mode() {
    let warehouse = Cluster::shared().database();
    let lenient = "pool_mode = transaction\nignore_startup_parameters = extra_float_digits";
    for settings in [lenient, "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3"] {
        assert_contains(&Launch::serve(&Pooler::new(&warehouse, settings).url).refused(), "pooler in transaction mode");
    }
    let pooler = Pooler::new(&warehouse, "pool_mode = session");
    let rig = Rig::on(Cluster::shared().database(), warehouse, |_| Launch::serve(&pooler.url));
    rig.source.exec(TABLE);
    rig.job("dim", SCD1);
    rig.run("dim").succeeded().counts("inserted: 3");
    rig.job("own", &format!("source: {{connection: warehouse, query: 'select id from dim'}}, {SCD1}"));
    rig.run("own").succeeded().counts("inserted: 3");
}
