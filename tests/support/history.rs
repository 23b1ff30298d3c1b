//! What must be true of any `scd2` table, whatever its job calls the bookkeeping columns.

use itertools::Itertools;
use serde_json::Value;

/// The bookkeeping columns that a job's `target` asks for.
pub struct Bookkeeping<'a>(pub &'a Value);

impl Bookkeeping<'_> {
    /// The name of the column for a role of `names`, such as `valid_from`, if the target has one.
    pub fn column(&self, role: &str) -> Option<String> {
        let (target, strategy) = (self.0, self.0["strategy"].as_str()?);
        let keeps = |kind: &str| {
            strategy == "scd2" && target["history"].as_array().is_none_or(|all| all.contains(&kind.into()))
        };
        let present = match role {
            "key" => strategy.starts_with("scd"),
            "valid_from" => keeps("dates") || strategy == "scd3",
            "valid_to" => keeps("dates"),
            "current" => keeps("flag"),
            "version" => keeps("version"),
            "deleted" => target["on_delete"] == "mark",
            _ => true,
        };
        let name = target["names"].get(role).map_or(Some(format!("dw_{role}")), |name| name.as_str().map(Into::into));
        name.filter(|_| present)
    }

    /// A query for the unsound versions in `table`, each with what is wrong with it.
    pub fn unsound_versions(&self, table: &str) -> String {
        let slice = self.0["slice"].as_object().into_iter().flat_map(|slice| slice.keys().cloned());
        let key = slice.chain(self.0["key"].as_array().expect("a key").iter().map(Value::to_string)).join(", ");
        // A column that the table lacks is NULL, which no rule finds fault with.
        let or_null = |role, ty| self.column(role).map_or(format!("null::{ty}"), |name| format!("\"{name}\""));
        let [surrogate, version] = ["key", "version"].map(|role| or_null(role, "bigint"));
        let [from, to] = ["valid_from", "valid_to"].map(|role| or_null(role, "timestamptz"));
        let flag = format!("(lower({}::text) in ('true', '1', 'y'))", or_null("current", "boolean"));
        let open = match (self.column("valid_to"), self.0["open_end"].as_str()) {
            (None, _) => "null::boolean".to_owned(),
            (_, None) => format!("({to} is null)"),
            (_, Some(end)) => format!("({to} is not distinct from '{end}')"),
        };
        let by_day = format!("pg_typeof({from}) = 'date'::regtype");
        format!(
            "select fault, version
               from (select stored::text as version, case
                       when count({surrogate}) over (partition by {surrogate}) > 1 then 'shared surrogate key'
                       when {open} is not null and {from} is null then 'no start'
                       when not {open} and {to} is null then 'NULL for the open end'
                       when {from} > {to} then 'ends before it starts'
                       -- A version that began and ended on one day stays for the facts that hold its surrogate key.
                       when {from} = {to} and not ({by_day} and {surrogate} is not null) then 'empty interval'
                       when {by_day} and {from} > current_date then 'starts in the future'
                       when {flag} <> {open} then 'flag and end disagree'
                       when count(*) filter (where {flag}) over (partition by {key}) > 1 then 'two current versions'
                       when {flag} and {version} < max({version}) over (partition by {key}) then 'current, but not last'
                       when {version} + 1 <> row_number() over versions then 'misnumbered'
                       when coalesce({to}, 'infinity') > lead({from}) over versions then 'overlap'
                     end as fault
                       from {table} as stored where coalesce({surrogate}, 0) >= 0
                     window versions as (partition by {key} order by {from}, {to}, {version})) as judged
              where fault is not null"
        )
    }
}
