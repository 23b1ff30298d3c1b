//! The page, and what its forms submit.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::draft::Answers;
use super::forms;
use crate::api::extract::{Form, Query};
use crate::error::{Code, Error, Result};
use crate::service::Service;
use crate::service::access::{Caller, Role};
use crate::service::yaml::to_yaml;
use crate::spec::{self, Job};
use crate::web::parts::frame::Frame;
use crate::web::parts::{code, link, notice, run, values};
use crate::web::session::Visitor;

type Fields = Vec<(String, String)>;

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, fields: Query<Fields>) -> Result<Markup> {
    caller.require(Role::Admin)?;
    let mut answers = Answers(fields.0);
    let question = next_question(&service, &caller, &mut answers).await;
    Ok(page(&caller, &answers, question.unwrap_or_else(|error| notice::error(&error))))
}

async fn next_question(service: &Service, caller: &Caller, answers: &mut Answers) -> Result<Markup> {
    let connection = answers.one("connection").to_owned();
    if connection.is_empty() {
        return Ok(forms::connections(&service.connections(caller).await?, "", html! {}));
    }
    if answers.one("table").is_empty() {
        return Ok(forms::tables(&connection, &service.tables(caller, &connection).await?, answers.one("q")));
    }
    let table = answers.table("table")?;
    let columns = service.columns(caller, &connection, &table).await?;
    answers.propose(&service.suggest(caller, &connection, &table, None).await?, &columns);
    Ok(job_form(answers, &columns, html! {}))
}

pub async fn submit(State(service): State<Service>, Visitor(caller): Visitor, form: Form<Fields>) -> Result<Response> {
    caller.require(Role::Admin)?;
    let answers = Answers(form.0);
    let (connection, table, name) = (answers.one("connection"), answers.table("table")?, answers.one("name").trim());
    let columns = service.columns(&caller, connection, &table).await?;
    let outcome = async {
        spec::check_name(name, Code::InvalidJob)?;
        refuse_taken(service.pulse(&caller, name).await, "job", name)?;
        let suggested = service.suggest(&caller, connection, &table, Some(&answers.table("target")?)).await?;
        let job = answers.job(&suggested, &columns)?;
        if answers.one("do") == "save" {
            service.preview(&caller, name, &job).await?;
            return service.save_job(&caller, name, &job).await.map(|_| None);
        }
        preview(&service, &caller, name, &job).await.map(Some)
    };
    let outcome = match outcome.await {
        Ok(None) => return Ok(Redirect::to(&link::job(name)).into_response()),
        Ok(Some(preview)) => preview,
        Err(error) => notice::error(&error),
    };
    Ok(page(&caller, &answers, job_form(&answers, &columns, outcome)).into_response())
}

pub async fn add_connection(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    caller.require(Role::Admin)?;
    let answers = Answers(fields);
    let name = answers.one("name").trim();
    Ok(match save_if_it_works(&service, &caller, name, answers.one("url").trim()).await {
        Ok(()) => Redirect::to(&link::with("/new", [("connection", name.to_owned())])).into_response(),
        // The URL is not sent back, since it may hold a password.
        Err(error) => {
            let form = forms::connections(&service.connections(&caller).await?, name, notice::error(&error));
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

/// Saving would replace what is there, which someone who is making a new thing does not mean.
fn refuse_taken<T>(found: Result<T>, kind: &str, name: &str) -> Result<()> {
    match found {
        Ok(_) => Err(Error::new(Code::Conflict, format!("there is a {kind} named `{name}` already"))),
        Err(error) if error.code == Code::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

async fn preview(service: &Service, caller: &Caller, name: &str, body: &Value) -> Result<Markup> {
    let script = service.preview(caller, name, body).await?;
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

fn job_form(answers: &Answers, columns: &[String], outcome: Markup) -> Markup {
    html! {
        form.stack method="post" action="/new#outcome" {
            (forms::job(answers, columns))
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
