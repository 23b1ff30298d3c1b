//! Saving and deleting connections and jobs.

use serde_json::json;

use super::{SCD1, SCD2, act, peek, small_rig, with_table};
use crate::support::{Gate, Rig, assert_contains, yaml};

#[test]
fn a_job_gains_a_revision_only_when_it_changes() {
    let rig = Rig::new();
    let derive = |columns: &str| rig.try_job("dim", &format!("{SCD1}, transform: [derive: {{{columns}}}]"));
    let saves = ["zeta: '1', a: '2'", "zeta: '1', a: '2'", "a: '2', zeta: '1'"].map(derive);
    let seen = saves.map(|reply| (reply.status, reply.json()["revision"].as_i64().unwrap()));
    assert_eq!(seen, [(201, 1), (200, 1), (200, 2)]);

    let revisions = rig.get("/v1/jobs/dim/revisions").items();
    let steps: Vec<_> = revisions.iter().map(|saved| saved["definition"]["transform"][0].to_string()).collect();
    assert_eq!(steps, [r#"{"derive":{"a":"2","zeta":"1"}}"#, r#"{"derive":{"zeta":"1","a":"2"}}"#]);
}

#[test]
fn a_mistake_is_refused_with_its_field_and_the_near_name() {
    let rig = Rig::new();
    let refusal = rig.try_job("dim", &format!("source: {{connection: scr}}, {SCD1}")).problem(422, "invalid_job");
    assert_eq!(refusal["field"], "source.connection");
    let refusal = rig.try_job("dim", &format!("source: {{connection: warehose}}, {SCD1}")).json();
    assert_eq!(refusal["hint"], "Did you mean `warehouse`?");
    let refusal = rig.try_job("dim", "target: {strategy: scd1, keys: [id]}").problem(422, "invalid_job");
    assert_eq!((&refusal["field"], &refusal["hint"]), (&json!("target.keys"), &json!("Did you mean `key`?")));

    rig.job("customers", SCD1);
    assert_eq!(rig.get("/v1/jobs/custmers").problem(404, "not_found")["hint"], "Did you mean `customers`?");
    rig.try_job("a%20b", SCD1).problem(422, "invalid_job");
}

#[test]
fn of_two_jobs_saved_at_once_that_would_form_a_cycle_one_is_refused() {
    let rig = Rig::new();
    rig.job("a", SCD1);
    rig.job("b", SCD1);
    let mut statuses = std::thread::scope(|scope| {
        let rig = &rig;
        let save = |(job, after)| scope.spawn(move || rig.try_job(job, &format!("{SCD1}, after: [{after}]")).status);
        [("a", "b"), ("b", "a")].map(save).map(|saving| saving.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 422]);
}

#[test]
fn what_is_in_use_cannot_be_deleted() {
    let rig = small_rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD1}"));
    rig.job("later", &format!("{SCD1}, after: [dim]"));
    rig.job("fact", &format!("{SCD1}, transform: [lookup: {{job: dim, match: {{id: id}}, as: dim_key}}]"));
    let refusal = |path: &str| rig.delete(path).problem(409, "conflict")["detail"].as_str().unwrap().to_owned();
    assert_contains(&refusal("/v1/connections/src"), "`dim`, `fact`, `later`");
    assert_contains(&refusal("/v1/connections/warehouse"), "built in");
    assert_contains(&refusal("/v1/jobs/dim"), "`fact`, `later`");
    assert_eq!(["fact", "later"].map(|job| rig.delete(&format!("/v1/jobs/{job}")).status), [204; 2]);

    let id = rig.queue("dim", "");
    gate.await_waiting(1);
    assert_contains(&refusal("/v1/jobs/dim"), "in progress");
    gate.open();
    rig.finished(id).succeeded();
    assert_eq!(["/v1/jobs/dim", "/v1/connections/src"].map(|path| rig.delete(path).status), [204; 2]);
    assert_eq!(peek(&rig, id)["status"], "succeeded");
    rig.warehouse.expect("select count(*) from dim", &["3"]);
}

#[test]
fn deleting_a_job_cancels_its_waiting_runs() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--workers", "0"])));
    rig.job("dim", SCD1);
    let id = rig.queue("dim", "");
    rig.delete("/v1/jobs/dim").ok();
    assert_eq!(rig.finished(id).says("deleted").status(), "cancelled");
}

#[test]
fn jobs_are_listed_by_name_with_their_last_run() {
    let rig = small_rig();
    for job in ["c", "a", "b"] {
        rig.job(job, SCD2);
    }
    let [_, newest] = [(); 2].map(|()| rig.run("b").succeeded());
    let page = rig.get("/v1/jobs?limit=2").ok();
    assert_eq!((&page["items"][0]["last_run"], &page["items"][1]["last_run"]), (&json!(null), &newest.0));
    assert_eq!(page["items"][1]["last_success_at"], newest["finished_at"]);
    assert_eq!(page["items"][1]["history_fidelity"], "each_run");
    let rest = rig.get(&format!("/v1/jobs?limit=2&cursor={}", page["next_cursor"].as_str().unwrap())).items();
    assert_eq!((rest.len(), &rest[0]["name"]), (1, &json!("c")));
}

#[test]
fn a_table_goes_from_a_connection_through_suggest_and_preview_to_a_load() {
    let rig = small_rig();
    assert_eq!(act(&rig, "/v1/connections/src/test").ok()["database"], rig.source.name());
    assert_eq!(rig.get("/v1/connections/src/tables").items()[0]["name"], "public.t");
    let mut job = rig.get("/v1/connections/src/suggest?table=public.t&target=dw.dim").ok();
    let preview = rig.post("/v1/preview", &json!({"name": "dim", "job": job}));
    assert_contains(&preview.ok().to_string(), "CREATE TABLE dw.dim");
    assert!(rig.get("/v1/jobs").items().is_empty());

    rig.put("/v1/jobs/dim", &job).ok();
    rig.run("dim").succeeded();
    rig.same("select id, city from dw.dim", "select * from t");

    job["target"] = yaml("table: dw.other, strategy: scd1, key: [idd]");
    let refusal = rig.post("/v1/preview", &json!({"name": "other", "job": job})).problem(422, "invalid_job");
    assert_contains(&refusal.to_string(), "idd");
}

#[test]
fn a_job_is_checked_against_those_that_it_is_tied_to_and_no_other_is_read() {
    let rig = Rig::new();
    let log =
        |cleanup| format!("{SCD1}, extract: {{method: log_table, table: journal, id: entry, cleanup: {cleanup}}}");
    rig.job("a", &log("keep"));
    rig.job("b", &format!("{SCD1}, after: [a], transform: [lookup: {{job: a, match: {{id: id}}, as: a_key}}]"));
    rig.job("c", &format!("{SCD1}, after: [b]"));
    rig.job("d", &format!("{SCD1}, after: [c]"));
    for (name, job, clash) in [
        ("a", format!("{SCD1}, after: [d]"), "a after d after c after b after a"),
        ("a", SCD2.to_owned(), "needs `at`"),
        ("e", log("delete"), "`a` reads the same log"),
        ("e", "target: {table: Public.C, strategy: replace}".to_owned(), "`c` already loads"),
        ("e", format!("{SCD1}, after: [dd]"), "Did you mean `d`?"),
    ] {
        assert_contains(&rig.try_job(name, &job).problem(422, "invalid_job").to_string(), clash);
    }
    rig.warehouse.exec("update siltline.jobs set definition = '\"unreadable\"' where name = 'd'");
    assert_eq!(rig.try_job("e", &format!("{}, after: [c]", log("keep"))).status, 201);
}

#[test]
fn the_triggers_of_a_job_deleted_while_its_table_is_busy_go_in_the_end() {
    let rig = small_rig();
    rig.job("dim", &format!("extract: {{method: trigger}}, {SCD1}"));
    rig.run("dim").succeeded();
    let application = rig.source.session();
    application.exec("begin; select from t");
    assert_eq!(["/v1/jobs/dim", "/v1/connections/src"].map(|path| rig.delete(path).status), [204; 2]);
    rig.kill();
    application.exec("commit");
    rig.restart();
    rig.source.await_rows("select to_regnamespace('siltline_capture')", &["~"]);
    rig.warehouse.await_rows("select count(*) from siltline.releases", &["0"]);
}
