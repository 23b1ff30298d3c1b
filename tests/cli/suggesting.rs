//! `siltline init`, whose jobs must load their tables as they are.

use itertools::Itertools;
use serde_json::json;

use super::{cli, piped};
use crate::support::{Cluster, Rig, yaml};

const TABLES: &str = r#"
    create table people (id int primary key, name text, updated_at timestamptz not null);
    create index on people (updated_at);
    create table unindexed (id int primary key, updated_at timestamptz);
    create table "Order Lines" ("Order" int, "line no" int, amount numeric(8, 2), primary key ("Order", "line no"));
    create table links (a int, b int, primary key (a, b));
    create table keyless (code text unique, n int);
    create table exported (id int primary key, dw_key int, dw_current text, dw_run_id text);
    create schema other;
    create table other.people (code text not null unique, born date);
    insert into people values (1, 'Ada', '2024-01-01'), (2, null, '2024-01-02');
    insert into unindexed values (1, null);
    insert into "Order Lines" values (1, 1, 2.50), (1, 2, null);
    insert into links values (1, 2), (2, 1);
    insert into keyless values (null, 1), (null, 1);
    insert into exported values (1, 7, 'yes', 'r1');
    insert into other.people values ('x', '1990-05-06')"#;

#[test]
fn every_table_loads_unchanged_under_a_role_that_can_only_read() {
    let source = Cluster::shared().database();
    let reader = format!("{}_reader", source.name());
    source.exec(&format!("{TABLES}; create role {reader} login in role pg_read_all_data"));
    let url = source.url_as(&reader);
    let rig = Rig::on(source, Cluster::shared().database(), |launch| launch.env("SHOP_URL", &url));

    let project = cli(&rig, "init shop --url-env SHOP_URL").ok().out;
    piped(&rig, "apply - --run", &project).ok();
    let jobs = yaml(&project)["jobs"].as_object().unwrap().clone();
    assert_eq!(jobs.len(), 7);
    for (name, job) in &jobs {
        let [from, to] = ["source", "target"]
            .map(|side| job[side]["table"].as_str().unwrap().split('.').map(|part| format!("\"{part}\"")).join("."));
        let columns = rig.source.value(&format!(
            "select string_agg(quote_ident(attname), ', ' order by attnum)
               from pg_attribute where attrelid = '{from}'::regclass and attnum > 0"
        ));
        rig.same(&format!("select {columns} from {to}"), &format!("table {from}"));
        assert!(rig.run(name).succeeded().changed() == 0 || name == "keyless", "{name}");
    }
    let of = |table: &str| jobs.values().find(|job| job["source"]["table"] == table).unwrap();
    assert_eq!(of("public.people")["extract"]["column"], "updated_at");
    assert_eq!(of("public.unindexed")["extract"], json!(null));
    assert_eq!(of("public.keyless")["target"]["strategy"], "replace");
    assert_eq!(of("other.people")["target"]["key"], json!(["code"]));
    assert_eq!(cli(&rig, "init shop --url-env SHOP_URL").ok().out, project, "the loaded targets are recognised");
}

#[test]
fn a_table_that_is_someone_elses_is_never_chosen_as_the_target() {
    let rig = Rig::new();
    rig.source.exec("create table t (id int primary key)");
    rig.warehouse.exec("create schema dw; create table dw.t (id int primary key)");
    cli(&rig, "init src t").ok().says("table: dw.t_2");
    cli(&rig, "init warehouse dw.t").ok().says("table: dw.t_2");
    cli(&rig, "init warehouse dw.t --target dw.t").failed().says("the source table itself");
    cli(&rig, "init src missing").failed().says("missing");
}

#[test]
fn a_connection_is_kept_only_if_it_works_and_can_be_listed_tested_and_deleted() {
    let source = Cluster::shared().database();
    source.exec("create table t (id int primary key)");
    let url = source.url().to_owned();
    let rig = Rig::on(source, Cluster::shared().database(), |launch| launch.env("SHOP_URL", &url));
    cli(&rig, "init shop t").failed().says("--url-env");
    cli(&rig, "init shop t --url-env SHOP_ULR").failed().says("SHOP_ULR is not set");
    cli(&rig, "init shop t --url-env SHOP_URL").ok();
    cli(&rig, "init shop t --url-env OTHER_URL").failed().says("a different connection");
    cli(&rig, "connections").ok().says("$SHOP_URL").says("built in");
    cli(&rig, "connections shop").ok().says(&format!("database {}, as postgres", rig.source.name()));
    cli(&rig, "connections shop --delete").ok();
    cli(&rig, "connections shop").failed().says("no connection named");
}

#[test]
fn no_name_or_table_is_proposed_that_another_source_has_had() {
    let rig = Rig::new();
    rig.source.exec("create table t (id int primary key); create table u (like t including all)");
    rig.connection("twin", rig.source.url());
    let proposed = |options: &str| {
        let jobs = cli(&rig, &format!("init {options} --json")).ok().documents()[0]["jobs"].take();
        jobs.as_object()
            .unwrap()
            .iter()
            .map(|(name, job)| format!("{name} {}", job["target"]["table"].as_str().unwrap()))
            .join(", ")
    };
    piped(&rig, "apply - --run", &cli(&rig, "init src t").ok().out).ok();
    rig.job("u", "source: {table: u}, target: {table: elsewhere, strategy: replace}");
    assert_eq!(proposed("twin t --target raw.t"), "t_2 raw.t");
    rig.job("renamed", "renamed_from: t, target: {table: dw.t, strategy: scd2, key: [id]}");
    assert_eq!(proposed("src"), "renamed dw.t, u dw.u");
    cli(&rig, "delete renamed u").ok();
    assert_eq!(proposed("twin"), "t_2 dw.t_2, u_2 dw.u_2");
    assert_eq!(proposed("src"), "t dw.t, u dw.u");
    rig.warehouse.exec("create schema raw; create table raw.x_t (id int)");
    assert_eq!(proposed("twin t --schema raw --prefix x_"), "x_t_2 raw.x_t_2");
}

#[test]
fn a_folder_gives_a_job_for_each_family_of_files() {
    let folder = tempfile::TempDir::new().unwrap();
    let files = [
        ("customers_2024-01-01.csv", "Customers\nID;Zip;Credit;Born;Ref\n1;10115;1.50;1990-05-06;7\n2;20095;2;;007"),
        ("customers_2024-01-02.csv", "id,zip,credit,born,ref\n1,10115,1.75,1990-05-06,7\n2,20095,2,,8"),
        ("customers_archive.csv", "name\nAda"),
        ("orders/20240101.jsonl", r#"{"order_id": 1, "on": "2024-01-01"}"#),
        ("orders/20240102.jsonl", r#"{"order_id": 2, "on": "2024-01-02"}"#),
        ("notes.pdf", "-"),
    ];
    std::fs::create_dir(folder.path().join("orders")).unwrap();
    files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
    let root = folder.path().to_str().unwrap();
    let rig = Rig::with(|launch| launch.env("SILTLINE_FILE_ROOTS", root).env("DROP_URL", &format!("file://{root}")));

    let project = cli(&rig, "init drop --url-env DROP_URL").ok().out;
    piped(&rig, "apply - --run", &project).ok();
    let customers =
        "select id + 0, zip, credit, born + 0, ref, dw_valid_from::date from dw.customers order by id, dw_version";
    let versions =
        ["1|10115|1.50|1990-05-06|7|2024-01-01", "1|10115|1.75|1990-05-06|7|2024-01-02", "2|20095|2|~|007|2024-01-01"];
    rig.warehouse.expect(customers, &[&versions[..], &["2|20095|2|~|8|2024-01-02"]].concat());
    rig.warehouse.expect(
        "select order_id, \"on\" + 1, dw_current from dw.orders order by 1",
        &["1|2024-01-02|t", "2|2024-01-03|t"],
    );
    rig.warehouse.expect("select name from dw.customers_archive", &["Ada"]);
    let again = cli(&rig, "init drop customers_[0-9]*.csv --json").ok().documents().remove(0);
    assert_eq!(
        again["jobs"]["customers"]["source"]["types"],
        json!({"id": "bigint", "credit": "numeric", "born": "date"})
    );
    cli(&rig, "runs 1").ok().says("file: ");
    cli(&rig, "init drop custmers").failed().says("customers");

    let dump = |day: &str| std::fs::write(folder.path().join(format!("users_{day}-2024.csv")), "id\n1").unwrap();
    ["01-02", "02-01"].into_iter().for_each(dump);
    cli(&rig, "init drop users_*.csv").failed().says("day or the month first");
    dump("31-01");
    cli(&rig, "init drop users_*.csv").ok().says("%d-%m-%Y");
}
