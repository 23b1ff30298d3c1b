//! Taking the log's bytes apart. Whatever is cut short gives `None`.

use miniz_oxide::inflate::{decompress_to_vec_with_limit, decompress_to_vec_zlib_with_limit};

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

/// Of up to eight bytes, the most significant first.
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Of one to eight bytes, in two's complement.
pub fn signed(bytes: &[u8]) -> i64 {
    let spare = 64 - 8 * bytes.len().clamp(1, 8);
    (little_endian(bytes) << spare).cast_signed() >> spare
}

/// Bits are counted from the least significant of the first byte.
pub fn is_set(bitmap: &[u8], place: usize) -> bool {
    bitmap.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 == 1)
}

/// What MariaDB has compressed, an event or a value. The first byte has the size of the length, and whether zlib's
/// wrapper is left out.
pub fn inflated(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut cursor = Cursor(bytes);
    let header = cursor.byte().filter(|header| header >> 4 == 8)?;
    let length = big_endian(cursor.take(usize::from(header & 7))?) as usize;
    let inflate = if header & 8 == 0 { decompress_to_vec_zlib_with_limit } else { decompress_to_vec_with_limit };
    inflate(cursor.0, length).ok().filter(|whole| whole.len() == length)
}

impl<'a> Cursor<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn number(&mut self, width: usize) -> Option<u64> {
        self.take(width).map(little_endian)
    }

    /// A length-encoded integer.
    pub fn packed(&mut self) -> Option<u64> {
        match self.byte()? {
            252 => self.number(2),
            253 => self.number(3),
            254 => self.number(8),
            251 | 255 => None,
            small => Some(small.into()),
        }
    }

    /// Bytes after their length, which takes `width` bytes.
    pub fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length as usize)
    }

    pub fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length as usize)
    }
}
