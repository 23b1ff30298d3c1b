//! SQL and YAML, coloured and ready to copy.

use maud::{Markup, html};

use super::text;
use crate::model::report::Statement;

pub fn sql(text: &str) -> Markup {
    let mut rest = text;
    let tokens = std::iter::from_fn(|| {
        let (class, length) = token(rest)?;
        rest.split_at_checked(length).map(|(token, after)| (class, token, rest = after))
    });
    block(html! { @for (class, token, ()) in tokens { @match class {
        Some(class) => span class=(class) { (token) },
        None => (token),
    } } })
}

/// The class and length of the first token. siltline writes keywords, and nothing else, in capitals.
fn token(text: &str) -> Option<(Option<&'static str>, usize)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let until = |found: Option<usize>| found.unwrap_or(text.len());
    Some(match text.chars().next()? {
        '-' if text.starts_with("--") => (Some("comment"), until(text.find('\n'))),
        '/' if text.starts_with("/*") => (Some("comment"), until(text.find("*/").map(|end| end + 2))),
        quote @ ('\'' | '"' | '`') => {
            ((quote == '\'').then_some("string"), until(text[1..].find(quote).map(|inside| inside + 2)))
        }
        first if is_word(first) => {
            let word = &text[..until(text.find(|c| !is_word(c)))];
            let is_keyword = word.len() > 1 && word.chars().all(|c| c.is_ascii_uppercase() || c == '_');
            (if first.is_ascii_digit() { Some("number") } else { is_keyword.then_some("keyword") }, word.len())
        }
        other => (None, other.len_utf8()),
    })
}

pub fn yaml(text: &str) -> Markup {
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || " _-.".contains(c));
    block(html! {
        @for line in text.split_inclusive('\n') {
            @match line.split_once(':').filter(|(key, rest)| is_key(key) && rest.starts_with([' ', '\n'])) {
                Some((key, rest)) => { span.keyword { (key) } ":" (rest) },
                None => (line),
            }
        }
    })
}

fn block(code: Markup) -> Markup {
    html! { .code { button.copy type="button" { "Copy" } pre tabindex="0" { code { (code) } } } }
}

/// Those that have been executed show their rows and their share of the time.
pub fn statements(statements: &[Statement], unfolded: bool) -> Markup {
    let longest = statements.iter().filter_map(|statement| statement.duration_ms).fold(f64::EPSILON, f64::max);
    html! {
        @for statement in statements {
            details.statement open[unfolded] {
                summary {
                    span.name { (statement.name) }
                    span.tag { (statement.runs_on) }
                    @if let Some(time) = statement.duration_ms {
                        span.figure { (statement.rows.map(|rows| text::counted(rows, "row")).unwrap_or_default()) }
                        span.figure { (text::duration(time / 1000.0)) }
                        svg.share aria-hidden="true" {
                            rect height="100%" width=(super::charts::percent(time / longest)) {}
                        }
                    }
                }
                (sql(&format!("{};", statement.sql)))
                @if let Some(plan) = &statement.plan { pre.plan tabindex="0" { (plan) } }
            }
        }
    }
}

pub fn copy_all(script: &str) -> Markup {
    html! { div { button.copy type="button" { "Copy all" } pre hidden { (script) } } }
}
