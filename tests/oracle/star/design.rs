//! The tables and jobs of a star.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::yaml;

/// A source table, and the job that loads it. In order of need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    City,
    Address,
    Customer,
    Product,
    Sale,
    Summary,
}

impl Table {
    pub const ALL: [Self; 6] = [Self::City, Self::Address, Self::Customer, Self::Product, Self::Sale, Self::Summary];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Each choice is the word that a job file has for it.
#[derive(Clone, Debug)]
pub struct Design {
    /// The strategies of the joined tables. With none, the city is joined where it lies, and no job loads it.
    pub city: Option<&'static str>,
    pub address: &'static str,
    pub join: &'static str,
    /// The second join goes by a computed value.
    pub is_computed: bool,
    /// A strategy, or `events`.
    pub customer: &'static str,
    pub customer_method: &'static str,
    pub sale: &'static str,
    pub sale_method: &'static str,
    pub missing: &'static str,
    pub is_dated: bool,
    /// The fact keeps the columns that its lookups go by.
    pub keeps_match: bool,
    /// A step uses what the lookup takes.
    pub derives: bool,
    /// The fact has no run's id in its rows.
    pub is_unstamped: bool,
    pub summary: &'static str,
    pub summary_by: &'static str,
}

pub fn strategy() -> impl Strategy<Value = Design> {
    let one_of = |words: &[&'static str]| select(words.to_vec());
    let (often, seldom) = (|| prop::bool::weighted(0.7), || prop::bool::weighted(0.2));
    let joined = || one_of(&["scd1", "scd2", "replace"]);
    let dimension = (
        prop::option::weighted(0.85, joined()),
        joined(),
        one_of(&["left", "inner"]),
        prop::bool::weighted(0.1),
        one_of(&["scd2", "scd2", "events", "scd1"]),
        one_of(&["trigger", "replication", "watermark"]),
    );
    let fact = (
        one_of(&["append", "append", "scd1", "scd2", "scd3", "replace"]),
        one_of(&["trigger", "replication", "watermark", "window", "full"]),
        one_of(&["unknown", "unknown", "infer", "reject"]),
        (often(), often(), seldom(), seldom()),
    );
    (dimension, fact, one_of(&["scd1", "scd2", "replace"]), one_of(&["customer_key", "product_key", "amount"]))
        .prop_map(
            |(
                (city, address, join, is_computed, customer, customer_method),
                (sale, sale_method, missing, flags),
                summary,
                summary_by,
            )| {
                let (is_dated, keeps_match, derives, is_unstamped) = flags;
                let is_events = customer == "events";
                Design {
                    city,
                    address,
                    join: if is_events { "left" } else { join },
                    is_computed,
                    customer,
                    customer_method: if is_events { "watermark" } else { customer_method },
                    sale,
                    sale_method: if sale == "replace" { "window" } else { sale_method },
                    missing,
                    is_dated: customer != "scd1" && (is_dated || sale != "append"),
                    keeps_match,
                    derives: derives && sale != "append",
                    is_unstamped: is_unstamped && sale != "replace",
                    summary,
                    summary_by,
                }
            },
        )
}

impl Design {
    /// The schema `{star}_in` holds the sources. Some members are missing from the start.
    pub fn sources(&self, star: &str) -> String {
        let customer_key = if self.customer == "events" { "id, at" } else { "id" };
        let columns = "id int, value int, at timestamptz, seq serial";
        format!(
            "create schema {star}; create schema {star}_in; set local search_path = {star}_in;
             create table city ({columns}, primary key (id)); create table address (like city including all);
             create table product (like city including all); create table customer ({columns}, primary key ({customer_key}));
             create table sale (like city including all, product_id int, amount int default 1);
             insert into city select n, n from generate_series(1, 3) as n; insert into product table city;
             insert into address select n, n from generate_series(1, 4) as n;
             insert into customer select n, n + 1, '2024-01-03' from generate_series(1, 4) as n;
             insert into sale (id, value, at, product_id, amount)
             select n, nullif(n % 6, 0), date '2024-01-01' + n * 5 % 12, nullif(n % 5, 0), n % 3 from generate_series(1, 14) as n"
        )
    }

    pub fn has_job(&self, table: Table) -> bool {
        table != Table::City || self.city.is_some()
    }

    /// Whether the job sees, and acts on, a change of this source's rows.
    pub fn follows_writes(&self, table: Table) -> bool {
        table != Table::Sale || (self.sale_method != "window" && self.sale != "append")
    }

    pub fn follows_deletes(&self, table: Table) -> bool {
        match table {
            Table::Customer => self.customer_method != "watermark",
            Table::Sale => matches!(self.sale_method, "trigger" | "replication" | "full") && self.sale != "append",
            _ => true,
        }
    }

    /// An appended row keeps what an undated lookup gave it.
    pub fn takes(&self, table: Table) -> bool {
        self.sale != "append" || (table == Table::Customer && self.is_dated)
    }

    /// That a row of the table's target is one which its source has now.
    pub fn is_live(&self, table: Table) -> &'static str {
        let strategy = match table {
            Table::City => self.city.unwrap_or_default(),
            Table::Address => self.address,
            Table::Customer => self.customer,
            Table::Product => "scd1",
            Table::Sale => self.sale,
            Table::Summary => self.summary,
        };
        if matches!(strategy, "scd2" | "events") { "dw_current" } else { "true" }
    }

    pub fn job(&self, star: &str, table: Table) -> Value {
        let mut job = yaml(&match table {
            Table::City => copy(self.city.unwrap_or_default()),
            Table::Address => copy(self.address),
            Table::Customer => self.dimension(star),
            Table::Product => {
                "target: {strategy: scd1, key: [id], on_delete: delete, unknown_member: {value: -1}}".to_owned()
            }
            Table::Sale => self.fact(star),
            Table::Summary => self.summary(),
        });
        let source =
            if table == Table::Summary { format!("{star}.sale") } else { format!("{star}_in.{}", table.name()) };
        (job["source"]["connection"], job["source"]["table"]) = (json!("warehouse"), json!(source));
        job["target"]["table"] = json!(format!("{star}.{}", table.name()));
        job["target"]["max_delete_ratio"] = json!(1);
        job
    }

    fn dimension(&self, star: &str) -> String {
        let join = |table: Table, on: &str, taken: &str| {
            let (schema, is_live) = (if self.has_job(table) { "" } else { "_in" }, self.is_live(table));
            let table = format!("{star}{schema}.{}", table.name());
            format!(
                "join: {{table: {table}, match: {{{on}: id}}, take: {{value: {taken}}}, type: {}, where: '{is_live}'}}",
                self.join
            )
        };
        let computed = if self.is_computed { "derive: {city_id: city_id + 0}," } else { "" };
        let steps = format!(
            "{}, {computed} {}",
            join(Table::Address, "value", "city_id"),
            join(Table::City, "city_id", "city")
        );
        let (rows, strategy) = if self.customer == "events" { ("events", "scd2") } else { ("state", self.customer) };
        format!(
            "source: {{rows: {rows}}}, extract: {{{}}}, transform: [{steps}], \
             target: {{{}, key: [id], {} unknown_member: {{city: -1}}, inferred_members: true}}",
            method(self.customer_method),
            deleting(strategy, rows == "state"),
            if strategy == "scd2" { "effective: at," } else { "" },
        )
    }

    fn fact(&self, star: &str) -> String {
        let take = |table, taken| if self.takes(table) { format!(", take: {{{taken}}}") } else { String::new() };
        let mut steps = vec![
            format!(
                "lookup: {{job: {star}_customer, match: {{value: id}}, as: customer_key, missing: {}{}{}}}",
                self.missing,
                if self.is_dated { ", at: at" } else { "" },
                take(Table::Customer, "city: city")
            ),
            format!(
                "lookup: {{job: {star}_product, match: {{product_id: id}}, as: product_key{}}}",
                take(Table::Product, "value: price")
            ),
        ];
        steps.extend(self.derives.then(|| "derive: {total: amount * price}".to_owned()));
        let kept = self.fact_columns().join(", ");
        steps.push(format!("select: [{kept}, at{}]", if self.keeps_match { ", value, product_id" } else { "" }));
        let names = if self.is_unstamped { ", names: {run_id: null}" } else { "" };
        let target = deleting(self.sale, self.follows_deletes(Table::Sale));
        format!(
            "extract: {{{}}}, transform: [{}], target: {{{target}, key: [id]{names}}}",
            method(self.sale_method),
            steps.join(", ")
        )
    }

    /// Those that every design of it has a true value for.
    pub fn fact_columns(&self) -> Vec<&'static str> {
        let optional =
            [("city", self.takes(Table::Customer)), ("price", self.takes(Table::Product)), ("total", self.derives)];
        let optional = optional.into_iter().filter_map(|(name, is_there)| is_there.then_some(name));
        ["id", "amount", "customer_key", "product_key"].into_iter().chain(optional).collect()
    }

    fn summary(&self) -> String {
        let by = self.summary_by;
        format!(
            "source: {{where: '{}'}}, extract: {{method: upstream, regroup: [{by}]}}, \
             transform: [aggregate: {{by: [{by}], measures: {{n: count(*), keys: 'sum(customer_key * id + product_key)'}}}}], \
             target: {{{}, key: [{by}]}}",
            self.is_live(Table::Sale),
            deleting(self.summary, true)
        )
    }
}

fn method(name: &str) -> String {
    let settings = match name {
        "watermark" => ", column: seq, reconcile: never",
        "window" => ", column: at, every: 1d",
        _ => "",
    };
    format!("method: {name}{settings}")
}

fn deleting(strategy: &str, deletes: bool) -> String {
    let rest = match strategy {
        "replace" => ", undo: true",
        "scd2" if deletes => ", on_delete: close",
        "scd1" | "scd3" if deletes => ", on_delete: delete",
        _ => "",
    };
    format!("strategy: {strategy}{rest}")
}

fn copy(strategy: &str) -> String {
    format!("target: {{{}, key: [id]}}", deleting(strategy, true))
}
