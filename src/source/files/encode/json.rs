//! Whether the warehouse would take some text as JSON. No tree is built, which could be many times its size.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::flaw::Flaw;
use crate::source::files::limits::NESTING;

const NUL: &str = "is JSON with a NUL, which the warehouse cannot hold";
const DEEP: &str = "is nested more than 100 deep";

pub fn check(text: &str) -> Result<(), Flaw> {
    let mut parser = serde_json::Deserializer::from_str(text);
    Checked(0).deserialize(&mut parser).and_then(|()| parser.end()).map_err(|cause| {
        let said = cause.to_string();
        Flaw::new([NUL, DEEP].into_iter().find(|own| said.starts_with(own)).unwrap_or("is not valid JSON"))
    })
}

/// A value at this depth.
#[derive(Clone, Copy)]
struct Checked(usize);

impl<'de> DeserializeSeed<'de> for Checked {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.0 > NESTING { Err(Error::custom(DEEP)) } else { parser.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Checked {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if text.contains('\0') { Err(E::custom(NUL)) } else { Ok(()) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Self(self.0 + 1))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, Self(self.0 + 1))?.is_some() {}
        Ok(())
    }
}
