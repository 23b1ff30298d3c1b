//! The words of a statement or a definition, without its comments and strings.

use crate::sql::TableName;

#[derive(Clone, PartialEq)]
pub enum Word {
    /// A keyword, a number or a name.
    Bare(String),
    Quoted(String),
    /// Any other character. A whole string is `'`.
    Sign(char),
}

pub struct Words<'a>(pub &'a str);

fn is_bare(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

impl Words<'_> {
    /// What is between the quotes that the rest starts with.
    fn quoted(&mut self, quote: char) -> String {
        let (mut text, mut chars) = (String::new(), self.0[1..].chars());
        while let Some(c) = chars.next() {
            match c {
                '\\' if quote != '`' => text.extend(chars.next()),
                _ if c != quote => text.push(c),
                _ if chars.as_str().starts_with(quote) => text.extend(chars.next()),
                _ => break,
            }
        }
        self.0 = chars.as_str();
        text
    }

    /// Passes over the next word if it is this keyword or sign.
    pub fn eat(&mut self, expected: &str) -> bool {
        let mut ahead = Words(self.0);
        let is_next = match ahead.next() {
            Some(Word::Bare(word)) => word.eq_ignore_ascii_case(expected),
            Some(Word::Sign(sign)) => expected.chars().eq([sign]),
            _ => false,
        };
        if is_next {
            self.0 = ahead.0;
        }
        is_next
    }

    /// Passes over those of these that are there, in this order.
    pub fn eat_any(&mut self, keywords: &[&str]) {
        for keyword in keywords {
            self.eat(keyword);
        }
    }

    /// Passes over everything up to and including this keyword, and says whether it was there.
    pub fn eat_past(&mut self, keyword: &str) -> bool {
        self.any(|word| matches!(word, Word::Bare(word) if word.eq_ignore_ascii_case(keyword)))
    }

    /// The next word in capitals, or nothing if it cannot be a keyword.
    pub fn keyword(&mut self) -> String {
        if let Some(Word::Bare(word)) = self.next() { word.to_ascii_uppercase() } else { String::new() }
    }

    pub fn name(&mut self) -> Option<String> {
        match self.next()? {
            Word::Bare(name) | Word::Quoted(name) => Some(name),
            Word::Sign(_) => None,
        }
    }

    pub fn table(&mut self, database: &str) -> Option<TableName> {
        let first = self.name()?;
        Some(if self.eat(".") { TableName::new(&first, &self.name()?) } else { TableName::new(database, &first) })
    }

    /// Names in parentheses.
    pub fn names(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        while self.eat(if names.is_empty() { "(" } else { "," }) {
            names.extend(self.name());
        }
        self.eat(")");
        names
    }
}

impl Iterator for Words<'_> {
    type Item = Word;

    fn next(&mut self) -> Option<Word> {
        loop {
            let rest = self.0.trim_ascii_start();
            let after = |end: &str| rest.get(1..).and_then(|rest| rest.split_once(end)).unwrap_or_default().1;
            let is_dashes = rest.strip_prefix("--").is_some_and(|rest| rest.starts_with(char::is_whitespace));
            self.0 = match rest.strip_prefix("/*!").or(rest.strip_prefix("/*M!")) {
                // The server runs what such a comment holds.
                Some(code) => code.trim_start_matches(|c: char| c.is_ascii_digit()),
                None if rest.starts_with("*/") => &rest[2..],
                None if rest.starts_with("/*") => rest[2..].split_once("*/").unwrap_or_default().1,
                None if is_dashes || rest.starts_with('#') => after("\n"),
                None => break self.0 = rest,
            };
        }
        Some(match self.0.chars().next()? {
            // Under `ANSI_QUOTES` that is a name, and a string in a name's place is an error.
            quote @ ('`' | '"') => Word::Quoted(self.quoted(quote)),
            '\'' => {
                self.quoted('\'');
                Word::Sign('\'')
            }
            first if is_bare(first) => {
                let (word, rest) = self.0.split_at(self.0.find(|c| !is_bare(c)).unwrap_or(self.0.len()));
                self.0 = rest;
                Word::Bare(word.to_owned())
            }
            sign => {
                self.0 = &self.0[1..];
                Word::Sign(sign)
            }
        })
    }
}
