//! A project's way from the request to the catalog: read, plan, check, commit.

use itertools::Itertools;

use super::checks::{Finding, check};
use super::edit::{Edit, Project, Saved};
use super::terms::{Applied, EntryKind, Mistake, ProjectRequest, Refusal};
use crate::error::{Code, Error, Result};
use crate::service::access::{Caller, Role};
use crate::service::state::Service;
use crate::service::{connections, outcome};
use crate::spec::Job;

impl Service {
    pub async fn apply(&self, caller: &Caller, request: ProjectRequest) -> Result<Applied, Refusal> {
        caller.require(Role::Admin)?;
        let project = self.read_project(&request)?;
        let mut edit = self.plan(&project).await?;
        let mut findings = check(&self.loader, &edit, !request.no_check).await?;
        if !request.dry_run {
            edit = self.commit(caller, edit).await?;
        }
        let mut items = edit.entries();
        for item in items.iter_mut().filter(|item| item.kind == EntryKind::Job) {
            if let Some(Finding { costs, note }) = findings.remove(&item.name) {
                (item.costs, item.note) = (costs, note);
            }
        }
        Ok(Applied { dry_run: request.dry_run, items })
    }

    /// Saves a project of one job, and asks no source.
    pub(in crate::service) async fn apply_one(&self, caller: &Caller, name: &str, job: Job) -> Result<outcome::Saved> {
        let project = Project { jobs: [(name.to_owned(), job)].into(), ..Project::default() };
        match async { self.commit(caller, self.plan(&project).await?).await }.await {
            Ok(edit) if edit.saved.jobs.contains_key(name) => Ok(outcome::Saved::Replaced),
            Ok(_) => Ok(outcome::Saved::Created),
            Err(refusal) => Err(refusal.mistakes.first().map_or(*refusal.error, Mistake::error)),
        }
    }

    async fn plan<'a>(&self, project: &'a Project) -> Result<Edit<'a>, Refusal> {
        let saved = Saved::read(&mut *self.pool.acquire().await?).await?;
        Edit::new(project, saved)
    }

    /// Reads on past mistakes, so that all are shown at once.
    fn read_project(&self, request: &ProjectRequest) -> Result<Project, Refusal> {
        if request.prune && request.jobs.is_empty() {
            let refusal = Error::new(Code::InvalidRequest, "would delete every job, since the project has none");
            return Err(refusal.at("prune").hint("To delete them all, name each.").into());
        }
        let connections = request.connections.iter().map(|(name, body)| match connections::read(name, body) {
            Ok(connection) => Ok((name.clone(), connection)),
            Err(error) => Err(Mistake::new(EntryKind::Connection, name, error)),
        });
        let jobs = request.jobs.iter().map(|(name, body)| match self.read_job(name, body) {
            Ok(job) => Ok((name.clone(), job)),
            Err(error) => Err(Mistake::in_job(name, error)),
        });
        let (connections, mut mistakes): (_, Vec<_>) = connections.partition_result();
        let (jobs, more): (_, Vec<_>) = jobs.partition_result();
        mistakes.extend(more);
        Refusal::unless_empty(mistakes)?;
        Ok(Project { connections, jobs, delete: request.delete.iter().cloned().collect(), prune: request.prune })
    }
}
