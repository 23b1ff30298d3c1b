//! What reaches the terminal. Values from a database may hold anything, so all text passes through here.

use std::fmt;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use chrono::{DateTime, Utc};
use comfy_table::{Table, presets};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use crate::error::Error;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Output {
    /// Print JSON, one document a line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn show<T: Serialize>(self, value: &T, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { write(&serde_json::to_string(value)?) } else { print(&as_text(value)) }
    }

    /// With `--json`, also gives programs the error on standard output.
    pub fn failure(self, error: anyhow::Error) -> anyhow::Error {
        if self.json && !error.is::<Reported>() {
            let known = error.downcast_ref::<Error>();
            let (code, hint) = (known.map(|known| known.code), known.and_then(|known| known.hint.as_ref()));
            let message = hide_passwords(&format!("{error:#}"));
            write(&json!({"error": {"code": code, "message": message, "hint": hint}}).to_string()).ok();
        }
        error
    }
}

/// A failure that the output has already explained.
#[derive(Debug)]
pub struct Reported;

impl fmt::Display for Reported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("see above")
    }
}

impl std::error::Error for Reported {}

pub fn print(text: &str) -> Result<()> {
    write(&printable(text))
}

pub fn note(text: &str) {
    writeln!(std::io::stderr(), "{}", printable(&hide_passwords(text))).ok();
}

pub fn complain(error: &anyhow::Error) {
    // Some libraries' errors repeat their cause.
    let causes = error.chain().map(ToString::to_string).coalesce(|outer, inner| match outer.ends_with(&inner) {
        true => Ok(outer),
        false => Err((outer, inner)),
    });
    note(&format!("error: {}", { causes }.join(": ")));
    if let Some(hint) = error.downcast_ref::<Error>().and_then(|error| error.hint.as_ref()) {
        note(&format!("hint: {hint}"));
    }
}

fn write(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", text.trim_end_matches('\n')) {
        // A reader such as `head` has seen enough.
        Err(fault) if fault.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn printable(text: &str) -> String {
    escaped(text, &['\n', '\t'])
}

/// A value that cannot pass for several.
pub fn one_line(text: &str) -> String {
    escaped(text, &[])
}

fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() || reorders_text) && !kept.contains(&c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// For messages that quote what the user wrote, which may be a URL in the wrong place.
pub fn hide_passwords(text: &str) -> String {
    let hide = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        let (login, place) = rest.rsplit_once('@')?;
        Some(format!("{scheme}://{}:***@{place}", login.split_once(':')?.0))
    };
    text.split(' ').map(|word| hide(word).unwrap_or_else(|| word.to_owned())).join(" ")
}

pub fn table<Row: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = impl AsRef<str>>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(|name| one_line(name.as_ref())));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| one_line(&cell)).collect_vec()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn time(instant: Option<DateTime<Utc>>) -> String {
    instant.map(|instant| instant.format("%Y-%m-%d %H:%M:%SZ").to_string()).unwrap_or_default()
}
