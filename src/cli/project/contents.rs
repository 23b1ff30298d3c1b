//! What project files hold, and where each mistake in them stands.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::variables::{Use, Variables};
use super::{defaults, files};
use crate::cli::output::{hide_passwords, one_line};
use crate::error::{Code, Error};
use crate::service::project::{self, EntryKind};
use crate::service::yaml::{self, Outline};
use crate::spec::{self, Connection, Job};

#[derive(Default)]
pub struct Project {
    pub connections: IndexMap<String, Entry<Connection>>,
    pub jobs: IndexMap<String, Entry<Job>>,
    pub mistakes: Vec<Mistake>,
    /// The variables from the command line.
    given: HashMap<String, String>,
    /// Those that the files list under `vars`.
    declared: BTreeSet<String>,
}

pub struct Entry<T> {
    pub definition: T,
    place: Place,
}

/// Where something is written.
struct Place {
    file: String,
    line: Option<u64>,
    /// Such as ``job `orders` ``.
    subject: Option<String>,
    outline: Outline,
    /// That of the `defaults` beneath it.
    inherited: Arc<Outline>,
    variables: Vec<Use>,
}

#[derive(Serialize)]
pub struct Mistake {
    /// `None` for a saved job that the files leave out, and for the command line.
    file: Option<String>,
    line: Option<u64>,
    code: Code,
    message: String,
    hint: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `connections` and `jobs`")]
struct Document {
    vars: Option<Map<String, Value>>,
    defaults: Option<Map<String, Value>>,
    connections: Option<IndexMap<String, Value>>,
    jobs: Option<IndexMap<String, Value>>,
}

impl Project {
    /// Reads on past mistakes, so that all are shown at once.
    pub fn read(paths: &[PathBuf], given: HashMap<String, String>) -> Result<Self> {
        let files: Vec<_> = paths.iter().map(|path| files::find(path)).flatten_ok().try_collect()?;
        let mut project = Self { given, ..Self::default() };
        for path in files.iter().unique() {
            let file = path.display().to_string();
            match files::read(path) {
                Ok(text) => project.add(&file, &text),
                Err(fault) => project.mistakes.push(Place::file(&file, None).blame(unreadable(fault))),
            }
        }
        let is_empty = project.connections.is_empty() && project.jobs.is_empty() && project.mistakes.is_empty();
        ensure!(!is_empty, "found no connection or job in {}", paths.iter().map(|path| path.display()).join(", "));
        if project.mistakes.is_empty() {
            project.mistakes.extend(project.stray_variables());
        }
        Ok(project)
    }

    /// A slip in `--var` would otherwise leave a job with the file's own value, such as development's schema.
    fn stray_variables(&self) -> Vec<Mistake> {
        let places = self.jobs.values().map(|job| &job.place).chain(self.connections.values().map(|it| &it.place));
        let used = places.flat_map(|place| &place.variables).map(|used| &used.name);
        let known: BTreeSet<_> = used.chain(&self.declared).map(String::as_str).collect();
        let mistake = |name: &String| {
            let Error { code, message, hint, .. } = unreadable(format!("--var {name}: no file has such a variable"))
                .hint("Leave it out, or list it under `vars`.")
                .suggest(name, known.iter().copied());
            Mistake { file: None, line: None, code, message, hint }
        };
        self.given.keys().filter(|name| !known.contains(name.as_str())).sorted().map(mistake).collect()
    }

    pub fn add(&mut self, file: &str, text: &str) {
        let outlines = yaml::documents::<Outline>(text);
        if let Some(quoted) = outlines.as_ref().ok().and_then(|outlines| Outline::quote_nulls(outlines, text)) {
            return self.add(file, &quoted);
        }
        let read = yaml::documents::<Value>(text).and_then(|values| Ok((values, outlines?)));
        let (documents, outlines) = match read {
            Ok(read) => read,
            Err(fault) => return self.mistakes.push(bad_yaml(file, &fault)),
        };
        for (mut document, outline) in documents.into_iter().zip(outlines) {
            let whole = Place { outline, ..Place::file(file, None) };
            document.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| !name.starts_with("x-")));
            let added =
                spec::parse(&document, Code::InvalidRequest).and_then(|read| self.add_document(read, &whole, text));
            self.mistakes.extend(added.err().map(|error| whole.blame(error)));
        }
    }

    fn add_document(&mut self, document: Document, whole: &Place, text: &str) -> Result<(), Error> {
        let outline = |section| whole.outline.entry(section).map(|(_, outline)| outline.clone()).unwrap_or_default();
        let mut vars = document.vars.unwrap_or_default();
        outline("vars").respell_each(&mut vars, text);
        self.declared.extend(vars.keys().cloned());
        let as_text = |(name, value)| match value {
            Value::String(text) => Ok((name, text)),
            Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
            _ => Err(unreadable("must be a text, a number or a flag").at(format!("vars.{name}"))),
        };
        let variables = Variables { given: &self.given, own: vars.into_iter().map(as_text).try_collect()? };
        let (mut shared, inherited) =
            (Value::Object(document.defaults.unwrap_or_default()), Arc::new(outline("defaults")));
        inherited.respell(&mut shared, text);

        for (name, body, place) in whole.entries("connection", document.connections) {
            let rules = (Code::InvalidConnection, Connection::validate as fn(&_) -> _);
            self.mistakes.extend(admit(&mut self.connections, name, body, place, &variables, rules));
        }
        for (name, mut body, place) in whole.entries("job", document.jobs) {
            place.outline.respell(&mut body, text);
            let (body, place) = (defaults::merged(&shared, body), Place { inherited: inherited.clone(), ..place });
            self.mistakes.extend(admit(
                &mut self.jobs,
                name,
                body,
                place,
                &variables,
                (Code::InvalidJob, Job::validate),
            ));
        }
        Ok(())
    }

    /// Says where what a daemon objects to is written.
    pub fn locate(&self, mistake: &project::Mistake) -> Mistake {
        let project::Mistake { kind, name, code, detail, hint, .. } = mistake;
        let place = match kind {
            EntryKind::Connection => self.connections.get(name).map(|entry| &entry.place),
            EntryKind::Job => self.jobs.get(name).map(|entry| &entry.place),
        };
        let message = format!("{kind} `{name}`: {detail}");
        let nowhere = Mistake { file: None, line: None, code: *code, message, hint: hint.clone() };
        place.map_or(nowhere, |place| place.blame(mistake.error()))
    }
}

type Validate<T> = fn(&T) -> Result<(), Error>;

/// A variable is text, unless its field wants the number or flag that it spells.
fn parse<T: DeserializeOwned>(body: &mut Value, variables: &[Use], code: Code) -> Result<T, Error> {
    loop {
        let error = match spec::parse(body, code) {
            Ok(definition) => return Ok(definition),
            Err(error) => error,
        };
        let used = variables.iter().find(|used| Some(&used.field) == error.field.as_ref());
        let Some(value) = used.and_then(|used| body.pointer_mut(&used.pointer)) else { return Err(error) };
        let spelt = value.as_str().and_then(|text| text.parse::<Value>().ok());
        *value = spelt.filter(|spelt| spelt.is_number() || spelt.is_boolean()).ok_or(error)?;
    }
}

/// Adds an entry that is sound by itself, or gives its mistake.
fn admit<T: DeserializeOwned>(
    entries: &mut IndexMap<String, Entry<T>>,
    name: String,
    mut body: Value,
    mut place: Place,
    variables: &Variables,
    (code, validate): (Code, Validate<T>),
) -> Option<Mistake> {
    let mut read = || {
        spec::check_name(&name, code)?;
        if let Some(Entry { place: Place { file, line, .. }, .. }) = entries.get(&name) {
            return Err(Error::new(code, format!("is also defined at {file}:{}", line.unwrap_or(1))));
        }
        place.variables = variables.replace(&mut body, code)?;
        let definition = parse(&mut body, &place.variables, code)?;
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
    Place::file(file, fault.location().map(|location| location.line())).blame(yaml::fault(fault))
}

impl Place {
    fn file(file: &str, line: Option<u64>) -> Self {
        Self {
            file: file.to_owned(),
            line,
            subject: None,
            outline: Outline::default(),
            inherited: Arc::default(),
            variables: Vec::new(),
        }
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

    fn blame(&self, error: Error) -> Mistake {
        let path = error.field.as_ref().map(|field| format!(".{field}")).unwrap_or_default();
        let (own, inherited) = (self.outline.line(&path), self.inherited.line(&path));
        let inherited = inherited.filter(|(depth, _)| own.is_none_or(|(own, _)| *depth > own));
        let line = inherited.or(own).map(|(_, line)| line).or(self.line);
        let used = self.variables.iter().filter(|used| Some(&used.field) == error.field.as_ref());
        let origins = inherited.map(|_| "from `defaults`").into_iter().chain(used.map(|used| &*used.origin)).join("; ");
        let origins = if origins.is_empty() { origins } else { format!(" ({origins})") };
        let message = hide_passwords(&self.subject.iter().chain([&error.message]).join(": ")) + &origins;
        Mistake { file: Some(self.file.clone()), line, code: error.code, message, hint: error.hint }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.file.iter().try_for_each(|file| write!(f, "{file}{line}: "))?;
        f.write_str(&one_line(&self.message))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {}", one_line(hint)))
    }
}
