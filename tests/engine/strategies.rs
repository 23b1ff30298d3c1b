//! Random inserts, updates and deletes against each strategy, compared with a model.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rand::RngExt;
use rand::rngs::StdRng;

use super::case::{Case, seeded};
use super::model::{Counts, Model, Row};

const VARIANTS: &[(&str, &str)] = &[
    ("scd1", "ignore"),
    ("scd1", "mark"),
    ("scd1", "delete"),
    ("scd2", "ignore"),
    ("scd2", "close"),
    ("scd2", "mark"),
    ("scd3", "ignore"),
    ("scd3", "mark"),
    ("scd3", "delete"),
    ("append", "ignore"),
];
const COLUMNS: &str = "id, port, flag, radio, yard, remark";

#[test]
pub fn full_reads_match_the_model() {
    play("full");
}

#[test]
pub fn captured_changes_match_the_model() {
    play("trigger");
}

fn play(method: &str) {
    let case = Case::new("create table t (id int primary key, port int, flag int, radio int, yard int, remark int)");
    let mut jobs = VARIANTS.iter().map(|variant| Job::define(&case, *variant, method)).collect_vec();
    case.job("swapped", "target: {strategy: replace}");
    let (mut random, mut source) = (seeded(), BTreeMap::new());
    for round in 0..10 {
        // One transaction, so that capture and a full read see the same states.
        case.source.exec(&(0..16).map(|_| change(&mut source, &mut random)).join(";"));
        for job in &mut jobs {
            job.load_and_compare(&case, &source, round);
        }
        case.load("swapped");
        case.same(&format!("select {COLUMNS} from swapped"), "table t");
    }
    for job in &jobs {
        case.idle(&job.name);
    }
}

/// Changes `source`, and gives the SQL that does the same.
fn change(source: &mut BTreeMap<u32, Row>, random: &mut StdRng) -> String {
    let id = random.random_range(0..20);
    let action = random.random_range(0..7);
    let mut value = || random.random_range(0..3u8).checked_sub(1);
    let Some(row) = source.get_mut(&id) else {
        let row = Row { tracked: [value(), value()], overwritten: value(), fixed: value(), carried: value() };
        source.insert(id, row);
        return format!("insert into t values ({id}, {})", row.values().map(|value| text(value, "null")).join(", "));
    };
    let (column, slot) = match action {
        0 => ("port", &mut row.tracked[0]),
        1 => ("flag", &mut row.tracked[1]),
        2 => ("radio", &mut row.overwritten),
        3 => ("yard", &mut row.fixed),
        4 => ("remark", &mut row.carried),
        _ => {
            source.remove(&id);
            return format!("delete from t where id = {id}");
        }
    };
    *slot = value();
    format!("update t set {column} = {} where id = {id}", text(*slot, "null"))
}

fn text(value: Option<u8>, null: &str) -> String {
    value.map_or(null.to_owned(), |value| value.to_string())
}

struct Job {
    name: String,
    model: Model,
    /// The surrogate key of each version after the last load.
    surrogates: HashMap<String, String>,
    issued: Vec<String>,
}

impl Job {
    fn define(case: &Case, (strategy, on_delete): (&'static str, &'static str), method: &str) -> Self {
        let name = format!("{strategy}_{on_delete}");
        let roles = if strategy == "append" { "" } else { "track: [port, flag], overwrite: [radio], fixed: [yard]," };
        let target = format!("strategy: {strategy}, key: [id], on_delete: {on_delete}, {roles}");
        case.job(&name, &format!("extract: {{method: {method}}}, target: {{{target}}}"));
        let model = Model { strategy, on_delete, keys: BTreeMap::new() };
        Self { name, model, surrogates: HashMap::new(), issued: Vec::new() }
    }

    fn load_and_compare(&mut self, case: &Case, source: &BTreeMap<u32, Row>, round: u32) {
        let wanted = self.model.load(source);
        let run = case.load(&self.name);
        let Self { name, model, .. } = &*self;
        let column = |name, present: bool, otherwise| if present { name } else { otherwise };
        let version = column("dw_version", model.strategy == "scd2", "0");
        let loaded = case.warehouse.rows(&format!(
            "select {COLUMNS}, {}, {version} as version, {}::int, {}::int from {name} order by id, version",
            column("previous_port, previous_flag", model.strategy == "scd3", "null, null"),
            column("dw_current", model.strategy == "scd2", "true"),
            column("dw_deleted", model.on_delete == "mark", "false"),
        ));
        assert_eq!(loaded, self.modelled_rows(), "{name} in round {round}");
        let [inserted, updated, deleted] = ["inserted", "updated", "deleted"].map(|count| run.count(count));
        assert_eq!(Counts { inserted, updated, deleted }, wanted, "{name} in round {round}");
        if model.strategy != "append" {
            self.check_surrogates(case.warehouse.rows(&format!("select (id, {version}), dw_key from {name}")));
        }
    }

    fn modelled_rows(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, versions) in &self.model.keys {
            for (number, version) in versions.iter().enumerate() {
                let previous = if self.model.strategy == "scd3" { version.previous } else { [None; 2] };
                let values = version.row.values().into_iter().chain(previous).map(|value| text(value, "~")).join("|");
                lines.push(format!(
                    "{id}|{values}|{number}|{}|{}",
                    u8::from(version.current),
                    u8::from(version.deleted)
                ));
            }
        }
        lines
    }

    /// A version keeps its surrogate key, and a new one gets a key that nothing has had.
    fn check_surrogates(&mut self, rows: Vec<String>) {
        let pairs = rows.iter().map(|row| row.split('|').map(str::to_owned).collect_tuple().unwrap());
        let before = std::mem::replace(&mut self.surrogates, pairs.collect());
        for (version, key) in &self.surrogates {
            if let Some(earlier) = before.get(version) {
                assert_eq!(key, earlier, "the key of {version} in {}", self.name);
            } else {
                assert!(!self.issued.contains(key), "{} issued {key} twice", self.name);
                self.issued.push(key.clone());
            }
        }
    }
}
