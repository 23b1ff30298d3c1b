//! Text in a character set whose conversion to UTF-8 may lose something, which the server does without a word.

use itertools::Itertools;

/// Why PostgreSQL cannot hold a value.
pub type Flaw = &'static str;

/// Starts a value that does not convert back to its own bytes. No UTF-8 holds it.
const DOUBTED: u8 = 0xFF;

/// MySQL's `latin1` defines all 256 bytes.
pub fn is_lossless(charset: &str) -> bool {
    charset.starts_with("utf") || matches!(charset, "ucs2" | "latin1")
}

/// `expression` as the bytes of its UTF-8. If those do not convert back, its own bytes go first, for [`Doubted`].
/// `CAST` and `concat` give up at `max_allowed_packet`, so a sound value meets neither.
pub fn checked(expression: &str, charset: &str) -> String {
    let (bytes, converted) =
        (|text: &str| format!("CONVERT({text} USING binary)"), format!("CONVERT({expression} USING utf8mb4)"));
    let is_sound = format!("{} <=> {}", bytes(&format!("CONVERT({converted} USING {charset})")), bytes(expression));
    let (stored, converted) = (bytes(&format!("hex({expression})")), bytes(&converted));
    format!(
        "if({is_sound}, {converted}, concat(x'{DOUBTED:X}', {stored}, _binary ' ', ifnull({converted}, _binary '')))"
    )
}

/// A value that [`checked`] has marked. It may be sound: some character sets have two codes for one character.
pub struct Doubted<'a> {
    pub stored: Vec<u8>,
    converted: &'a [u8],
}

impl<'a> Doubted<'a> {
    pub fn parse(value: &'a [u8]) -> Option<Self> {
        let (stored, converted) = value.strip_prefix(&[DOUBTED])?.splitn(2, |byte| *byte == b' ').collect_tuple()?;
        Some(Self { stored: hex::decode(stored).ok()?, converted })
    }

    /// Its UTF-8, unless the server has put a stand-in for something.
    pub fn text(&self) -> Result<&'a [u8], Flaw> {
        let question_marks = |text: &[u8]| text.iter().filter(|byte| **byte == b'?').count();
        let is_whole = !self.converted.is_empty()
            && question_marks(self.converted) == question_marks(&self.stored)
            && !String::from_utf8_lossy(self.converted).contains(char::REPLACEMENT_CHARACTER);
        if is_whole { Ok(self.converted) } else { Err("a byte that its character set does not define") }
    }
}
