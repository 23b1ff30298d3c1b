//! A job's definition, and what each revision changed.

use axum::extract::State;
use maud::{Markup, html};
use serde_json::json;
use similar::{ChangeTag, TextDiff};

use crate::api::extract::{Path, Query};
use crate::error::Result;
use crate::service::Service;
use crate::service::jobs::Revision;
use crate::service::yaml::to_yaml;
use crate::web::parts::pager::Trail;
use crate::web::parts::{code, job, link, text};
use crate::web::session::Visitor;

const REVISIONS_A_PAGE: usize = 10;
const LINES_OF_CONTEXT: usize = 4;

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Query(trail): Query<Trail>,
) -> Result<Markup> {
    let pulse = service.pulse(&caller, &name).await?;
    // One more than is shown, to compare the last with.
    let paging = trail.paging(REVISIONS_A_PAGE as u32 + 1);
    let revisions = service.revisions(&caller, &name, &paging).await?.items;
    let content = html! {
        .pair {
            section.card {
                header {
                    h2 { "Revision " (pulse.job.revision) } span.quiet { "As " code { "siltline apply" } " takes it" }
                }
                (code::yaml(&to_yaml(&json!({"jobs": {&name: pulse.job.definition}}))))
            }
            section.card #revisions {
                header { h2 { "Changes" } }
                @for (index, saved) in revisions.iter().enumerate().take(REVISIONS_A_PAGE) {
                    details.statement open[index == 0] {
                        summary {
                            span.name { "Revision " (saved.revision) }
                            span.quiet {
                                (text::relative(saved.saved_at)) @if let Some(by) = &saved.saved_by { ", by " (by) }
                            }
                        }
                        (difference(revisions.get(index + 1), saved))
                    }
                }
                @let next = revisions.get(REVISIONS_A_PAGE).map(|unshown| (unshown.revision + 1).to_string());
                (trail.footer(&format!("{}/definition", link::job(&name)), next.as_deref()))
            }
        }
    };
    Ok(job::page(&caller, &pulse, "/definition", content))
}

fn difference(before: Option<&Revision>, after: &Revision) -> Markup {
    let [before, after] =
        [before, Some(after)].map(|it| it.map(|it| to_yaml(&json!(it.definition))).unwrap_or_default());
    let lines = TextDiff::from_lines(&before, &after);
    html! {
        pre.difference tabindex="0" {
            @for (index, hunk) in lines.grouped_ops(LINES_OF_CONTEXT).iter().enumerate() {
                @if index > 0 { span.comment { "  ⋯" } }
                @for line in hunk.iter().flat_map(|edit| lines.iter_changes(edit)) {
                    @match line.tag() {
                        ChangeTag::Insert => ins { "+ " (line.value()) },
                        ChangeTag::Delete => del { "- " (line.value()) },
                        ChangeTag::Equal => span { "  " (line.value()) },
                    }
                }
            }
        }
    }
}
