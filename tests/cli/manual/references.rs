//! What the manual points at exists, and what the program takes is in the manual.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::{CHECKOUT, pages, read};
use crate::cli::execute;
use crate::support::siltline;

fn printed(args: &[&str]) -> String {
    let mut command = siltline();
    command.args(args);
    execute(command, "").ok().out
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words.filter(|word| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic)))
}

fn prose(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

fn anchors(text: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept =
            heading.trim_start_matches('#').trim().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.to_lowercase().replace(' ', "-")
    };
    prose(text).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let (readme, mut broken) = (read("README.md"), Vec::new());
    for page in pages() {
        assert!(page == "README.md" || readme.contains(&format!("]({page})")), "{page}");
        let (text, own) = (prose(&read(&page)), Path::new(CHECKOUT).join(&page));
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&path).unwrap()).iter().any(|known| known == anchor);
            if !(path.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_command_line_page_names_each_command_and_only_its_own_flags() {
    let (page, help) = (read("docs/cli.md"), printed(&["--help"]));
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands = listed.filter(|name| !["serve", "help"].contains(name)).collect_vec();
    assert!(commands.contains(&"run"), "{help}");
    for name in commands {
        let names_it = |cell: &str| cell.split('`').any(|code| code.split(' ').next() == Some(name));
        let row = page.lines().find(|line| line.starts_with("| `") && line.split(" | ").next().is_some_and(names_it));
        let help = match name {
            "token" => printed(&[name, "create", "--help"]),
            "erase" => printed(&["unerase", "--help"]),
            _ => printed(&[name, "--help"]),
        };
        let unknown = flags(row.expect(name)).filter(|flag| !flags(&help).contains(flag)).collect_vec();
        assert!(unknown.is_empty(), "{name}: {unknown:?}");
    }
}

#[test]
fn each_setting_of_a_daemon_is_given_with_its_default() {
    let tables = ["operations", "cli", "lineage"].map(|page| read(&format!("docs/{page}.md"))).concat();
    let help = printed(&["serve", "--help"]);
    let settings = help.split("\n      --").skip(1).collect_vec();
    assert!(settings.len() > 10, "{help}");
    for setting in settings {
        let after = |label: &str| setting.split_once(label).and_then(|(_, rest)| rest.split(['=', ']']).next());
        let names =
            [format!("| `--{}`", setting.split(' ').next().unwrap()), format!("| `{}`", after("[env: ").unwrap())];
        let row = tables.lines().find(|line| names.iter().any(|name| line.starts_with(name))).expect(setting);
        if let Some(default) = after("[default: ").filter(|default| !default.contains(' ')) {
            assert_eq!(row.split(" | ").nth(1), Some(&*format!("`{default}`")));
        }
    }
}

#[test]
fn each_field_and_choice_of_a_project_file_is_named() {
    fn names<'a>(schema: &'a Value, found: &mut Vec<&'a str>) {
        found.extend(schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str)));
        found.extend(schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str));
        let parts = schema.as_object().into_iter().flat_map(|object| object.values());
        parts.chain(schema.as_array().into_iter().flatten()).for_each(|part| names(part, found));
    }
    let (schema, mut found) = (serde_json::from_str(&printed(&["schema"])).unwrap(), Vec::new());
    names(&schema, &mut found);
    assert!(found.contains(&"on_delete"));
    let text = ["jobs", "files", "projects", "history"].map(|page| prose(&read(&format!("docs/{page}.md")))).concat();
    let code = text.split('`').skip(1).step_by(2);
    let words = code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).collect_vec();
    assert_eq!(found.into_iter().unique().filter(|name| !words.contains(name)).collect_vec(), [""; 0]);
}
