//! Finds the machine's PostgreSQL programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use super::advice;

/// The first version with `MERGE`.
const OLDEST: u32 = 15;

/// Where Debian, Red Hat, Homebrew and Postgres.app keep versions: a folder, and how their names in it begin.
const HOMES: &[(&str, &str)] = &[
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// The folder of the version that made `data`, or for new data of the newest version.
pub fn find(chosen: Option<&Path>, data: &Path) -> Result<PathBuf> {
    let needed: Option<u32> =
        fs::read_to_string(data.join("PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
    let candidates = chosen.map_or_else(usual_folders, |folder| vec![folder.to_owned()]);
    let fits = |version: &u32| needed.map_or(*version >= OLDEST, |needed| *version == needed);
    let fitting = candidates.into_iter().filter_map(|folder| Some((major_version(&folder).filter(fits)?, folder)));
    if let Some((_, folder)) = fitting.max() {
        return Ok(folder.canonicalize()?);
    }
    let wanted = match needed {
        Some(version) => format!("PostgreSQL {version}, which made {}", data.display()),
        None => format!("PostgreSQL {OLDEST} or later"),
    };
    let place = chosen.map_or("on this machine".to_owned(), |folder| format!("in {}", folder.display()));
    let how = advice::install_command(needed)
        .map_or("Install them with your system's package manager.".to_owned(), |command| {
            format!("Install them with:\n\n    {command}\n")
        });
    bail!(
        "found no server programs {place} for {wanted}. {how}\n\
         If they are installed already, set PG_BIN to the folder that holds initdb."
    )
}

fn usual_folders() -> Vec<PathBuf> {
    let versions = HOMES.iter().flat_map(|(home, prefix)| {
        let entries = fs::read_dir(home).into_iter().flatten().flatten();
        entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
    });
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(versions.map(|version| version.path().join("bin"))).collect()
}

fn major_version(folder: &Path) -> Option<u32> {
    if !folder.join("initdb").exists() {
        return None;
    }
    let output = Command::new(folder.join("pg_ctl")).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.split(|c: char| !c.is_ascii_digit()).find_map(|number| number.parse().ok())
}
