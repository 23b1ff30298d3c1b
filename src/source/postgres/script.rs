//! Where the transactions of a script begin and end.

use itertools::Itertools;

use crate::sql::fragment;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// With the modes that follow `BEGIN`.
    Begin(String),
    /// Any number of other statements.
    Work(String),
    /// `COMMIT` or `ROLLBACK`.
    End(String),
}

/// Refuses a statement whose effect would outlast its transaction.
pub fn steps(script: &str) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::new();
    for (text, words) in statements(script) {
        match (&words.iter().map(String::as_str).collect_vec()[..], steps.last_mut()) {
            ([], _) => {}
            (["BEGIN", modes @ ..] | ["START", "TRANSACTION", modes @ ..], _) => {
                steps.push(Step::Begin(modes.join(" ")));
            }
            (["COMMIT" | "ROLLBACK"], _) => steps.push(Step::End(text.to_owned())),
            (["SET", scope, ..], _) if !["LOCAL", "TRANSACTION", "CONSTRAINTS"].contains(scope) => {
                return Err("a session's SET would stay with the pooler's connection");
            }
            (_, Some(Step::Work(earlier))) => earlier.push_str(text),
            _ => steps.push(Step::Work(text.to_owned())),
        }
    }
    Ok(steps)
}

/// Each statement's text, and its words in capitals.
fn statements(script: &str) -> Vec<(&str, Vec<String>)> {
    let (mut statements, mut start) = (Vec::new(), 0);
    for end in script.match_indices(';').map(|(at, _)| at + 1).chain([script.len()]).dedup() {
        let text = &script[start..end];
        let mut words = fragment::names_in(text).map(|word| word.to_uppercase()).collect_vec();
        // A `;` in quotes or in a comment is no word.
        if words.pop_if(|word| word == ";").is_some() || end == script.len() {
            statements.push((text, words));
            start = end;
        }
    }
    statements
}

#[cfg(test)]
mod tests {
    use super::{Step, steps};

    #[test]
    fn only_top_level_statements_begin_and_end_transactions() {
        let work = " DO $$ BEGIN NULL; COMMIT; END $$; SELECT ';COMMIT;'; ROLLBACK TO trial;";
        let found = steps(&format!("-- a; b\nbegin read write;{work}COMMIT")).unwrap();
        assert_eq!(found, [Step::Begin("READ WRITE".into()), Step::Work(work.into()), Step::End("COMMIT".into())]);
        assert!(steps("SELECT 1; SET TimeZone = 'UTC'").is_err());
    }
}
