//! The page, and what its forms submit.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::forms;
use crate::api::extract::{Form, Query};
use crate::error::{Code, Result};
use crate::service::access::{Caller, Role};
use crate::service::yaml::to_yaml;
use crate::service::{Service, refuse_taken};
use crate::spec::{self, Connection, Job};
use crate::web::parts::form::Answers;
use crate::web::parts::frame::Frame;
use crate::web::parts::{code, link, notice, run, values};
use crate::web::session::Visitor;

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, query: Query<Answers>) -> Result<Markup> {
    caller.require(Role::Admin)?;
    let Query(mut answers) = query;
    let question = next_question(&service, &caller, &mut answers).await;
    Ok(page(&caller, &answers, question.unwrap_or_else(|error| notice::error(&error))))
}

async fn next_question(service: &Service, caller: &Caller, answers: &mut Answers) -> Result<Markup> {
    let connection = answers.one("connection").to_owned();
    if connection.is_empty() {
        return Ok(forms::connections(&service.connections(caller).await?, ("", ""), html! {}));
    }
    if answers.one("table").is_empty() {
        return Ok(forms::tables(&connection, &service.tables(caller, &connection).await?, answers.one("q")));
    }
    let table = answers.table("table")?;
    let columns = service.columns(caller, &connection, &table).await?;
    answers.propose(&service.suggest(caller, &connection, &table, None).await?, &columns);
    Ok(job_form(answers, html! {}))
}

pub async fn submit(State(service): State<Service>, Visitor(caller): Visitor, form: Form<Answers>) -> Result<Response> {
    caller.require(Role::Admin)?;
    let Form(answers) = form;
    let (connection, name) = (answers.one("connection"), answers.one("name").trim());
    let outcome = async {
        let table = answers.table("table")?;
        let columns = service.columns(&caller, connection, &table).await?;
        spec::check_name(name, Code::InvalidJob)?;
        let suggested = service.suggest(&caller, connection, &table, Some(&answers.table("target")?)).await?;
        let job = answers.job(&suggested, &columns)?;
        // The second of a double click finds the job that the first has saved.
        let (saved, wanted) = (service.pulse(&caller, name).await, spec::parse::<Job>(&job, Code::InvalidJob)?);
        if answers.one("do") == "save" && saved.as_ref().is_ok_and(|saved| saved.job.definition == wanted) {
            return Ok(None);
        }
        refuse_taken(saved, "job", name)?;
        if answers.one("do") == "save" {
            service.check_new(&caller, name, &job).await?;
            return service.save_job(&caller, name, &job).await.map(|_| None);
        }
        preview(&service, &caller, name, &job).await.map(Some)
    };
    let outcome = match outcome.await {
        Ok(None) => return Ok(Redirect::to(&link::job(name)).into_response()),
        Ok(Some(preview)) => preview,
        Err(error) => notice::error(&error),
    };
    Ok(page(&caller, &answers, job_form(&answers, outcome)).into_response())
}

pub async fn add_connection(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Form(answers): Form<Answers>,
) -> Result<Response> {
    caller.require(Role::Admin)?;
    let (name, url) = (answers.one("name").trim(), answers.one("url").trim());
    Ok(match save_if_it_works(&service, &caller, name, url).await {
        Ok(()) => Redirect::to(&link::with("/new", [("connection", name.to_owned())])).into_response(),
        Err(error) => {
            // A password is never sent back.
            let typed = Connection { url: Some(url.to_owned()), ..Connection::default() };
            let hidden = typed.validate().ok().and_then(|()| typed.redacted().url);
            let is_variable = url.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
            let url = if is_variable { url } else { hidden.as_deref().unwrap_or_default() };
            let form = forms::connections(&service.connections(&caller).await?, (name, url), notice::error(&error));
            page(&caller, &answers, form).into_response()
        }
    })
}

async fn save_if_it_works(service: &Service, caller: &Caller, name: &str, url: &str) -> Result<()> {
    spec::check_name(name, Code::InvalidConnection)?;
    refuse_taken(service.connection(caller, name).await, "connection", name)?;
    let field = if url.contains(':') { "url" } else { "url_env" };
    service.save_connection(caller, name, &json!({field: url})).await?;
    // A mistyped password should not keep the name from a second try.
    if let Err(error) = service.test_connection(caller, name).await {
        service.delete_connection(caller, name).await?;
        return Err(error);
    }
    Ok(())
}

async fn preview(service: &Service, caller: &Caller, name: &str, body: &Value) -> Result<Markup> {
    let script = service.check_new(caller, name, body).await?;
    let job: Job = spec::parse(body, Code::InvalidJob)?;
    Ok(html! {
        @match service.rehearse(caller, name, body).await {
            Err(error) => (notice::error(&error)),
            Ok(report) => {
                (notice::warnings(&report.warnings.iter().map(|warning| warning.text(true)).collect::<Vec<_>>()))
                section.card {
                    header { h2 { "Dry run" } span.quiet { "Nothing was written." } } (run::counts(report.rows))
                }
                (values::samples(&report.samples))
            }
        }
        section.card #yaml { header { h2 { "YAML" } } (code::yaml(&to_yaml(&json!({"jobs": {name: job}})))) }
        section.card #statements { header { h2 { "SQL" } } (code::statements(&script.statements, false)) }
    })
}

fn job_form(answers: &Answers, outcome: Markup) -> Markup {
    html! {
        form.stack method="post" action="/new#outcome" {
            (forms::job(answers))
            .buttons #outcome {
                button.primary name="do" value="preview" { "Preview and dry run" }
                button name="do" value="save" { "Save the job" }
            }
            .stack #preview { (outcome) }
        }
    }
}

fn page(caller: &Caller, answers: &Answers, content: Markup) -> Markup {
    let (connection, table) = (answers.one("connection"), answers.one("table"));
    Frame { caller, title: "New job", section: "", refresh: None }.around(html! {
        header.title { div {
            h1 { "New job" }
            @if !connection.is_empty() {
                p.quiet {
                    a href="/new" { "Connections" } " › "
                    a href=(link::with("/new", [("connection", connection.to_owned())])) { (connection) }
                    @if !table.is_empty() { " › " (table) }
                }
            }
        } }
        (content)
    })
}
