//! The dashboard's addresses.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

pub fn job(name: &str) -> String {
    format!("/jobs/{}", utf8_percent_encode(name, SEGMENT))
}

pub fn run(id: i64) -> String {
    format!("/runs/{id}")
}

pub fn batch(id: i64) -> String {
    format!("/batches/{id}")
}

/// `address` with those of the parameters that have a value, besides any that it has.
pub fn with<'a>(address: &str, parameters: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let (address, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::for_suffix(query.to_owned(), 0).extend_pairs(given).finish();
    format!("{path}{}{query}{fragment}", if query.is_empty() { "" } else { "?" })
}
