//! Loading a range of a `window` job again.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use crate::api::extract::{Form, Path};
use crate::error::{Code, Error, Result};
use crate::model::task::{RunRequest, TimeRange};
use crate::service::Service;
use crate::service::access::{Caller, Role};
use crate::service::standing::Pulse;
use crate::spec::Moment;
use crate::web::parts::form::{self, Answers};
use crate::web::parts::{job, link, notice};
use crate::web::session::Visitor;

pub async fn ask(State(service): State<Service>, Visitor(caller): Visitor, Path(name): Path<String>) -> Result<Markup> {
    caller.require(Role::Operator)?;
    Ok(page(&caller, &service.pulse(&caller, &name).await?, &Answers::default(), html! {}))
}

pub async fn submit(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Form(answers): Form<Answers>,
) -> Result<Response> {
    caller.require(Role::Operator)?;
    let moment = |field| {
        let text = answers.one(field).trim().to_owned();
        Moment::try_from(text).map_err(|cause| Error::new(Code::InvalidRequest, cause).at(field))
    };
    let starting = async {
        let window = Some(TimeRange { from: moment("from")?, to: moment("to")? });
        let key = answers.key(&answers.digest());
        service.start(&caller, &name, &RunRequest { window, ..RunRequest::default() }, key.as_deref()).await
    };
    Ok(match starting.await {
        Ok(id) => Redirect::to(&link::run(id)).into_response(),
        Err(error) => {
            page(&caller, &service.pulse(&caller, &name).await?, &answers, notice::error(&error)).into_response()
        }
    })
}

fn page(caller: &Caller, pulse: &Pulse, answers: &Answers, fault: Markup) -> Markup {
    let input =
        |field, example| html! { input name=(field) value=(answers.one(field)) required placeholder=(example); };
    let content = html! {
        form.narrow.card.padded.stack method="post" {
            h2 { "Load a range again" }
            p.quiet { "Times are in " (pulse.job.definition.extract.zone()) ". The checkpoint stays where it is." }
            (fault)
            label.field { "From" (input("from", "2024-03-01")) }
            label.field { "Up to, but without" (input("to", "2024-03-08 12:00")) }
            (form::once())
            .buttons { button.primary { "Backfill" } }
        }
    };
    job::page(caller, pulse, "/backfill", content)
}
