//! What the log says of a table, and what it only hints at.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{JOB, MySqlCase, TABLE, followed, shared};

#[test]
fn each_committed_state_is_a_version_whatever_its_size() {
    let case = MySqlCase::on(shared(), &format!("{TABLE}; create table loose (n int) engine = MyISAM"));
    case.start("d", JOB);
    case.source.exec(
        "update t set v = 1;
         begin; update t set v = -1; update t set v = 2; commit;
         begin; update t set v = -2; insert into loose values (1); rollback;
         begin; update t set v = 3; savepoint s; insert into loose values (1); insert into t values (9, 9);
                update t set v = -3; rollback to s; commit;
         flush binary logs; insert into t values (2, 0); update t set id = 3 where id = 2",
    );
    followed(case.load("d"));
    case.has_had("0 1 2 3");
    case.warehouse.expect("select id, dw_current from d where id > 1 order by id", &["2|f", "3|t"]);
    let now = "select unix_timestamp(now(6))";
    let [before, after] = case.source.rows(&format!("{now}; update t set v = 4; {now}")).try_into().unwrap();
    let earliest = if case.source.is_mariadb() { format!("floor({before})") } else { before };
    followed(case.load("d"));
    let dated = format!("extract(epoch from dw_valid_from) between {earliest} and {after}");
    case.warehouse.expect(&format!("select {dated} from d where id = 1 and dw_current"), &["t"]);
    case.source.exec("flush binary logs; create table other (t int); drop table other; analyze table t");
    followed(case.idle("d"));

    // More than a transaction may take in memory, with a row that takes two packets.
    case.source.exec("create table large (id int primary key, a longtext, b longtext)");
    case.start("large", &format!("source: {{table: large}}, {JOB}"));
    let rows = "begin; insert into large values (1, repeat('a', 9000000), concat(repeat('b', 9000000), 'z'));
                savepoint s; insert into loose values (1); insert into large values (2, 'x', 'x'); rollback to s;
                insert into large values (3, 'c', 'd'); commit";
    followed(case.change("large", rows));
    let ends = "select id, length(a), length(b), right(a, 2), left(b, 2), right(b, 2) from large";
    case.same(ends, ends);
}

#[test]
fn the_first_read_hands_over_to_the_log_amid_commits() {
    let case = MySqlCase::on(shared(), TABLE);
    let (writer, is_done) = (case.source.session(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..2000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                writer.exec("update t set v = v + 1; do sleep(0.002)");
            }
        });
        case.start("d", JOB);
        // Its key is computed, so its read must be of one very place in the log.
        case.start("derived", &format!("transform: [{{derive: {{k: id + 1}}}}], {}", JOB.replace("[id]", "[k]")));
        followed(case.load("d"));
        case.load_with("d", "mode: full");
        is_done.store(true, Ordering::Relaxed);
    });
    followed(case.load("d"));
    case.is_level();
    followed(case.load("derived"));
    for job in ["d", "derived"] {
        let steps = format!("select v - lag(v) over (order by dw_version) as step from {job}");
        case.warehouse.expect(&format!("select distinct step from ({steps}) as steps where step is not null"), &["1"]);
    }
}

#[test]
fn a_table_that_is_emptied_altered_or_replaced_is_read_again() {
    let case = MySqlCase::on(shared(), TABLE);
    case.start("d", JOB);
    case.change("d", "update t set v = 1; truncate t; insert into t values (1, 2)").says("everything is read");
    case.has_had("0 1 2");
    case.change("d", "update t set v = 3; alter table t add w int first; update t set v = 4, w = 9");
    case.has_had("0 1 2 3 4");
    followed(case.change("d", "update t set w = 10")).counts("updated: 1");
    for change in [
        "create table u like t; insert into u values (0, 5, 5); rename table t to old, u to t",
        "drop table t; create table t (primary key (id)) select * from old",
        "alter table t partition by range (id) (partition a values less than (5), partition b values less than (9));
         insert into t values (0, 6, 6)",
        "alter table t truncate partition a",
    ] {
        case.change("d", change).says("everything is read");
        case.is_level();
    }
    followed(case.change("d", "update t set v = 7")).counts("updated: 1");

    if case.source.is_mariadb() {
        case.source.exec("create table kept (id int primary key) with system versioning");
        case.refuses(&format!("source: {{table: kept}}, {JOB}"), "system-versioned");
    } else {
        case.source.exec("set sql_generate_invisible_primary_key = on; create table keyless (id int unique, v int)");
        case.start("keyless", &format!("source: {{table: keyless}}, {JOB}"));
        followed(case.change("keyless", "insert into keyless values (4, 5)"));
        case.warehouse.expect("select my_row_id, id, v from keyless", &["1|4|5"]);
        case.source.exec("create table wide (id int primary key, v text character set gb18030)");
        case.refuses(&format!("source: {{table: wide}}, {JOB}"), "gb18030");
    }
}
