//! OpenLineage events, as a collector gets them.

use itertools::Itertools;
use serde_json::{Value, json};

use super::collector::{Collector, SILENCE};
use super::{SCD1, SCD2, act, with_table};
use crate::support::{Db, Gate, Launch, MySqlServer, Rig, assert_contains, code_blocks, wait_until};

fn rig_with(adjust: impl FnOnce(Launch) -> Launch) -> (Rig, Collector) {
    let collector = Collector::new();
    (with_table(Rig::with(|launch| adjust(launch.env("OPENLINEAGE_URL", &collector.url)))), collector)
}

fn rig() -> (Rig, Collector) {
    rig_with(|launch| launch)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn names(event: &Value, side: &str) -> Vec<String> {
    let datasets = event[side].as_array().unwrap().iter();
    datasets.map(|dataset| format!("{} {}", text(&dataset["namespace"]), text(&dataset["name"]))).collect()
}

fn named(db: &Db, table: &str) -> String {
    format!("postgres://127.0.0.1:{} {}.{table}", db.value("show port"), db.name())
}

fn schema(dataset: &Value) -> String {
    let fields = dataset["facets"]["schema"]["fields"].as_array().unwrap();
    fields.iter().map(|field| format!("{} {}", text(&field["name"]), text(&field["type"]))).join(", ")
}

/// A line for each of the target's columns, and then one for its rows. Each field must be a column of an input.
fn column_lineage(event: &Value) -> Vec<String> {
    let origin = |field: &Value| {
        let is_it = |input: &&Value| input["namespace"] == field["namespace"] && input["name"] == field["name"];
        let columns = &event["inputs"].as_array().unwrap().iter().find(is_it).unwrap()["facets"]["schema"]["fields"];
        assert!(columns.as_array().unwrap().iter().any(|column| column["name"] == field["field"]), "{field}");
        let usage = |usage: &Value| {
            let is_direct = ["IDENTITY", "TRANSFORMATION", "AGGREGATION"].contains(&text(&usage["subtype"]));
            assert_eq!(usage["type"], if is_direct { "DIRECT" } else { "INDIRECT" });
            text(&usage["subtype"]).to_lowercase() + if usage["masking"] == true { " masked" } else { "" }
        };
        let usages = field["transformations"].as_array().unwrap().iter().map(usage).join("+");
        format!("{}.{} {usages}", text(&field["name"]).rsplit('.').next().unwrap(), text(&field["field"]))
    };
    let line =
        |name: &str, fields: &Value| format!("{name}: {}", fields.as_array().unwrap().iter().map(origin).join(", "));
    let facet = &event["outputs"][0]["facets"]["columnLineage"];
    let columns = facet["fields"].as_object().unwrap().iter().map(|(name, field)| line(name, &field["inputFields"]));
    columns.chain([line("rows", &facet["dataset"])]).collect()
}

#[track_caller]
fn nothing_more(rig: &Rig, collector: &Collector) {
    rig.warehouse.await_rows("select run_id from siltline.lineage", &[]);
    assert_eq!(collector.rest(), [] as [Value; 0]);
}

#[test]
fn a_load_names_its_tables_and_counts_its_rows() {
    let (rig, collector) = rig();
    // Not as the databases spell them.
    rig.job("dim", "source: {table: T}, target: {table: dw.dim, strategy: scd1, key: [id], on_delete: delete}");
    let first = collector.told(&rig.run("dim"), "COMPLETE");
    rig.source.exec(
        "update t set city = 'Bern' where id = 1; delete from t where id = 2; insert into t values (4, ''), (5, '')",
    );
    let run = rig.run("dim");
    let event = collector.told(&run, "COMPLETE");
    assert_ne!(first["run"]["runId"], event["run"]["runId"]);
    assert_eq!((text(&event["job"]["namespace"]), text(&event["job"]["name"])), ("default", "dim"));
    assert_eq!(names(&event, "inputs"), [named(&rig.source, "public.t")]);
    assert_eq!(names(&event, "outputs"), [named(&rig.warehouse, "dw.dim")]);
    let (source, target) = (&event["inputs"][0], &event["outputs"][0]);
    assert_eq!(schema(source), "id integer, city text");
    assert_eq!(schema(target), "dw_key bigint, id integer, city text, dw_run_id bigint");
    assert_eq!(first["outputs"][0]["facets"], target["facets"]);
    assert_eq!(source["inputFacets"]["inputStatistics"]["rowCount"], 4);
    assert_eq!(target["outputFacets"]["outputStatistics"]["rowCount"], 3);
    assert_eq!(event["run"]["facets"]["siltline_run"]["rows"], run["rows"]);
    nothing_more(&rig, &collector);
}

#[test]
fn columns_are_followed_through_masks_joins_and_lookups() {
    let (rig, collector) = rig_with(|launch| launch.env("SILTLINE_MASK_KEY", "a key"));
    rig.warehouse.exec("create table zones (city text, zone text, rank int); create table rates (rate int)");
    rig.source.exec(
        "create table s (n int primary key, who int, email text, cents int, at date, gone bool, pin text);
         insert into s values (1, 1, 'ada@example.com', 5, '2024-01-01', false, '')",
    );
    rig.job("dim", SCD2);
    collector.told(&rig.run("dim"), "COMPLETE");
    rig.job(
        "fact",
        "source: {table: s, exclude: [pin], mask: {email: hash}, where: not gone}, \
         transform: [{rename: {who: cents, cents: who}}, {rename: {who: cents, cents: buyer}}, \
                     {lookup: {job: dim, match: {buyer: id}, at: at, as: buyer_key, take: {city: city}}}, \
                     {join: {table: zones, match: {city: city}, take: {zone: zone}, pick: [rank]}}, \
                     {defaults: {zone: none}}, {derive: {CENTS: cents * (select max(rate) from rates)}}, \
                     {bucket: {column: n, edges: [1], as: band}}, {filter: n > 0}, \
                     {select: [n, email, cents, at, buyer_key, zone, band]}], \
         checks: [{name: known, sql: email is not null}], \
         target: {strategy: scd3, key: [n], track: [zone], effective: at, slice: {site: north}}",
    );
    let event = collector.told(&rig.run("fact").succeeded(), "COMPLETE");
    let joined = ["dim", "zones", "rates"].map(|table| named(&rig.warehouse, &format!("public.{table}")));
    assert_eq!(names(&event, "inputs"), [&[named(&rig.source, "public.s")], &joined[..]].concat());
    assert_eq!(
        column_lineage(&event),
        [
            "n: s.n identity",
            "email: s.email transformation masked",
            "cents: s.cents transformation, rates.rate transformation",
            "at: s.at identity",
            "dw_valid_from: s.at transformation",
            "buyer_key: dim.dw_key identity",
            "zone: zones.zone transformation",
            "previous_zone: zones.zone transformation",
            "band: s.n transformation",
            "rows: s.n filter, s.who join, s.email filter masked, s.at join, s.gone filter, \
             dim.id join, dim.city join, dim.dw_valid_from join, zones.city join, zones.rank sort",
        ]
    );
}

#[test]
fn columns_are_followed_through_steps_that_look_across_rows() {
    let (rig, collector) = rig();
    rig.source.exec("alter table t add n int default 1, add code text default 'a'");
    for (job, steps, lineage) in [
        (
            "sums",
            "{aggregate: {by: [code], rollup: [city], measures: {total: sum(n), calls: count(*)}}}",
            "code: t.code identity; city: t.city identity; dw_level: t.city group_by; total: t.n aggregation; \
             rows: t.city group_by, t.code group_by",
        ),
        (
            "wide",
            "{latest: {by: [city], order_by: [id]}}, {pivot: {by: [city], column: code, value: n, into: {a: a}}}",
            "city: t.city identity; a: t.n aggregation, t.code conditional; rows: t.id sort, t.city group_by",
        ),
        (
            "running",
            "{running_total: {order_by: [id], value: n, as: sum}}, {sql: 'select sum, upper(city) as up from input'}",
            "sum: t.id window, t.n aggregation; up: t.id window, t.city transformation, t.n aggregation; rows: ",
        ),
    ] {
        rig.job(job, &format!("transform: [{steps}], target: {{strategy: replace}}"));
        assert_eq!(column_lineage(&collector.told(&rig.run(job).succeeded(), "COMPLETE")).join("; "), lineage);
    }
}

#[test]
fn a_job_with_too_many_dependencies_sends_all_but_those() {
    let (rig, collector) = rig();
    rig.source.exec(&format!("alter table t {}", (0..80).map(|n| format!("add c{n} int")).join(", ")));
    let digests = (0..80).map(|n| format!("d{n}: md5(input::text)")).join(", ");
    rig.job("wide", &format!("transform: [{{derive: {{{digests}}}}}], {SCD1}"));
    let event = collector.told(&rig.run("wide").succeeded(), "COMPLETE");
    assert_eq!(event["outputs"][0]["facets"].as_object().unwrap().keys().collect_vec(), ["schema"]);
}

#[test]
fn files_mysql_logs_and_queries_have_their_names() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    let (rig, collector) = rig_with(|launch| launch.env("SILTLINE_FILE_ROOTS", root));
    let load = |job: &str, definition: &str| {
        rig.job(job, &format!("{definition}, {SCD1}"));
        collector.told(&rig.run(job).succeeded(), "COMPLETE")
    };
    for n in [1, 2] {
        std::fs::write(folder.path().join(format!("day_{n}.csv")), format!("id\n{n}")).unwrap();
    }
    rig.connection("drop", &format!("file://{root}"));
    let event = load("files", "source: {connection: drop, files: 'day_*.csv'}, extract: {method: files, settle: 0s}");
    assert_eq!(names(&event, "inputs"), [format!("file {root}/day_*.csv")]);
    let read = &event["inputs"][0]["inputFacets"]["inputStatistics"];
    assert_eq!([&read["rowCount"], &read["fileCount"], &read["size"]], [2, 2, 8]);

    let mysql = MySqlServer::shared().database();
    mysql.exec("create table t (id int primary key, born datetime); create table log (seq serial, id int)");
    rig.connection("my", mysql.url());
    let event = load("logged", "source: {connection: my}, extract: {method: log_table, table: log, id: seq}");
    let place = format!("mysql://127.0.0.1:{} {}", mysql.value("select @@port"), mysql.name());
    assert_eq!(names(&event, "inputs"), [format!("{place}.t"), format!("{place}.log")]);
    assert_contains(&schema(&event["inputs"][0]), "born datetime");

    let query = "select id, extract(year from born) as year from logged";
    let event = load("mart", &format!("source: {{connection: warehouse, query: '{query}'}}"));
    assert_eq!(names(&event, "inputs"), ["siltline_query.mart", "public.logged"].map(|it| named(&rig.warehouse, it)));
}

#[test]
fn no_event_holds_a_password_or_a_value_and_only_runs_that_write_send_any() {
    let (rig, collector) = rig();
    rig.connection("src", &rig.source.url_as("postgres:hunter2"));
    rig.job("dim", "source: {where: \"city <> 'Xanadu'\"}, target: {strategy: scd1, key: [city]}");
    rig.job("mart", "source: {connection: warehouse, table: dim}, extract: {method: upstream}, target: {strategy: scd1, key: [city]}");
    let mut events = ["dim", "mart"].map(|job| collector.told(&rig.run(job), "COMPLETE")).to_vec();
    rig.run_with("dim", "dry_run: true").succeeded();
    rig.run_with("dim", "mode: verify").succeeded();

    rig.source.exec("insert into t values (4, 'Oslo')");
    let failure = collector.told(&rig.run("dim").failed("duplicate_key").says("Oslo"), "FAIL");
    assert_contains(text(&failure["run"]["facets"]["errorMessage"]["message"]), "duplicate_key: ");
    assert!(failure["outputs"][0]["outputFacets"].is_null() && names(&failure, "inputs").len() == 1, "{failure}");
    rig.source.exec("create table unread (id int primary key, \"Xanadu\" text)");
    rig.job("unfit", &format!("source: {{table: unread, where: '\"Xanadu\" is null'}}, {SCD1}"));
    rig.source.exec("alter table unread drop \"Xanadu\"");
    events.push(collector.told(&rig.run("unfit").failed("invalid_job").says("Xanadu"), "FAIL"));
    rig.job("cast", &format!("transform: [{{derive: {{city: city::int}}}}], {SCD1}"));
    events.extend([failure, collector.told(&rig.run("cast").says("Oslo"), "FAIL")]);

    rig.source.exec("delete from t where id = 4; update t set id = 9 where id = 3");
    let run = rig.run("dim");
    events.push(collector.told(&run, "COMPLETE"));
    let revert = collector.told(&rig.revert(run.id()), "COMPLETE");
    let keys = json!({"keys": [["Lima"]]});
    let erasure = collector.told(&rig.erase("dim", "erase", &keys), "COMPLETE");
    rig.erase("dim", "unerase", &keys).succeeded();
    let tables = ["public.dim", "public.mart"].map(|table| named(&rig.warehouse, table));
    assert_eq!((text(&revert["job"]["name"]), &names(&revert, "outputs")[..]), ("dim:revert", &tables[..1]));
    assert_eq!((text(&erasure["job"]["name"]), &names(&erasure, "outputs")[..]), ("dim:erase", &tables[..]));
    nothing_more(&rig, &collector);

    let all = json!([events, revert, erasure]).to_string();
    assert!(!["hunter2", "Oslo", "Lima", "Pune", "Xanadu"].iter().any(|secret| all.contains(secret)), "{all}");
}

#[test]
fn a_run_has_one_start_and_one_end_though_its_daemon_dies() {
    let (rig, collector) = rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD1}"));
    let (cancelled, unstarted) = (rig.queue("dim", ""), rig.queue("dim", ""));
    assert_eq!(names(&collector.next("START", cancelled), "outputs"), [named(&rig.warehouse, "public.dim")]);
    for id in [unstarted, cancelled] {
        act(&rig, &format!("/v1/runs/{id}/cancel")).ok();
    }
    collector.next("ABORT", cancelled);

    let id = rig.queue("dim", "");
    let start = collector.next("START", id);
    rig.warehouse.await_rows("select run_id, is_started from siltline.lineage", &[&format!("{id}|t")]);
    rig.kill();
    gate.open();
    let heir = rig.another().env("OPENLINEAGE_URL", &collector.url).start();
    assert_eq!(heir.finished(id)["attempt"], 2);
    assert_eq!(collector.next("COMPLETE", id)["run"]["runId"], start["run"]["runId"]);
    nothing_more(&rig, &collector);
}

#[test]
fn a_scheduled_run_that_cannot_describe_its_source_fails_without_datasets() {
    let (rig, collector) = rig();
    rig.job("dim", &format!("source: {{table: missing}}, schedule: {{every: 1s}}, {SCD1}"));
    let failure = std::iter::repeat_with(|| collector.call().2).find(|event| event["eventType"] == "FAIL").unwrap();
    let run = rig.finished(failure["run"]["facets"]["siltline_run"]["id"].as_i64().unwrap());
    assert_eq!(text(&failure["run"]["facets"]["nominalTime"]["nominalStartTime"]), run["scheduled_for"]);
    assert_eq!([&failure["inputs"], &failure["outputs"]], [&json!([]); 2]);
}

#[test]
fn loads_go_on_while_the_collector_hangs_or_fails_and_their_events_follow() {
    let (rig, collector) = rig();
    rig.job("dim", SCD1);
    collector.answer(SILENCE);
    let mut runs = vec![rig.run("dim").succeeded().id()];
    collector.next("START", runs[0]);
    runs.extend((0..20).map(|_| rig.run("dim").succeeded().id()));
    collector.answer(503);
    wait_until("the fault", || rig.logs().contains("the collector answered 503"));
    rig.warehouse.expect("select count(*), bool_or(is_started) from siltline.lineage", &["21|f"]);
    assert!(collector.rest().iter().all(|event| event["eventType"] == "START"));

    collector.answer(200);
    rig.warehouse.await_rows("select run_id from siltline.lineage", &[]);
    let told = collector.rest().into_iter().into_group_map_by(|it| it["run"]["facets"]["siltline_run"]["id"].as_i64());
    for id in runs {
        assert_eq!(
            told[&Some(id)].iter().map(|it| text(&it["eventType"])).dedup().collect_vec(),
            ["START", "COMPLETE"]
        );
    }
}

#[test]
fn an_event_that_is_refused_or_never_taken_is_given_up() {
    let (rig, collector) = rig();
    rig.job("dim", SCD1);
    collector.answer(422);
    collector.told(&rig.run("dim"), "COMPLETE");
    nothing_more(&rig, &collector);
    assert_contains(&rig.logs(), "refused a lineage event");

    collector.answer(401);
    let id = rig.run("dim").id();
    collector.next("START", id);
    rig.warehouse.exec("update siltline.lineage set attempts = 15");
    wait_until("the last attempt", || {
        rig.warehouse.exec("update siltline.lineage set due_at = now()");
        rig.logs().contains("lineage events abandoned")
    });
    rig.warehouse.await_rows("select run_id from siltline.lineage", &[]);
}

#[test]
fn the_settings_are_those_of_other_clients() {
    let (collector, rig) = (Collector::new(), super::small_rig());
    rig.job("dim", SCD1);
    rig.run("dim").succeeded();
    rig.stop();
    let typed = code_blocks("docs/lineage.md", "console").concat().replace("http://localhost:5000", &collector.url);
    let variables = typed.split(' ').filter_map(|word| word.split_once('='));
    let documented = variables.fold(rig.another(), |launch, (name, value)| launch.env(name, value));
    for (name, value) in [("OPENLINEAGE_DISABLED", "True"), ("OPENLINEAGE_URL", "")] {
        let daemon = documented.clone().env(name, value).start();
        daemon.run("dim").succeeded();
        daemon.stop();
    }
    nothing_more(&rig, &collector);

    let beneath = format!("{}/proxy", collector.url);
    let flags = ["--openlineage-url", &beneath, "--openlineage-endpoint", "events", "--openlineage-api-key", "sesame"];
    for (launch, path, bearer) in [
        (documented.clone(), "/api/v1/lineage", None),
        (documented.args(&flags), "/proxy/events", Some("Bearer sesame")),
    ] {
        let daemon = launch.start();
        daemon.run("dim").succeeded();
        for (uri, headers, event) in [collector.call(), collector.call()] {
            assert_eq!((uri.path(), headers.get("authorization").map(|it| it.to_str().unwrap())), (path, bearer));
            assert_eq!(event["job"]["namespace"], "warehouse");
        }
        nothing_more(&rig, &collector);
        daemon.stop();
        assert!(!daemon.logs().contains("sesame"));
    }
    let refusal = rig.another().env("OPENLINEAGE_URL", "user:sesame@collector").refused();
    assert!(refusal.contains("OPENLINEAGE_URL must be") && !refusal.contains("sesame"), "{refusal}");
}
