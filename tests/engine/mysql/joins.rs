//! Following a joined table back to a MySQL source.

use super::MySqlCase;

#[test]
fn a_mysql_source_is_read_again_by_its_own_columns() {
    let case = MySqlCase::new(
        "create table city (code varchar(3), zone int, name text, primary key (code, zone)); insert into city values ('osl', 1, 'Oslo');
         create table t (id int primary key, code varchar(3), zone int); insert into t values (1, 'osl', 1), (2, 'brn', 1)",
    );
    case.start("city", "source: {table: city}, target: {strategy: scd1, key: [code, zone]}");
    let join = "join: {table: city, match: {code: code, zone: zone}, take: {name: city}}";
    case.start(
        "d",
        &format!("extract: {{method: trigger}}, transform: [{join}], target: {{strategy: scd1, key: [id]}}"),
    );
    case.change("city", "insert into city values ('brn', 1, 'Bern')");
    case.load("d").counts("read: 1, updated: 1");
    case.warehouse.expect("select city from d order by id", &["Oslo", "Bern"]);
}
