//! Finding and reading project files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

const MAX_FILE_MEGABYTES: u64 = 8;

/// `path`, or the YAML and JSON files in and below it, in order of name. Hidden ones and linked folders are left out.
pub fn find(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries: io::Result<Vec<_>> = fs::read_dir(path).and_then(Iterator::collect);
    let mut files = Vec::new();
    for entry in entries.with_context(|| format!("cannot list {}", path.display()))? {
        let path = entry.path();
        let has_extension = |wanted| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            files.extend(find(&path)?);
        } else if ["yaml", "yml", "json"].into_iter().any(has_extension) {
            files.push(path);
        }
    }
    Ok(files.into_iter().sorted().collect())
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<String> {
    let file: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (mut bytes, limit) = (Vec::new(), MAX_FILE_MEGABYTES << 20);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "the file is larger than {MAX_FILE_MEGABYTES} MB; split it into several");
    String::from_utf8(bytes).ok().context("the file is not UTF-8; save it in that encoding")
}
