//! A form counts once, however often it is sent.

use maud::{Markup, html};

/// Its value is new each time that the form is shown.
pub fn field() -> Markup {
    html! { input type="hidden" name="once" value=(hex::encode(rand::random::<[u8; 12]>())); }
}

/// The idempotency key for one of a form's buttons.
pub fn key(once: Option<&str>, button: &str) -> Option<String> {
    once.map(|once| format!("dashboard {once:.24} {button}"))
}
