//! Finding the header among a table's first rows, which may have a title and notes above it.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::wanted::{Expectation, Found, check_names};
use crate::error::{Code, Error, Result};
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
    /// Why another row, or none, may as well be the header.
    pub doubt: Option<&'static str>,
}

/// Of the headers that different delimiters give. Each field outranks the next.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likelihood {
    /// How many of the job's columns it has, and how many of earlier files'.
    pub named: (usize, usize),
    has_several_names: bool,
    /// Most rows below it have its number of fields.
    is_regular: bool,
    place: Reverse<u64>,
}

pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c == '\u{1a}')
}

fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}

impl SampledRow {
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn has_several_values(&self) -> bool {
        self.cells.iter().filter(|cell| !cell.is_empty()).count() > 1
    }

    fn has_figure(&self) -> bool {
        self.cells.iter().any(|cell| is_figure(cell))
    }

    fn named(&self, expected: &Expectation) -> (usize, usize) {
        let count = |names: &[String]| self.cells.iter().filter(|cell| names.contains(cell)).unique().count();
        (count(&expected.named), count(&expected.known))
    }
}

/// The header among `rows`, none of which is blank.
pub fn find(rows: &[SampledRow], expected: &Expectation) -> Option<Header> {
    let (at, doubt) = match expected.format.header_row.map(u64::from) {
        Some(0) => {
            let fits = rows.first().is_none_or(|row| row.cells.len() == expected.in_order.len());
            let likelihood = Likelihood { is_regular: fits, ..Likelihood::default() };
            return Some(Header { number: 0, names: expected.in_order.clone(), likelihood, doubt: None });
        }
        Some(stated) => (rows.iter().position(|row| row.number == stated)?, None),
        None => by_names(rows, expected).map(|at| (at, None)).or_else(|| by_shape(rows))?,
    };
    let (row, below) = (&rows[at], &rows[at + 1..]);
    let regular = below.iter().filter(|other| other.cells.len() == row.cells.len()).count();
    let likelihood = Likelihood {
        named: row.named(expected),
        has_several_names: row.has_several_values(),
        is_regular: regular * 2 >= below.len(),
        place: Reverse(row.number),
    };
    Some(Header { number: row.number, names: row.cells[..row.width()].to_vec(), likelihood, doubt })
}

/// A note above the table, such as `Account,12345`, may have a column's name too.
fn by_names(rows: &[SampledRow], expected: &Expectation) -> Option<usize> {
    let usual = rows.iter().map(SampledRow::width).sorted().nth(rows.len() / 2)?;
    let named = rows.iter().enumerate().filter(|(_, row)| row.named(expected) != (0, 0));
    let rank =
        |(at, row): &(usize, &SampledRow)| (row.named(expected), row.width() >= usual, !row.has_figure(), Reverse(*at));
    named.max_by_key(rank).map(|(at, _)| at)
}

/// The first row with several values, if most have several. Only titles are ever passed over.
fn by_shape(rows: &[SampledRow]) -> Option<(usize, Option<&'static str>)> {
    let first = rows.iter().position(SampledRow::has_several_values);
    let is_table =
        |at: &usize| *at == 0 || rows[*at..].iter().filter(|row| row.cells.len() > 1).count() * 2 > rows.len() - at;
    let Some(at) = first.filter(is_table) else { return rows.first().map(|_| (0, None)) };
    let (row, next) = (&rows[at], rows.get(at + 1));
    let is_set_apart = |title: &SampledRow| title.cells.len() > 1 || title.number + 1 < row.number;
    let doubt = match next {
        Some(next) if is_figure(&row.cells[0]) && is_figure(&next.cells[0]) => Some("it may be a row of values"),
        Some(next) if row.has_figure() && !next.has_figure() && rows[at + 1..].iter().any(SampledRow::has_figure) => {
            Some("it may be a note above the header")
        }
        _ if at == 0 || is_set_apart(&rows[at - 1]) => None,
        Some(next) if !row.has_figure() && next.has_figure() => None,
        _ => Some("the file may have one column, whose values hold the delimiter"),
    };
    Some((at, doubt))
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
    /// What was taken for the names may be a row's values, so they go no further unless the job knows one.
    pub fn columns(&self, expected: &Expectation) -> Result<Vec<Found>> {
        if self.names.iter().any(|name| name.contains('\0')) {
            return Err(malformed("a column's name holds a NUL").hint(
                "If it is UTF-16 without a byte order mark, set `source.format.encoding` to utf-16le or utf-16be.",
            ));
        }
        let is_unknown = self.number > 0 && self.likelihood.named == (0, 0);
        let lacked =
            expected.needed.first().or(expected.known.first().filter(|_| expected.format.header_row.is_none()));
        let (code, fault) = match (lacked.filter(|_| is_unknown), self.doubt) {
            (Some(name), _) if expected.known.is_empty() => {
                (Code::InvalidJob, format!("it has no column `{name}`, or no header"))
            }
            (Some(_), _) => {
                (Code::SourceError, "it has none of the columns that earlier files had, or no header".to_owned())
            }
            (_, Some(doubt)) => {
                (Code::SourceError, format!("row {} is not sure to be its header, since {doubt}", self.number))
            }
            _ => {
                let names = self.names.iter().filter(|name| !name.is_empty());
                let mut seen = HashSet::new();
                let names = names.filter(|name| seen.insert(*name) || expected.reads(name)).cloned().collect_vec();
                return check_names(&names).map(|()| names.into_iter().map(|name| (name, None)).collect());
            }
        };
        Err(Error::new(code, fault)
            .values(format!("row {} has {}", self.number, self.names.join(", ")))
            .hint("State `delimiter` and `header_row` in `source.format`."))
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
