//! Identifiers and table names.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// PostgreSQL cuts longer names without a word.
pub const MAX_NAME_BYTES: usize = 63;

/// PostgreSQL's keywords that cannot stand bare everywhere that a name can.
const KEYWORDS: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently constraint create \
    cross current_catalog current_date current_role current_schema current_time current_timestamp current_user dec \
    decimal default deferrable desc distinct do else end except exists extract false fetch float for foreign freeze \
    from full grant greatest group grouping having ilike in initially inner inout int integer intersect interval into \
    is isnull join json json_array json_arrayagg json_exists json_object json_objectagg json_query json_scalar \
    json_serialize json_table json_value lateral leading least left like limit localtime localtimestamp merge_action \
    national natural nchar none normalize not notnull null nullif numeric offset on only or order out outer overlaps \
    overlay placing position precision primary real references returning right row select session_user setof similar \
    smallint some substring symmetric system_user table tablesample then time timestamp to trailing treat trim true \
    union unique user using values varchar variadic verbose when where window with xmlattributes xmlconcat xmlelement \
    xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

static KEYWORD_SET: std::sync::LazyLock<std::collections::HashSet<&str>> =
    std::sync::LazyLock::new(|| KEYWORDS.split_whitespace().collect());

/// A name, quoted only if it needs to be.
pub fn ident(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_')
        && !KEYWORD_SET.contains(name);
    if plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// `stem_suffix`, with a digest in place of whatever part of a long stem does not fit.
pub fn derived_name(stem: &str, suffix: &str) -> String {
    let room = MAX_NAME_BYTES - suffix.len() - 1;
    if stem.len() <= room {
        return format!("{stem}_{suffix}");
    }
    format!("{}_{}_{suffix}", &stem[..stem.floor_char_boundary(room - 9)], hex::encode(&Sha256::digest(stem)[..4]))
}

/// What PostgreSQL keeps of a name.
pub fn cut_name(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

/// The item that a user's name means: an exact match, else the only match ignoring case and what PostgreSQL cuts off.
pub fn find_name<'a, T>(wanted: &str, items: &'a [T], name: impl Fn(&T) -> &str) -> Option<&'a T> {
    let spellings = |name: &str| [name, cut_name(name)].map(str::to_lowercase);
    let [whole, cut] = spellings(wanted);
    let is_meant = |item: &&T| spellings(name(item)).contains(&whole) || name(item).to_lowercase() == cut;
    let exact = items.iter().find(|item| name(item) == wanted);
    exact.or_else(|| items.iter().filter(is_meant).exactly_one().ok())
}

/// `table` or `schema.table`. Double quotes protect a part that holds a dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn new(schema: &str, name: &str) -> Self {
        Self { schema: Some(schema.to_owned()), name: name.to_owned() }
    }

    pub fn sql(&self) -> String {
        self.schema.iter().chain([&self.name]).map(|part| ident(part)).join(".")
    }

    /// Whether two names in job files may well mean one table.
    pub fn resembles(&self, other: &Self) -> bool {
        self.folded() == other.folded()
    }

    /// The same text for all the ways to write one table's name.
    pub fn folded(&self) -> String {
        Self::new(self.schema.as_deref().unwrap_or("public"), &self.name).to_string().to_lowercase()
    }
}

impl TryFrom<String> for TableName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = vec![String::new()];
        let (mut chars, mut in_quotes) = (text.chars().peekable(), false);
        while let Some(c) = chars.next() {
            let part = parts.last_mut().expect("there is always a part");
            match c {
                '"' if in_quotes && chars.next_if_eq(&'"').is_some() => part.push('"'),
                '"' if in_quotes || part.is_empty() => in_quotes = !in_quotes,
                '.' if !in_quotes => parts.push(String::new()),
                _ => part.push(c),
            }
        }
        if in_quotes || parts.len() > 2 || parts.iter().any(|part| part.is_empty() || part.contains('\0')) {
            return Err(format!(
                "`{text}` is not `table` or `schema.table`; put a part that holds a dot in double quotes"
            ));
        }
        Ok(Self { name: parts.pop().expect("there is always a part"), schema: parts.pop() })
    }
}

/// As a job file would write it.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let protected = |part: &String| if part.contains(['.', '"']) { ident(part) } else { part.clone() };
        f.write_str(&self.schema.iter().chain([&self.name]).map(protected).join("."))
    }
}

impl From<TableName> for String {
    fn from(table: TableName) -> Self {
        table.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_names_split_at_an_unprotected_dot() {
        let parsed = |text: &str| TableName::try_from(text.to_owned()).map(|table| table.sql());
        assert_eq!(parsed("Mart.Order Lines").unwrap(), r#""Mart"."Order Lines""#);
        assert_eq!(parsed(r#"dw."a.""b""#).unwrap(), r#"dw."a.""b""#);
        assert_eq!(parsed("user").unwrap(), r#""user""#);
        assert!(["a.b.c", "a.", "", "\"a"].into_iter().all(|text| parsed(text).is_err()));
    }

    #[test]
    fn derived_names_fit_and_stay_apart() {
        let [first, second] = ["a", "b"].map(|end| derived_name(&format!("{}{end}", "é".repeat(31)), "pkey"));
        assert!(first.len() <= MAX_NAME_BYTES && first != second);
    }
}
