//! Erasing keys, or letting them back in: first a dry run, and then the very same for good.

use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value;

use crate::api::extract::{Form, Path};
use crate::error::{Code, Error, Result};
use crate::model::erasure::ErasureRequest;
use crate::model::run::{Run, Status};
use crate::model::task::Mode;
use crate::service::Service;
use crate::service::access::{Caller, Role};
use crate::service::standing::Pulse;
use crate::web::parts::form::{self, Answers, Choice};
use crate::web::parts::{job, link, notice, run};
use crate::web::session::Visitor;

const PATIENCE: Duration = Duration::from_secs(50);
const VERBS: [Choice; 2] = [
    ("erase", "Erase them", "They leave all history and all that is kept for it. No load or revert brings them back."),
    ("unerase", "Let them back in", "The next run reads everything, and loads what the source has of them."),
];

pub async fn ask(State(service): State<Service>, Visitor(caller): Visitor, Path(name): Path<String>) -> Result<Markup> {
    caller.require(Role::Admin)?;
    Ok(page(&caller, &service.pulse(&caller, &name).await?, &Answers::default(), html! {}))
}

pub async fn submit(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Form(answers): Form<Answers>,
) -> Result<Response> {
    caller.require(Role::Admin)?;
    let pulse = service.pulse(&caller, &name).await?;
    let mode = if answers.one("verb") == "unerase" { Mode::Unerase } else { Mode::Erase };
    let key = answers.key("erase").filter(|_| answers.are_confirmed());
    let starting = async { service.erase(&caller, &name, (mode, &request(&answers)?), key.as_deref()).await };
    let outcome = match starting.await {
        Ok(id) if answers.are_confirmed() => return Ok(Redirect::to(&link::run(id)).into_response()),
        Ok(id) => forecast(&service.wait_for(&caller, id, PATIENCE).await?, &answers),
        Err(error) => notice::error(&error),
    };
    Ok(page(&caller, &pulse, &answers, outcome).into_response())
}

fn request(answers: &Answers) -> Result<ErasureRequest> {
    let fields = answers.all("key").map(|text| text.lines().filter(|line| !line.trim().is_empty()).collect_vec());
    let fields = fields.collect_vec();
    // It may be a slip, or part of the key, and either guess would erase the wrong one.
    if let Some(at) = fields.iter().find_map(|values| values.iter().position(|value| value.trim() != *value)) {
        return Err(Error::new(Code::InvalidRequest, format!("key {} begins or ends with white space", at + 1))
            .hint("Take that out. If the key really has it, use `siltline erase`."));
    }
    let Ok(count) = fields.iter().map(Vec::len).all_equal_value() else {
        return Err(Error::new(Code::InvalidRequest, "give as many lines for each of the key's columns").at("keys"));
    };
    let keys = (0..count).map(|line| fields.iter().map(|values| Value::from(values[line])).collect()).collect();
    let columns = answers.one("columns").split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
    let columns = Some(columns.collect_vec()).filter(|columns| !columns.is_empty());
    Ok(ErasureRequest { keys, all: false, columns, dry_run: !answers.are_confirmed() })
}

fn forecast(trial: &Run, answers: &Answers) -> Markup {
    let address = html! { a href=(link::run(trial.id)) { "Run " (trial.id) } };
    html! {
        @if let Some(error) = &trial.error { (notice::fault(error.code, &error.message, error.hint.as_deref())) }
        (notice::warnings(&trial.warnings))
        (run::erased(trial))
        @if !trial.status.is_final() {
            p.notice.warn { (address) " has yet to end, and may be waiting for a load. Try again once it has." }
        } @else if trial.status == Status::Succeeded && trial.mode == Mode::Unerase {
            .buttons { (answers.confirmation("primary", "Let them back in now")) }
        } @else if trial.status == Status::Succeeded {
            @if trial.erased.is_empty() { p.notice.warn { "No row has these keys. Erasing keeps them from arriving." } }
            .buttons { (answers.confirmation("danger", "Erase for good")) span.quiet { "This cannot be reverted." } }
        }
    }
}

fn page(caller: &Caller, pulse: &Pulse, answers: &Answers, outcome: Markup) -> Markup {
    let (columns, given) = (&pulse.job.definition.target.key, answers.all("key").collect_vec());
    let content = html! {
        @if columns.is_empty() {
            section.card { (notice::empty("Nothing to erase by", "This job has no business key.")) }
        } @else {
            form.stack method="post" action={ (link::job(&pulse.job.name)) "/erase#outcome" } {
                .card.padded.stack {
                    h2 { "Which keys? One on each line." }
                    .inline { @for (at, column) in columns.iter().enumerate() {
                        label.field { code { (column) } (form::lines("key", given.get(at).unwrap_or(&""), 5)) }
                    } }
                    .inline { label.field {
                        "Only these columns"
                        input name="columns" value=(answers.one("columns")) placeholder="email, phone; empty for whole rows";
                    } }
                    (answers.choices("What becomes of them?", "verb", &VERBS))
                }
                (form::once())
                .buttons #outcome { button { "See what would happen" } }
                .stack #preview { (outcome) }
            }
        }
    };
    job::page(caller, pulse, "/erase", content)
}
