//! A replay's short cuts, against a warehouse that takes none.

use rand::RngExt;

use super::{HISTORY, JOB, TABLE, case, commit_each};
use crate::engine::case::{Case, seeded};
use crate::support::{Cluster, Rig};

const TARGETS: [(&str, &str); 6] = [
    ("ignoring", "on_delete: ignore"),
    ("closing", "on_delete: close"),
    ("marking", "on_delete: mark, track: [v]"),
    ("mixed", "on_delete: close, overwrite: [w], fixed: [at]"),
    ("dated", "on_delete: mark, effective: at"),
    ("ended", "on_delete: close, open_end: '9999-12-31'"),
];

#[test]
fn they_give_the_history_the_counts_and_the_undo_of_the_long_way() {
    let source = Cluster::shared_logical().database();
    source.exec("create table t (id int primary key, v int, w int, at timestamptz not null default '2020-01-01')");
    source.exec("alter table t replica identity full; insert into t values (0, 0, 0)");
    let [short, long] = ["eager", "none"].map(|which| {
        let rig = Rig::with(|launch| launch.env("SILTLINE_SHORT_CUTS", which));
        rig.connection("src", source.url());
        let case = Case::on(rig, "select");
        for (job, target) in TARGETS {
            case.start(
                job,
                &format!("extract: {{method: replication}}, target: {{strategy: scd2, key: [id], {target}}}"),
            );
        }
        case
    });
    let mut random = seeded();
    for _ in 0..5 {
        for _ in 0..40 {
            let (id, [v, w, day]) = (random.random_range(1..20), [3, 2, 9].map(|end| random.random_range(0..end)));
            let at = format!("timestamptz '2020-01-01' + interval '{day} days'");
            let write = format!(
                "insert into t values ({id}, nullif({v}, 0), {w}, {at})
                 on conflict (id) do update set v = excluded.v, w = excluded.w, at = excluded.at"
            );
            let delete = format!("delete from t where id = {id}");
            source.exec(&match random.random_range(0..8) {
                0 | 1 => delete,
                2 => format!("{delete}; {write}"),
                3 => format!("{write}; {delete}"),
                _ => write,
            });
        }
        for (job, _) in TARGETS {
            let before = short.contents(job);
            short.revert(short.load(job).id());
            assert_eq!(short.contents(job), before, "{job}");
            let [by_short, by_long] = [&short, &long].map(|case| {
                // The first load dates its row by the clock.
                let row = "to_jsonb(version) - 'dw_key' - 'dw_run_id'";
                let rows = format!("select {row} from {job} as version where id > 0 order by id, dw_version");
                (case.load(job)["rows"].clone(), case.warehouse.rows(&rows))
            });
            assert_eq!(by_short, by_long, "{job}");
        }
    }
    let replays = [&short, &long].map(|case| case.statement("closing", "replay_history").contains("moments"));
    assert_eq!(replays, [false, true]);
}

#[test]
fn an_index_that_lets_a_key_have_two_open_versions_proves_nothing() {
    let case = case(TABLE);
    case.start("d", JOB);
    case.warehouse.exec(
        "drop index d_id_dw_valid_to_idx; create unique index on d (id, dw_valid_to);
         insert into d (dw_key, id, v, dw_valid_from, dw_current, dw_version) values (99, 1, 'twin', now(), true, 1)",
    );
    commit_each(&case, "update t set v = 'b'");
    case.fails("d", "duplicate_key").says("several current rows");
    case.warehouse.expect(HISTORY, &["1|a|t", "1|twin|t"]);
}
