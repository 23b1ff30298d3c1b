//! What held up a batch: the longest chain of runs in which each waited for the one before.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;

use crate::service::standing::Span;

/// A daemon reacts to a run's end within this.
const REACTION: TimeDelta = TimeDelta::seconds(2);

/// First run first. `needs` says whether the one job needs the other. It ends in a run that `is_meant`.
pub fn longest(
    spans: &[Span],
    needs: impl Fn(&str, &str) -> bool,
    is_meant: impl Fn(&Span) -> bool,
    now: DateTime<Utc>,
) -> Vec<&Span> {
    let end = |span: &Span| span.end(now);
    let runs = &spans.iter().sorted_by_key(|span| end(span)).collect_vec();
    // For each run: the one that it waited for, and when the first of its chain was queued.
    let mut links: Vec<(Option<usize>, DateTime<Utc>)> = Vec::new();
    for (place, run) in runs.iter().enumerate() {
        let start = run.started_at.unwrap_or(end(run));
        let ended_by = |time| runs[..place].partition_point(|other| end(other) <= time);
        let just_before = |time| (0..ended_by(time)).rev().take_while(move |at| time - end(runs[*at]) <= REACTION);
        let is_upstream = |at: &usize| needs(&run.job, &runs[*at].job);
        let upstream = just_before(run.queued_at).chain(just_before(start)).find(is_upstream);
        // Some run always ends about when another starts. Only one that was kept waiting can have needed its worker.
        let made_room = just_before(start).next().filter(|at| end(runs[*at]) - run.queued_at > REACTION);
        // The upstream job is to blame, unless the wait for a worker was longer than all that led up to its end.
        let outweighs = |at: &usize| made_room.is_none() || end(runs[*at]) - links[*at].1 >= start - end(runs[*at]);
        let cause = upstream.filter(outweighs).or(made_room);
        links.push((cause, cause.map_or(run.queued_at, |at| links[at].1.min(run.queued_at))));
    }
    let last = runs.iter().positions(|run| is_meant(run)).max_by_key(|at| end(runs[*at]) - links[*at].1);
    let mut chain = std::iter::successors(last, |at| links[*at].0).map(|at| runs[at]).collect_vec();
    chain.reverse();
    chain
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::run::Status;

    #[test]
    fn the_chain_follows_upstream_jobs_and_waits_for_a_worker_and_passes_over_bystanders() {
        let at = |minute: i64| DateTime::UNIX_EPOCH + TimeDelta::minutes(minute);
        let runs = [
            ("quick_dimension", [0, 0, 5]),
            ("slow_dimension", [0, 0, 40]),
            ("bystander", [10, 10, 40]),
            ("poller", [39, 39, 41]),
            ("facts", [40, 41, 60]),
            ("crowded_out", [50, 60, 70]),
            ("later", [90, 90, 120]),
        ];
        let spans = runs.map(|(job, [queued, started, finished])| Span {
            id: 0,
            job: job.into(),
            status: Status::Succeeded,
            queued_at: at(queued),
            started_at: Some(at(started)),
            finished_at: Some(at(finished)),
            pauses: Vec::new(),
        });
        let chain = longest(&spans, |job, other| job == "facts" && other.ends_with("dimension"), |_| true, at(200));
        assert_eq!(chain.iter().map(|span| &span.job).collect_vec(), ["slow_dimension", "facts", "crowded_out"]);
    }
}
