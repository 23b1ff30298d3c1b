//! Which files a job reads, and when each is of.

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, Utc};
use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;

use super::period::Moment;
use super::require::require;
use crate::error::{Error, Result};
use crate::sql::Zone;

const MOST_STARS: usize = 3;

/// `source.files`: a pattern for paths beneath the connection's folder, in any letter case.
#[derive(Clone)]
pub struct FilePattern {
    matcher: GlobMatcher,
    /// The folders that it begins with, each with its `/`.
    pub folder: String,
    /// How far beneath those a file may lie, unless that is open.
    pub depth: Option<usize>,
}

impl FilePattern {
    pub fn new(text: &str) -> Result<Self> {
        let (field, text) = ("source.files", text.strip_prefix("./").unwrap_or(text));
        let leaves = text.starts_with('/') || text.split(['/', '\\', '{', ',', '}']).any(|part| part == "..");
        require(!leaves, field, "must stay beneath the connection's folder, so has no `..` and no leading `/`")?;
        require(!text.split('/').any(str::is_empty), field, "must be a file's name, or a pattern such as *.csv")?;
        let glob = GlobBuilder::new(text).literal_separator(true).case_insensitive(true).build();
        let matcher = glob.map_err(|cause| Error::invalid_job(field, cause.kind()))?.compile_matcher();
        let plain = &text[..text.find(['*', '?', '[', '{', '\\']).unwrap_or(text.len())];
        let (folder, rest) = text.split_at(plain.rfind('/').map_or(0, |at| at + 1));
        let depth = (!rest.contains("**")).then(|| rest.matches('/').count() + 1);
        Ok(Self { matcher, folder: folder.to_owned(), depth })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matcher.is_match(name) && !name[self.folder.len().min(name.len())..].split('/').any(is_unfinished)
    }
}

/// What programs call a file, or a folder, that they are still writing or keep for themselves.
pub fn is_unfinished(name: &str) -> bool {
    let lower = name.to_lowercase();
    [".", "~$", "_temporary", "_success"].iter().any(|start| lower.starts_with(start))
        || [".tmp", ".part"].iter().any(|end| lower.ends_with(end))
}

/// `extract.dated_by`: the end of a file's path, with `%Y` and the like for its date and `*` for any text.
pub struct DatePattern(Vec<Vec<Item<'static>>>);

impl DatePattern {
    pub fn new(text: &str) -> Result<Self> {
        let field = "extract.dated_by";
        let fold = |item| match item {
            Item::OwnedLiteral(text) => Item::OwnedLiteral(text.to_lowercase().into()),
            other => other,
        };
        let piece =
            |piece| StrftimeItems::new(piece).parse_to_owned().map(|items| items.into_iter().map(fold).collect());
        let pieces: Vec<_> = text.trim_start_matches('*').split('*').map(piece).try_collect().unwrap_or_default();
        let has_year = ["%Y", "%y", "%F", "%s"].iter().any(|year| text.contains(year));
        require(has_year && !pieces.is_empty(), field, "must spell a date, as customers_%Y-%m-%d.csv does")?;
        require(pieces.len() <= MOST_STARS + 1, field, format!("has more than {MOST_STARS} `*`"))?;
        Ok(Self(pieces))
    }

    /// What the pattern leaves out is the first month, day or hour. The name may go on with extensions.
    pub fn date_of(&self, name: &str, zone: Zone) -> Option<DateTime<Utc>> {
        find(&self.0, &name.to_lowercase(), &Parsed::new()).map(|moment| moment.in_zone(zone))
    }
}

fn find(pieces: &[Vec<Item>], text: &str, parsed: &Parsed) -> Option<Moment> {
    let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let Some((piece, rest)) = pieces.split_first() else {
        return (text.is_empty() || text.starts_with('.')).then(|| moment(parsed.clone())).flatten();
    };
    let splits_number = |at: &usize| *at > 0 && is_digit(at - 1) && is_digit(*at);
    (0..=text.len()).filter(|at| text.is_char_boundary(*at) && !splits_number(at)).find_map(|at| {
        let mut parsed = parsed.clone();
        let left = parse_and_remainder(&mut parsed, &text[at..], piece.iter()).ok()?;
        find(rest, left, &parsed)
    })
}

fn moment(mut parsed: Parsed) -> Option<Moment> {
    if let Some(seconds) = parsed.timestamp() {
        return DateTime::from_timestamp(seconds, 0).filter(|at| (1970..=9999).contains(&at.year())).map(Moment::Exact);
    }
    // Each fails where the name has given another value.
    if parsed.to_naive_date().is_err() {
        let _ = (parsed.set_month(1), parsed.set_day(1));
    }
    if parsed.hour_mod_12().is_none() {
        parsed.set_hour(0).ok()?;
    }
    let _ = parsed.set_minute(0);
    let local = parsed.to_naive_date().ok().filter(|day| day.year() >= 1000)?.and_time(parsed.to_naive_time().ok()?);
    Some(match parsed.offset() {
        Some(_) => Moment::Exact(parsed.to_datetime().ok()?.to_utc()),
        None => Moment::Local(local),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_date_or_none() {
        let cases = [
            ("c_%Y-%m-%d.csv", "in/C_2024-03-01.CSV.gz", Some("2024-03-01 00:00")),
            ("%Y%m%d", "store12345678-20240301.csv", Some("2024-03-01 00:00")),
            ("day=%F/*", "day=2024-03-01/part-0.parquet", Some("2024-03-01 00:00")),
            ("%d.%m.%Y_%H%z", "01.03.2024_08+0200.csv", Some("2024-03-01 06:00")),
            ("%b %Y", "Sales Mar 2024.xlsx", Some("2024-03-01 00:00")),
            ("c_%Y-%m-%d.csv", "c_2024-02-30.csv", None),
            ("c_%Y-%m-%d.csv", "c_2024-03-01 (1).csv", None),
        ];
        for (pattern, name, wanted) in cases {
            let date = DatePattern::new(pattern).unwrap().date_of(name, Zone::UTC);
            assert_eq!(date.map(|at| at.format("%F %R").to_string()).as_deref(), wanted, "{name}");
        }
    }
}
