//! Finding the header among a table's first rows, which may have a title and notes above it.

use std::cmp::Reverse;

use itertools::Itertools;

use super::wanted::{Expectation, Found, check_names};
use crate::error::{Error, Result};
use crate::source::files::cell::Sink;
use crate::source::files::opened::malformed;
use crate::spec::folded_name;

/// How many rows that are not blank are looked at.
pub const SAMPLED_ROWS: usize = 100;

pub struct SampledRow {
    pub number: u64,
    /// Folded.
    pub cells: Vec<String>,
}

pub struct Header {
    /// 0 if the file has none.
    pub number: u64,
    /// Folded, and up to the last that is not empty.
    pub names: Vec<String>,
    pub likelihood: Likelihood,
}

/// Each field outranks the next.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likelihood {
    /// How many of the job's columns it has, and how many of earlier files'.
    pub named: (usize, usize),
    /// It has several names, and is as wide as the rows below it.
    spans_rows: bool,
    /// Nearly all rows below it have its number of fields.
    is_regular: bool,
    place: Reverse<u64>,
    width: usize,
}

pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c == '\u{1a}')
}

impl SampledRow {
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The likeliest header among `rows`, none of which is blank.
pub fn find(rows: &[SampledRow], expected: &Expectation) -> Option<Header> {
    let stated = expected.format.header_row.map(u64::from);
    if stated == Some(0) {
        let fits = rows.first().is_none_or(|row| row.cells.len() == expected.in_order.len());
        let likelihood = Likelihood { is_regular: fits, ..Likelihood::default() };
        return Some(Header { number: 0, names: expected.in_order.clone(), likelihood });
    }
    let judge = |(at, row): (usize, &SampledRow)| {
        let (below, count) =
            (&rows[at + 1..], |names: &[String]| row.cells.iter().filter(|cell| names.contains(cell)).unique().count());
        let usual = below.iter().map(SampledRow::width).sorted().nth(below.len() / 2);
        let is_several = row.cells.iter().filter(|cell| !cell.is_empty()).count() > 1;
        let regular = below.iter().filter(|other| other.cells.len() == row.cells.len()).count();
        let spans_rows = is_several && usual.map_or(at == 0, |usual| row.width() >= usual);
        let likelihood = Likelihood {
            named: (count(&expected.named), count(&expected.known)),
            spans_rows,
            is_regular: spans_rows && regular * 2 >= below.len(),
            place: Reverse(row.number),
            width: row.width(),
        };
        (at, likelihood)
    };
    let candidates = rows.iter().enumerate().filter(|(_, row)| stated.is_none_or(|number| number == row.number));
    // One odd row must not make a header of the row after it, so regularity only tells delimiters apart.
    let (at, likelihood) = candidates.map(judge).max_by_key(|(_, it)| (it.named, it.spans_rows, it.place))?;
    Some(Header { number: rows[at].number, names: rows[at].cells[..rows[at].width()].to_vec(), likelihood })
}

pub fn missing(expected: &Expectation) -> Error {
    match expected.format.header_row {
        Some(number) => {
            malformed(format!("it has no header in row {number}")).hint("Check `source.format.header_row`.")
        }
        None => malformed("it is empty, and has not even a header").hint("Send it again, or remove it."),
    }
}

impl Header {
    pub fn columns(&self) -> Result<Vec<Found>> {
        check_names(&self.names)?;
        Ok(self.names.iter().filter(|name| !name.is_empty()).map(|name| (name.clone(), None)).collect())
    }

    /// Files that were joined end to end have their header again.
    pub fn is_repeated<'a>(&self, cell: impl Fn(usize) -> std::borrow::Cow<'a, str>) -> bool {
        let is_name = |(at, name): (usize, &String)| {
            let text = cell(at);
            let folded =
                text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').chars().flat_map(char::to_lowercase);
            folded.eq(name.chars()) || (text.contains('\u{feff}') && folded_name(&text.replace('"', "")) == *name)
        };
        self.number > 0 && self.names.len() > 1 && self.names.iter().enumerate().all(is_name)
    }

    /// For a value in a column that has no name. A first such column is a data frame's index.
    pub fn stray(&self, (unit, number): (&str, u64), at: usize, sink: &mut impl Sink) -> Result<()> {
        if at == 0 {
            sink.warn("its first column has no name, and was passed over");
            return Ok(());
        }
        Err(malformed(format!("{unit} {number} has a value in column {}, which has no name in the header", at + 1))
            .hint("A value may hold the delimiter without quotes. If the header is in another row, set `source.format.header_row`."))
    }
}
