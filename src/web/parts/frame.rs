//! What surrounds every page.

use maud::{DOCTYPE, Markup, html};

use crate::service::access::{Caller, Role};
use crate::web::assets;

const SECTIONS: [(&str, &str); 5] = [
    ("Overview", "/"),
    ("Dependencies", "/graph"),
    ("Timeline", "/timeline"),
    ("Runs", "/runs"),
    ("Batches", "/batches"),
];

pub struct Frame<'a> {
    pub caller: &'a Caller,
    pub title: &'a str,
    /// The address of the section that the page belongs to.
    pub section: &'a str,
    /// How many seconds the page may grow old while it is looked at.
    pub refresh: Option<u32>,
}

impl Frame<'_> {
    pub fn around(self, content: Markup) -> Markup {
        let bar = html! {
            nav aria-label="Sections" {
                @for (name, path) in SECTIONS {
                    a href=(path) aria-current=[current(path == self.section)] { (name) }
                }
                a href="/docs/" { "API" }
            }
            .account {
                span #offline .badge.late role="status" hidden { "not updating" }
                @if let Some(name) = &self.caller.name {
                    span.quiet { (name) " · " (self.caller.role) }
                    form method="post" action="/sign-out" { button { "Sign out" } }
                }
                @if self.caller.is(Role::Admin) { a.button href="/new" { "New job" } }
            }
        };
        document(self.title, bar, self.refresh, content)
    }
}

/// For a visitor who is not known.
pub fn bare(title: &str, content: Markup) -> Markup {
    document(title, html! {}, None, content)
}

/// The value of `aria-current`.
pub fn current(is_current: bool) -> Option<&'static str> {
    is_current.then_some("page")
}

pub fn search(label: &str, text: &str) -> Markup {
    html! { input type="search" name="q" value=(text) aria-label=(label) placeholder={ (label) "  ( / )" }; }
}

fn document(title: &str, bar: Markup, refresh: Option<u32>, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · siltline" }
                link rel="icon" href=(assets::url("logo.svg"));
                link rel="stylesheet" href=(assets::url("style.css"));
                script type="module" src=(assets::url("live.js")) {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header.bar {
                    a.brand href="/" { img src=(assets::url("logo.svg")) alt="" width="22" height="22"; "siltline" }
                    (bar)
                }
                main #content data-refresh=[refresh] { (content) }
            }
        }
    }
}
