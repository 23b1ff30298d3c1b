//! The examples of the manual, run as they are written.

mod references;

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use nix::unistd::{User, geteuid};

use super::private_server::folder;
use super::{Ended, execute, piped};
use crate::support::{
    Cluster, MySqlServer, Rig, assert_contains, code_blocks, postgres_bin, siltline, unused_port, wait_until, yaml,
};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const SHOP: &str = "
    create table customers (id int primary key, name text, city text, updated_at timestamptz default '2024-01-01');
    insert into customers values (7, 'Ada', 'Porto'), (8, 'Bo', 'Ghent')";
const CUSTOMERS: &str = "select id, name, city, updated_at from dw.customers";

/// The languages of each page's examples. A test runs each of these, here unless noted.
const COVERED: &[(&str, &[&str])] = &[
    // In `upgrade`.
    ("CHANGELOG.md", &["sh"]),
    // `.ci/run` runs the two scripts.
    ("README.md", &["console", "sh", "yaml"]),
    // `scripts/check-airflow`.
    ("docs/airflow.md", &["python", "sh"]),
    ("docs/api.md", &["sh"]),
    // The YAML is in `engine::cookbook`.
    ("docs/cookbook.md", &["sh", "yaml"]),
    ("docs/dbt.md", &["yaml"]),
    ("docs/erasure.md", &["sh"]),
    ("docs/files.md", &["yaml"]),
    // In `service::views`.
    ("docs/freshness.md", &["sql", "yaml"]),
    // `scripts/check-packages` and `scripts/check-compose`.
    ("docs/install.md", &["ini", "sh"]),
    ("docs/jobs.md", &["yaml"]),
    // In `service::lineage`.
    ("docs/lineage.md", &["console"]),
    ("docs/masking.md", &["yaml"]),
    ("docs/migrating.md", &["sh", "yaml"]),
    ("docs/mysql.md", &["ini"]),
    // The SQL is in `service::access`.
    ("docs/operations.md", &["sh", "sql", "yaml"]),
    ("docs/projects.md", &["sh", "yaml"]),
    ("docs/replication.md", &["sql", "yaml"]),
    ("docs/slices.md", &["yaml"]),
    ("docs/star.md", &["yaml"]),
];

fn rig() -> Rig {
    rig_on(Cluster::shared())
}

fn rig_on(server: &Cluster) -> Rig {
    let source = server.database();
    source.exec(SHOP);
    let url = source.url().to_owned();
    Rig::on(source, Cluster::shared().database(), |launch| launch.env("SHOP_URL", &url))
}

/// A shell that stops at the first failure, and has siltline and PostgreSQL's programs on its path.
fn shell(script: &str, folder: &Path) -> Command {
    let program = siltline();
    let programs = Path::new(program.get_program()).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell.args(["-euxo", "pipefail", "-c", script]).current_dir(folder).env_clear();
    shell.env("PATH", format!("{programs}:{}:{}", postgres_bin().display(), std::env::var("PATH").unwrap()));
    shell
}

/// Runs a page's `sh` blocks in one shell, in an empty folder.
fn follow(page: &str, rig: &Rig) -> Ended {
    let folder = folder();
    let mut shell = shell(&code_blocks(page, "sh").concat(), folder.path());
    shell.env("SILTLINE_URL", rig.url()).env("DATABASE_URL", rig.warehouse.url());
    execute(shell, "").ok()
}

/// Runs a script that starts its own daemon and private warehouse, with `server` as the machine's PostgreSQL.
fn from_scratch(script: &str, server: &Cluster) -> Ended {
    let (folder, daemon) = (folder(), format!("127.0.0.1:{}", unused_port()));
    std::os::unix::fs::symlink(format!("{CHECKOUT}/examples"), folder.path().join("examples")).unwrap();
    let script = script.replace("localhost/", &format!("127.0.0.1:{}/", server.port));
    let mut shell = shell(&format!("trap 'kill $!; wait' EXIT\n{script}"), folder.path());
    shell.env("SILTLINE_LISTEN", &daemon).env("SILTLINE_URL", format!("http://{daemon}"));
    shell.env("SILTLINE_DATA_DIR", folder.path().join("data")).env("PG_BIN", postgres_bin());
    shell.env("PGHOST", "127.0.0.1").env("PGPORT", server.port.to_string());
    execute(shell, "").ok()
}

fn pages() -> impl Iterator<Item = String> {
    let docs = fs::read_dir(format!("{CHECKOUT}/docs")).unwrap();
    let pages = docs.map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    pages.filter(|page| page.ends_with(".md")).chain(["README.md".into(), "CHANGELOG.md".into()])
}

fn read(page: &str) -> String {
    fs::read_to_string(format!("{CHECKOUT}/{page}")).unwrap()
}

#[test]
fn no_example_is_without_a_test() {
    for page in pages() {
        let text = read(&page);
        let openings = text.lines().filter_map(|line| line.trim().strip_prefix("```")).step_by(2);
        // `text` is for what is shown rather than typed.
        let languages = openings.filter(|language| *language != "text").sorted().dedup().collect_vec();
        let covered = COVERED.iter().find(|(name, _)| *name == page).map_or(&[][..], |(_, languages)| languages);
        assert_eq!(languages, covered, "{page}");
    }
}

#[test]
fn the_readme() {
    let server = Cluster::new();
    server.session("postgres").exec("create database shop");
    server.session("shop").exec(&format!("{SHOP}; create role reader login; grant select on customers to reader"));
    let typed = code_blocks("README.md", "console").concat();
    let serve = typed.lines().filter_map(|line| line.strip_prefix("$ ")).find(|line| line.ends_with("siltline serve"));
    let script = format!("{} &\n{}", serve.unwrap(), code_blocks("README.md", "sh").concat());
    from_scratch(&script, &server).says("MERGE INTO dw.customers").says("2 inserted").says("city: 'Porto'");
}

#[test]
fn the_readmes_table_is_what_its_job_loads() {
    let (rig, readme) = (rig(), read("README.md").replace("**", ""));
    rig.connection("shop", rig.source.url());
    let cells = |label: &str| {
        let rows = readme.lines().filter_map(|line| line.strip_prefix(&format!("| {label} |"))?.strip_suffix('|'));
        rows.map(|row| row.split('|').map(str::trim).collect_vec()).collect_vec()
    };
    let shown = |column: &&str| format!("replace(coalesce({column}::text, ''), ' 00:00:00+00', '')");
    let columns = cells("`dw.customers`")[0].iter().map(shown).join(", ");
    rig.warehouse.exec("set timezone = 'UTC'");
    for (label, change) in [
        ("before", "delete from customers where id <> 7"),
        ("after", "update customers set city = 'Oslo', updated_at = '2024-06-01 00:00+00'"),
    ] {
        rig.source.exec(&format!("update customers set updated_at = '2024-01-01 00:00+00'; {change}"));
        piped(&rig, "apply - --run", &code_blocks("README.md", "yaml").concat()).ok();
        let loaded = rig.warehouse.rows(&format!("select {columns} from dw.customers order by dw_version"));
        assert!(!loaded.is_empty());
        assert_eq!(loaded, cells(label).iter().map(|row| row.join("|")).collect_vec());
    }
}

#[test]
fn the_dbt_page() {
    let rig = rig();
    rig.connection("shop", rig.source.url());
    piped(&rig, "apply - --run", &code_blocks("docs/dbt.md", "yaml").concat()).ok();
    for change in [
        "update customers set city = 'Oslo', updated_at = '2024-02-01' where id = 7; delete from customers where id = 8",
        "update customers set updated_at = '2024-03-01'",
        "update customers set updated_at = '2024-02-01', city = 'Lima'",
    ] {
        rig.source.exec(change);
        rig.run("customers").succeeded();
    }
    let day = |column: &str| format!("case when {column} > '2025-01-01' then 'read' else {column}::date::text end");
    rig.warehouse.expect(
        &format!(
            "select city, {}, {} from snapshots.customers order by id, dw_key",
            day("dbt_valid_from"),
            day("dbt_valid_to")
        ),
        &["Porto|2024-01-01|2024-02-01", "Oslo|2024-02-01|read", "Lima|read|~", "Ghent|2024-01-01|read"],
    );
    let tracking = code_blocks("docs/dbt.md", "yaml").concat() + "      track: [city, updated_at]";
    piped(&rig, "apply - --run", &tracking).ok();
    rig.source.exec("update customers set updated_at = '2024-04-01'");
    rig.run("customers").counts("updated: 1");
}

#[test]
fn the_cookbook() {
    let server = Cluster::new();
    let me = User::from_uid(geteuid()).unwrap().unwrap().name;
    if me != "postgres" {
        server.session("postgres").exec(&format!(r#"create role "{me}" login createdb"#));
    }
    let report = from_scratch(&code_blocks("docs/cookbook.md", "sh").concat(), &server).out;
    let project = yaml(include_str!("../../examples/telecom/project.yaml"));
    assert_eq!(report.matches(" succeeded in ").count(), project["jobs"].as_object().unwrap().len(), "{report}");
}

#[test]
fn the_job_reference() {
    let rig = rig();
    for project in code_blocks("docs/jobs.md", "yaml") {
        piped(&rig, "apply - --run", &project).ok();
    }
    rig.same("select id, name, city from dw.dim_customer", "select id, name, city from customers");
}

#[test]
fn the_files_page() {
    let folder = folder();
    fs::write(folder.path().join("customers_2024-03-01.csv"), "id,credit\n7,1.5").unwrap();
    let root = folder.path().to_str().unwrap();
    let rig = Rig::with(|launch| launch.env("SILTLINE_FILE_ROOTS", root));
    piped(&rig, "apply - --run", &code_blocks("docs/files.md", "yaml").concat().replace("/srv/drop", root)).ok();
    rig.warehouse.expect("select id, credit, dw_valid_from::date from dw.customers", &["7|1.50|2024-03-01"]);
    // YAML would take the field's bare name for no name at all.
    let job = "jobs: {n: {source: {connection: drop, files: '*', format: {null: [NULL, '1.5']}}, target: {table: n, strategy: replace}}}";
    piped(&rig, "apply - --run", job).ok();
    rig.warehouse.expect("select credit from n", &["~"]);
}

#[test]
fn the_projects_page() {
    let (development, production, folder) = (rig(), rig(), folder());
    [&development, &production].iter().for_each(|rig| rig.source.exec("create table rates (id int)"));
    production.job("forgotten", "source: {table: rates}, target: {strategy: replace}");
    let [project, renamed] = &code_blocks("docs/projects.md", "yaml")[..] else { panic!("two examples") };
    fs::write(folder.path().join("shop.yaml"), project).unwrap();
    let mut shell = shell(&code_blocks("docs/projects.md", "sh").concat(), folder.path());
    shell.env("SILTLINE_URL", development.url()).env("PRODUCTION", production.url());
    execute(shell, "").ok().says("job forgotten: deleted");
    development.same(&CUSTOMERS.replace("dw.", "dev."), "table customers");
    production.same(CUSTOMERS, "table customers");

    let project = format!("{}{renamed}", project.split("jobs:").next().unwrap());
    development.source.exec("alter table customers add email text");
    piped(&development, "apply -", &project).ok().says(&code_blocks("docs/projects.md", "text")[0]);
}

#[test]
fn the_slices_page() {
    let (rig, south) = (rig(), Cluster::shared().database());
    south.exec(&SHOP.replace("Ada", "Cy"));
    rig.connection("north", rig.source.url());
    rig.connection("south", south.url());
    rig.source.exec("create table t as select 1 as n, 'south' as shop, 7 as customer_id, now() as sold_at");
    let [project, step] = &code_blocks("docs/slices.md", "yaml")[..] else { panic!("two examples") };
    piped(&rig, "apply - --run", project).ok();
    rig.job(
        "sales",
        &format!(
            "transform: {}, target: {{strategy: append, key: [n]}}",
            yaml(&format!("steps: [{}]", &step[2..]))["steps"]
        ),
    );
    rig.run("sales").succeeded();
    rig.warehouse.expect("select name from sales join dw.customers on dw_key = customer_key", &["Cy"]);

    let coded = project
        .replace("dw.customers", "dw.coded")
        .replace("site: north", "site: 007")
        .replace("site: south", "site: '7'");
    piped(&rig, "apply - --run", &coded).ok();
    rig.warehouse.expect("select distinct site from dw.coded order by 1", &["007", "7"]);
}

#[test]
fn the_star_page() {
    let rig = rig();
    rig.source.exec("create table t as select 1 as id, date '2024-01-01' as day, 5 as amount");
    rig.job("sales", "target: {table: dw.sales, strategy: append, key: [id]}");
    rig.run("sales").succeeded();
    piped(&rig, "apply - --run", &code_blocks("docs/star.md", "yaml").concat()).ok();
    rig.warehouse.expect("select day, total from dw.daily", &["2024-01-01|5"]);
}

#[test]
fn the_alerts_name_metrics_that_a_daemon_has() {
    let rig = rig_on(Cluster::shared_logical());
    for method in ["trigger", "replication"] {
        let target = "target: {strategy: scd2, key: [id]}";
        rig.job(method, &format!("source: {{table: customers}}, extract: {{method: {method}}}, {target}"));
        rig.run(method).succeeded();
    }
    rig.source.exec("delete from customers");
    let alerts = yaml(&code_blocks("docs/operations.md", "yaml")[0]);
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        let expression = rule["expr"].as_str().unwrap();
        assert_contains(expression, "siltline_");
        for metric in expression.split([' ', '(', ')']).filter(|word| word.starts_with("siltline_")) {
            wait_until(metric, || rig.get("/metrics").text.lines().any(|line| line.starts_with(metric)));
        }
    }
}

#[test]
fn the_replication_page() {
    let server = Cluster::new();
    let source = server.database();
    source.exec(&format!(
        "{SHOP}; create role siltline_reader login; alter table customers owner to siltline_reader;
         grant create on database {} to siltline_reader",
        source.name()
    ));
    code_blocks("docs/replication.md", "sql")[0].lines().for_each(|statement| source.exec(statement));
    server.restart();
    source.disconnect();
    let url = source.url_as("siltline_reader");
    let rig = Rig::on(source, Cluster::shared().database(), |launch| launch.env("SHOP_URL", &url));
    rig.post("/v1/apply", &yaml(&code_blocks("docs/replication.md", "yaml")[0])).ok();
    rig.run("dim_customer").succeeded();
    rig.source.exec("update customers set city = 'Tromsø' where id = 7");
    rig.warehouse.await_rows("select city from dw.dim_customer where id = 7 and dw_current", &["Tromsø"]);
    execute(rig.cli(&["connections", "shop"]), "").ok().says("Ready for `replication`");
    execute(rig.cli(&["connections"]), "").ok().says("RETAINED LOG");
    execute(rig.cli(&["jobs"]), "").ok().says("continuous, lag");
}

#[test]
fn the_settings_for_the_binary_log() {
    let settings = &code_blocks("docs/mysql.md", "ini")[0];
    let options = settings.lines().filter(|line| !line.starts_with('#'));
    let options = options.map(|line| format!("--{}", line.replace(" = ", "="))).collect_vec();
    let server = MySqlServer::new(&options.iter().map(String::as_str).collect_vec());
    let (source, rig) = (server.database(), rig());
    rig.connection("shop", source.url());
    execute(rig.cli(&["connections", "shop"]), "").ok().says("Ready for `replication`");
}

#[test]
fn the_api_page() {
    let rig = rig();
    follow("docs/api.md", &rig).says(r#""status":"succeeded""#).says("Porto");
    rig.same(CUSTOMERS, "table customers");
}

#[test]
fn the_erasure_page() {
    let rig = rig();
    rig.job("customers", "source: {table: customers}, target: {table: customers, strategy: scd2, key: [id]}");
    rig.run("customers").succeeded();
    follow("docs/erasure.md", &rig);
    rig.warehouse.expect("select id, name, city from customers", &["7|Ada|~"]);
    rig.run("customers").succeeded();
    rig.warehouse.expect("select id, name, city from customers order by id", &["7|Ada|~", "8|Bo|Ghent"]);
}

#[test]
fn the_masking_page() {
    let rig = Rig::with(|launch| launch.env("SILTLINE_MASK_KEY", "Jefe"));
    rig.source.exec("create table customers as select 'what do ya want for nothing?' as email");
    rig.connection("shop", rig.source.url());
    rig.job("d", &format!("{}, target: {{strategy: replace}}", code_blocks("docs/masking.md", "yaml")[0].trim()));
    rig.run("d").succeeded();
    rig.warehouse.expect("select left(email, 16) from d", &["5bdcc146bf60754e"]);
}

#[test]
fn the_operations_page() {
    let rig = rig();
    let token = follow("docs/operations.md", &rig).out;
    assert_eq!((rig.get("/v1/jobs").status, rig.with_token(token.trim()).get("/v1/jobs").status), (401, 200));
}

#[test]
fn the_migration_page() {
    let rig = rig();
    rig.connection("shop", rig.source.url());
    rig.source.exec("alter table customers drop updated_at");
    rig.warehouse.exec(
        "create schema snapshots;
         create table snapshots.customers (id int, name text, city text, dbt_scd_id text, dbt_updated_at timestamp,
                                           dbt_valid_from timestamp, dbt_valid_to timestamp);
         insert into snapshots.customers values (7, 'Ada', 'Porto', 'a', '2024-01-01', '2024-01-01', null),
                                                (8, 'Bo', 'Ghent', 'b', '2024-01-01', '2024-01-01', null)",
    );
    follow("docs/migrating.md", &rig).says("2 unchanged").says(&code_blocks("docs/migrating.md", "yaml")[0]);
    rig.warehouse.expect("select count(*) from snapshots.customers", &["2"]);
}
