//! A recipe as the job that the API takes. `name` names the job, and its schema in each database.

use serde_json::{Map, Value, json};

use super::columns::{Columns, has_site_in_key, renamed};
use super::recipe::{Check, Dumps, Grouping, Key, Method, Names, Neighbour, OnDelete, Projection, Recipe, Strategy};
use super::source::UNSETTLED_DAYS;
use crate::support::Bookkeeping;

pub fn job(name: &str, recipe: &Recipe) -> Value {
    let on_fail = if recipe.check == Check::Warn { "warn" } else { "reject" };
    let check = json!({"name": "counted", "sql": "amount >= 0", "on_fail": on_fail});
    json!({
        "source": source(name, recipe),
        "extract": extract(name, recipe),
        "transform": transform(name, recipe),
        "checks": Vec::from_iter((recipe.check != Check::None).then_some(check)),
        "target": target(name, recipe),
    })
}

/// The same job, for runs in `mode: full`. It keeps only a watermark, which bears on what is tracked.
pub fn twin(name: &str, recipe: &Recipe) -> Value {
    let mut twin = job(name, recipe);
    if matches!(recipe.method, Method::Files(_)) {
        twin["source"] = source(name, &Recipe { method: Method::Full, ..recipe.clone() });
    }
    if !recipe.has_watermark() {
        twin["extract"] = json!({"method": "full"});
    }
    twin
}

pub fn neighbour(name: &str, recipe: &Recipe) -> Value {
    let mut neighbour = twin(name, recipe);
    neighbour["target"]["slice"]["shard"] = json!("theirs");
    neighbour
}

/// An object of the fields that are wanted.
fn fields<const N: usize>(all: [(&str, bool, Value); N]) -> Value {
    all.into_iter().filter(|(_, wanted, _)| *wanted).map(|(field, _, value)| (field, value)).collect()
}

fn source(name: &str, recipe: &Recipe) -> Value {
    let source = &recipe.source;
    let excluded = if has_site_in_key(recipe) { json!(["secret"]) } else { json!(["secret", "site"]) };
    let (reads_files, columns) = (matches!(recipe.method, Method::Files(_)), Columns::default());
    let types = columns.in_source(recipe).into_iter().map(|column| (column, columns.type_of(recipe, column)));
    fields([
        ("connection", true, json!(if reads_files { "drop" } else { "src" })),
        ("table", !reads_files, json!(format!("{name}.t"))),
        ("files", reads_files, json!(format!("{name}/*"))),
        ("types", reads_files, types.filter(|(column, _)| *column != "spare").collect()),
        ("columns", source.projection == Projection::Columns, json!(Columns::default().read(recipe))),
        ("exclude", source.projection == Projection::Exclude, excluded),
        ("mask", source.masks_email, json!({"email": "hash"})),
        ("where", source.has_where, json!("inside")),
        ("deleted_when", source.soft_deletes, json!("gone")),
        ("rows", recipe.is_events(), json!("events")),
    ])
}

fn extract(name: &str, recipe: &Recipe) -> Value {
    let mut extract = match recipe.method {
        Method::Full => json!({"method": "full"}),
        Method::IntegerWatermark | Method::TimeWatermark => json!({"method": "watermark", "column": "stamp"}),
        Method::Trigger => json!({"method": "trigger"}),
        Method::Replication => json!({"method": "replication"}),
        Method::LogTable(cleanup) => fields([
            ("method", true, json!("log_table")),
            ("table", true, json!(format!("{name}.log"))),
            ("id", true, json!("entry")),
            ("cleanup", true, json!(cleanup)),
            ("mark_column", cleanup == "mark", json!("handled")),
        ]),
        Method::Files(dumps) => {
            let each = if dumps == Dumps::Snapshots { "snapshot" } else { "changes" };
            json!({"method": "files", "each": each, "dated_by": "%FT%T%.6f", "settle": "0s"})
        }
        Method::Window => {
            json!({"method": "window", "column": "day", "every": "1d", "lookback": format!("{UNSETTLED_DAYS}d")})
        }
    };
    if let Some(column) = recipe.regroup() {
        extract["regroup"] = json!([column]);
    }
    extract
}

fn transform(name: &str, recipe: &Recipe) -> Vec<Value> {
    let steps = &recipe.steps;
    let kinds = format!("{name}.kinds");
    let join = json!({"table": kinds, "match": {"kind": "kind"}, "take": {"label": "label"}, "type": steps.join});
    let lookup = json!({
        "job": "teams", "match": {"team": "id"}, "as": "team_key",
        "take": {"name": "team_name"}, "missing": steps.lookup,
    });
    let (grouping, by) = grouping(recipe);
    let all = [
        ("defaults", steps.defaults, json!({"city": "nowhere", "amount": 0})),
        ("filter", steps.filter && !steps.filters_late, json!("shown")),
        ("filter", recipe.key == Key::Cast, json!("code ~ '^[0-9]+$'")),
        ("derive", recipe.key == Key::Cast, json!({"number": "code::int"})),
        ("derive", recipe.key == Key::Lowered, json!({"code": "lower(code)"})),
        ("derive", steps.factor > 0, json!({"scaled": format!("digits::int * {}", steps.factor)})),
        ("join", steps.join.is_some(), join),
        ("sql", steps.per_row_sql, json!({"query": "select *, upper(city) as shout from input", "per_row": true})),
        (grouping, steps.grouping != Grouping::None, by),
        ("filter", steps.filter && steps.filters_late, json!("shown")),
        ("lookup", steps.lookup.is_some(), lookup),
        ("rename", steps.rename, json!({"city": "town"})),
        ("select", steps.select, json!(Columns::default().written(recipe))),
    ];
    all.into_iter().filter(|(_, wanted, _)| *wanted).map(|(step, _, fields)| json!({step: fields})).collect()
}

fn grouping(recipe: &Recipe) -> (&'static str, Value) {
    let (steps, by) = (&recipe.steps, [recipe.group_column()]);
    match steps.grouping {
        Grouping::None | Grouping::Latest => ("latest", json!({"by": by, "order_by": ["amount", "id"]})),
        Grouping::RunningTotal => {
            ("running_total", json!({"by": by, "order_by": recipe.primary_key(), "value": "origin", "as": "total"}))
        }
        Grouping::Aggregate => {
            let measures = fields([
                ("city", true, json!("max(city)")),
                ("amount", true, json!("sum(amount)::int")),
                ("email", true, json!("min(email)")),
                ("origin", true, json!("count(*)::int")),
                ("at", true, json!("max(at)")),
                ("scaled", steps.factor > 0, json!("max(scaled)")),
                ("label", steps.join.is_some(), json!("max(label)")),
                ("shout", steps.per_row_sql, json!("min(shout)")),
            ]);
            ("aggregate", json!({"by": by, "measures": measures}))
        }
    }
}

pub fn target(name: &str, recipe: &Recipe) -> Value {
    let (options, key) = (&recipe.target, recipe.key_columns());
    let strategy = match recipe.strategy {
        Strategy::Scd1 => "scd1",
        Strategy::Scd2 | Strategy::Events => "scd2",
        Strategy::Scd3 => "scd3",
        Strategy::Append => "append",
        Strategy::Replace | Strategy::KeylessReplace => "replace",
    };
    let on_delete = match options.on_delete {
        OnDelete::End if recipe.has_versions() => "close",
        OnDelete::End => "delete",
        OnDelete::Mark => "mark",
        OnDelete::Ignore => "ignore",
    };
    let track: Vec<_> = options.track.iter().map(|column| renamed(recipe, column)).collect();
    let mut target = fields([
        ("table", true, json!(format!("{name}.d"))),
        ("strategy", true, json!(strategy)),
        ("key", !key.is_empty(), json!(key)),
        ("slice", options.neighbour != Neighbour::Never, json!({"shard": "ours"})),
        ("on_delete", recipe.is_dimension(), json!(on_delete)),
        ("track", !track.is_empty(), json!(track)),
        ("overwrite", !options.overwrite.is_empty(), json!(options.overwrite)),
        ("fixed", options.fixed, json!(["origin"])),
        ("effective", options.effective, json!("at")),
        ("history", !options.history.is_empty(), json!(options.history)),
        ("open_end", options.open_end.is_some(), json!(options.open_end)),
        ("key_step", options.key_step, json!(1000)),
        ("unknown_member", options.unknown_member, json!({"email": "unknown"})),
        ("partition", options.partition, json!({"column": "day", "every": "1w"})),
        ("undo", recipe.replaces(), json!(true)),
        // Histories often empty a small table.
        ("max_delete_ratio", true, json!(1)),
    ]);
    if options.names != Names::Default {
        target["names"] = names(&target, options.names).into();
    }
    target
}

fn names(target: &Value, names: Names) -> Map<String, Value> {
    let roles = ["key", "run_id", "valid_from", "valid_to", "current", "version", "deleted"];
    let name = |role| (names == Names::Own || !["key", "run_id"].contains(&role)).then(|| format!("own_{role}"));
    let present = roles.into_iter().filter(|role| Bookkeeping(target).column(role).is_some());
    present.map(|role| (role.to_owned(), json!(name(role)))).collect()
}
