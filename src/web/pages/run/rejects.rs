//! The rows that a run set aside, and why.

use itertools::Itertools;
use maud::{Markup, html};

use crate::error::Result;
use crate::model::batch::BAD_VALUE;
use crate::model::run::{Run, Status};
use crate::service::Service;
use crate::service::access::Caller;
use crate::spec::Job;
use crate::web::parts::pager::Trail;
use crate::web::parts::values::Labelled;
use crate::web::parts::{link, notice, values};

const REJECTS_A_PAGE: u32 = 50;

pub async fn card(service: &Service, caller: &Caller, run: &Run, job: Option<&Job>, trail: &Trail) -> Result<Markup> {
    if run.rows.rejected == 0 || !caller.sees_values() || !run.status.is_final() {
        return Ok(html! {});
    }
    let page = service.rejects(caller, run.id, &trail.paging(REJECTS_A_PAGE)).await?;
    let rows = page.items.iter().map(|it| Labelled { label: &it.check, row: &it.row, marked: &[] }).collect_vec();
    let why_none = match run.status {
        Status::Succeeded => "They are kept for as long as undo is, unless they are erased.",
        _ => "Only a failure for `max_rejects` keeps them, and for as long as undo is kept.",
    };
    Ok(html! {
        section.card #rejects {
            header {
                h2 { "Rejected rows" }
                @if job.is_some_and(|job| run.rows.rejected > i64::from(job.max_rejects())) {
                    span.quiet { "At least " (run.rows.rejected) ": the run stopped counting past " code { "max_rejects" } }
                }
            }
            @if rows.is_empty() { (notice::empty("None is kept", notice::prose(why_none))) } @else {
                ul.entries { @for check in rows.iter().map(|row| row.label).unique() {
                    li { strong { (check) } span { (condition(check, job)) } }
                } }
                (values::table("Check", &rows))
                (trail.footer(&format!("{}#rejects", link::run(run.id)), page.next_cursor.as_deref()))
            }
        }
    })
}

fn condition(name: &str, job: Option<&Job>) -> Markup {
    let check = job.and_then(|job| job.checks.iter().find(|check| check.name == name));
    let mut lookups = job.into_iter().flat_map(Job::lookups).map(|(_, lookup)| lookup);
    html! {
        @if let Some(check) = check {
            "Not true: " code { (check.sql) }
        } @else if let Some(lookup) = lookups.find(|lookup| lookup.verdict() == name) {
            a href=(link::job(&lookup.job)) { (lookup.job) } " has no member for "
            code { (lookup.on.keys().chain(&lookup.at).join(", ")) }
        } @else if name == BAD_VALUE {
            "A value could not be read, or does not fit its type."
        }
    }
}
