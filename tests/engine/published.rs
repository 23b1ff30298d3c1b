//! A warehouse that publishes its tables, which forbids updates of one with no replica identity.

use super::case::Case;

const TARGETS: [(&str, &str); 6] = [
    ("replaced", "target: {strategy: replace, undo: true}"),
    ("overwritten", "target: {strategy: scd1, key: [id], on_delete: delete}"),
    ("previous", "target: {strategy: scd3, key: [id]}"),
    ("versioned", "target: {strategy: scd2, key: [id]}"),
    ("split", "target: {strategy: scd1, key: [id], partition: {column: day, every: 1mo}}"),
    ("told", "source: {rows: events}, target: {strategy: scd2, key: [id], effective: day}"),
];

fn source() -> Case {
    Case::new(
        "create table t (id int primary key, port text, day date); insert into t values (1, 'Cork', '2020-01-10')",
    )
}

fn change_and_revert(case: &Case) {
    case.source.exec("update t set port = 'Vigo', day = '2020-03-10'");
    for (name, _) in TARGETS {
        let run = case.load(name);
        case.warehouse.expect(&format!("select count(*) from {name} where port = 'Vigo'"), &["1"]);
        case.revert(run.id());
    }
}

#[test]
fn targets_are_made_under_a_publication() {
    let case = source();
    case.warehouse.exec("create publication everything for all tables");
    for (name, job) in TARGETS {
        case.revert(case.start(name, job).id());
        case.load(name);
    }
    change_and_revert(&case);
}

#[test]
fn a_publication_comes_after_the_targets() {
    let case = source();
    TARGETS.iter().for_each(|(name, job)| drop(case.start(name, job)));
    case.warehouse.exec("create publication loaded for tables in schema public");
    change_and_revert(&case);
}
