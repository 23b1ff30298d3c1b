//! A folder's files, grouped into those whose names differ only in their numbers.

use chrono::Datelike;
use itertools::Itertools;

use super::folder::{Folder, Listed};
use super::format::kind_of;
use crate::error::{Code, Error, Result};
use crate::spec::{DatePattern, FilePattern};
use crate::sql::Zone;

const DAYS: [&str; 7] = ["%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m", "%Y_%m"];
const YEAR_LAST: [[&str; 2]; 3] = [["%d-%m-%Y", "%m-%d-%Y"], ["%d.%m.%Y", "%m.%d.%Y"], ["%d_%m_%Y", "%m_%d_%Y"]];
const TIMES: [&str; 9] =
    ["", "T%H%M%S", "_%H%M%S", "-%H%M%S", "%H%M%S", "T%H:%M:%S", "T%H-%M-%S", "_%H-%M-%S", "_%H%M"];

pub struct Family {
    /// A name for their job.
    pub stem: String,
    pub pattern: String,
    pub dated_by: Option<String>,
    /// Their dates read with the day first, and with the month first.
    pub has_doubtful_dates: bool,
    /// In order.
    pub(super) files: Vec<Listed>,
}

/// The text between a name's numbers. A number may have separators within it.
fn texts(name: &str) -> Vec<&str> {
    let is_digit = |at: usize| name.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let joins = |at: usize| at > 0 && is_digit(at - 1) && b"-_.:/T".contains(&name.as_bytes()[at]) && is_digit(at + 1);
    let (mut texts, mut start) = (Vec::new(), 0);
    for at in (0..name.len()).filter(|at| is_digit(*at) || joins(*at)) {
        if at > start || at == 0 {
            texts.push(&name[start..at]);
        }
        start = at + 1;
    }
    texts.push(&name[start..]);
    texts
}

/// All of the folder's, or that of the files which match `pattern`.
pub async fn families(folder: &dyn Folder, pattern: Option<&str>) -> Result<Vec<Family>> {
    let mut files = folder.list(&FilePattern::new(pattern.unwrap_or("**"))?).await?;
    files.sort_by(|one, other| one.order.cmp(&other.order));
    if let Some(pattern) = pattern {
        let none = || Error::new(Code::NotFound, format!("no file matches `{pattern}`"));
        return Ok(vec![Family::of(
            Some(files).filter(|files| !files.is_empty()).ok_or_else(none)?,
            Some(pattern),
            &[],
        )]);
    }
    files.retain(|file| kind_of(&file.name).is_some() && !file.name.to_lowercase().starts_with("readme"));
    let groups = files.iter().cloned().into_group_map_by(|file| texts(&file.name).join("*").to_lowercase());
    let mut families = groups.into_values().map(|group| Family::of(group, None, &files)).collect_vec();
    families.sort_by(|one, other| one.pattern.cmp(&other.pattern));
    for at in 1..families.len() {
        let is_free = |stem: &String| families[..at].iter().all(|earlier| earlier.stem != *stem);
        let (stem, numbers) = (&families[at].stem, 2..);
        families[at].stem = std::iter::once(stem.clone())
            .chain(numbers.map(|n| format!("{stem}_{n}")))
            .find(is_free)
            .unwrap_or_default();
    }
    Ok(families)
}

impl Family {
    fn of(mut files: Vec<Listed>, pattern: Option<&str>, all: &[Listed]) -> Self {
        let (name, texts) = (&files[0].name, texts(&files[0].name));
        let spellings =
            YEAR_LAST.as_flattened().iter().filter_map(|day| dated_by(&texts, &[day], &files)).collect_vec();
        let has_doubtful_dates = spellings.len() > 1 && files.len() > 1;
        let dated_by = dated_by(&texts, &DAYS, &files).or(spellings.into_iter().exactly_one().ok());
        let is_single = files.len() == 1 && dated_by.is_none();
        let fits = |pattern: &String| {
            let matches = |pattern: FilePattern| all.iter().filter(|file| pattern.matches(&file.name)).count();
            FilePattern::new(pattern).is_ok_and(|pattern| matches(pattern) == files.len())
        };
        let escaped = || texts.iter().map(|text| globset::escape(text));
        let wider = ["*", "[0-9]*", "*/*", "*/*/*"].into_iter().map(|number| escaped().join(number)).find(fits);
        let found = if is_single { None } else { wider };
        let pattern = pattern.map(str::to_owned).or(found).unwrap_or_else(|| globset::escape(name));

        let told = if is_single { name.clone() } else { texts.join("_") };
        let words = |part: &str| {
            part.split(['.', '='])
                .next()
                .unwrap_or_default()
                .split(|c: char| !c.is_alphanumeric())
                .filter(|word| !word.is_empty())
                .join("_")
        };
        let is_telling = |stem: &String| {
            !["", "part", "data", "day", "date", "dt"].contains(&stem.split('_').next().unwrap_or_default())
        };
        let stem = told.to_lowercase().rsplit('/').map(words).find(is_telling).unwrap_or_else(|| "files".to_owned());
        if let Some(dates) = dated_by.as_deref().and_then(|pattern| DatePattern::new(pattern).ok()) {
            files.sort_by_cached_key(|file| dates.date_of(&file.name, Zone::UTC));
        }
        Self { stem, pattern, dated_by, has_doubtful_dates, files }
    }
}

fn dated_by(texts: &[&str], days: &[&str], files: &[Listed]) -> Option<String> {
    let texts = texts.iter().map(|text| text.replace('%', "%%")).collect_vec();
    let spellings = (1..texts.len()).cartesian_product(days).cartesian_product(TIMES);
    let mut patterns =
        spellings.map(|((at, day), time)| format!("{}{day}{time}{}", texts[..at].join("*"), texts[at..].join("*")));
    patterns.find(|pattern| {
        let is_dated = |dates: &DatePattern, file: &Listed| {
            dates.date_of(&file.name, Zone::UTC).is_some_and(|at| (1970..2100).contains(&at.year()))
        };
        DatePattern::new(pattern).is_ok_and(|dates| files.iter().all(|file| is_dated(&dates, file)))
    })
}
