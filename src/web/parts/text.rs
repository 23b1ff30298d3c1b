//! Numbers and times, for a person to take in at a glance.

use chrono::{DateTime, Utc};
use indicatif::{DecimalBytes, HumanCount};
use maud::{Markup, html};

pub fn number(count: i64) -> String {
    HumanCount(count.unsigned_abs()).to_string()
}

pub fn counted(count: i64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as i64;
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1000.0),
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..59.95 => format!("{seconds:.1} s"),
        ..3599.5 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

pub fn lag(seconds: f64) -> String {
    if seconds > 0.0 { duration(seconds) } else { "none".to_owned() }
}

pub fn bytes(count: i64) -> String {
    DecimalBytes(count.unsigned_abs()).to_string()
}

pub fn exact(instant: DateTime<Utc>) -> String {
    instant.format("%F %T UTC").to_string()
}

/// Such as `5 min ago` or `in 3 h`, with the exact time at hand.
pub fn relative(instant: DateTime<Utc>) -> Markup {
    let ahead = (instant - Utc::now()).num_seconds();
    let distance = match ahead.abs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    html! {
        time datetime=(instant.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)) title=(exact(instant)) {
            @match ahead { 0 => "now", 1.. => { "in " (distance) }, _ => { (distance) " ago" } }
        }
    }
}

pub fn relative_or(instant: Option<DateTime<Utc>>, otherwise: &str) -> Markup {
    instant.map_or_else(|| html! { span.quiet { (otherwise) } }, relative)
}

/// A label and its value, in a `dl.facts`.
pub fn fact(label: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}
