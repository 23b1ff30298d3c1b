//! Before a revert or a forced run: what it will change.

use axum::extract::State;
use maud::{Markup, html};

use crate::api::extract::Path;
use crate::error::{Code, Error, Result};
use crate::model::run::Run;
use crate::service::Service;
use crate::service::access::{Caller, Role};
use crate::web::parts::frame::Frame;
use crate::web::parts::{form, job, link, notice, text};
use crate::web::session::Visitor;

pub async fn revert(State(service): State<Service>, Visitor(caller): Visitor, Path(id): Path<i64>) -> Result<Markup> {
    let (run, effect) = match service.revert_effect(&caller, id).await {
        Err(refusal) if refusal.code == Code::Conflict => return Ok(too_late(&caller, id, &refusal)),
        found => found?,
    };
    let table = service.pulse(&caller, &run.job).await?.job.definition.target.table;
    let links = service.links(&caller).await?;
    let consequences = html! {
        p { "This puts " code { (table) } " back as it was before the run:" }
        ul {
            li { "It removes " strong { (text::counted(effect.rows_removed, "row")) } " that the run added." }
            li {
                "It restores " strong {
                    (text::counted(effect.rows_restored, "row"))
                }
                " that the run changed or deleted."
            }
            li { "The checkpoint goes back too, so the next load reads the same changes again." }
        }
        (job::downstream(&links.downstream(&run.job), "These need it, and keep what they took until they run again"))
        p {
            "If the source is still wrong, pause " a href=(link::job(&run.job)) {
                (run.job)
            }
            " first. A revert cannot be reverted."
        }
    };
    Ok(page(&caller, &run, &format!("Revert run {id}?"), consequences, "Revert"))
}

fn too_late(caller: &Caller, id: i64, refusal: &Error) -> Markup {
    Frame { caller, title: "Revert", section: "/runs", refresh: None }.around(html! {
        section.narrow {
            h1 { "Run " (id) " cannot be reverted" }
            (notice::error(refusal))
            p { a.button href=(link::run(id)) { "Back to the run" } }
        }
    })
}

pub async fn force(State(service): State<Service>, Visitor(caller): Visitor, Path(id): Path<i64>) -> Result<Markup> {
    let run = stopped_by_guard(&service, &caller, id).await?;
    let consequences = html! {
        p { "The delete guard stopped run " (id) " of " a href=(link::job(&run.job)) { (run.job) } ":" }
        @if let Some(error) = &run.error { p.notice.warn { (notice::prose(&error.message)) } }
        p { "A forced run reads the source again and deletes whatever is missing then, however much that is." }
    };
    Ok(page(&caller, &run, "Force past the guard?", consequences, "Force the run"))
}

pub async fn stopped_by_guard(service: &Service, caller: &Caller, id: i64) -> Result<Run> {
    caller.require(Role::Operator)?;
    let run = service.run(caller, id).await?;
    match &run.error {
        Some(error) if error.code == Code::GuardTripped => Ok(run),
        _ => Err(Error::new(Code::Conflict, format!("the delete guard did not stop run {id}"))),
    }
}

fn page(caller: &Caller, run: &Run, question: &str, consequences: Markup, answer: &str) -> Markup {
    Frame { caller, title: question, section: "/runs", refresh: None }.around(html! {
        form.narrow.card.padded.stack method="post" {
            h1 { (question) }
            (consequences) (form::once())
            .buttons { button.danger { (answer) } a.button href=(link::run(run.id)) { "Leave it" } }
        }
    })
}
