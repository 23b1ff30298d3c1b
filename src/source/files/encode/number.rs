//! Numbers. None is rounded, and none is read whose marks could mean two things.

use std::borrow::Cow;
use std::str::FromStr;

use bytes::BufMut;

use super::flaw::Flaw;
use crate::source::files::cell::Cell;

const STATE_MARK: &str = "Say which mark is the decimal one with `source.format.decimal`.";
const NO_NUMBER: Flaw = Flaw::new("is not a number");
const AMBIGUOUS: Flaw = Flaw::new("has a mark that may be decimal, or may group thousands").hint(STATE_MARK);
const OUT_OF_RANGE: Flaw =
    Flaw::new("is out of its type's range").hint("Give the column a wider type in `source.types`.");
const TOO_FINE: Flaw = Flaw::new("has more decimal places than its type")
    .hint("Give the column more in `source.types`, and round it in a `derive` step if that is wanted.");

/// What `numeric` holds before and after its point.
const WHOLE_DIGITS: i64 = 131_072;
const FRACTION_DIGITS: i64 = 16_383;

/// The cell as a program would write it.
fn plain<'a>(cell: &'a Cell, decimal: Option<char>) -> Result<Cow<'a, str>, Flaw> {
    let (Cell::Bare(text) | Cell::Quoted(text)) = cell else { return Ok(cell.text()) };
    let (text, point) = (text.trim(), decimal.unwrap_or('.'));
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte) || (byte == b'.' && point == '.'))
    {
        return Ok(text.into());
    }
    let text = text.replace('\u{2212}', "-");
    let (whole, fraction) = text.split_once(point).map_or((&*text, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<_> = whole.split([',', '.', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}']).collect();
    let first = groups[0].trim_start_matches(['+', '-']);
    // India's groups have two digits, but for the last.
    let are_thousands = groups.len() == 1
        || ((1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups.last().is_some_and(|last| last.len() == 3)
            && groups[1..].iter().all(|group| (2..=3).contains(&group.len())));
    let has_other_mark = fraction.is_some_and(|fraction| fraction.contains([',', '.']));
    match () {
        () if !are_thousands || has_other_mark => Err(NO_NUMBER.hint(STATE_MARK)),
        () if decimal.is_none() && fraction.is_none() && whole.matches(',').count() == 1 => Err(AMBIGUOUS),
        () => Ok((groups.concat() + &fraction.map(|fraction| format!(".{fraction}")).unwrap_or_default()).into()),
    }
}

/// A number's digits, with no zero at either end, and how many places from their start the point lies.
struct Decimal<'a> {
    is_negative: bool,
    digits: [&'a str; 2],
    point: i64,
    /// As it was written.
    scale: i64,
}

impl<'a> Decimal<'a> {
    fn parse(text: &'a str) -> Result<Self, Flaw> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| NO_NUMBER)?.into()),
            None => (text, 0_i64),
        };
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        {
            return Err(if fraction.contains('.') { NO_NUMBER.hint(STATE_MARK) } else { NO_NUMBER });
        }
        let (high, low) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let leading = if high.is_empty() { low.trim_start_matches('0') } else { low };
        let digits = [if low.is_empty() { high.trim_end_matches('0') } else { high }, leading];
        let point =
            if digits == ["", ""] { 0 } else { high.len() as i64 - (low.len() - leading.len()) as i64 + exponent };
        Ok(Self { is_negative: text.starts_with('-'), digits, point, scale: (fraction.len() as i64 - exponent).max(0) })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits[0].bytes().chain(self.digits[1].bytes()).map(|digit| digit - b'0')
    }

    fn length(&self) -> i64 {
        (self.digits[0].len() + self.digits[1].len()) as i64
    }

    /// In a column with fewer places, 1.000 is as likely to be a thousand as one.
    fn fit(&self, cell: &Cell, decimal: Option<char>, scale: i64) -> Result<(), Flaw> {
        let is_spelt = decimal.is_none() && matches!(cell, Cell::Bare(_) | Cell::Quoted(_));
        match () {
            () if is_spelt && self.scale == 3 && scale < 3 && (1..=3).contains(&self.point) => Err(AMBIGUOUS),
            () if self.length() - self.point > scale => Err(TOO_FINE),
            () => Ok(()),
        }
    }
}

/// As `plain`, without what binary fractions add to a decimal one. PostgreSQL, like a spreadsheet, keeps 15 digits.
fn exact<'a>(cell: &'a Cell, decimal: Option<char>) -> Result<Cow<'a, str>, Flaw> {
    match cell {
        Cell::Double(number) if number.is_finite() && number.fract() != 0.0 => {
            Ok(format!("{number:.14e}").parse::<f64>().unwrap_or(*number).to_string().into())
        }
        _ => plain(cell, decimal),
    }
}

pub fn integer(cell: &Cell, decimal: Option<char>) -> Result<i64, Flaw> {
    if let Cell::Integer(number) = cell {
        return Ok(*number);
    }
    let text = exact(cell, decimal)?;
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    let number = Decimal::parse(&text)?;
    if text.contains(['e', 'E']) && !matches!(cell, Cell::Plain(_)) {
        let hint = "A spreadsheet writes long numbers so, and drops their last digits. Export the column as text.";
        return Err(Flaw::new("is not written as a whole number").hint(hint));
    }
    number
        .fit(cell, decimal, 0)
        .map_err(|flaw| if flaw == TOO_FINE { Flaw::new("is not a whole number") } else { flaw })?;
    let places = usize::try_from(number.point).ok().filter(|places| *places <= 19).ok_or(OUT_OF_RANGE)?;
    let size =
        number.digits().chain(std::iter::repeat(0)).take(places).fold(0, |sum, digit| sum * 10 + i128::from(digit));
    (if number.is_negative { -size } else { size }).try_into().map_err(|_| OUT_OF_RANGE)
}

pub fn float<T: FromStr + Into<f64> + Copy>(cell: &Cell, decimal: Option<char>) -> Result<T, Flaw> {
    let text = plain(cell, decimal)?;
    let number: T = text.parse().map_err(|_| NO_NUMBER)?;
    let is_whole = matches!(cell, Cell::Integer(_) | Cell::Plain(_));
    if is_whole && text.parse::<i64>().is_ok_and(|whole| i128::from(whole) != number.into() as i128) {
        return Err(Flaw::new("has more digits than its type").hint("Make the column `numeric` in `source.types`."));
    }
    let is_lost =
        (number.into().is_infinite() || number.into() == 0.0) && Decimal::parse(&text).is_ok_and(|it| it.length() > 0);
    if is_lost { Err(OUT_OF_RANGE) } else { Ok(number) }
}

/// The count, weight, sign and scale, and then digits of base 10,000.
pub fn numeric(cell: &Cell, decimal: Option<char>, size: Option<(u16, u16)>, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let text = if size.is_some() { exact(cell, decimal) } else { plain(cell, decimal) }?;
    if text.eq_ignore_ascii_case("nan") {
        out.put_u64(0xC000 << 16);
        return Ok(());
    }
    let number = Decimal::parse(&text)?;
    let (whole, scale) = size.map_or((WHOLE_DIGITS, number.scale.min(FRACTION_DIGITS)), |(precision, scale)| {
        (i64::from(precision - scale), scale.into())
    });
    number.fit(cell, decimal, scale)?;
    if number.point > whole {
        return Err(OUT_OF_RANGE);
    }
    let weight = (number.point - 1).div_euclid(4);
    let padding = (weight + 1) * 4 - number.point;
    let count = (padding + number.length() + 3) / 4;
    out.put_u16(count as u16);
    out.put_i16(weight as i16);
    out.put_u16(if number.is_negative { 0x4000 } else { 0 });
    out.put_u16(scale as u16);
    let mut digits = std::iter::repeat_n(0, padding as usize).chain(number.digits());
    for _ in 0..count {
        out.put_u16((0..4).fold(0, |sum, _| sum * 10 + u16::from(digits.next().unwrap_or(0))));
    }
    Ok(())
}
