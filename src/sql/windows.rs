//! The window functions in an expression that a user wrote.

use super::fragment::words;

/// For each window over the expression's own rows: the plain columns that it is partitioned by.
pub fn partitions(expression: &str) -> Vec<Vec<String>> {
    let words = words(expression);
    let mut found = Vec::new();
    collect(&words, &mut found);
    found
}

/// A subquery's windows are over rows of its own.
fn collect(mut words: &[&str], found: &mut Vec<Vec<String>>) {
    if words.first().is_some_and(|first| is_any(first, &["select", "with", "values"])) {
        return;
    }
    let mut before: [&[&str]; 2] = [&[], &[]];
    while !words.is_empty() {
        let (term, rest) = words.split_at(term_length(words));
        if let ["(", inside @ .., ")"] = term {
            match before {
                [["(", ..], [word]] if is_any(word, &["over"]) => found.push(partition(inside)),
                _ => collect(inside, found),
            }
        }
        (before, words) = ([before[1], term], rest);
    }
}

fn partition(window: &[&str]) -> Vec<String> {
    let [first, _by, items @ ..] = window else { return Vec::new() };
    let (mut rest, mut outermost) = (items, Vec::new());
    while let Some(word) = rest.first().filter(|word| !is_any(word, &["order", "rows", "range", "groups"])) {
        outermost.push(*word);
        rest = &rest[term_length(rest)..];
    }
    let column = |item: &[&str]| match item {
        [name] | [_, ".", name] => Some(match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\""),
            None => name.to_lowercase(),
        }),
        _ => None,
    };
    outermost.split(|word| *word == ",").filter(|_| is_any(first, &["partition"])).filter_map(column).collect()
}

/// One word, or parentheses with all that they hold.
fn term_length(words: &[&str]) -> usize {
    let mut depth = 0;
    let end = words.iter().position(|word| {
        depth += i32::from(*word == "(") - i32::from(*word == ")");
        depth <= 0
    });
    end.map_or(words.len(), |end| end + 1)
}

fn is_any(word: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
}

#[cfg(test)]
mod tests {
    use super::partitions;

    #[test]
    fn only_windows_over_the_input_count_and_only_their_plain_columns() {
        let both =
            r#"round(sum(n) OVER (partition by input.A, f(b, c), "D" order by e, f)) / count(*) over (order by g)"#;
        assert_eq!(partitions(both), [vec!["a", "D"], vec![]]);
        for none in ["over + 1", "'f() over ()'", "1 /* f() over () */", "1 + (select rank() over () from t)"] {
            assert!(partitions(none).is_empty(), "{none}");
        }
    }
}
