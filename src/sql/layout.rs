//! Laying generated SQL out the way a person would.

use itertools::Itertools;

const LINE_WIDTH: usize = 80;

/// Fills the `{holes}` of an indented template: `render!("SELECT {columns} FROM {table}", table, columns = list)`.
macro_rules! render {
    (@value $hole:ident) => { $hole.to_string() };
    (@value $hole:ident $value:expr) => { $value.to_string() };
    ($template:expr $(, $hole:ident $(= $value:expr)?)* $(,)?) => {
        $crate::sql::fill($template, &[$((stringify!($hole), $crate::sql::render!(@value $hole $($value)?))),*])
    };
}
pub(crate) use render;

/// Later lines of a value start in its hole's column, and a line that holds only empty holes is dropped.
pub fn fill(template: &str, holes: &[(&str, String)]) -> String {
    let template_lines = template.lines().filter(|line| !line.trim().is_empty()).collect_vec();
    let margin = template_lines.iter().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    let filled = template_lines.iter().map(|line| fill_line(&line[margin..], holes));
    filled.filter(|line| !line.is_empty()).join("\n")
}

fn fill_line(mut rest: &str, holes: &[(&str, String)]) -> String {
    let mut line = String::new();
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').expect("a template closes its holes");
        let (_, value) = holes.iter().find(|(hole, _)| *hole == name).expect("a template's holes are all given");
        line.push_str(before);
        let column = line.rsplit('\n').next().unwrap_or_default().chars().count();
        line.push_str(&super::fragment::indent(value, column));
        rest = after;
    }
    line.push_str(rest);
    line.trim_end().to_owned()
}

/// A comma-separated list, one item to a line.
pub fn lines(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().join(",\n")
}

/// A comma-separated list, as many items to a line as fit.
pub fn wrapped(items: impl IntoIterator<Item = String>) -> String {
    let mut rows: Vec<String> = Vec::new();
    for item in items {
        match rows.last_mut() {
            Some(row) if row.len() + item.len() < LINE_WIDTH && !item.contains('\n') => *row += &format!(", {item}"),
            _ => rows.push(item),
        }
    }
    lines(rows)
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_line_up_and_are_never_read_as_holes() {
        let text = render!(
            "
            SELECT {columns}
              {nothing}
              FROM {table}",
            columns = "a,\n'{table}\nb'",
            nothing = "",
            table = "t",
        );
        assert_eq!(text, "SELECT a,\n       '{table}\nb'\n  FROM t");
    }
}
