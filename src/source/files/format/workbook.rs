//! One sheet of an xlsx workbook.

use std::io::{BufRead, BufReader};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use chrono::NaiveTime;
use itertools::Itertools;

use super::header::{self, Header, SAMPLED_ROWS, SampledRow, is_blank};
use super::wanted::{Expectation, Found, Wanted, places};
use crate::error::{Error, Result};
use crate::source::files::cell::{Cell, Sink};
use crate::source::files::limits;
use crate::source::files::opened::{Opened, malformed};
use crate::spec::folded_name;

type Workbook = Xlsx<BufReader<Opened>>;

const SHEET_COLUMNS: u32 = 1 << 14;

fn damaged(cause: impl ToString) -> Error {
    malformed("it is cut short, damaged, protected by a password, or not an xlsx workbook")
        .values(cause.to_string())
        .hint("Send it again, or save it as xlsx without a password.")
}

/// The parser holds whatever a part has between two tags, and all of the shared strings. So the parts are first
/// unpacked to nowhere: the sizes that they state may be false.
fn measure(file: &Opened) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file.at(0))).map_err(damaged)?;
    let (mut total, mut held) = (0, 0);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        if !name.ends_with(".xml") && !name.ends_with(".rels") {
            continue;
        }
        let is_streamed = ["worksheets/", "pivotcache/", "calcchain"].iter().any(|kind| name.contains(kind));
        let (mut part, mut since_tag) = (BufReader::with_capacity(1 << 16, part), 0);
        while let bytes @ [_, ..] = part.fill_buf().map_err(damaged)? {
            let length = bytes.len();
            since_tag = memchr::memrchr(b'<', bytes).map_or(since_tag + length, |at| length - at);
            (total, held) = (total + length as u64, held + if is_streamed { 0 } else { length as u64 });
            part.consume(length);
            match () {
                () if total > limits::expansion(file.bytes) => {
                    return Err(limits::too_expansive(file.bytes).hint("Save it as CSV."));
                }
                () if since_tag > limits::FIELD => {
                    return Err(limits::exceeded(format!("a cell has over {} MB", limits::FIELD >> 20)));
                }
                () if held > limits::WORKBOOK_STRINGS => {
                    let fault = format!("its strings take over {} MB", limits::WORKBOOK_STRINGS >> 20);
                    return Err(limits::exceeded(fault).hint("Save it as CSV."));
                }
                () => {}
            }
        }
    }
    Ok(())
}

/// Gives `take` each row that is not blank, with its number, for as long as it asks for more.
fn each_row(book: &mut Workbook, sheet: &str, mut take: impl FnMut(u64, &mut Vec<Cell>) -> Result<bool>) -> Result<()> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut row, mut number, mut bytes) = (Vec::new(), 0, 0);
    loop {
        let next = cells.next_cell_with_formula_metadata().map_err(damaged)?;
        let next_number = next.as_ref().map(|cell| u64::from(cell.pos.0) + 1);
        if next_number != Some(number) {
            let is_filled = |cell: &Cell| !matches!(cell, Cell::Null | Cell::Bare(_)) || !is_blank(&cell.text());
            if row.iter().any(is_filled) && !take(number, &mut row)? {
                return Ok(());
            }
            row.clear();
            (number, bytes) = (next_number.unwrap_or_default(), 0);
        }
        let Some(next) = next else { return Ok(()) };
        let cell = match next.value {
            DataRef::Empty if next.formula.is_none() => continue,
            value => cell(value),
        };
        bytes += if let Cell::Bare(text) = &cell { text.len() } else { 0 };
        if next.pos.1 >= SHEET_COLUMNS || bytes > limits::ROW {
            return Err(limits::exceeded(format!(
                "row {number} is over {} MB, or {SHEET_COLUMNS} columns",
                limits::ROW >> 20
            )));
        }
        let at = next.pos.1 as usize;
        row.resize_with(row.len().max(at + 1), || Cell::Null);
        row[at] = cell;
    }
}

fn cell(value: DataRef) -> Cell {
    match value {
        DataRef::Empty => Cell::Flawed("=".into(), "is a formula that was saved without its result"),
        DataRef::Int(number) => Cell::Integer(number),
        DataRef::Float(number) => Cell::Double(number),
        DataRef::Bool(flag) => Cell::Boolean(flag),
        DataRef::SharedString(text) => Cell::Bare(text.into()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => Cell::Bare(text.into()),
        DataRef::Error(error) => Cell::Flawed(error.to_string().into(), "is a formula's error"),
        DataRef::DateTime(time) if time.is_duration() => {
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            Cell::Plain(format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).into())
        }
        DataRef::DateTime(time) => match time.as_datetime() {
            Some(point) if (0.0..1.0).contains(&time.as_f64()) => Cell::Time(point.time()),
            Some(point) if point.time() == NaiveTime::MIN => Cell::Date(point.date()),
            Some(point) => Cell::Local(point),
            None => Cell::Flawed(time.as_f64().to_string().into(), "is out of its type's range"),
        },
    }
}

/// The sheet to read, and its header.
fn open(file: Opened, expected: &Expectation) -> Result<(Workbook, String, Header)> {
    let file = file.at_hand()?;
    measure(&file)?;
    let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
    let all = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).collect_vec();
    let listed = all.iter().take(50).map(|sheet| format!("`{}`", sheet.name)).join(", ");
    let sheets = match expected.format.sheet() {
        None => {
            all.iter().filter(|sheet| sheet.visible == SheetVisible::Visible).map(|sheet| sheet.name.clone()).collect()
        }
        Some(name) => {
            let numbered = || all.get(name.parse::<usize>().ok()?.checked_sub(1)?);
            let sheet = all.iter().find(|sheet| folded_name(&sheet.name) == folded_name(name)).or_else(numbered);
            let unknown = || malformed(format!("it has no sheet `{name}`")).hint(format!("Its sheets are {listed}."));
            vec![sheet.ok_or_else(unknown)?.name.clone()]
        }
    };
    let mut headers = Vec::new();
    for sheet in sheets {
        let mut rows = Vec::new();
        each_row(&mut book, &sheet, |number, cells| {
            let name = |cell: &Cell| {
                let text = cell.text();
                folded_name(&text[..text.floor_char_boundary(1024)])
            };
            if number >= expected.format.header_row.unwrap_or(0).into() {
                rows.push(SampledRow { number, cells: cells.iter().map(name).collect() });
            }
            Ok(rows.len() < SAMPLED_ROWS)
        })?;
        // As its CSV would have them, which sets a title apart from a column's name.
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        rows.iter_mut().for_each(|row| row.cells.resize(width, String::new()));
        headers.extend(header::find(&rows, expected).map(|header| (sheet, header)));
    }
    let best = headers.into_iter().max_set_by_key(|(_, header)| header.likelihood.named);
    match best.into_iter().at_most_one() {
        Ok(Some((sheet, header))) => Ok((book, sheet, header)),
        Ok(None) => Err(header::missing(expected)),
        Err(several) => Err(malformed(format!(
            "the sheets {} could each be meant",
            several.map(|(sheet, _)| format!("`{sheet}`")).join(", ")
        ))
        .hint("Name one with `source.format.sheet`.")),
    }
}

pub fn columns(file: Opened, expected: &Expectation) -> Result<Vec<Found>> {
    open(file, expected)?.2.columns(expected)
}

pub fn rows(file: Opened, expected: &Expectation, wanted: Wanted, sink: &mut impl Sink) -> Result<()> {
    let (mut book, sheet, header) = open(file, expected)?;
    header.columns(expected)?;
    let places = places(&header.names, wanted, sink)?;
    each_row(&mut book, &sheet, |number, cells| {
        if number <= header.number || header.is_repeated(|at| cells.get(at).map(Cell::text).unwrap_or_default()) {
            return Ok(true);
        }
        let is_stray =
            |(at, cell): &(usize, &Cell)| header.names.get(*at).is_none_or(String::is_empty) && !is_blank(&cell.text());
        cells.iter().enumerate().filter(is_stray).try_for_each(|(at, _)| header.stray(("row", number), at, sink))?;
        let mut take = |at: usize| cells.get_mut(at).map(|cell| std::mem::replace(cell, Cell::Null));
        sink.row(number, places.iter().map(|place| place.and_then(&mut take).unwrap_or(Cell::Null)))?;
        Ok(true)
    })
}
