//! The SQL of the application that owns the source table.

use itertools::Itertools;

use super::columns::{Column, Columns};
use super::recipe::{Key, Method, Recipe};
use super::scenario::{Alteration, Change, Dating, FIELDS, Slot, Values};

/// A window is read again for this long. Rows lie well to either side, so that midnight may pass during a job.
pub const UNSETTLED_DAYS: u8 = 7;

pub struct Application<'a> {
    pub name: &'a str,
    pub recipe: &'a Recipe,
    pub columns: &'a Columns,
}

impl Application<'_> {
    pub fn create(&self, rows: &[Values], padding: u32) -> Vec<String> {
        let name = self.name;
        let mut script = vec![format!("create schema {name}"), format!("create sequence {name}.clock")];
        script.push(self.create_table("t", self.columns.in_source(self.recipe)));
        if matches!(self.recipe.method, Method::LogTable(_)) {
            script.push(format!(
                "create table {name}.log (entry serial primary key, id int, site text, code text, team int, \
                 handled boolean default false)"
            ));
        }
        if padding > 0 {
            script.push(format!(
                "insert into {name}.t (id, site, code, team, city, amount, origin, digits, kind, shown, inside, day) \
                 select n, 'north', n, n / 20, 'Oslo', n % 7, 1, '1', 1, true, true, current_date - 20 \
                 from generate_series(100, 99 + {padding}) as n"
            ));
        }
        script.extend((0..).zip(rows).map(|(slot, values)| self.insert(slot, values)));
        script.extend(self.mend_keys());
        script
    }

    fn create_table(&self, table: &str, columns: Vec<Column>) -> String {
        let (name, recipe) = (self.name, self.recipe);
        let tick = format!("nextval('{name}.clock')");
        let hours = |count: &str| format!(" not null default timestamptz '2010-01-01' + {count} * interval '1 hour'");
        let define = |column: Column| {
            let rest = match column {
                "id" | "site" => " not null".to_owned(),
                // Events arrive in no order, but never two for one instant.
                "at" if recipe.is_events() => hours(&format!("{tick} * 37813 % 100003")),
                "at" => hours(&tick),
                // Stamps lie in the past, where `lookback` does not have every row read again.
                "stamp" if recipe.method == Method::TimeWatermark => hours(&tick),
                "stamp" => format!(" not null default {tick}"),
                _ if column == self.columns.secret => " default 'hush'".to_owned(),
                _ => String::new(),
            };
            format!("{column} {}{rest}", self.columns.type_of(recipe, column))
        };
        let key =
            (!recipe.source.lacks_primary_key).then(|| format!("primary key ({})", recipe.primary_key().join(", ")));
        let columns = columns.into_iter().map(define).chain(key).join(", ");
        [format!("create table {name}.{table} ({columns})")].into_iter().chain(self.identify(table)).join("; ")
    }

    /// What a DBA does for a job that asks for it.
    pub fn identify(&self, table: &str) -> Option<String> {
        let is_needed = self.recipe.method == Method::Replication && self.recipe.needs_whole_rows();
        is_needed.then(|| format!("alter table {}.{table} replica identity full", self.name))
    }

    /// The statement, if any, and the columns that it leaves.
    pub fn alter(&self, alteration: Alteration) -> (Option<String>, Columns) {
        let (name, mut after) = (self.name, self.columns.clone());
        let action = match (alteration, self.columns.spare) {
            (Alteration::Rebuild, _) => return (Some(self.rebuild()), after),
            (Alteration::Add, _) if !after.has_added => {
                after.has_added = true;
                "add added integer default 7".to_owned()
            }
            (Alteration::RenameExcluded, _) if after.secret == "secret" => {
                after.secret = "private";
                "rename secret to private".to_owned()
            }
            (Alteration::Rename, Some("spare")) => {
                after.spare = Some("extra");
                "rename spare to extra".to_owned()
            }
            (Alteration::Drop, Some(spare)) => {
                after.spare = None;
                format!("drop {spare}")
            }
            (Alteration::Widen, Some(spare)) => {
                after.spare_length += 8;
                format!("alter {spare} type varchar({})", after.spare_length)
            }
            (Alteration::Narrow, Some(spare)) => {
                after.spare_length = 4;
                format!("alter {spare} type varchar(4) using left({spare}, 4)")
            }
            _ => return (None, after),
        };
        (Some(format!("alter table {name}.t {action}")), after)
    }

    /// The new table has its columns in another order, so that their numbers mean nothing.
    fn rebuild(&self) -> String {
        let (name, mut columns) = (self.name, self.columns.in_source(self.recipe));
        columns.reverse();
        let (listed, create) = (columns.join(", "), self.create_table("rebuilt", columns));
        format!(
            "{create}; insert into {name}.rebuilt select {listed} from {name}.t; drop table {name}.t; \
             alter table {name}.rebuilt rename to t"
        )
    }

    pub fn change(&self, change: &Change) -> Vec<String> {
        let name = self.name;
        match *change {
            Change::Set { slot, field, value, dating } => {
                let dated = match dating {
                    Dating::Later if !self.recipe.is_events() => ", at = default",
                    Dating::Earlier if !self.recipe.is_events() => ", at = at - interval '30 days'",
                    _ => "",
                };
                let set =
                    |column| self.update(&format!("{column} = {}{dated}", self.literal(field, value)), &self.is(slot));
                self.column_of(field).map(set).into_iter().collect()
            }
            Change::Insert(slot, ref values) => vec![self.insert(slot, values)],
            Change::Delete(slot) => vec![self.logged(format!("delete from {name}.t where {}", self.is(slot)), "false")],
            Change::Move(from, to) => {
                let (key, values) = self.primary_key(to);
                vec![self.update(
                    &format!("({key}) = row({values})"),
                    &format!("{} and {}", self.is(from), self.is_free(to)),
                )]
            }
            Change::Touch(slot) => vec![self.update("city = city", &self.is(slot))],
            Change::ThereAndBack(slot) => {
                ["amount = amount + 9", "amount = amount - 9"].map(|set| self.update(set, &self.is(slot))).to_vec()
            }
            Change::Person(person, amount) => {
                let (places, slot) = (person.places(self.recipe), person.slot());
                let (columns, at) =
                    ("id, site, code, team, day", if self.recipe.is_events() { "" } else { ", at = default" });
                let values = columns.split(", ").map(|column| places[column].to_string().replace('"', "'")).join(", ");
                let insert = format!(
                    "insert into {name}.t ({columns}, kind, shown, inside) select {values}, 1, true, true where {}",
                    self.is_free(slot)
                );
                let email = format!("'{}' || nextval('{name}.clock')", person.marker(name));
                let set = format!("email = {email}, amount = {}{at}", self.literal("amount", amount));
                vec![self.logged(insert, "false"), self.update(&set, &self.is(slot))]
            }
            Change::Sweep => vec![self.update("amount = amount + 1", "id % 3 = 0")],
            Change::TouchDropped => vec![self.update("city = city", "(shown and inside) is not true or gone")],
        }
    }

    /// Two transactions, the first of which leaves what `derive` cannot cast.
    pub fn glitch(&self, slot: Slot) -> [String; 2] {
        ["digits = 'oops'", "digits = '5'"].map(|set| self.update(set, &self.is(slot)))
    }

    /// Fills NULL keys, and of the rows that share a key hides all but the newest from the job.
    pub fn mend_keys(&self) -> Vec<String> {
        let (name, recipe) = (self.name, self.recipe);
        let mut script = Vec::new();
        match recipe.key {
            Key::Code | Key::Lowered => script.push(self.update("code = 'k1'", "code is null")),
            Key::Group => script.push(self.update("team = 1", "team is null")),
            _ => {}
        }
        if recipe.has_rival_rows() {
            let (hide, counts) = match (recipe.source.soft_deletes, recipe.steps.filter) {
                (_, true) => ("shown = false", "shown"),
                (true, _) => ("gone = true", "gone is not true"),
                _ => ("inside = false", "inside"),
            };
            let rivals = format!(
                "select id, site, rank() over (partition by ltrim(lower(code), '0') order by at desc, id) \
                 from {name}.t where {counts}"
            );
            script.push(
                self.update(hide, &format!("(id, site) in (select id, site from ({rivals}) as r where rank > 1)")),
            );
        }
        script
    }

    fn insert(&self, slot: Slot, values: &Values) -> String {
        let written = FIELDS.iter().zip(values);
        let (columns, literals): (Vec<_>, Vec<_>) =
            written.filter_map(|(field, value)| Some((self.column_of(field)?, self.literal(field, *value)))).unzip();
        let (name, (key, key_values)) = (self.name, self.primary_key(slot));
        let (columns, literals, is_free) = (columns.join(", "), literals.join(", "), self.is_free(slot));
        self.logged(
            format!("insert into {name}.t ({key}, {columns}) select {key_values}, {literals} where {is_free}"),
            "false",
        )
    }

    fn update(&self, set: &str, condition: &str) -> String {
        let stamp = if self.recipe.has_watermark() { ", stamp = default" } else { "" };
        self.logged(format!("update {}.t set {set}{stamp} where {condition}", self.name), condition)
    }

    /// Under `log_table`, also logs the keys of the rows written, and the old ones of those that `updated` picks.
    fn logged(&self, statement: String, updated: &str) -> String {
        let (name, keys) = (self.name, "id, site, code, team");
        match self.recipe.method {
            Method::LogTable(_) => format!(
                "with written as ({statement} returning {keys}) insert into {name}.log ({keys}) \
                 table written union select {keys} from {name}.t where {updated}"
            ),
            _ => statement,
        }
    }

    /// Its columns, and their values in a slot.
    fn primary_key(&self, slot: Slot) -> (&'static str, String) {
        match self.recipe.key {
            Key::Composite => ("id, site", format!("{}, {}", slot / 2 + 1, self.literal("site", slot))),
            _ => ("id", (slot + 1).to_string()),
        }
    }

    fn is(&self, slot: Slot) -> String {
        let (key, values) = self.primary_key(slot);
        format!("({key}) = ({values})")
    }

    fn is_free(&self, slot: Slot) -> String {
        format!("not exists (select from {}.t where {})", self.name, self.is(slot))
    }

    fn column_of(&self, field: Column) -> Option<Column> {
        match field {
            "spare" => self.columns.spare,
            "site" if self.recipe.key == Key::Composite => None,
            _ => Some(field),
        }
    }

    /// Each field has few values, so that rows share them and changes come back.
    fn literal(&self, field: Column, choice: u8) -> &'static str {
        let values: &[&str] = match field {
            "city" => &["'Oslo'", "'Bern'", "'Lima'", "''", "null"],
            "amount" => &["1", "2", "3", "5", "8", "0", "-4", "null"],
            "email" => &["'a@example.com'", "'b@example.com'", "'c@example.com'", "null"],
            "origin" => &["1", "2", "3"],
            "digits" => &["'1'", "'2'", "'02'", "null"],
            "kind" => &["1", "1", "2", "2", "3", "null"],
            "shown" | "inside" => &["true", "true", "true", "true", "false", "false", "null"],
            "gone" => &["false", "false", "false", "null", "true", "true"],
            "code" if self.recipe.key == Key::Cast => &["'1'", "'01'", "'2'", "'02'", "'3'", "'4'", "'n/a'", "null"],
            "code" => &["'k1'", "'K1'", "'k2'", "'k2'", "'K2'", "'k3'", "'k3'", "'k4'", "null"],
            "team" => &["1", "1", "1", "2", "2", "2", "3", "3", "null"],
            "site" => &["'north'", "'south'"],
            "day" if choice.is_multiple_of(13) => &["current_date - 20"],
            "day" => &["current_date - 1", "current_date - 2", "current_date - 4"],
            _ if self.columns.spare_length < 12 => &["'x'", "'y'", "null"],
            _ => &["'x'", "'twelve chars'", "null"],
        };
        values[usize::from(choice) % values.len()]
    }
}

/// The table that jobs join. The source has a copy, for the plain statement.
pub fn create_kinds(name: &str) -> String {
    format!("create table {name}.kinds as select * from (values (1, 'one'), (2, 'two')) as kinds (kind, label)")
}

pub fn change_kinds(name: &str, kind: u8) -> String {
    format!(
        "update {name}.kinds set label = label || '+' where kind < {kind}; \
         with lost as (delete from {name}.kinds where kind = {kind} returning kind) \
         insert into {name}.kinds select {kind}, 'new' where not exists (table lost)"
    )
}
