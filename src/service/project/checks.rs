//! Checking a project's jobs against their sources and targets, before any of it is saved.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use futures_util::{StreamExt, stream};
use itertools::Itertools;

use super::edit::{Edit, Planned};
use super::terms::{Mistake, Refusal};
use crate::load::Loader;
use crate::load::forecast::{Candidate, Depth, is_hopeless};
use crate::model::answers::Cost;
use crate::model::checkpoint::Definition;
use crate::spec::{Tie, WAREHOUSE};

const GROUPS_AT_ONCE: usize = 4;
/// A group shares its database connections, and other requests get their turn between groups.
const JOBS_IN_A_GROUP: usize = 25;

pub struct Finding {
    pub costs: Vec<Cost>,
    /// What could not be checked.
    pub note: Option<String>,
}

/// Jobs of one connection.
#[derive(Default)]
struct Group {
    connection: String,
    /// Their names afterwards, with a `Finding::note`.
    names: Vec<(String, Option<String>)>,
    candidates: Vec<Candidate>,
}

/// By the name of each of the project's jobs. A source that is out of reach is given up on, and blamed once.
pub async fn check(loader: &Loader, edit: &Edit<'_>, asks_sources: bool) -> Result<HashMap<String, Finding>, Refusal> {
    let given_up = Mutex::new(HashSet::new());
    let given_up = || given_up.lock().unwrap_or_else(PoisonError::into_inner);
    let ask = |Group { connection, names, candidates }| async move {
        if given_up().contains(&connection) {
            return Vec::new();
        }
        let mut answers = loader.forecast(edit.connection(&connection), &candidates).await;
        if matches!(answers.last(), Some(Err(error)) if is_hopeless(error)) && !given_up().insert(connection) {
            answers.pop();
        }
        names.into_iter().zip(answers).collect_vec()
    };
    let answers = stream::iter(groups(edit, asks_sources)).map(ask).buffer_unordered(GROUPS_AT_ONCE).concat().await;
    let answers = answers.into_iter().sorted_by_key(|((name, _), _)| edit.project.jobs.get_index_of(name));
    let (findings, mistakes): (HashMap<_, _>, Vec<_>) = answers
        .map(|((name, note), answer)| match answer {
            Ok(costs) => Ok((name, Finding { costs, note })),
            Err(error) => Err(Mistake::in_job(&name, error)),
        })
        .partition_result();
    Refusal::unless_empty(mistakes).map(|()| findings)
}

fn groups(edit: &Edit, asks_sources: bool) -> Vec<Group> {
    let (afterwards, back) = (edit.afterwards(), edit.renames.reversed());
    // Whether the job's table is there as the others will find it.
    let is_loaded = |job: &Planned| {
        let before = edit.before(job).filter(|before| before.last_success_at.is_some());
        let now = || Definition::of(&back.job(&job.definition));
        before.is_some_and(|before| now().edited_since(Some(&Definition::of(&before.definition))).is_none())
    };
    // Until it is saved, the catalog cannot tell whose the table's rows are.
    let gains_slice = |job: &Planned| {
        let (before, target) = (edit.before(job).map(|before| &before.definition.target), &job.definition.target);
        before.is_some_and(|before| before.slice.is_empty() && before.table.folded() == target.table.folded())
    };
    let mut groups = Vec::<Group>::new();
    for (name, job) in edit.project.jobs.iter().sorted_by_key(|(_, job)| &job.source.connection) {
        let connection = &job.source.connection;
        // Those in `after` count too, since a query or a `sql` step may read their tables.
        let awaited =
            afterwards.needs(job).into_iter().map(|(other, _)| other).find(|other| !is_loaded(&edit.jobs[*other]));
        let sharers = afterwards.tied([Tie::loads(&job.target.table)]).into_iter().map(|(other, _)| other);
        let heir = sharers.filter(|other| other != name).find(|other| gains_slice(&edit.jobs[*other]));
        let depth = match awaited.or(heir) {
            _ if !asks_sources => Depth::Nothing,
            None => Depth::Whole,
            Some(_) if connection == WAREHOUSE => Depth::Nothing,
            Some(_) => Depth::Source,
        };
        let why = awaited.map(|other| format!("it needs `{other}` loaded"));
        let why = why.or(heir.map(|other| format!("the table of `{other}` has yet to gain its slices")));
        let note = why.filter(|_| asks_sources).map(|why| format!("checked in full when it runs, since {why}"));
        let has_loaded = edit.before(&edit.jobs[name]).is_some_and(|before| before.last_success_at.is_some());
        let is_worth_trying = note.is_some() && has_loaded;
        if groups.last().is_none_or(|last| last.connection != *connection || last.names.len() == JOBS_IN_A_GROUP) {
            groups.push(Group { connection: connection.clone(), ..Group::default() });
        }
        let group = groups.last_mut().expect("there is one by now");
        group.names.push((name.clone(), note));
        group.candidates.push(Candidate {
            name: back.name(name).to_owned(),
            job: back.job(job),
            depth,
            is_worth_trying,
        });
    }
    groups
}
