//! Whom a URL's TLS settings trust.

use std::path::Path;

use super::{MYSQL_TABLE, SCD1, test_url};
use crate::support::{Api, Authority, Cluster, Launch, MySqlServer, Rig, assert_contains};

/// Makes the operating system trust `root`, as far as the daemon can tell.
fn trusting(launch: Launch, root: &Path) -> Launch {
    launch.env("SSL_CERT_FILE", root.to_str().unwrap()).env("HOME", "/nonexistent")
}

/// `url` leads to a server whose certificate, for `localhost`, is from `right`.
#[track_caller]
fn check_trust(api: &Api, url: &str, right: &Path) {
    let stranger = Authority::new();
    let (named, right, wrong) = (url.replace("127.0.0.1", "localhost"), right.display(), stranger.root());
    for mode in ["require", "verify-ca", "verify-full", "prefer"] {
        let reply = test_url(api, &format!("{named}?sslmode={mode}&sslrootcert={}", wrong.display()));
        assert_contains(&reply.text, "invalid peer certificate");
    }
    for good in [
        format!("{named}?sslmode=verify-full&sslrootcert={right}"),
        format!("{named}?sslmode=verify-full&sslrootcert=system"),
        format!("{url}?sslmode=verify-ca&sslrootcert={right}"),
        format!("{url}?ssl=true"),
        format!("{url}?ssl_mode=REQUIRED"),
    ] {
        assert_eq!(test_url(api, &good).ok()["tls"], true, "{good}");
    }
    assert_contains(&test_url(api, &format!("{url}?sslmode=verify-full&sslrootcert={right}")).text, "not valid for");
    assert_contains(&test_url(api, &format!("{named}?sslmode=verify-ca")).text, "names no authority");
}

#[test]
fn postgres_is_trusted_on_the_word_of_the_named_authority_alone() {
    let server = Cluster::new();
    let root = server.require_tls();
    let rig = Rig::with(|launch| trusting(launch, &root));
    let url = server.url("postgres");
    check_trust(&rig, &url, &root);
    assert_eq!(test_url(&rig, &format!("{url}?sslmode=allow")).ok()["tls"], true);

    let stranger = Authority::new();
    let wrong = format!("{url}?sslmode=require&sslrootcert={}", stranger.root().display());
    assert_contains(&trusting(Launch::serve(&wrong), &root).refused(), "invalid peer certificate");
    let by_variable = Launch::serve(&url).env("PGSSLROOTCERT", stranger.root().to_str().unwrap());
    assert_contains(&by_variable.env("PGSSLMODE", "require").refused(), "invalid peer certificate");

    server.write("pg_hba.conf", "hostnossl all all 127.0.0.1/32 trust\n");
    server.restart();
    assert_eq!(test_url(&rig, &url).ok()["tls"], false);
}

#[test]
fn mysql_is_trusted_on_the_word_of_the_named_authority_alone() {
    let authority = Authority::new();
    let options = [("cert", authority.certificate()), ("key", authority.key())]
        .map(|(name, file)| format!("--ssl-{name}={}", file.display()));
    let server = MySqlServer::new(&[&options[0], &options[1]]);
    let (rig, source) = (Rig::with(|launch| trusting(launch, &authority.root())), server.database());
    let named = source.url().replace("127.0.0.1", "localhost");
    test_url(&rig, &format!("{named}?sslmode=verify-full&sslrootcert={}", authority.root().display())).ok();
    check_trust(&rig, source.url(), &authority.root());
    let stranger = Authority::new();
    let reply = test_url(&rig, &format!("{}?ssl-ca={}", source.url(), stranger.root().display()));
    assert_contains(&reply.text, "invalid peer certificate");

    source.exec(MYSQL_TABLE);
    rig.connection("src", &format!("{}?ssl-mode=VERIFY_CA&ssl-ca={}", source.url(), authority.root().display()));
    rig.job("dim", SCD1);
    rig.run("dim").succeeded().counts("inserted: 3");
}

#[test]
fn a_url_that_asks_for_tls_never_gets_plain_text() {
    let (rig, server) = (Rig::new(), MySqlServer::new(&["--tls-version=", "--loose-skip-ssl"]));
    for url in [rig.source.url(), server.database().url()] {
        for asking in ["ssl=true", "ssl_mode=require", "ssl-mode=REQUIRED", "sslmode=prefer&ssl=1"] {
            assert_contains(&test_url(&rig, &format!("{url}?{asking}")).text, "does not support TLS");
        }
    }
}
