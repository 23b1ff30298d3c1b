//! Row images: from the bytes in which the server stores values to the text that a read of the table would give.

mod charsets;
mod decimal;
mod decoder;
mod field;
mod form;
mod json;
mod temporal;

pub use self::charsets::Charsets;
pub use self::decoder::{Decoder, Scratch, logged};
pub use self::field::{Cell, Field, cut, fields};
pub use self::form::Known;
