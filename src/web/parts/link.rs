//! The dashboard's addresses.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

pub fn job(name: &str) -> String {
    format!("/jobs/{}", utf8_percent_encode(name, SEGMENT))
}

pub fn run(id: i64) -> String {
    format!("/runs/{id}")
}

/// `path` with those of the parameters that have a value.
pub fn with<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}
