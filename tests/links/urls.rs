//! What a URL means, and where it may be kept.

use std::fs;

use serde_json::json;

use super::{SCD1, TABLE, test_url};
use crate::support::{Cluster, Launch, MySqlServer, Rig, assert_contains, unused_port, wait_until};

#[test]
fn a_parameter_that_is_not_honoured_is_refused_by_name() {
    let rig = Rig::new();
    for (scheme, name, value) in [
        ("postgres", "channel_binding", "require"),
        ("postgres", "gssencmode", "require"),
        ("postgres", "sslcrl", "/etc/ssl/revoked.pem"),
        ("postgres", "sslmod", "require"),
        ("postgres", "sslmode", "on"),
        ("mysql", "ssl", "maybe"),
        ("mysql", "tls-version", "TLSv1.3"),
        ("mysql", "target_session_attrs", "primary"),
    ] {
        let url = format!("{scheme}://u@127.0.0.1:1/d?{name}={value}");
        let problem = rig.put("/v1/connections/src", &json!({"url": url})).problem(422, "invalid_connection");
        assert_contains(problem["detail"].as_str().unwrap(), &format!("`{name}`"));
    }
    let warehouse = format!("{}?channel_binding=require", rig.warehouse.url());
    assert_contains(&Launch::serve(&warehouse).refused(), "`channel_binding`");
    assert_contains(&rig.another().env("PGCHANNELBINDING", "require").refused(), "`channel_binding`");
}

#[test]
fn options_and_a_name_reach_the_server_as_they_do_from_psql() {
    let rig = Rig::new();
    rig.connection("src", &format!("{}?application_name=a+b&options=-c%20shop.region%3Dnorth", rig.source.url()));
    let query = "select 1 as id, current_setting('application_name') as name, current_setting('shop.region') as region";
    rig.job("dim", &format!("source: {{query: \"{query}\"}}, {SCD1}"));
    rig.run("dim").succeeded();
    rig.warehouse.expect("select name, region from dim", &["a+b|north"]);
}

#[test]
fn sockets_are_reached_in_each_spelling() {
    let (rig, server) = (Rig::new(), Cluster::new());
    let (folder, port) = (server.open_socket().to_str().unwrap(), server.port);
    for url in [
        format!("postgres://postgres@/postgres?host={folder}&port={port}"),
        format!("postgresql://postgres@{}:{port}/postgres?sslmode=require", folder.replace('/', "%2F")),
        format!("postgres:///?host={folder}&port={port}&user=postgres"),
    ] {
        assert_eq!(test_url(&rig, &url).ok()["database"], "postgres");
        assert_eq!(rig.get("/v1/connections/src").ok()["url"], url);
    }
    let mysql = MySqlServer::shared().database();
    let socket = mysql.value("select concat(@@datadir, @@socket)");
    let url = format!("mysql://root@/{}?socket={socket}", mysql.name());
    assert_eq!(test_url(&rig, &url).ok()["database"], mysql.name());
}

#[test]
fn the_wanted_one_of_several_hosts_is_found_and_followed() {
    let primary = Cluster::new();
    primary.session("postgres").exec(TABLE);
    let standby = primary.standby();
    let hosts = [unused_port(), standby.port, primary.port].map(|port| format!("127.0.0.1:{port}")).join(",");
    let url = |wanted: &str| format!("postgres://postgres@{hosts}/postgres?target_session_attrs={wanted}");
    let daemon = Launch::serve(&url("read-write")).start();
    for (wanted, is_standby) in [("any", true), ("primary", false), ("read-write", false), ("prefer-standby", true)] {
        assert_eq!(test_url(&daemon, &url(wanted)).ok()["standby"], is_standby, "{wanted}");
    }
    let none = format!("{}?target_session_attrs=standby", primary.url("postgres"));
    assert_contains(&test_url(&daemon, &none).text, "target_session_attrs");
    daemon.connection("src", &url("primary"));
    daemon.job("dim", SCD1);

    standby.session("postgres").await_rows("select name from siltline.jobs", &["dim"]);
    primary.stop();
    standby.promote();
    wait_until("the daemon to follow", || daemon.get("/readyz").status == 200);
    daemon.run("dim").succeeded().counts("inserted: 3");
}

#[test]
fn a_url_file_is_read_from_beneath_the_secrets_folder_only() {
    let outside = tempfile::tempdir().unwrap();
    let secrets = outside.path().join("secrets");
    fs::create_dir(&secrets).unwrap();
    let rig = Rig::with(|launch| launch.args(&["--secrets-dir", secrets.to_str().unwrap()]));
    let other = outside.path().join("other.url");
    for file in [&secrets.join("shop.url"), &other] {
        fs::write(file, format!("{}\n", rig.source.url())).unwrap();
    }
    std::os::unix::fs::symlink(&other, secrets.join("link.url")).unwrap();
    let save = |name: &str| rig.put("/v1/connections/src", &json!({"url_file": name}));
    let test = || rig.post("/v1/connections/src/test", &json!({}));

    save("../other.url").problem(422, "invalid_connection");
    for name in ["link.url", other.to_str().unwrap(), "missing.url"] {
        save(name).ok();
        assert_contains(&test().problem(422, "invalid_connection").to_string(), "holds no URL file");
    }
    rig.source.exec(TABLE);
    let project = rig.cli(&["init", "shop", "--url-file", "shop.url"]).output().unwrap().stdout;
    assert_contains(&String::from_utf8(project).unwrap(), "url_file: shop.url");
    assert_eq!(save("shop.url").ok()["url_file"], "shop.url");
    assert_eq!(test().ok()["database"], rig.source.name());
    fs::write(secrets.join("shop.url"), rig.warehouse.url()).unwrap();
    assert_eq!(test().ok()["database"], rig.warehouse.name());
    assert_contains(&rig.another().start().post("/v1/connections/src/test", &json!({})).text, "--secrets-dir");
}
