//! Servers, logins and sessions that are not as `replication` needs them.

use super::{JOB, MySqlCase, TABLE, followed};
use crate::support::{Authority, MySqlServer, assert_contains, wait_until};

#[test]
fn a_server_or_a_login_that_is_not_ready_is_refused_with_its_remedy() {
    let authority = Authority::new();
    let files = [("cert", authority.certificate()), ("key", authority.key()), ("ca", authority.root())];
    let [cert, key, ca] = files.map(|(name, file)| format!("--ssl-{name}={}", file.display()));
    let server =
        MySqlServer::logging_with(&[&cert, &key, &ca, "--binlog-ignore-db=unlogged", "--log-slave-updates=off"]);
    let case = MySqlCase::on(&server, &format!("{TABLE}; create database unlogged; create table unlogged.t like t"));
    case.refuses(&format!("source: {{table: unlogged.t}}, {JOB}"), "binlog_ignore_db");
    for (name, wrong, right) in
        [("format", "MIXED", "ROW"), ("row_image", "NOBLOB", "FULL"), ("row_metadata", "MINIMAL", "FULL")]
    {
        case.source.exec(&format!("set global binlog_{name} = {wrong}"));
        case.refuses(JOB, &format!("binlog_{name} = '{right}'"));
        case.source.exec(&format!("set global binlog_{name} = {right}"));
    }

    let user = case.source.name();
    case.log_in_with(&format!("grant select on {user}.* to {{account}}"));
    let refusal = case.try_job("d", JOB).text;
    let refusal = if refusal.contains("GRANT") { refusal } else { case.run("d").0.to_string() };
    assert_contains(&refusal, "GRANT REPLICATION SLAVE");
    case.source.exec(refusal.split('`').find(|part| part.starts_with("GRANT")).unwrap());
    let url = case.source.url_as(&format!("{user}:sesame"));
    case.connection("src", &format!("{url}?sslmode=disable"));
    case.start("d", JOB);
    followed(case.change("d", "update t set v = 1"));

    if !case.source.is_mariadb() {
        // Without TLS, this kind of password always goes under the server's public key.
        case.source.exec(&format!("alter user {user} identified with sha256_password by 'sesame'"));
        case.daemon.restart();
        followed(case.idle("d"));
    }

    // The dump could not log in without TLS and the client's certificate.
    case.source.exec(&format!("alter user {user} require x509"));
    let (root, cert, key) = (authority.root(), authority.certificate(), authority.key());
    let tls = format!("sslrootcert={}&sslcert={}&sslkey={}", root.display(), cert.display(), key.display());
    case.connection("src", &format!("{}?sslmode=verify-full&{tls}", url.replace("127.0.0.1", "localhost")));
    case.daemon.restart();
    followed(case.change("d", "update t set v = 2"));
    case.connection(
        "src",
        &format!("{}?socket={}", case.source.url(), case.source.value("select concat(@@datadir, 'socket')")),
    );
    case.daemon.restart();
    followed(case.change("d", "update t set v = 3"));
    case.has_had("0 1 2 3");

    // A commit that is logged before a job is heeded, and shows only a second later, is not lost between the two.
    case.source.exec("create table late (id int primary key)");
    case.job("late", &format!("source: {{table: late}}, {JOB}"));
    case.source.exec(match case.source.is_mariadb() {
        true => {
            "set global rpl_semi_sync_master_wait_point = AFTER_SYNC, global rpl_semi_sync_master_timeout = 1500,
                 global rpl_semi_sync_master_enabled = on"
        }
        false => "set global binlog_group_commit_sync_delay = 1000000",
    });
    let (writer, before) = (case.source.session(), case.source.rows("show binary logs"));
    std::thread::scope(|scope| {
        scope.spawn(|| writer.exec("insert into late values (1)"));
        wait_until("the commit to be logged", || case.source.rows("show binary logs") != before);
        case.load("late").counts("inserted: 1");
    });

    // It follows itself, which makes it a replica and changes nothing.
    server.replicate(&case.source);
    case.refuses(JOB, "does not log what it applies");
}

#[test]
fn what_is_logged_in_another_form_is_decoded_or_read_again() {
    let server = MySqlServer::logging_with(&[
        "--loose-innodb-native-foreign-keys=on",
        "--loose-log-bin-compress-min-len=10",
        "--lower-case-table-names=1",
    ]);
    let case = MySqlCase::on(
        &server,
        "create table grand (id int primary key); create table parent (id int primary key, note int, grand int,
             foreign key (grand) references grand (id) on delete cascade);
         create table t (id int primary key, v int, parent int, doc json,
             foreign key (parent) references parent (id) on delete cascade on update set null);
         insert into grand values (1), (2); insert into parent values (1, 0, 1), (2, 0, 2), (3, 0, 1);
         insert into t values (1, 0, 1, json_object('a', 1, 'b', repeat('x', 500))), (2, 0, 2, null), (3, 0, 3, null)",
    );
    let is_mariadb = case.source.is_mariadb();
    case.start("d", JOB);
    followed(case.change("d", "update parent set note = 1; insert into grand values (3)")).quiet();
    case.change("d", "update parent set id = 4 where id = 3").says("cascaded").counts("updated: 1");
    case.change("d", "delete from grand where id = 2").says("cascaded").counts("deleted: 1");

    let compress = if is_mariadb { "global log_bin_compress" } else { "binlog_transaction_compression" };
    followed(case.change("d", &format!("set {compress} = on; update t set v = 1; update t set v = 2")));
    assert_contains(
        &case.source.rows("show binlog events").join("\n"),
        if is_mariadb { "compressed" } else { "payload" },
    );
    case.daemon.restart();

    let other = case.source.session();
    other.exec("xa start 'a'; update t set v = -1; xa end 'a'; xa prepare 'a'");
    followed(case.idle("d"));
    other.exec("xa rollback 'a'; xa start 'b'; update t set v = 3; xa end 'b'; xa prepare 'b'; xa commit 'b'");
    other.exec("xa start 'c'; update t set v = 4; xa end 'c'; xa commit 'c' one phase");
    other.exec("xa start 'd'; update t set v = 5; xa end 'd'; xa prepare 'd'");
    followed(case.load("d"));
    case.has_had("0 1 2 3 4");
    case.daemon.restart();
    other.exec("xa commit 'd'");
    case.load("d").says("XA transaction");

    let partial = ("binlog_row_value_options", "'PARTIAL_JSON'", "''", "PARTIAL_JSON");
    let settings = [
        ("binlog_row_image", "MINIMAL", "FULL", "binlog_row_image"),
        ("global binlog_row_metadata", "MINIMAL", "FULL", "binlog_row_metadata"),
        ("binlog_format", "STATEMENT", "ROW", "as a statement"),
    ];
    for (name, wrong, right, reason) in settings.into_iter().chain((!is_mariadb).then_some(partial)) {
        let update = "update t set v = v + 1, doc = json_replace(doc, '$.a', v) where id = 1";
        case.change("d", &format!("set {name} = {wrong}; {update}; set {name} = {right}"))
            .says(reason)
            .counts("updated: 1");
        case.is_level();
    }
    case.change("d", "alter table T comment 'long enough to be compressed'").says("everything is read");
    followed(case.change("d", "update T set v = 0 where id = 1")).counts("updated: 1");

    // A change that can neither be logged nor undone is an incident.
    case.source.exec(&format!(
        "create table loose (v longtext) engine = MyISAM; set {compress} = off;
         set global binlog_stmt_cache_size = 4096, global max_binlog_stmt_cache_size = 4096"
    ));
    case.source.session().try_rows("insert into loose select repeat(uuid(), 9000) from t").unwrap_err();
    case.load("d").says("incident");
    case.untouched("d", "mode: full").quiet();
}
