//! What the services say of a request that names something.

use crate::error::{Code, Error, Result};

/// What saving a job or a connection did.
#[derive(Clone, Copy, PartialEq)]
pub enum Saved {
    Created,
    Replaced,
}

pub fn not_found<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::new(Code::NotFound, format!("there is no {kind} named {name:?}")).suggest(name, known)
}

/// Saving would replace what is there, which someone who is making a new thing does not mean.
/// `found` is what looking the name up gave.
pub fn refuse_taken<T>(found: Result<T>, kind: &str, name: &str) -> Result<()> {
    match found {
        Ok(_) => Err(Error::new(Code::Conflict, format!("there is a {kind} named `{name}` already"))),
        Err(error) if error.code == Code::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Up to five names, for a message.
pub fn some_of(names: &[String]) -> String {
    let shown = names.iter().take(5).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if names.len() > 5 { format!("{shown} and {} more", names.len() - 5) } else { shown }
}
