//! Editing and deleting a job, by way of `apply`: first what it would do, and then that.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::api::extract::{Form, Path};
use crate::error::{Code, Error, Result};
use crate::model::answers::Cost;
use crate::service::access::{Caller, Role};
use crate::service::project::{Applied, AppliedEntry, Change, Difference, ProjectRequest, Refusal};
use crate::service::standing::Pulse;
use crate::service::yaml::{from_yaml, to_yaml};
use crate::service::{Service, refuse_taken};
use crate::spec::Job;
use crate::web::parts::form::{self, Answers};
use crate::web::parts::frame::Frame;
use crate::web::parts::{code, job, link, notice};
use crate::web::session::Visitor;

pub async fn ask(State(service): State<Service>, Visitor(caller): Visitor, Path(name): Path<String>) -> Result<Markup> {
    caller.require(Role::Admin)?;
    let (pulse, mut answers) = (service.pulse(&caller, &name).await?, Answers::default());
    answers.add("name", name);
    answers.add("revision", pulse.job.revision);
    answers.add("yaml", to_yaml(&json!(Job { renamed_from: None, ..pulse.job.definition.clone() })));
    Ok(page(&caller, &pulse, &answers, html! {}))
}

pub async fn submit(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Form(mut answers): Form<Answers>,
) -> Result<Response> {
    caller.require(Role::Admin)?;
    let new_name = answers.one("name").trim().to_owned();
    let pulse = match service.pulse(&caller, &name).await {
        Err(error) if error.code == Code::NotFound => return gone(&service, &caller, &name, &answers, &error).await,
        found => found?,
    };
    let is_overtaken = answers.one("revision") != pulse.job.revision.to_string();
    if is_overtaken {
        answers
            .0
            .iter_mut()
            .filter(|(field, _)| field == "revision")
            .for_each(|it| it.1 = pulse.job.revision.to_string());
    }
    let applying = async {
        let mut body = from_yaml(answers.one("yaml"))?;
        let mut former = pulse.job.definition.renamed_from.as_ref();
        if new_name != name {
            // `apply` would take that job for this one, renamed already.
            refuse_taken(service.pulse(&caller, &new_name).await, "job", &new_name)?;
            former = Some(&name);
        }
        if let Some(fields) = body.as_object_mut() {
            fields.insert("renamed_from".to_owned(), json!(former));
        }
        let (jobs, no_check) = ([(new_name.clone(), body)].into(), answers.one("no_check") == "on");
        let dry_run = is_overtaken || !answers.are_confirmed();
        service.apply(&caller, ProjectRequest { jobs, dry_run, no_check, ..ProjectRequest::default() }).await
    };
    let outcome = match applying.await {
        Ok(applied) if !applied.dry_run || is_overtaken && is_moot(&applied) => {
            return Ok(Redirect::to(&format!("{}/definition", link::job(&new_name))).into_response());
        }
        Ok(applied) => html! {
            @if is_overtaken {
                p.notice.warn { "The job was saved again after you opened it. Saving would make these changes to that." }
            }
            (plan(&applied))
            @if !is_moot(&applied) { .buttons { (answers.confirmation("primary", "Save the changes")) } }
        },
        Err(refusal) => mistakes(&refusal),
    };
    Ok(page(&caller, &pulse, &answers, outcome).into_response())
}

/// The job was renamed or deleted while its form was open, perhaps by the first of a double click.
async fn gone(service: &Service, caller: &Caller, name: &str, answers: &Answers, error: &Error) -> Result<Response> {
    let heir = service.pulses(caller, Some(&[answers.one("name").trim()])).await?.pop();
    let is_heir = |heir: &Pulse| answers.are_confirmed() && heir.job.definition.renamed_from.as_deref() == Some(name);
    if let Some(heir) = heir.filter(is_heir) {
        return Ok(Redirect::to(&format!("{}/definition", link::job(&heir.job.name))).into_response());
    }
    let page = Frame { caller, title: name, section: "/", refresh: None }.around(html! {
        h1 { "Nothing was saved" }
        (notice::error(error))
        section.card { header { h2 { "What you wrote" } } (code::yaml(answers.one("yaml"))) }
    });
    Ok(page.into_response())
}

fn is_moot(applied: &Applied) -> bool {
    applied.items.iter().all(|item| item.change == Change::Unchanged)
}

fn page(caller: &Caller, pulse: &Pulse, answers: &Answers, outcome: Markup) -> Markup {
    let (home, yaml) = (link::job(&pulse.job.name), answers.one("yaml"));
    let content = html! {
        form.stack method="post" action={ (home) "/edit#outcome" } {
            input type="hidden" name="revision" value=(answers.one("revision"));
            .card.padded.stack {
                .inline { label.field { "Name" input name="name" value=(answers.one("name")) required; } }
                label.field { "Definition" (form::lines("yaml", yaml, yaml.lines().count().clamp(10, 30) + 2)) }
                label.choice {
                    input type="checkbox" name="no_check" checked[answers.one("no_check") == "on"];
                    span { "Do not ask the source" small { "For when it is down. Fewer mistakes and costs are found." } }
                }
                p.quiet { "If a project file has this job, change it there too: applying the file would undo this." }
            }
            .buttons #outcome { button { "Check" } a.button.danger href={ (home) "/delete" } { "Delete the job…" } }
            .stack #preview { (outcome) }
        }
    };
    job::page(caller, pulse, "/edit", content)
}

pub async fn ask_to_delete(service: State<Service>, visitor: Visitor, name: Path<String>) -> Result<Response> {
    deletion(service, visitor, name, true).await
}

pub async fn delete(service: State<Service>, visitor: Visitor, name: Path<String>) -> Result<Response> {
    deletion(service, visitor, name, false).await
}

async fn deletion(
    service: State<Service>,
    Visitor(caller): Visitor,
    name: Path<String>,
    dry_run: bool,
) -> Result<Response> {
    caller.require(Role::Admin)?;
    let (State(service), Path(name)) = (service, name);
    let request = ProjectRequest { delete: vec![name.clone()], dry_run, ..ProjectRequest::default() };
    let refusal = match service.apply(&caller, request).await {
        Ok(_) if !dry_run => return Ok(Redirect::to("/").into_response()),
        outcome => outcome.err(),
    };
    let (pulse, links) = (service.pulse(&caller, &name).await?, service.links(&caller).await?);
    let definition = &pulse.job.definition;
    let content = html! {
        form.narrow.card.padded.stack method="post" {
            h2 { "Delete " (name) "?" }
            @if let Some(refusal) = &refusal { (mistakes(refusal)) } @else {
                ul {
                    li { "Its table " code { (definition.target.table) } " and the record of its runs stay." }
                    li { "Its waiting runs are cancelled, and none of its loads can be reverted." }
                    @if definition.extract.method.captures() { li { "Changes are no longer captured for it." } }
                }
                (job::downstream(&links.downstream(&name), "These would go on without its changes"))
            }
            .buttons {
                @if refusal.is_none() { button.danger { "Delete" } }
                a.button href=(link::job(&name)) { "Leave it" }
            }
        }
    };
    Ok(job::page(&caller, &pulse, "/edit", content).into_response())
}

fn mistakes(Refusal { error, mistakes }: &Refusal) -> Markup {
    html! {
        @if mistakes.is_empty() { (notice::error(error)) }
        @for it in mistakes { (notice::fault(it.code, &format!("`{}`: {}", it.name, it.detail), it.hint.as_deref())) }
    }
}

fn plan(applied: &Applied) -> Markup {
    let setting = |value: &Value| html! { @if value.is_null() { span.absent { "unset" } } @else { code { (value) } } };
    html! {
        @for AppliedEntry { name, change, renamed_from, differences, costs, note, .. } in &applied.items {
            section.card.plan {
                header {
                    h2 { (name) } span.quiet { (change) @if let Some(old) = renamed_from { " from " (old) } }
                }
                @if !differences.is_empty() { .scroll tabindex="0" { table {
                    thead { tr { th { "Field" } th { "Now" } th { "Afterwards" } } }
                    tbody { @for Difference { field, from, to } in differences {
                        tr { td { code { (field) } } td.name { (setting(from)) } td.name { (setting(to)) } }
                    } }
                } } }
                ul.entries {
                    @for Cost { effect, detail } in costs { li {
                        strong { "The next run " (effect) }
                        @if let Some(detail) = detail { span.quiet { (notice::prose(detail)) } }
                    } }
                    @if let Some(note) = note { li { span { (notice::prose(note)) } } } @else if costs.is_empty() {
                        li { "The next run costs nothing more." }
                    }
                }
            }
        }
    }
}
