//! Which of the source's columns an application's log names.

use itertools::Itertools;

use super::design::Design;
use crate::error::{Error, Result};
use crate::model::shape::Shape;
use crate::model::unit::{Logged, UnitKind};

const FIELD: &str = "extract.log_key";

pub fn logged(design: &Design, log: &Shape, kind: UnitKind, by: &[String]) -> Result<Vec<Logged>> {
    let (job, source, given) = (&design.job, &design.source, design.job.extract.log_key.as_ref());
    if kind == UnitKind::ComputedKey {
        return Err(Error::invalid_job("target.key", "a log cannot name a key that a transform step computes")
            .hint("Use a key of the source's own columns, `extract.regroup`, or `method: trigger`."));
    }
    let (mut meanings, is_by_key) = (vec![design.source_key()], kind != UnitKind::Group);
    if !is_by_key {
        // The target's rows are then not the source's, so the log may well go by another key.
        let namesake = |name: &String| source.column(name, FIELD).ok().map(|column| column.name.clone());
        let namesakes = given.and_then(|names| names.iter().map(namesake).collect());
        let primary = source.keys().next().map(<[String]>::to_vec);
        meanings = namesakes.into_iter().chain(meanings).chain(primary).chain([by.to_vec()]).collect();
    }
    let attempt = |ours: Vec<String>| {
        // Unless it is told, the log may call the key what the target does or what the source does.
        let as_in_target = is_by_key && job.target.key.iter().all(|name| log.column(name, FIELD).is_ok());
        let names = given.unwrap_or(if as_in_target { &job.target.key } else { &ours });
        if names.len() != ours.len() {
            let counts = format!("has {} columns, but the key has {}", names.len(), ours.len());
            return Err(Error::invalid_job(FIELD, counts));
        }
        let pair = |(name, ours): (&String, &String)| {
            Ok(Logged { in_log: log.column(name, FIELD)?.name.clone(), in_source: ours.clone() })
        };
        names.iter().zip(&ours).map(pair).collect()
    };
    let attempts = meanings.into_iter().filter(|meaning| !meaning.is_empty()).map(attempt);
    attempts.find_or_first(Result::is_ok).expect("there is a key or a group")
}
