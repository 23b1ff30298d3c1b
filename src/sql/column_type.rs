//! PostgreSQL's column types: how they compare, convert and widen.

use std::fmt;

use serde::{Deserialize, Serialize};

const VARCHAR: &str = "character varying";
const INSTANT: &str = "timestamp with time zone";
const LOCAL_TIME: &str = "timestamp without time zone";

/// Types whose `=` tells any two values apart that a user would. All others are compared as text.
const EXACT: [&str; 23] = [
    "boolean",
    "smallint",
    "integer",
    "bigint",
    "real",
    "double precision",
    "numeric",
    "money",
    "text",
    VARCHAR,
    "character",
    "bytea",
    "date",
    "time without time zone",
    INSTANT,
    LOCAL_TIME,
    "uuid",
    "inet",
    "cidr",
    "macaddr",
    "bit",
    "bit varying",
    "jsonb",
];

/// A type as `format_type` spells it, such as `numeric(12,2)[]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnType(String);

/// What a rising column counts in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Integer,
    Date,
    LocalTime,
    Instant,
}

impl ColumnType {
    /// `spelling` must come from a database's catalog or from siltline itself.
    pub fn new(spelling: impl Into<String>) -> Self {
        Self(spelling.into())
    }

    pub fn instant() -> Self {
        Self::new(INSTANT)
    }

    /// `text`, or `text[]` for an array.
    pub fn as_text(&self) -> Self {
        Self::new(if self.is_array() { "text[]" } else { "text" })
    }

    /// `numeric` in place of `money`.
    pub fn as_amount(&self) -> Self {
        if self.family() == "money" { self.respelled("numeric") } else { self.clone() }
    }

    /// The same modifiers and dimensions on another spelling of the type's name.
    pub fn respelled(&self, family: &str) -> Self {
        Self(format!("{family}{}", &self.0[self.0.find(['(', '[']).unwrap_or(self.0.len())..]))
    }

    /// Itself, unless it is an array.
    pub fn element(&self) -> Self {
        Self::new(self.0.trim_end_matches("[]"))
    }

    pub fn is_array(&self) -> bool {
        self.0.ends_with("[]")
    }

    pub fn is(&self, family: &str) -> bool {
        !self.is_array() && self.family() == family
    }

    pub fn is_number(&self) -> bool {
        ["smallint", "integer", "bigint", "numeric", "real", "double precision"].iter().any(|family| self.is(family))
    }

    pub fn is_text(&self) -> bool {
        ["text", VARCHAR, "character"].iter().any(|family| self.is(family))
    }

    pub fn compares_exactly(&self) -> bool {
        EXACT.contains(&self.family().as_str())
    }

    pub fn axis(&self) -> Option<Axis> {
        match self.family().as_str() {
            _ if self.is_array() => None,
            "smallint" | "integer" | "bigint" => Some(Axis::Integer),
            "numeric" if self.modifiers().get(1) == Some(&0) => Some(Axis::Integer),
            "date" => Some(Axis::Date),
            LOCAL_TIME => Some(Axis::LocalTime),
            INSTANT => Some(Axis::Instant),
            _ => None,
        }
    }

    pub fn is_time(&self) -> bool {
        self.axis().is_some_and(|axis| axis != Axis::Integer)
    }

    /// The length, or the precision and scale.
    pub fn modifiers(&self) -> Vec<i64> {
        let inside = self.0.split_once('(').and_then(|(_, rest)| rest.split_once(')')).map_or("", |(inside, _)| inside);
        inside.split(',').filter_map(|number| number.parse().ok()).collect()
    }

    /// The smallest step between two values of a date or timestamp type.
    pub fn tick(&self) -> String {
        match self.modifiers()[..] {
            _ if self.is("date") => "interval '1 day'".to_owned(),
            [digits @ 0..6] => format!("interval '{} microseconds'", 10_i64.pow(6 - digits as u32)),
            _ => "interval '1 microsecond'".to_owned(),
        }
    }

    /// `expression`, of type `from`, as this type. A length is left for the write to enforce: a cast would cut silently.
    pub fn cast(&self, expression: &str, from: &Self) -> String {
        let unbounded = match self.family().as_str() {
            _ if self == from => return expression.to_owned(),
            VARCHAR => self.unmodified("varchar"),
            "character" => self.unmodified("bpchar"),
            "bit" | "bit varying" => self.unmodified("varbit"),
            _ => self.to_string(),
        };
        // Of the number types, only integer converts to and from boolean.
        let flag = (self.is("boolean") && from.is_number()) || (self.is_number() && from.is("boolean"));
        format!("{expression}{}::{unbounded}", if flag { "::integer" } else { "" })
    }

    /// Whether `wider` is another type that holds each of this one's values unchanged.
    pub fn widens_to(&self, wider: &Self) -> bool {
        if self == wider || self.is_array() != wider.is_array() {
            return false;
        }
        let (ours, theirs) = (self.modifiers(), wider.modifiers());
        match (self.family().as_str(), wider.family().as_str()) {
            ("smallint", "integer" | "bigint") | ("integer", "bigint") | ("real", "double precision") => true,
            (VARCHAR | "character", "text") => true,
            ("text", VARCHAR) => theirs.is_empty(),
            (_, "numeric") => match (self.digits(), wider.digits()) {
                (Some((whole, fraction)), Some(room)) => whole <= room.0 && fraction <= room.1,
                (digits, room) => digits.is_some() && room.is_none(),
            },
            (from, to) if from == to || (from, to) == ("character", VARCHAR) => {
                theirs.is_empty() || (ours.len() == 1 && theirs.len() == 1 && ours[0] <= theirs[0])
            }
            _ => false,
        }
    }

    /// How many digits fit before and after the point.
    fn digits(&self) -> Option<(i64, i64)> {
        match (self.family().as_str(), &self.modifiers()[..]) {
            ("smallint", _) => Some((5, 0)),
            ("integer", _) => Some((10, 0)),
            ("bigint", _) => Some((19, 0)),
            ("numeric", [precision, scale]) => Some((precision - scale, *scale)),
            _ => None,
        }
    }

    fn family(&self) -> String {
        let element = self.0.trim_end_matches("[]");
        match (element.split_once('('), element.rsplit_once(')')) {
            (Some((before, _)), Some((_, after))) => format!("{before}{after}"),
            _ => element.to_owned(),
        }
    }

    fn unmodified(&self, family: &str) -> String {
        format!("{family}{}", if self.is_array() { "[]" } else { "" })
    }
}

/// The short spelling, which is the one that people write.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&match self.family().as_str() {
            INSTANT => self.0.replacen("timestamp", "timestamptz", 1).replace(" with time zone", ""),
            LOCAL_TIME => self.0.replace(" without time zone", ""),
            VARCHAR => self.0.replace(VARCHAR, "varchar"),
            _ => self.0.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ColumnType;

    #[test]
    fn a_widening_loses_no_value() {
        let widens = |(from, to): (&str, &str)| ColumnType::new(from).widens_to(&ColumnType::new(to));
        let safe = [
            ("integer", "bigint"),
            ("integer", "numeric(12,2)"),
            ("numeric(8,2)", "numeric(12,4)"),
            ("character varying(5)[]", "text[]"),
            ("timestamp(0) with time zone", "timestamp with time zone"),
        ];
        assert!(safe.into_iter().all(widens));
        assert!(!safe.into_iter().any(|(from, to)| widens((to, from))));
        assert!(
            ![("numeric(8,2)", "numeric(8,4)"), ("integer", "text"), ("numeric", "numeric(9,0)")]
                .into_iter()
                .any(widens)
        );
    }
}
