//! Errors, warnings, and what stands where there is nothing to show.

use maud::{Markup, Render, html};

use crate::error::{Code, Error};

pub fn fault(code: Code, message: &str, hint: Option<&str>) -> Markup {
    html! {
        .notice.bad role="alert" {
            code.label { (code) }
            p { (prose(message)) }
            @if let Some(hint) = hint { p.hint { (prose(hint)) } }
        }
    }
}

pub fn error(error: &Error) -> Markup {
    fault(error.code, &error.text(true), error.hint.as_deref())
}

pub fn warnings(warnings: &[String]) -> Markup {
    html! { @for warning in warnings { .notice.warn { span.label { "warning" } p { (prose(warning)) } } } }
}

pub fn empty(title: &str, advice: impl Render) -> Markup {
    html! { .empty { strong { (title) } p { (advice) } } }
}

/// Messages put names between backticks.
pub fn prose(message: &str) -> Markup {
    if message.matches('`').count() % 2 == 1 {
        return html! { (message) };
    }
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
