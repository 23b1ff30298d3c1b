//! The SQL of a job's next run.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::extract::{Path, Query};
use crate::error::Result;
use crate::service::Service;
use crate::web::parts::{code, job, notice};
use crate::web::session::Visitor;

#[derive(Deserialize)]
pub struct Choice {
    #[serde(default)]
    explain: bool,
}

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Query(Choice { explain }): Query<Choice>,
) -> Result<Markup> {
    let pulse = service.pulse(&caller, &name).await?;
    let content = match service.job_sql(&caller, &name, explain).await {
        Err(error) => notice::error(&error),
        Ok(script) => html! {
            section.card {
                header {
                    h2 { "What the next run executes" }
                    .buttons {
                        @if caller.sees_values() {
                            a.button href={ "?explain=" (!explain) } {
                                @if explain { "Hide plans" } @else { "Show plans" }
                            }
                        }
                        (code::copy_all(&script.text()))
                    }
                }
                (code::statements(&script.statements, true))
            }
        },
    };
    Ok(job::page(&caller, &pulse, "/sql", content))
}
