//! The publication, which says whose changes the server sends.

use itertools::Itertools;

use crate::error::Result;
use crate::model::shape::Shape;
use crate::source::log::Site;
use crate::source::postgres::link::Link;
use crate::source::postgres::locking::exclusively;
use crate::source::session::field;
use crate::sql::{TableName, literal, render};

const OPTIONS: &str = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true";

/// Without the lock, a write that began before this and committed after it would be sent in part, or not at all.
pub fn script(site: &Site, table: &Shape) -> String {
    let name = table.name.as_ref().map(TableName::sql).unwrap_or_default();
    let body = render!(
        "
        BEGIN
            LOCK TABLE {name} IN SHARE ROW EXCLUSIVE MODE;
            IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = '{publication}') THEN
                CREATE PUBLICATION {publication} WITH ({OPTIONS});
            ELSIF NOT (SELECT {SENDS_ALL} FROM pg_publication WHERE pubname = '{publication}') THEN
                ALTER PUBLICATION {publication} SET ({OPTIONS});
            END IF;
            IF EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication ON pg_publication.oid = prpubid
                        WHERE pubname = '{publication}' AND prrelid = {quoted}::regclass) THEN
                ALTER PUBLICATION {publication} DROP TABLE ONLY {name};
            END IF;
            ALTER PUBLICATION {publication} ADD TABLE ONLY {name};
        END",
        publication = site.name,
        quoted = literal(&name),
        name,
        OPTIONS,
        SENDS_ALL,
    );
    let tag = (0..).map(|number| format!("$publish{}$", "_".repeat(number))).find(|tag| !body.contains(tag));
    format!("DO {0}\n{body}\n{0}", tag.expect("some tag is free"))
}

/// Of a row of `pg_publication`.
pub const SENDS_ALL: &str = "pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot";

/// The name of a generated column in the replica identity of `member`, a row of `pg_class`. Since version 18 that fails
/// the updates of a published table.
pub const GENERATED_IN_IDENTITY: &str = "(
    SELECT min(attname::text) FROM pg_attribute
     WHERE attrelid = member.oid AND attgenerated <> '' AND NOT attisdropped
       AND current_setting('server_version_num')::integer >= 180000
       AND (member.relreplident = 'f' OR EXISTS (
               SELECT FROM pg_index
                WHERE indrelid = member.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])
                  AND CASE member.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)))";

/// What a DBA has published under another owner stays.
pub async fn withdraw(link: &mut Link, site: &Site, relations: &[&str], is_last: bool) -> Result<()> {
    let name = &site.name;
    let sql = format!(
        "SELECT (SELECT string_agg('ONLY ' || prrelid::regclass, ', ') FROM pg_publication_rel
                  WHERE prpubid = pg_publication.oid AND prrelid::text = ANY (ARRAY[{}]::text[]))
           FROM pg_publication WHERE pubname = '{name}' AND pg_has_role(pubowner, 'USAGE')",
        relations.iter().map(|relation| literal(relation)).join(", ")
    );
    let Some(row) = link.run(&sql).await?.pop() else { return Ok(()) };
    match field::<String>(&row, 0) {
        _ if is_last => exclusively(link, format!("DROP PUBLICATION IF EXISTS {name}")).await,
        Ok(tables) => exclusively(link, format!("ALTER PUBLICATION {name} DROP TABLE {tables}")).await,
        Err(_) => Ok(()),
    }
}

/// A published table cannot be updated once it, or one of its partitions, has no replica identity that can be sent.
pub async fn relieve(link: &mut Link, site: &Site) -> Result<()> {
    let sql = format!(
        "SELECT prrelid FROM pg_publication_rel JOIN pg_publication ON pg_publication.oid = prpubid
          WHERE pubname = '{}' AND EXISTS (
                    SELECT FROM pg_class AS member
                     WHERE oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(prrelid)) || prrelid)
                       AND relkind = 'r' AND ({GENERATED_IN_IDENTITY} IS NOT NULL OR relreplident <> 'f' AND NOT EXISTS (
                               SELECT FROM pg_index
                                WHERE indrelid = member.oid AND indimmediate
                                  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)))",
        site.name
    );
    let tables = link.run(&sql).await?.into_iter().flatten().flatten().collect_vec();
    if tables.is_empty() {
        return Ok(());
    }
    withdraw(link, site, &tables.iter().map(String::as_str).collect_vec(), false).await
}
