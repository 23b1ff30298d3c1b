//! `${name}` in the values of a project file.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use crate::error::{Code, Error};

pub struct Variables<'a> {
    /// From the command line.
    pub given: &'a HashMap<String, String>,
    /// The file's own.
    pub own: HashMap<String, String>,
}

/// A variable that a field has taken.
pub struct Use {
    pub name: String,
    pub field: String,
    /// Such as `${schema}, from --var`.
    pub origin: String,
    /// Where the field is, as a JSON pointer.
    pub pointer: String,
}

impl Variables<'_> {
    fn find(&self, name: &str) -> Option<(String, &'static str)> {
        let listed = [(self.given, "--var"), (&self.own, "`vars`")].into_iter();
        let mut found = listed.filter_map(|(values, origin)| Some((values.get(name)?.clone(), origin)));
        found.next().or_else(|| Some((std::env::var(name).ok()?, "the environment")))
    }

    /// Replaces the variables in all of the strings of `node`.
    pub fn replace(&self, node: &mut Value, code: Code) -> Result<Vec<Use>, Error> {
        let (mut uses, mut open) = (Vec::new(), vec![(node, String::new(), String::new())]);
        while let Some((node, field, pointer)) = open.pop() {
            match node {
                Value::Object(fields) => open.extend(fields.iter_mut().map(|(name, value)| {
                    let step = name.replace('~', "~0").replace('/', "~1");
                    (
                        value,
                        [&field, name].into_iter().filter(|part| !part.is_empty()).join("."),
                        format!("{pointer}/{step}"),
                    )
                })),
                Value::Array(items) => open.extend(
                    items
                        .iter_mut()
                        .enumerate()
                        .map(|(at, item)| (item, format!("{field}[{at}]"), format!("{pointer}/{at}"))),
                ),
                Value::String(text) => {
                    *text = expand(text, |name| {
                        let (value, origin) = self.find(name).ok_or_else(|| self.unset(name, code).at(&field))?;
                        uses.push(Use {
                            name: name.to_owned(),
                            field: field.clone(),
                            origin: format!("${{{name}}} is from {origin}"),
                            pointer: pointer.clone(),
                        });
                        Ok(value)
                    })?;
                }
                _ => {}
            }
        }
        Ok(uses)
    }

    fn unset(&self, name: &str, code: Code) -> Error {
        Error::new(code, format!("the variable `{name}` is not set"))
            .hint(format!(
                "Set it by --var, in `vars` or in the environment, or write $${{{name}}} for the text itself."
            ))
            .suggest(name, self.given.keys().chain(self.own.keys()).map(String::as_str))
    }
}

/// Only a name in braces counts, so that `$${"a": 1}$$` stays the SQL string that it is.
fn expand(text: &str, mut value_of: impl FnMut(&str) -> Result<String, Error>) -> Result<String, Error> {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    let mut is_escaped = expanded.ends_with('$');
    for part in parts {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        expanded += &match part.split_once('}').filter(|(name, _)| is_name(name)) {
            Some(_) if is_escaped => format!("{{{part}"),
            Some((name, rest)) => value_of(name)? + rest,
            None => format!("${{{part}"),
        };
        is_escaped = part.ends_with('$');
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_name_in_braces_is_replaced_and_only_once() {
        let expand = |text| super::expand(text, |name| Ok(format!("<${{{name}}}$"))).unwrap();
        assert_eq!(expand("${a}${b}.$${c} ${"), "<${a}$<${b}$.${c} ${");
        assert_eq!(expand(r#"$${"a": 1}$$ ${1} $$${d}"#), r#"$${"a": 1}$$ ${1} $${d}"#);
    }
}
