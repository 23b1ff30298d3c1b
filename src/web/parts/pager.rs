//! The way through a list that comes a page at a time, and the way back.

use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::link;
use crate::service::page::Paging;

const REMEMBERED: usize = 100;

/// The cursors of the pages that have led here, this one's last.
#[derive(Default, Deserialize)]
pub struct Trail {
    #[serde(default)]
    pages: String,
}

impl Trail {
    fn cursors(&self) -> Vec<&str> {
        self.pages.split_terminator('.').collect()
    }

    pub fn paging(&self, limit: u32) -> Paging {
        Paging { limit: Some(limit), cursor: self.cursors().pop().map(str::to_owned) }
    }

    /// `list` is the address of the first page, with or without a query.
    pub fn footer(&self, list: &str, next: Option<&str>) -> Markup {
        let cursors = self.cursors();
        let address = |cursors: &[&str]| {
            link::with(list, [("pages", cursors[cursors.len().saturating_sub(REMEMBERED)..].iter().join("."))])
        };
        let previous = cursors.split_last().map(|(_, earlier)| address(earlier));
        let next = next.map(|next| address(&[&cursors[..], &[next]].concat()));
        buttons(html! { @if cursors.len() > 1 { a href=(list) { "First page" } } }, previous, next)
    }
}

/// How many of a list's items lie before the page.
#[derive(Deserialize)]
pub struct Place {
    #[serde(default)]
    pub skip: u32,
}

/// For a list that is paged by its items' places, of which `shown` are on this page.
pub fn by_place(list: &str, shown: std::ops::Range<usize>, size: usize, has_more: bool, remark: Markup) -> Markup {
    let address = |skip: usize| link::with(list, [("skip", Some(skip).filter(|skip| *skip > 0).iter().join(""))]);
    let previous = (shown.start > 0).then(|| address(shown.start.saturating_sub(size)));
    buttons(html! { (shown.start + 1) "–" (shown.end) " " (remark) }, previous, has_more.then(|| address(shown.end)))
}

fn buttons(remark: Markup, previous: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if previous.is_some() || next.is_some() {
            footer {
                span.quiet { (remark) }
                @if let Some(address) = previous { a.button href=(address) rel="prev" { "Previous" } }
                @if let Some(address) = next { a.button href=(address) rel="next" { "Next" } }
            }
        }
    }
}
