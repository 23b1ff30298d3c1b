//! SQL that a user wrote. It is embedded in parentheses, so it is safe once it cannot leave them.

use itertools::Itertools;

use super::name::TableName;

pub const MAX_NESTING: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    MySql,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Code,
    Quoted,
    Comment,
}

/// Refuses text that could end the statement or the parentheses around it.
pub fn check(text: &str, dialect: Dialect) -> Result<(), String> {
    if text.contains('\0') {
        return Err("the SQL holds a NUL character".into());
    }
    let body = bare(text, dialect)?;
    if body.is_empty() {
        return Err("the SQL is empty".into());
    }
    let mut depth = 0_usize;
    for (_, token) in tokens(&body, dialect)? {
        match token {
            ";" => return Err("only one expression or one SELECT is allowed, but a `;` starts another".into()),
            "(" if depth == MAX_NESTING => return Err(format!("parentheses nest more than {MAX_NESTING} deep")),
            "(" => depth += 1,
            ")" => depth = depth.checked_sub(1).ok_or("a `)` closes nothing")?,
            _ => {}
        }
    }
    if depth == 0 { Ok(()) } else { Err("a `(` is never closed".into()) }
}

/// A checked fragment, ready to embed: without the comments and semicolons that end it.
pub fn body(text: &str, dialect: Dialect) -> String {
    bare(text, dialect).unwrap_or_else(|_| text.to_owned())
}

/// A checked PostgreSQL expression, in parentheses.
pub fn expression(text: &str) -> String {
    format!("({})", indent(&body(text, Dialect::Postgres), 1))
}

/// Indents every line but the first, leaving the inside of quoted text as it is.
pub fn indent(text: &str, columns: usize) -> String {
    if !text.contains('\n') {
        return text.to_owned();
    }
    let Ok(tokens) = tokens(text, Dialect::Postgres) else { return text.to_owned() };
    let line_break = format!("\n{}", " ".repeat(columns));
    tokens.into_iter().map(|(_, token)| if token == "\n" { &line_break } else { token }).collect()
}

/// The tokens of a PostgreSQL fragment, without its spaces and comments.
pub(super) fn words(text: &str) -> Vec<&str> {
    let tokens = tokens(text, Dialect::Postgres).unwrap_or_default().into_iter();
    tokens.filter(|(kind, token)| *kind != Kind::Comment && !token.trim().is_empty()).map(|(_, token)| token).collect()
}

/// Whatever in a PostgreSQL fragment could be a column's name.
pub fn names_in(text: &str) -> impl Iterator<Item = String> {
    words(text).into_iter().map(|word| word.trim_matches('"').replace("\"\"", "\""))
}

/// Whether a PostgreSQL fragment may refer to something by this name.
pub fn mentions(text: &str, name: &str) -> bool {
    names_in(text).any(|word| word.to_lowercase() == name.to_lowercase())
}

/// The tables that a PostgreSQL fragment seems to select from.
pub fn tables_in(text: &str) -> Vec<TableName> {
    let words = words(text);
    let is = |at: usize, keyword: &str| words.get(at).is_some_and(|word| word.eq_ignore_ascii_case(keyword));
    if !(mentions(text, "select") || mentions(text, "table")) {
        return Vec::new();
    }
    let table = |at: usize| {
        let follows = |keywords: &[&str]| keywords.iter().any(|keyword| is(at - 1, keyword));
        let is_qualified = is(at + 1, ".");
        // After a comma, a name without a schema is far more likely a column.
        let is_table = follows(&["from", "join", "table", "only"]) || (follows(&[","]) && is_qualified);
        let name = words.get(at..at + if is_qualified { 3 } else { 1 }).filter(|_| is_table)?;
        TableName::try_from(name.concat()).ok()
    };
    (1..words.len()).filter_map(table).collect()
}

/// Whether it may use the row `alias` as a whole.
pub fn may_take_row(text: &str, alias: &str) -> bool {
    let words = words(text);
    let is_whole = |at: usize| words.get(at + 1) != Some(&".") || words.get(at + 2) == Some(&"*");
    words.iter().enumerate().any(|(at, word)| word.eq_ignore_ascii_case(alias) && is_whole(at))
}

/// Whether a query takes columns without naming them: by `*`, or by handing its `input` to a function.
pub fn takes_rows(query: &str) -> bool {
    words(query)
        .into_iter()
        .map(str::to_lowercase)
        .tuple_windows()
        .any(|(before, word)| matches!((&*before, &*word), ("select" | "distinct" | "," | ".", "*") | ("(", "input")))
}

fn bare(text: &str, dialect: Dialect) -> Result<String, String> {
    let mut tokens = tokens(text.trim_start(), dialect)?;
    while tokens.pop_if(|(kind, token)| *kind == Kind::Comment || matches!(token.trim(), "" | ";")).is_some() {}
    let is_mysql_string = |token: &str| dialect == Dialect::MySql && token.starts_with(['\'', '"']);
    Ok(tokens
        .into_iter()
        .map(|(_, token)| if is_mysql_string(token) { on_one_line(token) } else { token.into() })
        .collect())
}

/// `indent` reads quotes as PostgreSQL does, and so might take a line break in a MySQL string for one outside it.
fn on_one_line(string: &str) -> String {
    string.split(r"\\").map(|part| part.replace("\\\n", "\n").replace('\n', r"\n")).collect::<Vec<_>>().join(r"\\")
}

fn tokens(mut rest: &str, dialect: Dialect) -> Result<Vec<(Kind, &str)>, String> {
    let mut tokens = Vec::new();
    while !rest.is_empty() {
        let (kind, length) = next_token(rest, dialect)?;
        let (token, after) = rest.split_at(length);
        tokens.push((kind, token));
        rest = after;
    }
    Ok(tokens)
}

fn next_token(text: &str, dialect: Dialect) -> Result<(Kind, usize), String> {
    let mysql = dialect == Dialect::MySql;
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii();
    let span = |from: usize, holds: &dyn Fn(char) -> bool| {
        from + text[from..].find(|c| !holds(c)).unwrap_or(text.len() - from)
    };
    let line_comment = || (Kind::Comment, span(0, &|c| c != '\n' && (mysql || c != '\r')));
    Ok(match text.as_bytes() {
        [b'-', b'-', next, ..] if mysql && *next > b' ' => (Kind::Code, 1),
        [b'-', b'-', ..] => line_comment(),
        [b'#', ..] if mysql => line_comment(),
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if mysql => {
            return Err("a `/*!` comment runs as SQL, and is not allowed".into());
        }
        [b'/', b'*', ..] => (Kind::Comment, block_comment(text, !mysql)?),
        [b'e' | b'E', b'\'', ..] if !mysql => (Kind::Quoted, 1 + escape_string(&text[1..])?),
        [b'\'' | b'"', ..] => (Kind::Quoted, quoted(text, mysql)?),
        [b'`', ..] if mysql => (Kind::Quoted, quoted(text, false)?),
        [b'$', b'0'..=b'9', ..] | [b'0'..=b'9', ..] => (Kind::Code, 1),
        [b'$', ..] if !mysql && text[span(1, &in_word)..].starts_with('$') => {
            let tag = &text[..=span(1, &in_word)];
            let inside = text[tag.len()..].find(tag).ok_or(format!("a {tag} string is never closed"))?;
            (Kind::Quoted, inside + 2 * tag.len())
        }
        _ if text.starts_with(in_word) => (Kind::Code, span(0, &|c| in_word(c) || c == '$')),
        _ => (Kind::Code, 1),
    })
}

fn quoted(text: &str, backslash_escapes: bool) -> Result<usize, String> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    let quote = bytes[0];
    while let Some(&byte) = bytes.get(at) {
        if (byte == b'\\' && backslash_escapes) || (byte == quote && bytes.get(at + 1) == Some(&quote)) {
            at += 2;
        } else if byte == quote {
            return Ok(at + 1);
        } else {
            at += 1;
        }
    }
    Err(format!("a {} is never closed", char::from(quote)))
}

/// PostgreSQL continues `E'…'` into a string on the next line with its escapes still on, which `quoted` would misread.
fn escape_string(text: &str) -> Result<usize, String> {
    let end = quoted(text, true)?;
    let mut after = text[end..].trim_start();
    while after.starts_with("--") {
        after = after.trim_start_matches(|c| c != '\n' && c != '\r').trim_start();
    }
    if after.starts_with('\'') { Err("join an E'…' string to the next one with `||`".into()) } else { Ok(end) }
}

fn block_comment(text: &str, nests: bool) -> Result<usize, String> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2).ok_or("a /* comment is never closed")? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" if nests => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Ok(at)
}

#[cfg(test)]
mod tests {
    use super::Dialect::{MySql, Postgres};
    use super::*;

    #[test]
    fn quotes_and_comments_may_hold_anything() {
        for text in ["a = ';)'", r#""a;""(" > 1"#, "$x$ ; ) $x$ = a$b$", r"E'\';' = 'é\'", "a /* ( /* ; */ */ -- )"] {
            assert_eq!(check(text, Postgres), Ok(()), "{text}");
        }
        assert_eq!(check(r"`a;` = 'it\'s (' # )", MySql), Ok(()));
    }

    #[test]
    fn a_query_may_take_columns_that_it_does_not_name() {
        let queries = ["SELECT * FROM input", "select a, t.* from t", "select to_jsonb(input) from input"];
        assert!(queries.into_iter().all(takes_rows));
        assert!(!takes_rows("select a * b, count(*), '.*' from input"));
    }

    #[test]
    fn nothing_leaves_its_parentheses() {
        for text in
            ["1; drop table t", "1) or (true", "(1", "'a", "a /* b", "$$a", "-- a", "1 --\r) or (1", "E'a'\n'\\'"]
        {
            assert!(check(text, Postgres).is_err(), "{text}");
        }
        for text in ["1 --1) or (1", "1 /*! ) or ( */", r"'\'' ) or ( '"] {
            assert!(check(text, MySql).is_err(), "{text}");
        }
    }

    #[test]
    fn an_ending_comment_or_semicolon_is_left_out() {
        assert_eq!(expression(" select 1; -- all\r\n"), "(select 1)");
    }
}
