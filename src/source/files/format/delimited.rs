//! CSV and TSV.

use std::io::{BufRead, Cursor, Read};

use itertools::Itertools;

use super::header::{self, Header, SAMPLED_ROWS, SampledRow, is_blank};
use super::records::Records;
use super::text::{self, Decoded};
use super::wanted::{Expectation, Found, Wanted, places};
use crate::error::Result;
use crate::source::files::cell::{Cell, Sink};
use crate::source::files::limits;
use crate::source::files::opened::{Opened, malformed, unreadable};
use crate::spec::{FileKind, folded_name};

/// The header lies within these.
const SAMPLED_BYTES: u64 = 256 << 10;

/// The header, and the records from the file's start.
fn open(file: Opened, kind: FileKind, expected: &Expectation) -> Result<(Header, Records<impl BufRead + use<>>)> {
    let (format, mut sample) = (&expected.format, Vec::new());
    let mut text = text::open(file, format)?;
    text.by_ref().take(SAMPLED_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
    let usual = if kind == FileKind::Tsv { *b"\t,;|" } else { *b",;\t|" };
    let delimiters = format.delimiter().map_or(usual.to_vec(), |stated| vec![stated]);
    let quotes = format.quote != Some(false);
    let headers = delimiters.into_iter().filter_map(|delimiter| {
        let rows = first_rows(
            Records::new(&sample[..], delimiter, quotes),
            format.header_row,
            sample.len() as u64 == SAMPLED_BYTES,
        );
        Some((header::find(&rows, expected)?, delimiter))
    });
    let mut best = headers.max_set_by_key(|(header, _)| header.likelihood);
    let splits_in_several_ways = best.iter().map(|(header, _)| &header.names).unique().count() > 1;
    best.sort_by_key(|(header, _)| std::cmp::Reverse(header.names.len()));
    let Some((mut header, delimiter)) = best.into_iter().next() else {
        // The fault, if it is not emptiness, shows in the first record.
        let has_record = Records::new(Cursor::new(&sample).chain(text), usual[0], quotes).advance()?;
        return Err(match has_record && sample.len() as u64 == SAMPLED_BYTES && format.header_row.is_none() {
            true => limits::exceeded(format!("its header ends after the first {} kB", SAMPLED_BYTES >> 10)),
            false => header::missing(expected),
        });
    };
    if splits_in_several_ways && header.likelihood.named == (0, 0) {
        header.doubt = Some("several delimiters fit it");
    }
    if header.names.iter().any(|name| name.contains('\u{fffd}')) {
        return Err(Decoded::new(format).fault(header.number));
    }
    let is_spaced = is_spaced(Records::new(&sample[..], delimiter, quotes), header.number);
    Ok((header, Records::new(Cursor::new(sample).chain(text), delimiter, quotes).spaced(is_spaced)))
}

/// Whether the file is written as `a, b, c`: its header, and each row that is looked at.
fn is_spaced(records: Records<&[u8]>, header: u64) -> bool {
    let mut records = records.spaced(true);
    let rows = std::iter::from_fn(|| records.advance().ok()?.then_some((records.line, records.spacing)));
    let mut spacings = rows.filter(|(line, _)| *line >= header).map(|(_, spacing)| spacing).take(SAMPLED_ROWS);
    spacings.next().is_some_and(|(spaced, bare)| spaced > 0 && bare == 0) && spacings.all(|(_, bare)| bare == 0)
}

fn first_rows(mut records: Records<&[u8]>, stated: Option<u32>, is_cut: bool) -> Vec<SampledRow> {
    let mut rows = Vec::new();
    while rows.len() <= SAMPLED_ROWS {
        match records.advance() {
            Ok(true) => {}
            Ok(false) if is_cut => return rows.into_iter().dropping_back(1).collect(),
            _ => break,
        }
        let cell = |at| folded_name(&String::from_utf8_lossy(&records.bytes()[records.span(at)]));
        let cells = (0..records.width()).map(cell).collect_vec();
        if records.line >= stated.unwrap_or(0).into() && !cells.iter().all(|cell| is_blank(cell)) {
            rows.push(SampledRow { number: records.line, cells });
        }
    }
    rows
}

pub fn columns(file: Opened, kind: FileKind, expected: &Expectation) -> Result<Vec<Found>> {
    open(file, kind, expected)?.0.columns(expected)
}

pub fn rows(file: Opened, kind: FileKind, expected: &Expectation, wanted: Wanted, sink: &mut impl Sink) -> Result<()> {
    let (header, mut records) = open(file, kind, expected)?;
    header.columns(expected)?;
    let (places, decoded) = (places(&header.names, wanted, sink)?, Decoded::new(&expected.format));
    let (named, unnamed) = (header.names.len(), header.names.iter().positions(String::is_empty).collect_vec());
    // The first row's, which may have empty fields past the header's.
    let mut usual = None;
    while records.advance()? {
        let (line, width) = (records.line, records.width());
        if line <= header.number {
            continue;
        }
        records.check_quotes()?;
        let all = decoded.text(records.bytes(), line)?;
        if is_blank(all) {
            continue;
        }
        if !(1..width).all(|at| all.is_char_boundary(records.span(at).start)) {
            return Err(decoded.fault(line));
        }
        let field = |at: usize| &all[records.span(at)];
        if width >= named && header.is_repeated(|at| field(at).into()) {
            continue;
        }
        let (first, usual) = *usual.get_or_insert((line, width.max(named)));
        if width != usual {
            let other = if usual == named { "the header".to_owned() } else { format!("line {first}") };
            return Err(malformed(format!("line {line} has {width} fields, where {other} has {usual}")).hint(
                "The file may be cut short, end with a note, or have a value that holds the delimiter without quotes.",
            ));
        }
        for at in unnamed.iter().copied().chain(named..width).filter(|at| !is_blank(field(*at))) {
            header.stray(("line", line), at, sink)?;
        }
        let cell = |place: &Option<usize>| match *place {
            None => Cell::Null,
            Some(at) if records.is_quoted(at) => Cell::Quoted(field(at).into()),
            Some(at) => Cell::Bare(field(at).into()),
        };
        sink.row(line, places.iter().map(cell))?;
    }
    Ok(())
}
