//! What the log would say of a table, and whether it may be published.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use serde::Deserialize;
use sqlx::types::Json;

use super::publication;
use crate::error::{Error, Result};
use crate::model::inbox::LoggedColumn;
use crate::model::shape::{Kind, Shape};
use crate::source::log::{Site, Survey};
use crate::source::postgres::link::Link;
use crate::source::postgres::locking::IMPATIENCE;

static FACTS: LazyLock<String> = LazyLock::new(|| {
    include_str!("survey.sql")
        .replace("{sends_all}", publication::SENDS_ALL)
        .replace("{generated_in_identity}", publication::GENERATED_IN_IDENTITY)
});

#[derive(Deserialize)]
struct Facts {
    /// The table, and each partition that holds rows.
    members: Vec<Member>,
    has_primary_key: bool,
    deferrable: Vec<String>,
    columns: Vec<LoggedColumn>,
    computed: BTreeMap<String, Option<String>>,
    money_scale: u32,
    /// Tells this listing in the publication from any other. `None` unless all of its changes are sent.
    entry: Option<String>,
    /// A partition of it, or a table that it is one of, which is published.
    relative: Option<String>,
    may_publish: bool,
}

#[derive(Deserialize)]
struct Member {
    oid: String,
    name: String,
    attached: Option<String>,
    is_logged: bool,
    identity: Option<Vec<String>>,
    /// A column of that which the server insists on sending, and cannot.
    generated: Option<String>,
}

pub async fn survey(link: &mut Link, site: &Site, table: &Shape) -> Result<Survey> {
    let query = sqlx::query_scalar(FACTS.as_str()).bind(table.storage.id.parse::<i64>().ok()).bind(&site.name);
    let Json(facts): Json<Facts> = query.fetch_one(link.conn()).await.map_err(Error::source)?;
    refuse(table, &facts)?;
    let identity = facts.members[0].identity.clone();
    let script = format!("BEGIN;\n{IMPATIENCE};\n{};\nCOMMIT", publication::script(site, table));
    let parts = facts.members.into_iter().filter(|member| member.oid != table.storage.id);
    Ok(Survey {
        relation: table.storage.id.clone(),
        columns: facts.columns,
        deferrable: facts.deferrable,
        computed: facts.computed,
        money_scale: facts.money_scale,
        script: facts.entry.is_none().then_some(script),
        may_publish: facts.may_publish,
        stamp: format!("{} {}", facts.entry.unwrap_or_default(), identity.iter().flatten().join(",")),
        parts: parts.map(|part| (part.oid, part.attached.unwrap_or_default())).collect(),
        identity,
        is_blind: false,
    })
}

fn refuse(table: &Shape, facts: &Facts) -> Result<()> {
    let refusal = |message: String, hint: &str| Err(Error::invalid_job("extract.method", message).hint(hint));
    if let Some(Member { name, .. }) = facts.members.iter().find(|member| !member.is_logged) {
        return refusal(format!("{name} is unlogged or foreign, so the log lacks its changes"), "Use `trigger`.");
    }
    if table.kind == Kind::Partitioned && !facts.has_primary_key {
        let message = format!(
            "{} has no primary key, so a new partition would have no REPLICA IDENTITY, and could not be updated",
            table.title()
        );
        return refusal(message, "Give it a primary key, or use `trigger`.");
    }
    if let Some(Member { name, .. }) = facts.members.iter().find(|member| member.identity == Some(Vec::new())) {
        let message = format!("{name} has no REPLICA IDENTITY, so publishing it would fail the application's updates");
        return refusal(message, &format!("Give it a primary key, or run `ALTER TABLE {name} REPLICA IDENTITY FULL`."));
    }
    if let Some((name, column)) = facts.members.iter().find_map(|it| Some((&it.name, it.generated.as_ref()?))) {
        let message = format!(
            "the REPLICA IDENTITY of {name} has the generated column `{column}`, so publishing it would fail the \
             application's updates"
        );
        return refusal(message, "Give it an identity without generated columns, or use `trigger`.");
    }
    if let Some([one, other]) = facts.members.windows(2).find(|pair| pair[0].identity != pair[1].identity) {
        let message = format!("{} and {} differ in their REPLICA IDENTITY", one.name, other.name);
        return refusal(message, "Give the table and all of its partitions the same one.");
    }
    match &facts.relative {
        Some(other) => refusal(
            format!("{} shares its rows with {other}, which is being replicated", table.title()),
            "Read the whole partitioned table in both jobs, with a `filter` step.",
        ),
        None => Ok(()),
    }
}
