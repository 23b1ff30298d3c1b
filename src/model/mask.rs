//! `source.mask`: the key, and the one text of a value that is hashed under it, whichever source holds the value.

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use uuid::Uuid;

use super::shape::{Column, Portability, Shape};
use crate::error::{Error, Result};
use crate::sql::Axis;

/// It has no `Debug`, so that no log can show it.
#[derive(Clone)]
pub struct MaskKey(Hmac<Sha256>);

impl MaskKey {
    /// An empty one is none, as a variable that was meant to be filled in.
    pub fn new(secret: &str) -> Option<Self> {
        Hmac::new_from_slice(secret.as_bytes()).ok().filter(|_| !secret.is_empty()).map(Self)
    }

    pub fn digest(&self, bytes: &[u8]) -> [u8; 32] {
        self.0.clone().chain_update(bytes).finalize().into_bytes().into()
    }

    /// What stands in the warehouse for `text`.
    pub fn hash(&self, text: &[u8]) -> String {
        hex::encode(self.digest(text))
    }

    /// Tells one key from another. No value has a NUL, so it is the hash of none.
    pub fn fingerprint(&self) -> String {
        hex::encode(&self.digest(b"\0fingerprint")[..8])
    }
}

/// Whether `text` has the form of a masked value.
pub fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// How a type's values are written to be hashed: as PostgreSQL casts them to `text`. Stored as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spelling {
    Text,
    /// `character(n)`, whose padding does not count.
    Padded,
    Integer,
    /// `numeric(n,0)`.
    Decimal,
    Uuid,
    Date,
}

impl Spelling {
    /// `None` if sources, or their settings, may write one value in several ways.
    pub fn of(column: &Column) -> Option<Self> {
        let ty = &column.ty;
        Some(match (&column.portability, ty.axis()) {
            _ if ty.is_array() => return None,
            (Portability::Extension(name), _) if name == "citext" => Self::Text,
            (Portability::Local, _) if !column.labels.is_empty() => Self::Text,
            (Portability::Extension(_) | Portability::Local, _) => return None,
            (_, Some(Axis::Integer)) if ty.is("numeric") => Self::Decimal,
            (_, Some(Axis::Integer)) => Self::Integer,
            (_, Some(Axis::Date)) => Self::Date,
            _ if ty.is("character") || ty.is("bpchar") => Self::Padded,
            _ if ty.is_text() => Self::Text,
            _ if ty.is("uuid") => Self::Uuid,
            _ => return None,
        })
    }

    /// Of a value as a database prints it.
    pub fn canonical(self, text: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Text | Self::Date => text.into(),
            Self::Padded => text[..text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)].into(),
            // MySQL's ZEROFILL, which is always unsigned.
            Self::Integer | Self::Decimal => {
                text[text.iter().position(|byte| *byte != b'0').unwrap_or(text.len().saturating_sub(1))..].into()
            }
            // From MariaDB's log it comes without hyphens.
            Self::Uuid => Uuid::try_parse_ascii(text).map_or(text.into(), |uuid| uuid.to_string().into_bytes().into()),
        }
    }
}

/// The masked columns of a job's source.
#[derive(Clone, Default)]
pub struct Masks {
    /// As the source has them.
    columns: Vec<(Column, Spelling)>,
    /// That of the key, if any column is masked.
    pub fingerprint: Option<String>,
}

impl Masks {
    pub fn new(columns: impl IntoIterator<Item = Column>, fingerprint: Option<String>) -> Result<Self> {
        let spelt = |column: Column| match Spelling::of(&column) {
            Some(spelling) => Ok((column, spelling)),
            None => Err(Error::invalid_job(
                "source.mask",
                format!("`{}` is {}, whose values can be written in several ways", column.name, column.ty),
            )
            .hint("Text, integers, `uuid` and `date` can be masked. Cast it in `source.query`, or exclude it.")),
        };
        Ok(Self { columns: columns.into_iter().map(spelt).collect::<Result<_>>()?, fingerprint })
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Spelling)> {
        self.columns.iter().map(|(column, spelling)| (&*column.name, *spelling))
    }

    pub fn spelling(&self, name: &str) -> Option<Spelling> {
        self.iter().find(|(own, _)| *own == name).map(|(_, spelling)| spelling)
    }

    pub fn covers(&self, name: &str) -> bool {
        self.spelling(name).is_some()
    }

    pub fn covers_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.covers(name))
    }

    /// A column of the source as it arrives in the warehouse.
    pub fn masked(&self, column: &Column) -> Column {
        if !self.covers(&column.name) {
            return column.clone();
        }
        let Column { number, not_null, .. } = *column;
        Column { number, not_null, labels: column.labels.clone(), ..Column::new(&column.name, column.ty.as_text()) }
    }

    /// The other way round.
    pub fn unmasked(&self, column: &Column) -> Column {
        self.columns.iter().map(|(own, _)| own).find(|own| own.name == column.name).unwrap_or(column).clone()
    }

    pub fn masked_shape(&self, source: &Shape) -> Shape {
        Shape { columns: source.columns.iter().map(|column| self.masked(column)).collect(), ..source.clone() }
    }

    pub fn unmasked_shape(&self, source: &Shape) -> Shape {
        Shape { columns: source.columns.iter().map(|column| self.unmasked(column)).collect(), ..source.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_that_of_rfc_4231() {
        let hash = MaskKey::new("Jefe").unwrap().hash(b"what do ya want for nothing?");
        assert_eq!(hash, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    }
}
