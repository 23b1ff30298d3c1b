//! Choosing a batch's jobs.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use itertools::Itertools;
use maud::{Markup, html};

use crate::api::extract::{Form, Query};
use crate::error::Result;
use crate::model::task::Mode;
use crate::service::Service;
use crate::service::access::{Caller, Role};
use crate::service::batches::BatchRequest;
use crate::web::parts::form::{self, Answers, Choice};
use crate::web::parts::frame::Frame;
use crate::web::parts::{job, link, notice, text};
use crate::web::session::Visitor;

const KINDS: [Choice; 4] = [
    ("load", "Load", "What each job does on its schedule."),
    ("full", "Full load", "Read and compare everything."),
    ("dry", "Dry run", "Count what would change, and change nothing."),
    ("verify", "Verify", "Compare each target with its source."),
];

fn selectors(answers: &Answers) -> Vec<String> {
    let words = answers.all("select").flat_map(|text| text.split(|c: char| c.is_whitespace() || c == ','));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

pub async fn ask(State(service): State<Service>, Visitor(caller): Visitor, answers: Query<Answers>) -> Result<Markup> {
    caller.require(Role::Operator)?;
    Ok(page(&caller, &answers.0, picks(&service, &caller, &answers.0).await))
}

pub async fn submit(State(service): State<Service>, Visitor(caller): Visitor, form: Form<Answers>) -> Result<Response> {
    caller.require(Role::Operator)?;
    let Form(answers) = form;
    if answers.one("do") != "start" {
        return Ok(page(&caller, &answers, picks(&service, &caller, &answers).await).into_response());
    }
    let (mode, dry_run) = match answers.one("kind") {
        "full" => (Mode::Full, false),
        "verify" => (Mode::Verify, false),
        kind => (Mode::Load, kind == "dry"),
    };
    let request = BatchRequest { select: selectors(&answers), mode, dry_run, force: false, window: None };
    Ok(match service.start_batch(&caller, request, answers.key(&answers.digest()).as_deref()).await {
        Ok(id) => Redirect::to(&link::batch(id)).into_response(),
        Err(error) => page(&caller, &answers, notice::error(&error)).into_response(),
    })
}

async fn picks(service: &Service, caller: &Caller, answers: &Answers) -> Markup {
    let selectors = selectors(answers);
    if selectors.is_empty() {
        return html! {};
    }
    match service.selection(caller, &selectors).await {
        Err(error) => notice::error(&error),
        Ok(jobs) => html! {
            p #picks { strong { (text::counted(jobs.len() as i64, "job")) } " " (job::names(&jobs)) }
        },
    }
}

fn page(caller: &Caller, answers: &Answers, outcome: Markup) -> Markup {
    Frame { caller, title: "New batch", section: "/batches", refresh: None }.around(html! {
        form.narrow.card.padded.stack method="post" action="/batches/new" {
            h1 { "New batch" }
            label.field {
                "Jobs"
                input name="select" value=(selectors(answers).iter().join(" ")) required placeholder="+orders tag:nightly";
                small {
                    "Names, patterns such as * and tags. A + before one adds all that it needs, and after it all that needs it."
                }
            }
            (answers.choices("What should they do?", "kind", &KINDS))
            (form::once())
            .stack #preview { (outcome) }
            .buttons { button { "Show the jobs" } button.primary name="do" value="start" { "Start" } }
        }
    })
}
