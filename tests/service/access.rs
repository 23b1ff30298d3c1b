//! Who may do what, and what is never shown.

use serde_json::json;

use super::{SCD1, SCD2, act, peek, small_rig, with_table};
use crate::support::{Cluster, Launch, Rig, assert_contains, code_blocks};

#[test]
fn each_route_takes_its_role() {
    let rig = small_rig();
    rig.job("dim", SCD2);
    let id = rig.run("dim").succeeded().id();
    let job = rig.get("/v1/jobs/dim").ok()["definition"].clone();
    let roles = ["viewer", "operator", "admin"].map(|role| rig.with_token(&rig.token(role)));
    let [viewer, operator, admin] = [0, 1, 2];
    let routes = [
        (viewer, "GET /metrics /v1/connections /v1/connections/src /v1/connections/src/tables /v1/jobs /v1/jobs/dim"),
        (viewer, "GET /v1/connections/src/suggest?table=t /v1/jobs/dim/revisions /v1/jobs/dim/sql /v1/runs"),
        (viewer, "GET /v1/runs/ID /v1/runs/ID/sql"),
        (operator, "GET /v1/jobs/dim/history?key=1 /v1/jobs/dim/sql?explain=true /v1/runs/ID/rejects"),
        (operator, "POST /v1/connections/src/test /v1/jobs/dim/pause /v1/jobs/dim/resume /v1/jobs/dim/runs"),
        (operator, "POST /v1/runs/ID/cancel /v1/runs/ID/revert"),
        (admin, "POST /v1/preview"),
        (admin, "PUT /v1/jobs/dim /v1/connections/src"),
        (admin, "DELETE /v1/jobs/dim /v1/connections/src"),
    ];
    for (needed, line) in routes {
        let (method, paths) = line.split_once(' ').unwrap();
        for path in paths.replace("ID", &id.to_string()).split(' ') {
            let body = if path == "/v1/preview" { json!({"name": "dim", "job": job}) } else { json!({}) };
            let reply = rig.request(method, path).json(&body).send();
            assert_eq!((reply.status, reply.header("www-authenticate")), (401, "Bearer"), "{method} {path}");
            for (role, api) in roles.iter().enumerate() {
                let status = api.request(method, path).json(&body).send().status;
                assert_eq!(matches!(status, 401 | 403), role < needed, "{method} {path} as role {role}: {status}");
            }
        }
    }
    assert_eq!(["/healthz", "/readyz", "/openapi.yaml"].map(|path| rig.get(path).status), [200; 3]);
}

#[test]
fn a_viewer_and_the_log_see_no_row_values() {
    let rig = Rig::new();
    rig.source.exec("create table t as select 'private' as id, 987654321 as stamp");
    rig.job("dim", &format!("{SCD2}, extract: {{method: watermark, column: stamp}}"));
    let dry = rig.run_with("dim", "dry_run: true").succeeded().id();
    let load = rig.run("dim").succeeded().id();
    rig.source.exec("insert into t values ('private', 987654322), ('private', 987654323)");
    let failed = rig.run("dim").failed("duplicate_key").id();

    let [viewer, operator] = ["viewer", "operator"].map(|role| rig.with_token(&rig.token(role)));
    assert_contains(&peek(&operator, dry)["samples"].to_string(), "private");
    assert_contains(&peek(&operator, failed)["error"].to_string(), "private");
    let runs = [dry, load, failed].map(|id| [format!("/v1/runs/{id}"), format!("/v1/runs/{id}/sql")]).concat();
    let others = ["/v1/runs", "/v1/jobs", "/v1/jobs/dim", "/v1/jobs/dim/sql", "/metrics"];
    for path in runs.iter().map(String::as_str).chain(others) {
        let reply = viewer.get(path);
        assert!(reply.status == 200 && !reply.text.contains("private"), "{reply:?}");
    }
    assert!(!rig.logs().contains("private"));
}

#[test]
fn tokens_are_stored_hashed_and_revoking_the_last_does_not_open_the_daemon() {
    let rig = Rig::new();
    let secret = rig.token("admin");
    rig.with_token(&secret).get("/v1/jobs").ok();
    rig.with_token("silt_guess").get("/v1/jobs").problem(401, "unauthorized");
    let stored = rig.warehouse.value("select tokens::text || encode(digest, 'escape') from siltline.tokens");
    assert!(!stored.contains(&secret[5..]));

    let unvisited = rig.another().start();
    rig.token_command(&["revoke", "admin"]);
    rig.with_token(&secret).get("/v1/jobs").problem(401, "unauthorized");
    rig.get("/v1/jobs").problem(401, "unauthorized");
    unvisited.get("/v1/jobs").problem(401, "unauthorized");
}

#[test]
fn a_daemon_with_no_token_keeps_to_loopback() {
    let rig = Rig::new();
    assert_contains(&rig.another().args(&["--listen", "0.0.0.0:0"]).refused(), "siltline token create");
    let status = |api: &crate::support::Api, host| api.request("GET", "/v1/jobs").header("Host", host).send().status;
    assert_eq!(["localhost:7420", "127.0.0.1", "[::1]:80"].map(|host| status(&rig, host)), [200; 3]);
    assert_eq!(["loader.example", "localhost.example:7420"].map(|host| status(&rig, host)), [403; 2]);
    assert_eq!(status(&rig.with_token(&rig.token("viewer")), "loader.example"), 200);
}

#[test]
fn a_page_of_another_site_can_change_nothing() {
    let rig = Rig::new();
    rig.job("dim", SCD1);
    let pause = |name: &str, value: &str| rig.request("POST", "/v1/jobs/dim/pause").header(name, value).send().status;
    for (name, value) in [
        ("Origin", "https://elsewhere.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ] {
        assert_eq!(pause(name, value), 403, "{name}: {value}");
    }
    assert_eq!(rig.get("/v1/jobs/dim").ok()["paused"], false);
    assert_eq!([pause("Origin", &rig.url()), pause("Sec-Fetch-Site", "same-origin")], [200; 2]);
}

#[test]
fn no_password_reaches_a_reply_a_run_or_the_log() {
    let source = Cluster::shared().database();
    let in_environment = source.url_as("nobody:hunter2");
    let rig = Rig::on(source, Cluster::shared().database(), |launch| {
        launch.env("SHOP_URL", &in_environment).args(&["--log-level", "debug"])
    });
    let in_query = format!("{}?password=hunter2", rig.source.url_as("nobody"));
    let mut said = String::new();
    for connection in [json!({"url": in_environment}), json!({"url": in_query}), json!({"url_env": "SHOP_URL"})] {
        said += &rig.put("/v1/connections/src", &connection).ok().to_string();
        said += &act(&rig, "/v1/connections/src/test").problem(424, "source_error").to_string();
        rig.job("dim", SCD1);
        said += &rig.run("dim").failed("source_error").to_string();
        said += &rig.get("/v1/connections").text;
    }
    let misspelt = json!({"url": in_query.replace("password", "pasword")});
    for mistake in [json!({"max_concurrent_runs": in_environment}), json!({"url_env": in_environment}), misspelt] {
        said += &rig.put("/v1/connections/src", &mistake).problem(422, "invalid_connection").to_string();
    }
    said += &rig.warehouse.rows("select runs::text from siltline.runs").concat();
    said += &rig.logs();
    assert!(said.contains("nobody:***@") && !said.contains("hunter2"), "{said}");
    rig.put("/v1/connections/src", &json!({"url_env": "DATABASE_URL"})).problem(422, "invalid_connection");
}

#[test]
fn tls_with_verify_full_checks_both_databases_names() {
    let server = Cluster::new();
    let (source, warehouse) = (server.database(), server.database());
    let authority = server.require_tls();
    let by_address = |url: &str| format!("{url}?sslmode=verify-full&sslrootcert={}", authority.display());
    let by_name = |url: &str| by_address(url).replace("127.0.0.1", "localhost");
    assert_contains(&Launch::serve(&by_address(warehouse.url())).refused(), "hint: Check the URL's host name");

    let launch = Launch::serve(&by_name(warehouse.url()));
    let rig = with_table(Rig::on(source, warehouse, |_| launch));
    rig.connection("src", &by_address(rig.source.url()));
    assert_contains(&act(&rig, "/v1/connections/src/test").text, "certificate");
    rig.connection("src", &by_name(rig.source.url()));
    assert_eq!(act(&rig, "/v1/connections/src/test").ok()["tls"], true);
    rig.job("dim", SCD1);
    rig.run("dim").succeeded().counts("inserted: 3");
}

#[test]
fn the_least_privileges_that_the_manual_lists_are_enough() {
    let (source, warehouse) = (Cluster::shared().database(), Cluster::shared().database());
    let (reader, loader) = (format!("{}_reader", source.name()), format!("{}_loader", warehouse.name()));
    let [in_warehouse, in_source] = code_blocks("docs/operations.md", "sql").try_into().unwrap();
    source.exec("create table t (id int primary key); insert into t values (1)");
    source.exec(&in_source.replace("siltline_reader", &reader));
    let in_warehouse = in_warehouse.replace("siltline_loader", &loader);
    warehouse.exec(&in_warehouse.replace("DATABASE warehouse", &format!("DATABASE {}", warehouse.name())));

    let launch = Launch::serve(&warehouse.url_as(&loader));
    let rig = Rig::on(source, warehouse, |_| launch);
    rig.connection("src", &rig.source.url_as(&reader));
    rig.job("dim", "extract: {method: watermark, column: id}, target: {table: dw.dim, strategy: scd2, key: [id]}");
    rig.run("dim").succeeded().counts("inserted: 1");
}
