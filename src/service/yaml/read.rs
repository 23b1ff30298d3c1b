//! Definitions as a person has written them.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;

use super::outline::Outline;
use crate::error::{Code, Error, Result};

const MAX_DEPTH: usize = 32;

pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        // Columns may well be named `y`, `n` or `on`.
        strict_booleans: true,
        // A quoted line might hold a password.
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
}

pub fn fault(cause: &serde_saphyr::Error) -> Error {
    let message = match cause.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => format!("nested more than {MAX_DEPTH} levels deep"),
        _ => cause.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    };
    Error::new(Code::InvalidRequest, message)
}

/// One definition, read as in a project file, but with no variables.
pub fn from_yaml(text: &str) -> Result<Value> {
    let outlines = documents::<Outline>(text).map_err(|cause| fault(&cause))?;
    if let Some(quoted) = Outline::quote_nulls(&outlines, text) {
        return from_yaml(&quoted);
    }
    let (Ok([mut value]), [outline]) =
        (<[Value; 1]>::try_from(documents(text).map_err(|cause| fault(&cause))?), &outlines[..])
    else {
        return Err(Error::new(Code::InvalidRequest, "give one definition"));
    };
    outline.respell(&mut value, text);
    Ok(value)
}
