//! What a form has sent, and the fields that keep it from counting twice or unchecked.

use maud::{Markup, html};
use sha2::{Digest, Sha256};

/// Value, label and explanation.
pub type Choice = (&'static str, &'static str, &'static str);

/// A form's fields. A name repeats for each ticked box.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub struct Answers(pub Vec<(String, String)>);

impl Answers {
    pub fn all(&self, field: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == field).map(|(_, value)| value.as_str())
    }

    pub fn one(&self, field: &str) -> &str {
        self.all(field).next().unwrap_or_default()
    }

    pub fn add(&mut self, field: &str, value: impl ToString) {
        self.0.push((field.to_owned(), value.to_string()));
    }

    /// The idempotency key for one of the form's buttons.
    pub fn key(&self, button: &str) -> Option<String> {
        self.all("once").next().map(|once| format!("dashboard {once:.24} {button}"))
    }

    /// A button for the outcome of a trial. It confirms these very answers, and no others.
    pub fn confirmation(&self, class: &str, label: &str) -> Markup {
        html! { button class=(class) name="confirm" value=(self.digest()) { (label) } }
    }

    pub fn are_confirmed(&self) -> bool {
        self.one("confirm") == self.digest()
    }

    pub fn digest(&self) -> String {
        let asked = self.0.iter().filter(|(name, _)| !["confirm", "once"].contains(&name.as_str()));
        hex::encode(Sha256::digest(serde_json::json!(Vec::from_iter(asked)).to_string()))
    }

    /// Radio buttons. With no answer, the first is chosen.
    pub fn choices(&self, question: &str, field: &str, choices: &[Choice]) -> Markup {
        let chosen = self.all(field).next().unwrap_or(choices[0].0);
        html! {
            fieldset class=(field) {
                legend { (question) }
                @for (value, label, explanation) in choices {
                    label.choice {
                        input type="radio" name=(field) value=(value) checked[chosen == *value];
                        span { (label) small { (explanation) } }
                    }
                }
            }
        }
    }
}

/// Its value is new each time that the form is shown, so the form counts once however often it is sent.
pub fn once() -> Markup {
    html! { input type="hidden" name="once" value=(hex::encode(rand::random::<[u8; 12]>())); }
}

/// A browser drops a line break that follows the tag.
pub fn lines(field: &str, text: &str, rows: usize) -> Markup {
    html! { textarea name=(field) rows=(rows) spellcheck="false" autocomplete="off" { "\n" (text) } }
}
