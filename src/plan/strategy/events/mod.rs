//! Dated events. Every event is remembered, and a key's versions are worked out afresh from all of its events.

mod timeline;

use itertools::Itertools;

use crate::error::{Code, Error, Result};
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::columns::{differ, equal, filter, names, qualified, quoted};
use crate::plan::target::{Role, Version};
use crate::plan::{Load, Plan, undo};
use crate::spec::Bookkeeping::{Deleted, Inferred, ValidFrom};
use crate::sql::{TableName, derived_name, lines, render, wrapped};

/// The table that remembers the events of `target`.
pub fn memory_name(target: &TableName) -> TableName {
    TableName::new("siltline", &derived_name(&target.to_string(), "events"))
}

/// Events that a job no longer reads would be out of date if it went back to them.
pub fn forget(load: &Load) -> Option<Action> {
    let sql = format!("DROP TABLE IF EXISTS {}", memory_name(&load.table.name).sql());
    (load.run.request.writes() && load.design.memory.is_some())
        .then(|| Action::define("forget_events", "The job no longer reads events.", sql))
}

struct Events<'a> {
    load: &'a Load<'a>,
    /// Has the table's columns, `dw_changed_at` and `dw_gone`, as `news` has.
    remembered: String,
    news: String,
    /// The keys whose versions are worked out.
    touched: String,
}

pub fn load(plan: &mut Plan, load: &Load) -> Result<()> {
    let (table, design, writes) = (load.table, load.design, load.run.request.writes());
    let (memory, news) = (memory_name(&table.name).sql(), load.workspace.name("news"));
    let definitions = || {
        table
            .columns()
            .map(Column::definition)
            .chain([format!("dw_changed_at {}", table.date_type()), "dw_gone boolean".to_owned()])
    };
    let lacking = design
        .memory
        .iter()
        .flat_map(|kept| table.columns().filter(|column| kept.columns.iter().all(|it| it.name != column.name)));
    let lacking = lacking.map(|column| format!("ADD COLUMN {}", column.definition())).collect_vec();
    if writes && design.memory.is_none() {
        let columns = lines(definitions().chain(["dw_read_in bigint".to_owned()]));
        let create = render!("CREATE TABLE {memory} (\n    {columns}\n)", memory, columns);
        let index = format!("CREATE INDEX ON {memory} ({}, dw_changed_at)", names(&table.key));
        plan.compare.push(Action::define("forget_events", "Start afresh.", format!("DROP TABLE IF EXISTS {memory}")));
        plan.compare.push(Action::define("create_memory", "Remembers every event, for later splices.", create));
        plan.compare.extend(load.workspace.place(&memory));
        plan.compare.push(Action::index("index_memory", "Index each key's events.", index));
    } else if writes && !lacking.is_empty() {
        plan.compare.push(Action::define(
            "widen_memory",
            "Remember the new columns too.",
            format!("ALTER TABLE {memory} {}", lacking.join(", ")),
        ));
    }
    let is_usable = writes || (design.memory.is_some() && lacking.is_empty() && design.fit.alterations.is_empty());
    let events = Events {
        load,
        remembered: if is_usable { memory.clone() } else { format!("(SELECT * FROM {news} WHERE false)") },
        touched: if load.run.batch.complete { load.incoming.now.clone() } else { news.clone() },
        news,
    };

    plan.compare.extend(load.workspace.create("news", "Holds the events that were not known.", definitions()));
    plan.compare.push(events.find_news());
    plan.compare.extend(load.workspace.analyze(&events.news));
    plan.compare.extend([events.check_instants(), events.adopt_versions()]);
    let working = [
        ("dw_change", "text".to_owned()),
        ("dw_was_from", table.date_type().to_string()),
        ("dw_ends_at", table.date_type().to_string()),
        ("dw_number", "bigint".to_owned()),
    ];
    plan.compare.extend(load.workspace.create(
        "changes",
        "Holds the versions that differ.",
        definitions().chain(working.map(|(name, ty)| format!("{name} {ty}"))),
    ));
    plan.compare.push(timeline::find_changes(&events));
    plan.compare.extend(load.workspace.analyze(&load.changes()));
    let same_version = format!("{} = changes.dw_was_from", table.book_of(ValidFrom, "target"));
    plan.compare.extend((!writes).then(|| load.sample(same_version.clone())));
    let keys = render!(
        "
        SELECT DISTINCT {key}, dw_change IN ('new', 'returning') AS arrives, dw_change = 'deleted' AS leaves,
               false AS is_missing, dw_change = 'deleted' AS was_live, dw_change <> 'deleted' AS is_read
          FROM {changes}",
        key = wrapped(table.key.iter().enumerate().map(|(at, column)| format!("{} AS key_{at}", column.sql()))),
        changes = load.changes(),
    );
    let read = render!(
        "
        SELECT read.count - ended.count
          FROM (SELECT count(*) FROM (SELECT DISTINCT {key} FROM {incoming}) AS keys) AS read,
               (SELECT count(*) FROM (SELECT DISTINCT {key} FROM {changes} WHERE dw_change = 'deleted') AS keys) AS ended",
        key = names(&table.key),
        incoming = load.incoming.now,
        changes = load.changes(),
    );
    plan.compare.extend(load.tally_of(&keys, &read));
    if !writes {
        return Ok(());
    }

    let columns = events.columns();
    let sql = render!(
        "INSERT INTO {memory}\n       ({columns}, dw_read_in)\nSELECT *, {run_id} FROM {news}",
        memory,
        columns,
        run_id = load.run.id,
        news = events.news
    );
    plan.compare.push(Action::new("remember_events", "Remember them, whether or not they make a version.", sql));
    undo::keep_changed(plan, load, same_version.clone());
    plan.undo.iter_mut().for_each(|recipe| recipe.memory = Some(memory_name(&table.name)));
    let version = Version {
        to: Some("changes.dw_ends_at".to_owned()),
        number: "changes.dw_number".to_owned(),
        deleted: "changes.dw_gone".to_owned(),
        ..Version::first(None, "changes.dw_changed_at".to_owned(), load.run.id)
    };
    let own = table.fields.iter().filter(|field| field.role != Role::Key).map(|field| &field.column);
    let mut stamp = table.stamp(&version);
    stamp.retain(|(name, _)| table.book(crate::spec::Bookkeeping::RunId).is_none_or(|column| column.sql() != *name));
    let clause = load.update_when("true", [load.taken(own), stamp].concat());
    plan.apply.extend(load.merge(
        "splice",
        "Move the versions that exist. Each keeps its surrogate key.",
        Vec::new(),
        same_version,
        vec![clause],
    ));
    let key =
        table.new_key(&format!("row_number() OVER (ORDER BY {}, changes.dw_number)", qualified(&table.key, "changes")));
    let values = [load.taken(table.columns()), table.stamp(&Version { key, ..version })].concat();
    let rest = format!("  FROM {} AS changes\n WHERE changes.dw_was_from IS NULL", load.changes());
    plan.apply.push(Action::new("insert", "Insert the new versions.", table.insert(&values, &rest)));
    Ok(())
}

impl Events<'_> {
    fn columns(&self) -> String {
        wrapped(self.load.table.columns().map(Column::sql).chain(["dw_changed_at".to_owned(), "dw_gone".to_owned()]))
    }

    /// Of several events for one instant, the same one counts whichever came first.
    fn one_per_instant(&self, rows: &str) -> String {
        let table = self.load.table;
        let others = table.fields.iter().filter(|field| field.role != Role::Key);
        let ties = others.map(|field| format!("{}::text COLLATE \"C\"", field.column.sql()));
        let instant = format!("{}, dw_changed_at", names(&table.key));
        render!(
            "SELECT DISTINCT ON ({instant}) *\n  FROM ({rows}) AS variants\n ORDER BY {order}",
            instant,
            rows,
            order = wrapped([instant.clone()].into_iter().chain(ties)),
        )
    }

    /// The remembered events of the keys in `keys`.
    fn remembered_of(&self, keys: &str, condition: Option<&str>) -> String {
        let same = [equal(&self.load.table.key, "wanted", "known")].into_iter().chain(condition.map(str::to_owned));
        render!(
            "SELECT {columns}\n  FROM {remembered} AS known\n WHERE EXISTS (SELECT FROM {keys} AS wanted\n                {filter})",
            columns = self.columns(),
            remembered = self.remembered,
            keys,
            filter = filter(same),
        )
    }

    fn find_news(&self) -> Action {
        let (load, table) = (self.load, self.load.table);
        let (date, gone) =
            (load.date_of("incoming"), if load.incoming.marks.gone { "incoming.dw_gone" } else { "false" });
        let same = [
            equal(&table.key, "known", "incoming"),
            format!("known.dw_changed_at = {date}"),
            format!("known.dw_gone = {gone}"),
            render!("NOT ({differs})", differs = differ(table.columns(), "known", "incoming")),
        ];
        let sql = render!(
            "
            INSERT INTO {news}
            SELECT {columns},
                   {date}, {gone}
              FROM {incoming} AS incoming
             WHERE NOT EXISTS (SELECT FROM {remembered} AS known
                                {same})",
            news = self.news,
            columns = qualified(table.columns(), "incoming"),
            date,
            gone,
            incoming = load.incoming.now,
            remembered = self.remembered,
            same = filter(same),
        );
        Action::new("find_news", "An event that was read before changes nothing.", sql)
    }

    fn check_instants(&self) -> Action {
        let table = self.load.table;
        let known =
            self.one_per_instant(&self.remembered_of(&self.news, Some("wanted.dw_changed_at = known.dw_changed_at")));
        let sql = render!(
            "
            SELECT {shown} || ' at ' || dw_changed_at
              FROM (SELECT * FROM {news}
                     UNION ALL
                    ({known})) AS events
             GROUP BY {key}, dw_changed_at
            HAVING count(DISTINCT CASE WHEN dw_gone THEN 'ended' ELSE ROW({tracked})::text END) > 1
             LIMIT {SHOWN_KEYS}",
            shown = quoted(&table.key_names()),
            news = self.news,
            known,
            key = names(&table.key),
            tracked = names(table.with_role(Role::Tracked)),
            SHOWN_KEYS,
        );
        let error = Error::new(Code::DuplicateKey, "two events for one key and instant differ")
            .hint("Keep one of them with a `latest` step by the key and the date, or date them more finely.");
        Action::new("check_instants", "Stop if two events for one key and instant differ.", sql)
            .with(Effect::Refuse(error))
    }

    fn adopt_versions(&self) -> Action {
        let table = self.load.table;
        let is_unknown = |rows: &str| {
            let same = [equal(&table.key, "known", "target"), "known.dw_changed_at = edge.dw_changed_at".to_owned()];
            render!("NOT EXISTS (SELECT FROM {rows} AS known\n             {same})", rows, same = filter(same))
        };
        let is_touched = render!(
            "EXISTS (SELECT FROM {touched} AS touched\n         {same})",
            touched = self.touched,
            same = filter([equal(&table.key, "touched", "target")])
        );
        let is_real = table.book(Inferred).map(|_| format!("NOT {}", table.flagged(Inferred, "target")));
        let conditions = [
            is_touched,
            "edge.dw_changed_at IS NOT NULL".to_owned(),
            is_unknown(&self.news),
            is_unknown(&self.remembered),
        ];
        let sql = render!(
            "
            INSERT INTO {news}
            SELECT DISTINCT ON ({key}, edge.dw_changed_at) {columns},
                   edge.dw_changed_at, edge.dw_gone
              FROM {table} AS target,
                   LATERAL (VALUES (0, {start}, {deleted}), (1, {end}, true)) AS edge (dw_place, dw_changed_at, dw_gone)
             {filter}
             ORDER BY {key}, edge.dw_changed_at, edge.dw_place",
            news = self.news,
            key = qualified(&table.key, "target"),
            columns = qualified(table.columns(), "target"),
            table = table.sql,
            start = table.book_of(ValidFrom, "target"),
            deleted = table.flagged(Deleted, "target"),
            end = table.end_of("target"),
            filter = filter(conditions.into_iter().chain(is_real)),
        );
        Action::new("adopt_versions", "A version that no known event started or ended counts as that event.", sql)
    }
}
