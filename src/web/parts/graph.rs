//! Jobs drawn from left to right, each after those that it needs.

use std::collections::{HashMap, HashSet};

use chrono::Utc;
use itertools::Itertools;
use maud::{Markup, html};

use super::{charts, link};
use crate::error::Result;
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::links::{Links, Reason};
use crate::service::standing::Pulse;

const WIDTH: usize = 220;
const HEIGHT: usize = 50;
const COLUMN: usize = WIDTH + 72;
const ROW: usize = HEIGHT + 14;
const MAX_LABEL: usize = 24;

/// The first `most` of `names`, with a legend.
pub async fn draw(service: &Service, caller: &Caller, links: &Links, names: &[&str], most: usize) -> Result<Markup> {
    let shown = &names[..names.len().min(most)];
    let pulses = service.pulses(caller, Some(shown)).await?;
    let jobs = pulses.iter().sorted_by_cached_key(|pulse| links.linked.get_index_of(&pulse.job.name)).collect_vec();
    let stale = service.stale(caller, &jobs).await?;
    Ok(html! {
        (figure(&jobs, links, &stale))
        footer {
            (charts::legend(&[("solid", "runs after"), ("dashed", "looks up"), ("dotted", "joins or reads")]))
            @if names.len() > most { span.quiet { (most) " of " (names.len()) " jobs. Search to see the others." } }
        }
    })
}

fn figure(jobs: &[&Pulse], links: &Links, stale: &HashSet<String>) -> Markup {
    let places: HashMap<_, _> = jobs.iter().enumerate().map(|(place, pulse)| (&*pulse.job.name, place)).collect();
    let needs =
        jobs.iter().enumerate().flat_map(|(to, pulse)| links.needs(&pulse.job.name).iter().map(move |it| (to, it)));
    let (edges, reasons): (Vec<_>, Vec<_>) =
        needs.filter_map(|(to, (needed, reason))| Some(((*places.get(&**needed)?, to), *reason))).unzip();
    let corners = layout(jobs.len(), &edges).into_iter().map(|(column, row)| (column * COLUMN + 2, row * ROW + 2));
    let corners = corners.collect_vec();
    let (right, bottom) = corners.iter().fold((0, 0), |(right, bottom), (x, y)| (right.max(*x), bottom.max(*y)));
    let curve = |from: usize, to: usize| {
        let ((x1, y1), (x2, y2)) = (corners[from], corners[to]);
        let (x1, y1, y2) = (x1 + WIDTH, y1 + HEIGHT / 2, y2 + HEIGHT / 2);
        format!("M{x1} {y1}C{0} {y1} {0} {y2} {x2} {y2}", x1.midpoint(x2))
    };
    html! {
        .scroll.padded {
            svg.graph width=(right + WIDTH + 2) height=(bottom + HEIGHT + 2) aria-label="Dependencies" {
                @for (&(from, to), reason) in edges.iter().zip(reasons) {
                    @let (class, verb) = match reason {
                        Reason::After => ("solid", "runs after"),
                        Reason::Lookup => ("dashed", "looks up"),
                        Reason::Join => ("dotted", "joins"),
                        Reason::Read => ("dotted", "reads"),
                    };
                    path class=(class) d=(curve(from, to)) {
                        title { (jobs[to].job.name) " " (verb) " " (jobs[from].job.name) }
                    }
                }
                @for (pulse, corner) in jobs.iter().zip(&corners) { (node(pulse, *corner, stale.contains(&pulse.job.name))) }
            }
        }
    }
}

fn node(pulse: &Pulse, (x, y): (usize, usize), is_stale: bool) -> Markup {
    let (name, standing) = (&pulse.job.name, pulse.standing(Utc::now()));
    let label: String = name.chars().take(MAX_LABEL).collect();
    html! {
        a class={ (standing) @if is_stale { " stale" } } href=(link::job(name)) {
            title { (name) }
            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="8" {}
            circle cx=(x + 17) cy=(y + 18) r="4" {}
            text x=(x + 30) y=(y + 22) { (label) @if label != *name { "…" } }
            text.quiet x=(x + 30) y=(y + 39) {
                (standing) @if is_stale { ", stale" } " · " (pulse.job.definition.target.strategy)
            }
        }
    }
}

/// Each node's column and row. A node stands right of all that it needs, and no higher than the first of them.
fn layout(count: usize, edges: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let inputs = edges.iter().map(|&(from, to)| (to, from)).into_group_map();
    let (mut places, mut free_rows) = (vec![None::<(usize, usize)>; count], vec![0; count]);
    let mut seen = vec![false; count];
    for first in 0..count {
        let mut path = Vec::from_iter((!std::mem::replace(&mut seen[first], true)).then_some(first));
        while let Some(&node) = path.last() {
            let inputs = inputs.get(&node).map_or(&[][..], Vec::as_slice);
            // Lookups may form a cycle, which is cut where it closes.
            if let Some(&input) = inputs.iter().find(|input| !seen[**input]) {
                seen[input] = true;
                path.push(input);
                continue;
            }
            let placed = || inputs.iter().filter_map(|input| places[*input]);
            let column = placed().map(|(column, _)| column + 1).max().unwrap_or(0);
            let lowest = free_rows.iter().copied().max().unwrap_or(0);
            let row = placed().map(|(_, row)| row).min().unwrap_or(lowest).max(free_rows[column]);
            (places[node], free_rows[column]) = (Some((column, row)), row + 1);
            path.pop();
        }
    }
    places.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn every_node_has_a_place_of_its_own_right_of_its_inputs_even_beside_a_cycle() {
        let chain = [(3, 0), (1, 0), (3, 1), (2, 1)];
        let places = super::layout(6, &[&chain[..], &[(4, 5), (5, 4)]].concat());
        assert_eq!(places.iter().unique().count(), 6);
        assert!(chain.iter().all(|&(from, to)| places[from].0 < places[to].0));
    }
}
