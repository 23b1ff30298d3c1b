//! Requests that are malformed, and the API's description of those that are not.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use super::SCD1;
use crate::support::{PATIENCE, Rig, assert_contains};

#[test]
fn a_bad_body_is_refused_with_its_cause() {
    let rig = Rig::new();
    let put = |kind: &str, body: &[u8]| rig.request("PUT", "/v1/connections/c").body(kind, body).send();
    let nested = |depth| format!(r#"{{"url": {}{}}}"#, "[".repeat(depth), "]".repeat(depth)).into_bytes();
    for (body, cause) in [
        (b"{\n  \"url\": }".to_vec(), "line 2"),
        (b"[]".to_vec(), "JSON object"),
        (b"\xff\xfe{\0}\0".to_vec(), "UTF-8"),
        (nested(64), "64 levels"),
        (nested(100_000), "64 levels"),
    ] {
        assert_contains(&put("application/json", &body).problem(400, "invalid_request").to_string(), cause);
    }
    assert_contains(&put("application/json", br#"{"url_env": "\u0000"}"#).text, "NUL");
    let reply = put("application/yaml", b"url_env: SHOP_URL");
    reply.problem(415, "unsupported_media_type");
    assert_eq!(reply.header("content-type"), "application/problem+json");
    put("application/json; charset=utf-8", "\u{feff}{\"url_env\": \"SHOP_URL\"}".as_bytes()).ok();
}

#[test]
fn an_oversized_body_is_refused_before_it_has_all_been_sent() {
    let rig = Rig::new();
    let one_too_many = 2 * 1024 * 1024 + 1;
    for rest in [
        format!("Content-Length: {one_too_many}\r\n\r\n"),
        format!("Transfer-Encoding: chunked\r\n\r\n{one_too_many:x}\r\n{}", " ".repeat(one_too_many)),
    ] {
        let mut socket = TcpStream::connect(rig.url().trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(format!("PUT /v1/jobs/dim HTTP/1.1\r\nHost: localhost\r\n{rest}").as_bytes()).unwrap();
        assert_contains(&BufReader::new(socket).lines().next().unwrap().unwrap(), "413");
    }
}

#[test]
fn a_bad_url_is_refused_with_its_cause() {
    let rig = Rig::new();
    for (path, status, cause) in [
        ("/v1/runs/latest", 400, "latest"),
        ("/v1/runs/7", 404, "no run 7"),
        ("/v1/runs/7?wait=-1", 422, "wait"),
        ("/v1/runs/7?wait=NaN", 422, "wait"),
        ("/v1/runs?status=done", 400, "succeeded"),
        ("/v1/runs?limit=0", 422, "limit"),
        ("/v1/runs?cursor=x", 422, "cursor"),
        ("/v1/runs?job=%00", 400, "NUL"),
        ("/v1/jobs/%ff", 400, "UTF-8"),
        ("/v1/connections/src/suggest", 400, "table"),
        ("/v2/jobs", 404, "/v2/jobs"),
        ("/v1/preview", 405, "GET"),
    ] {
        let reply = rig.get(path);
        assert_eq!(reply.status, status, "{path}: {}", reply.text);
        assert_contains(reply.json()["detail"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_run_request_with_no_meaning_queues_nothing() {
    let rig = Rig::new();
    rig.job("dim", SCD1);
    let window = json!({"window": {"from": "2024-01-01", "to": "2024-01-02"}});
    for (request, field) in
        [(json!({"dryrun": true}), "dryrun"), (json!({"mode": "revert"}), "mode"), (window, "window")]
    {
        assert_eq!(rig.post("/v1/jobs/dim/runs", &request).problem(422, "invalid_request")["field"], field);
    }
    rig.post("/v1/jobs/dim/runs?wait=4000", &json!({})).problem(422, "invalid_request");
    assert!(rig.get("/v1/runs").items().is_empty());
}

#[test]
fn openapi_yaml_is_what_the_handlers_generate() {
    let (served, path) = (Rig::new().get("/openapi.yaml").text, concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.yaml"));
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    assert!(served == committed, "openapi.yaml has drifted: run `UPDATE_OPENAPI=1 scripts/test openapi`");
    for reference in served.split("#/components/schemas/").skip(1) {
        assert_contains(&served, &format!("\n    {}:\n", reference.split('\'').next().unwrap()));
    }
}
