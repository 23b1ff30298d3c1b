//! Rows of a source or a target. A value is only ever text.

use itertools::Itertools;
use maud::{Markup, html};

use crate::model::report::Sample;
use crate::model::row::ShownRow;

const MAX_SHOWN: usize = 500;
/// In a longer value, a change is pointed out.
const AT_A_GLANCE: usize = 60;
const CONTEXT: usize = 30;

/// NULL, the empty string and the text `NULL` all look different, and so does white space at either end.
pub fn value(text: Option<&str>) -> Markup {
    let Some(text) = text else { return html! { span.absent { "NULL" } } };
    if text.is_empty() {
        return html! { span.absent { "empty" } };
    }
    let shown = &text[..text.floor_char_boundary(MAX_SHOWN)];
    let (start, rest) = shown.split_at(shown.len() - shown.trim_start().len());
    let (middle, end) = rest.split_at(rest.trim_end().len());
    html! { bdi.value { (spelt(start)) (middle) (spelt(end)) } (cut(shown.len() < text.len())) }
}

/// `to`, marked if it is not `from`. Where the eye would miss it, the very part that differs is shown.
pub fn changed(from: Option<&str>, to: Option<&str>) -> Markup {
    if from == to {
        return value(to);
    }
    let Some((from, to)) = from.zip(to).filter(|(from, to)| !from.is_empty() && !to.is_empty()) else {
        return html! { mark { (value(to)) } };
    };
    let same = |pairs: &mut dyn Iterator<Item = (char, char)>| {
        pairs.take_while(|(old, new)| old == new).map(|(shared, _)| shared.len_utf8()).sum::<usize>()
    };
    let head = same(&mut from.chars().zip(to.chars()));
    let tail = same(&mut from[head..].chars().rev().zip(to[head..].chars().rev()));
    let [old, new] = [from, to].map(|text| &text[head..text.len() - tail]);
    if to.len() <= AT_A_GLANCE && !old.chars().filter(|c| is_seen(*c)).eq(new.chars().filter(|c| is_seen(*c))) {
        return html! { mark { (value(Some(to))) } };
    }
    let (start, end) = (to.floor_char_boundary(head.saturating_sub(CONTEXT)), to.len() - tail);
    let last = to.floor_char_boundary(end + CONTEXT);
    let part =
        |text: &str| html! { (spelt(&text[..text.floor_char_boundary(MAX_SHOWN)])) (cut(text.len() > MAX_SHOWN)) };
    html! {
        mark { bdi.value {
            (cut(start > 0)) (to[start..head])
            @if !old.is_empty() { del { (part(old)) } }
            @if !new.is_empty() { ins { (part(new)) } }
            (to[end..last]) (cut(last < to.len()))
        } }
    }
}

fn is_seen(c: char) -> bool {
    !(c.is_whitespace() || c.is_control() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'))
}

/// With a sign for each character that has none of its own.
fn spelt(text: &str) -> String {
    let sign = |c: char| match c {
        ' ' => "␣".to_owned(),
        '\t' => "⇥".to_owned(),
        '\n' => "↵".to_owned(),
        _ if is_seen(c) => c.to_string(),
        _ => format!("‹U+{:04X}›", u32::from(c)),
    };
    text.chars().map(sign).collect()
}

fn cut(is_cut: bool) -> Markup {
    html! { @if is_cut { span.absent { "…" } } }
}

/// A row, what is to be said of it, and the columns to mark.
pub struct Labelled<'a> {
    pub label: &'a str,
    pub row: &'a ShownRow,
    pub marked: &'a [String],
}

pub fn table(heading: &str, rows: &[Labelled]) -> Markup {
    let columns = rows.iter().flat_map(|it| it.row.columns()).unique().collect_vec();
    html! {
        .scroll tabindex="0" {
            table.data {
                thead { tr { th { (heading) } @for column in &columns { th { code { (column) } } } } }
                tbody {
                    @for Labelled { label, row, marked } in rows {
                        tr {
                            td { span.tag { (label) } }
                            @for column in &columns {
                                @let shown = row.text(column).map(|text| value(text.as_deref())).unwrap_or_default();
                                td { @if marked.iter().any(|it| it == column) { mark { (shown) } } @else { (shown) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn samples(samples: &[Sample]) -> Markup {
    let rows = samples.iter().map(|it| Labelled { label: &it.change, row: &it.row, marked: &it.columns });
    html! {
        @if !samples.is_empty() {
            section.card #samples {
                header { h2 { "Some rows that would change" } }
                (table("Change", &rows.collect_vec()))
            }
        }
    }
}
