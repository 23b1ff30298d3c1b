//! What project files hold, and where each mistake in them stands.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;

use super::files;
use super::outline::Outline;
use crate::cli::output::{hide_passwords, one_line};
use crate::error::{Code, Error};
use crate::spec::{self, Connection, Job, Named};

#[derive(Default)]
pub struct Project {
    pub connections: IndexMap<String, Entry<Connection>>,
    pub jobs: IndexMap<String, Entry<Job>>,
    pub mistakes: Vec<Mistake>,
}

pub struct Entry<T> {
    pub definition: T,
    pub place: Place,
}

/// Where something is written.
pub struct Place {
    file: String,
    line: Option<u64>,
    /// Such as ``job `orders` ``.
    subject: Option<String>,
    outline: Outline,
}

#[derive(Serialize)]
pub struct Mistake {
    file: String,
    line: Option<u64>,
    code: Code,
    message: String,
    hint: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `connections` and `jobs`")]
struct Document {
    connections: Option<IndexMap<String, Value>>,
    jobs: Option<IndexMap<String, Value>>,
}

impl Project {
    /// Reads on past mistakes, so that all are shown at once.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let files: Vec<_> = paths.iter().map(|path| files::find(path)).flatten_ok().try_collect()?;
        let mut project = Self::default();
        for path in files.iter().unique() {
            let file = path.display().to_string();
            match files::read(path) {
                Ok(text) => project.add(&file, &text),
                Err(fault) => project.mistakes.push(Place::file(&file, None).blame(unreadable(fault))),
            }
        }
        let is_empty = project.connections.is_empty() && project.jobs.is_empty() && project.mistakes.is_empty();
        ensure!(!is_empty, "found no connection or job in {}", paths.iter().map(|path| path.display()).join(", "));
        Ok(project)
    }

    pub fn add(&mut self, file: &str, text: &str) {
        let read = files::documents::<Value>(text).and_then(|values| Ok((values, files::documents::<Outline>(text)?)));
        let (documents, outlines) = match read {
            Ok(read) => read,
            Err(fault) => return self.mistakes.push(bad_yaml(file, &fault)),
        };
        for (document, outline) in documents.iter().zip(outlines) {
            let whole = Place { outline, ..Place::file(file, None) };
            match spec::parse(document, Code::InvalidRequest) {
                Ok(Document { connections, jobs }) => {
                    let connections = whole.entries("connection", connections).map(|(name, body, place)| {
                        admit(&mut self.connections, name, &body, place, Code::InvalidConnection, Connection::validate)
                    });
                    let jobs = whole.entries("job", jobs).map(|(name, mut body, place)| {
                        place.outline.respell(&mut body, text);
                        admit(&mut self.jobs, name, &body, place, Code::InvalidJob, Job::validate)
                    });
                    self.mistakes.extend(connections.chain(jobs).flatten());
                }
                Err(error) => self.mistakes.push(whole.blame(error)),
            }
        }
    }

    pub fn definitions(&self) -> Vec<Named<'_>> {
        self.jobs.iter().map(|(name, entry)| (&**name, &entry.definition)).collect()
    }
}

/// Adds an entry that is sound by itself, or gives its mistake.
fn admit<T: DeserializeOwned>(
    entries: &mut IndexMap<String, Entry<T>>,
    name: String,
    body: &Value,
    place: Place,
    code: Code,
    validate: fn(&T) -> Result<(), Error>,
) -> Option<Mistake> {
    let read = || {
        spec::check_name(&name, code)?;
        if let Some(Entry { place: Place { file, line, .. }, .. }) = entries.get(&name) {
            return Err(Error::new(code, format!("is also defined at {file}:{}", line.unwrap_or(1))));
        }
        let definition = spec::parse(body, code)?;
        validate(&definition).map(|()| definition)
    };
    match read() {
        Ok(definition) => entries.insert(name, Entry { definition, place }).and(None),
        Err(error) => Some(place.blame(error)),
    }
}

fn unreadable(fault: impl fmt::Display) -> Error {
    Error::new(Code::InvalidRequest, fault.to_string())
}

fn bad_yaml(file: &str, fault: &serde_saphyr::Error) -> Mistake {
    let error = match fault.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => unreadable(format!("nested more than {} levels deep", files::MAX_DEPTH)),
        _ => unreadable(fault.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
    };
    Place::file(file, fault.location().map(|location| location.line())).blame(error)
}

impl Place {
    fn file(file: &str, line: Option<u64>) -> Self {
        Self { file: file.to_owned(), line, subject: None, outline: Outline::default() }
    }

    fn entries(
        &self,
        kind: &str,
        section: Option<IndexMap<String, Value>>,
    ) -> impl Iterator<Item = (String, Value, Self)> {
        let outlines = self.outline.entry(&format!("{kind}s"));
        section.into_iter().flatten().map(move |(name, body)| {
            let (line, outline) = outlines.and_then(|(_, section)| section.entry(&name)).unzip();
            let subject = Some(format!("{kind} `{name}`"));
            let place = Self { subject, outline: outline.cloned().unwrap_or_default(), ..Self::file(&self.file, line) };
            (name, body, place)
        })
    }

    pub fn blame(&self, error: Error) -> Mistake {
        let line = error.field.as_ref().and_then(|field| self.outline.line(&format!(".{field}"))).or(self.line);
        let message = hide_passwords(&self.subject.iter().chain([&error.message]).join(": "));
        Mistake { file: self.file.clone(), line, code: error.code, message, hint: error.hint }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file, one_line(&self.message))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {}", one_line(hint)))
    }
}
