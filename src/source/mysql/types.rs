//! MySQL's column types, and the PostgreSQL types that hold all their values.

use crate::model::shape::Column;
use crate::sql::ColumnType;

const COLLATE: &str = " COLLATE ";

/// A type as the catalog spells it, such as `int(10) unsigned` or `varchar(20) COLLATE latin1_bin`.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub family: &'a str,
    /// The length, or the precision and scale, in their parentheses. Empty for `enum` and `set`.
    pub modifiers: &'a str,
    pub unsigned: bool,
    pub collation: Option<&'a str>,
}

/// A column of the type `spelling`. One that holds no text has no collation, or `binary`.
pub fn column(name: String, spelling: &str, collation: Option<&str>) -> Column {
    let collation = collation.filter(|name| *name != "binary").map(|name| format!("{COLLATE}{name}"));
    let declared = format!("{spelling}{}", collation.unwrap_or_default());
    let column = Column::new(name, Declared::parse(&declared).in_postgres());
    Column { declared, ..column }
}

pub fn charset_of(collation: &str) -> &str {
    collation.split('_').next().unwrap_or(collation)
}

impl<'a> Declared<'a> {
    pub fn of(column: &'a Column) -> Self {
        Self::parse(&column.declared)
    }

    fn parse(text: &'a str) -> Self {
        let (family, rest) = text.split_at(text.find(['(', ' ']).unwrap_or(text.len()));
        let (modifiers, attributes) = rest.split_at(rest.rfind(')').map_or(0, |end| end + 1));
        Self {
            family,
            modifiers: if matches!(family, "enum" | "set") { "" } else { modifiers },
            unsigned: attributes.contains("unsigned"),
            collation: attributes.split_once(COLLATE).map(|(_, collation)| collation),
        }
    }

    pub fn length(self) -> Option<u32> {
        self.modifiers.trim_matches(['(', ')']).parse().ok()
    }

    fn in_postgres(self) -> ColumnType {
        let Self { family, modifiers, unsigned, collation } = self;
        let digits = if modifiers.is_empty() { "(0)" } else { modifiers };
        ColumnType::new(match (family, unsigned) {
            // `tinyint(1)` is what BOOLEAN means, but it holds any tinyint.
            ("tinyint" | "year", _) | ("smallint", false) => "smallint".to_owned(),
            ("smallint" | "mediumint", _) | ("int", false) => "integer".to_owned(),
            ("int", _) | ("bigint", false) => "bigint".to_owned(),
            ("bigint", _) => "numeric(20,0)".to_owned(),
            ("decimal", _) => format!("numeric{modifiers}"),
            ("float", _) => "real".to_owned(),
            ("double", _) => "double precision".to_owned(),
            ("bit", _) if modifiers.is_empty() => "bit varying".to_owned(),
            ("bit", _) => format!("bit{modifiers}"),
            ("date" | "json" | "uuid", _) => family.to_owned(),
            ("inet4" | "inet6", _) => "inet".to_owned(),
            ("datetime", _) => format!("timestamp{digits} without time zone"),
            ("timestamp", _) => format!("timestamp{digits} with time zone"),
            // From -838 to 838 hours.
            ("time", _) => "interval".to_owned(),
            // MySQL strips the padding that `character` would put back.
            ("char" | "varchar", _) if collation.is_some() && self.length() > Some(0) => {
                format!("character varying{modifiers}")
            }
            _ if collation.is_some() => "text".to_owned(),
            _ => "bytea".to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_enums_labels_are_not_taken_for_attributes() {
        let column = column("size".to_owned(), "enum('a) unsigned',' COLLATE b')", Some("latin1_bin"));
        let Declared { family, modifiers, unsigned, collation } = Declared::of(&column);
        assert_eq!((family, modifiers, unsigned, collation), ("enum", "", false, Some("latin1_bin")));
        assert!(column.ty.is("text"));
    }
}
