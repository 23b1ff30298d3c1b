//! What a family's first and last files say of its types, its key, and whether each file has all rows.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime};
use indexmap::IndexMap;
use itertools::Itertools;

use super::aside::aside;
use super::cell::{Cell, Sink};
use super::families::Family;
use super::folder::{Folder, Listed};
use super::format::{self, Expectation};
use super::opened::with_file;
use crate::error::Result;
use crate::spec::{DatePattern, FileType};
use crate::sql::Zone;

/// Keys are looked at in this many rows of a file.
const KEYED_ROWS: usize = 500_000;
const CANDIDATE_KEYS: usize = 4;
/// Such a column may have no leading zero yet.
const LABELS: [&str; 6] = ["zip", "postal", "postcode", "phone", "code", "iban"];

/// Whether PostgreSQL would print the value as the file has it.
type RoundTrip = fn(&str) -> bool;

const TYPES: [(&str, RoundTrip); 7] = [
    ("bigint", |text| text.parse::<i64>().is_ok_and(|number| number.to_string() == text)),
    ("numeric", is_decimal),
    ("boolean", |text| ["true", "false", "t", "f"].contains(&text)),
    ("date", |text| text.len() == 10 && text.parse::<NaiveDate>().is_ok_and(|day| day.to_string() == text)),
    ("timestamp", is_timestamp),
    ("timestamptz", |text| text.strip_suffix("+00").is_some_and(is_timestamp)),
    ("uuid", |text| uuid::Uuid::try_parse(text).is_ok_and(|id| id.hyphenated().to_string() == text)),
];

fn is_decimal(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').filter(|rest| rest.contains(|c| !"0.".contains(c))).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| (1..100).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}

fn is_timestamp(text: &str) -> bool {
    (19..=26).contains(&text.len()) && NaiveDateTime::parse_from_str(text, "%F %T%.f").is_ok()
}

pub struct Profile {
    pub columns: Vec<String>,
    pub types: IndexMap<String, String>,
    pub key: Option<String>,
    /// The last file has most keys of the one before, or there is no other.
    pub repeats_keys: bool,
    /// More such files are likely to follow.
    pub is_series: bool,
}

struct Tally {
    /// For each column, which of `TYPES` fit so far. `None` until it has a value.
    fits: Vec<Option<[bool; TYPES.len()]>>,
    /// The columns that may be the key, with the hashes of their values in this file.
    keys: Vec<(usize, HashSet<u64>)>,
    hasher: RandomState,
}

impl Sink for Tally {
    fn lacks(&mut self, _: usize) -> Result<()> {
        Ok(())
    }

    fn warn(&mut self, _: &str) {}

    fn row<'a>(&mut self, _: u64, cells: impl Iterator<Item = Cell<'a>>) -> Result<()> {
        for (at, cell) in cells.enumerate() {
            let text = cell.text();
            let hash = || self.hasher.hash_one(&*text);
            self.keys.retain_mut(|(key, seen)| {
                *key != at || !text.is_empty() && (seen.len() >= KEYED_ROWS || seen.insert(hash()))
            });
            if !text.is_empty() {
                let fits = self.fits[at].get_or_insert([true; TYPES.len()]);
                fits.iter_mut().zip(TYPES).for_each(|(fits, (_, is_same))| *fits = *fits && is_same(&text));
            }
        }
        Ok(())
    }
}

pub async fn profile(folder: Arc<dyn Folder>, family: &Family) -> Result<Profile> {
    let dates = family.dated_by.as_deref().map(DatePattern::new).transpose()?;
    let date = |file: &Listed| dates.as_ref().and_then(|dates| dates.date_of(&file.name, Zone::UTC));
    let (files, stem) = (&family.files, family.stem.clone());
    let last = &files[files.len() - 1];
    // Of a dump in parts, the last parts are compared.
    let before = files.iter().rev().skip(1).find(|file| dates.is_none() || date(file) != date(last));
    let sample = [Some(&files[0]), before, Some(last)].into_iter().flatten().dedup().cloned().collect_vec();
    let is_series = dates.is_some() || files.len() > 1;
    aside(move || read(&*folder, &sample, &stem).map(|profile| Profile { is_series, ..profile })).await
}

fn read(folder: &dyn Folder, files: &[Listed], stem: &str) -> Result<Profile> {
    let mut expected = Expectation::default();
    let found = with_file(folder, &files[files.len() - 1], |file| format::columns(file, &expected))?;
    expected.known = found.iter().map(|(name, _)| name.clone()).collect();
    let names = &expected.known;
    let rank = |(at, name): (usize, &String)| {
        let owner = name.strip_suffix("id").map(|owner| owner.trim_end_matches(['_', ' ']));
        let is_labelled = ["id", "key", "code", "number", "no", "sku"].iter().any(|end| name.ends_with(end));
        let ranks = [owner.is_some_and(|owner| stem.starts_with(owner)), at == 0 && is_labelled, is_labelled];
        Some((ranks.iter().position(|holds| *holds)?, at))
    };
    let keys = names.iter().enumerate().filter_map(rank).sorted().take(CANDIDATE_KEYS);
    let keys = keys.map(|(_, at)| (at, HashSet::new())).collect();
    let (mut tally, mut earlier) =
        (Tally { fits: vec![None; names.len()], keys, hasher: RandomState::new() }, Vec::new());
    let wanted = names.iter().map(|name| (name.clone(), FileType::Text)).collect_vec();
    for file in files {
        earlier = tally.keys.iter_mut().map(|(at, seen)| (*at, std::mem::take(seen))).collect();
        with_file(folder, file, |file| format::rows(file, &expected, &wanted, &mut tally))?;
    }

    let ty = |((name, own), fits): (&format::Found, &Option<[bool; TYPES.len()]>)| {
        let (ty, _) = TYPES[fits.as_ref()?.iter().position(|fits| *fits)?];
        // What a file with types calls text is no number.
        let is_number = ["bigint", "numeric"].contains(&ty);
        let is_label = own.is_some() || LABELS.iter().any(|label| name.contains(label));
        (own.is_none_or(|own| own == FileType::Text) && !(is_number && is_label)).then(|| (name.clone(), ty.to_owned()))
    };
    let key = tally.keys.first();
    let repeats = |(at, now): &(usize, HashSet<u64>)| {
        earlier.iter().filter(|(own, _)| own == at).all(|(_, then)| then.intersection(now).count() * 2 >= then.len())
    };
    Ok(Profile {
        columns: names.clone(),
        types: found.iter().zip(&tally.fits).filter_map(ty).collect(),
        key: key.map(|(at, _)| names[*at].clone()),
        repeats_keys: key.is_none_or(repeats),
        is_series: false,
    })
}
