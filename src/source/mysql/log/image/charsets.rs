//! Text in a column's character set. Beyond Unicode the server is asked what each code means, so that it reads alike
//! from the log and from the table.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use itertools::Itertools;

use crate::error::Result;
use crate::source::mysql::link::{Link, is_true};
use crate::source::mysql::log::cursor::big_endian;
use crate::source::session::field;
use crate::source::syntax::Row;

/// MariaDB lists the collations that several character sets share only in the second.
const COLLATIONS: &str = "
    SELECT id, character_set_name, maxlen
      FROM information_schema.collations JOIN information_schema.character_sets USING (character_set_name)
     WHERE id IS NOT NULL
    /*M!101001 UNION
    SELECT id, character_set_name, maxlen
      FROM information_schema.collation_character_set_applicability
      JOIN information_schema.character_sets USING (character_set_name) */";

/// For each code, its character, and whether that converts back to it.
type Repertoire = HashMap<u32, (char, bool)>;

pub struct Charsets {
    by_collation: HashMap<u64, Charset>,
    repertoires: HashMap<String, Arc<Repertoire>>,
}

pub struct Charset {
    pub name: String,
    /// The most bytes that a character takes.
    pub width: usize,
}

#[derive(Clone)]
pub enum Encoding {
    Binary,
    Utf8,
    Utf16 {
        is_little_endian: bool,
    },
    /// Each character's number, in so many bytes.
    Fixed(usize),
    /// With `is_key`, only the first of two codes for one character is sound.
    Listed {
        repertoire: Arc<Repertoire>,
        is_key: bool,
    },
}

fn built_in(charset: &str) -> Option<Encoding> {
    Some(match charset {
        "binary" => Encoding::Binary,
        "utf8" | "utf8mb3" | "utf8mb4" => Encoding::Utf8,
        "utf16" | "utf16le" => Encoding::Utf16 { is_little_endian: charset == "utf16le" },
        "ucs2" => Encoding::Fixed(2),
        "utf32" => Encoding::Fixed(4),
        _ => return None,
    })
}

impl Charsets {
    pub async fn new(link: &mut Link) -> Result<Self> {
        let entry = |row: &Row| Ok((field(row, 0)?, Charset { name: field(row, 1)?, width: field(row, 2)? }));
        let by_collation = link.run(COLLATIONS).await?.iter().map(entry).collect::<Result<_>>()?;
        Ok(Self { by_collation, repertoires: HashMap::new() })
    }

    /// The collation's character set, if that is still to be learnt. One with codes of four bytes never is.
    pub fn unlearnt(&self, collation: u64) -> Option<&str> {
        let Charset { name, width } = self.by_collation.get(&collation)?;
        (*width < 4 && built_in(name).is_none() && !self.repertoires.contains_key(name)).then_some(name)
    }

    pub fn find(&self, collation: u64, is_key: bool) -> Option<(&Charset, Encoding)> {
        let charset = self.by_collation.get(&collation)?;
        let listed = || Some(Encoding::Listed { repertoire: self.repertoires.get(&charset.name)?.clone(), is_key });
        Some((charset, built_in(&charset.name).or_else(listed)?))
    }

    /// A longer code starts beyond ASCII, and one of three bytes, which only EUC-JP has, with 8F.
    pub async fn learn(&mut self, link: &mut Link, name: String) -> Result<()> {
        let width = self.by_collation.values().find(|charset| charset.name == name).map_or(1, |charset| charset.width);
        let codes = [
            "SELECT unhex(n) AS code FROM bytes",
            "SELECT unhex(concat(a.n, b.n)) FROM bytes a, bytes b WHERE a.n >= '80'",
            "SELECT unhex(concat('8F', a.n, b.n)) FROM bytes a, bytes b WHERE a.n >= 'A0' AND b.n >= 'A0'",
        ];
        let digits = (0..16).map(|digit| format!("SELECT '{digit:X}' AS n")).join(" UNION ALL ");
        let text = format!("CONVERT(CONVERT(code USING {name}) USING utf8mb4)");
        let sql = format!(
            "WITH digits AS ({digits}), bytes AS (SELECT concat(a.n, b.n) AS n FROM digits a, digits b)
             SELECT hex(code), {text}, hex(CONVERT({text} USING {name})) = hex(code) FROM ({}) AS codes",
            codes.iter().take(width).join(" UNION ALL ")
        );
        let entry = |row: &Row| {
            let code = u32::from_str_radix(row[0].as_deref()?, 16).ok()?;
            let character = row[1].as_ref()?.chars().exactly_one().ok()?;
            let is_stand_in = character == char::REPLACEMENT_CHARACTER || (character == '?' && code != 0x3F);
            (!is_stand_in).then_some((code, (character, is_true(row, 2))))
        };
        let repertoire = link.run(&sql).await?.iter().filter_map(entry).collect();
        self.repertoires.insert(name, Arc::new(repertoire));
        Ok(())
    }
}

impl Encoding {
    /// `None` if the bytes are no text. Binary ones are written in hexadecimal.
    pub fn write(&self, mut bytes: &[u8], out: &mut String) -> Option<()> {
        match self {
            Self::Binary => out.push_str(&hex::encode(bytes)),
            Self::Utf8 => out.push_str(str::from_utf8(bytes).ok()?),
            Self::Utf16 { is_little_endian } => {
                let unit = if *is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
                for character in char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)) {
                    out.push(character.ok()?);
                }
            }
            Self::Fixed(width) => {
                for code in bytes.chunks(*width) {
                    out.write_char(char::from_u32(big_endian(code) as u32)?).ok()?;
                }
            }
            Self::Listed { repertoire, is_key } => {
                while !bytes.is_empty() {
                    let find = |size| Some((size, repertoire.get(&(big_endian(bytes.get(..size)?) as u32))?));
                    let (size, (character, converts_back)) = (1..=3).find_map(find)?;
                    out.push((*converts_back || !is_key).then_some(*character)?);
                    bytes = &bytes[size..];
                }
            }
        }
        Some(())
    }
}
