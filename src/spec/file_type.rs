//! The types that a file's column may have. siltline reads each of them itself, so it can say where a value is at fault.

use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::sql::ColumnType;

const SECOND_DIGITS: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileType {
    Text,
    Varchar(Option<u32>),
    Char(u32),
    Smallint,
    Integer,
    Bigint,
    /// With its precision and scale.
    Numeric(Option<(u16, u16)>),
    Real,
    Double,
    Boolean,
    Date,
    Time,
    /// With its digits of a second.
    Timestamp(Option<u8>),
    Timestamptz(Option<u8>),
    Uuid,
    Json,
    Jsonb,
    Bytea,
}

impl FileType {
    pub fn column_type(self) -> ColumnType {
        let digits = |digits: Option<u8>| digits.map(|digits| format!("({digits})")).unwrap_or_default();
        ColumnType::new(match self {
            Self::Text => "text".to_owned(),
            Self::Varchar(None) => "character varying".to_owned(),
            Self::Varchar(Some(length)) => format!("character varying({length})"),
            Self::Char(length) => format!("character({length})"),
            Self::Smallint => "smallint".to_owned(),
            Self::Integer => "integer".to_owned(),
            Self::Bigint => "bigint".to_owned(),
            Self::Numeric(None) => "numeric".to_owned(),
            Self::Numeric(Some((precision, scale))) => format!("numeric({precision},{scale})"),
            Self::Real => "real".to_owned(),
            Self::Double => "double precision".to_owned(),
            Self::Boolean => "boolean".to_owned(),
            Self::Date => "date".to_owned(),
            Self::Time => "time without time zone".to_owned(),
            Self::Timestamp(own) => format!("timestamp{} without time zone", digits(own)),
            Self::Timestamptz(own) => format!("timestamp{} with time zone", digits(own)),
            Self::Uuid => "uuid".to_owned(),
            Self::Json => "json".to_owned(),
            Self::Jsonb => "jsonb".to_owned(),
            Self::Bytea => "bytea".to_owned(),
        })
    }

    /// The type of a column that has had this one, once a file gives it `other`. It only ever widens.
    pub fn joined(self, other: Self) -> Self {
        let is_exact = |ty| matches!(ty, Self::Smallint | Self::Integer | Self::Bigint | Self::Numeric(_));
        let (own, theirs) = (self.column_type(), other.column_type());
        match () {
            () if self == other || theirs.widens_to(&own) => self,
            () if own.widens_to(&theirs) => other,
            () if is_exact(self) && theirs.is_number() => Self::Numeric(None),
            () => self,
        }
    }
}

/// From any of PostgreSQL's spellings.
impl FromStr for FileType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{text}` is not a type that files are read as");
        let lower = text.to_lowercase();
        let (family, modifiers) = match lower.split_once('(').zip(lower.rsplit_once(')')) {
            Some(((before, inside), (_, after))) => {
                let numbers = inside.split(')').next().unwrap_or_default().split(',');
                let numbers: Vec<u32> = numbers.map(|it| it.trim().parse()).try_collect().map_err(|_| unknown())?;
                (format!("{before} {after}"), numbers)
            }
            None => (lower, Vec::new()),
        };
        let digits = || match modifiers[..] {
            [] => Ok(None),
            [digits] if digits <= SECOND_DIGITS.into() => Ok(Some(digits as u8)),
            _ => Err(unknown()),
        };
        Ok(match (&*family.split_whitespace().join(" "), &modifiers[..]) {
            ("text", []) => Self::Text,
            ("varchar" | "character varying", [] | [1..=10_485_760]) => Self::Varchar(modifiers.first().copied()),
            ("char" | "character", [] | [1..=10_485_760]) => Self::Char(modifiers.first().copied().unwrap_or(1)),
            ("smallint" | "int2", []) => Self::Smallint,
            ("integer" | "int" | "int4", []) => Self::Integer,
            ("bigint" | "int8", []) => Self::Bigint,
            ("numeric" | "decimal", []) => Self::Numeric(None),
            ("numeric" | "decimal", &[precision @ 1..=1000]) => Self::Numeric(Some((precision as u16, 0))),
            ("numeric" | "decimal", &[precision @ 1..=1000, scale]) if scale <= precision => {
                Self::Numeric(Some((precision as u16, scale as u16)))
            }
            ("real" | "float4", []) => Self::Real,
            ("double precision" | "float8" | "float", []) => Self::Double,
            ("boolean" | "bool", []) => Self::Boolean,
            ("date", []) => Self::Date,
            ("time" | "time without time zone", []) => Self::Time,
            ("timestamp" | "timestamp without time zone", _) => Self::Timestamp(digits()?),
            ("timestamptz" | "timestamp with time zone", _) => Self::Timestamptz(digits()?),
            ("uuid", []) => Self::Uuid,
            ("json", []) => Self::Json,
            ("jsonb", []) => Self::Jsonb,
            ("bytea", []) => Self::Bytea,
            _ => return Err(unknown()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::FileType;

    #[test]
    fn a_type_is_spelt_as_the_catalog_does_and_only_widens() {
        let ty = |text: &str| text.parse::<FileType>().unwrap();
        assert_eq!(ty("DECIMAL (12, 2)").column_type().to_string(), "numeric(12,2)");
        assert_eq!(ty("timestamp(3) with time zone"), ty("timestamptz(3)"));
        assert!(["int[]", "numeric(2,3)", "text; drop", "varchar(0)"].iter().all(|it| it.parse::<FileType>().is_err()));
        assert_eq!(ty("bigint").joined(ty("int")), ty("bigint"));
        assert_eq!(ty("numeric(10,4)").joined(ty("numeric(10,2)")), ty("numeric"));
        assert_eq!(ty("date").joined(ty("text")), ty("date"));
    }
}
