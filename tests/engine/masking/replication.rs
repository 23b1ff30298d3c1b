//! The inbox lies in the warehouse, so the stream masks.

use super::super::case::Case;
use super::{MASK, SCD2, SECRET, TABLE, assert_hidden, expect, hash, holders, logical_case};

const LOG: &str = "extract: {method: replication}";
const FIRST: &str = "select email from d where id = 1 order by dw_version";

/// Commits each value of row 1, and waits until the inbox has them.
fn write(case: &Case, emails: &[&str]) {
    let images = || case.warehouse.value("select count(*) from siltline.inbox").parse::<usize>().unwrap();
    let wanted = images() + emails.len();
    emails.iter().for_each(|email| case.source.exec(&format!("update t set email = '{email}@secret' where id = 1")));
    crate::support::wait_until("the images", || images() >= wanted);
}

#[test]
fn states_reach_the_inbox_masked_also_under_a_new_name() {
    let case = logical_case(TABLE);
    case.start("d", &format!("{MASK}, {LOG}, {SCD2}"));
    write(&case, &["b", "c"]);
    assert_hidden(&case);
    assert_eq!(case.load("d")["warnings"], serde_json::json!([]));
    expect(&case, FIRST, &["<ann@secret>", "<b@secret>", "<c@secret>"]);
    for sql in
        ["alter table t rename email to mail", "update t set mail = 'd@secret'", "update t set mail = 'e@secret'"]
    {
        case.source.exec(sql);
    }
    case.load("d");
    expect(&case, "select mail from d where id = 3 order by dw_version", &["<bob@secret>", "<d@secret>", "<e@secret>"]);
    assert_hidden(&case);
}

#[test]
fn the_log_gives_the_hashes_that_a_read_does() {
    let case = logical_case(
        "create extension citext; create type mood as enum ('fine');
         create table t (id int primary key, a char(5), b numeric(9,0), c date, d uuid, e citext, f mood, large text, n int);
         alter table t alter large set storage external",
    );
    case.source.exec(&format!("alter database {} set datestyle = 'German'", case.source.name()));
    let masks = ["id", "a", "b", "c", "d", "e", "f", "large"].map(|name| format!("{name}: hash")).join(", ");
    case.start("d", &format!("source: {{mask: {{{masks}}}}}, {LOG}, {SCD2}"));
    case.source.exec("insert into t values (-1, 'a', -20000, '0044-03-15 BC', gen_random_uuid(), 'Ab', 'fine', repeat('@secret', 9000))");
    case.load("d").counts("inserted: 1");
    // The log leaves the large value out.
    case.source.exec("update t set n = 1");
    case.change("d", "update t set n = 2").counts("updated: 1, rejected: 0");
    case.warehouse.expect("select count(*), count(large), count(distinct large) from d", &["3|3|1"]);
    case.untouched("d", "mode: verify").succeeded();
    assert_hidden(&case);
}

#[test]
fn waiting_images_are_masked_with_their_column() {
    let case = logical_case(TABLE);
    case.start("d", &format!("{LOG}, {SCD2}"));
    write(&case, &["b"]);
    let second = case.load("d");
    write(&case, &["c", "d"]);
    case.job("d", &format!("{MASK}, {LOG}, {SCD2}"));
    assert!(!case.untouched("d", "dry_run: true").counts("updated: 1").to_string().contains(SECRET));
    let third = case.load("d");
    let history = ["<ann@secret>", "<b@secret>", "<c@secret>", "<d@secret>"];
    expect(&case, FIRST, &history);
    assert_hidden(&case);
    for run in [third, second] {
        case.revert(run.id()).succeeded();
    }
    case.load("d");
    expect(&case, FIRST, &history);
}

#[test]
fn waiting_images_follow_a_key_that_is_masked() {
    let case = logical_case(TABLE);
    case.start("d", &format!("{LOG}, {SCD2}"));
    write(&case, &["b", "c"]);
    case.job("d", &format!("source: {{mask: {{id: hash, email: hash}}}}, {LOG}, {SCD2}"));
    case.untouched("d", "dry_run: true").counts("inserted: 0, updated: 1, deleted: 0, rejected: 0");
    case.load("d").counts("inserted: 0, updated: 1, deleted: 0, rejected: 0");
    let history = format!("select email from d where id = '{}' order by dw_version", hash("1"));
    expect(&case, &history, &["<ann@secret>", "<b@secret>", "<c@secret>"]);
    assert_hidden(&case);
}

#[test]
fn two_jobs_read_one_table_of_which_one_masks() {
    let case = logical_case(TABLE);
    for job in ["d", "e"] {
        case.start(job, &format!("{LOG}, {SCD2}"));
    }
    write(&case, &["b", "c"]);
    case.start("d", &format!("{MASK}, {LOG}, {SCD2}"));
    write(&case, &["d", "e"]);
    case.load("d");
    case.load("e");
    let clear = ["ann@secret", "b@secret", "c@secret", "d@secret", "e@secret"];
    case.warehouse.expect("select email from e where id = 1 order by dw_version", &clear);
    assert_eq!(case.warehouse.rows(FIRST), clear.map(hash));
    case.start("e", &format!("{MASK}, {LOG}, {SCD2}"));
    assert_hidden(&case);
}

#[test]
fn a_masked_key_is_loaded_from_the_log() {
    for (unique, warning) in [("primary key", ""), ("", "masked column")] {
        let case = logical_case(&format!(
            "create table t (email text {unique}, n int); alter table t replica identity full;
             insert into t values ('ann@secret', 1), ('bob@secret', 1)"
        ));
        case.start("d", &format!("{MASK}, {LOG}, target: {{strategy: scd2, key: [email], on_delete: close}}"));
        case.source.exec("update t set n = 2 where email = 'ann@secret'");
        case.change("d", "update t set email = 'new@secret', n = 3 where email = 'ann@secret'").says(warning);
        let history = ["<ann@secret>|f", "<bob@secret>|t", "<ann@secret>|f", "<new@secret>|t"];
        expect(&case, "select email, dw_current from d order by n, dw_current", &history);
        assert_hidden(&case);
    }
}

#[test]
fn a_stream_without_the_key_goes_on_and_leaves_the_column_out() {
    for key in ["", "another"] {
        let case = logical_case(TABLE);
        case.start("d", &format!("{MASK}, {LOG}, {SCD2}"));
        case.daemon.kill();
        let other = case.another().env("SILTLINE_MASK_KEY", key).start();
        write(&case, &["b"]);
        other.run("d").failed("invalid_job").says("SILTLINE_MASK_KEY");
        case.warehouse.expect("select cardinality(image) from siltline.inbox", &["3"]);
        assert_eq!(holders(&case.warehouse, SECRET), [""; 0]);
        crate::support::assert_contains(&other.logs(), "masked columns are left out");
        drop(other);
        case.daemon.restart();
        case.load("d").says("lacked the mask's key");
        expect(&case, FIRST, &["<ann@secret>", "<b@secret>"]);
    }
}

#[test]
fn a_column_generated_from_a_masked_one_is_refused() {
    let case = logical_case(
        "create table t (id int primary key, email text, low text generated always as (lower(email)) stored)",
    );
    case.refuses(&format!("{MASK}, {LOG}, {SCD2}"), "generated column `low`");
}
