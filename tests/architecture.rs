//! The shape of `src`: no file imports itself by any detour, and no module imports from a layer above its own.
//!
//! A path counts as an import of the file of the last module that it names. So a re-export is an import too, and a
//! child that reaches its sibling through their `mod.rs` closes a circle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use itertools::Itertools;

/// From the top, as in docs/architecture.md.
const LAYERS: [&[&str]; 8] = [
    &["cli", "api", "web"],
    &["service", "daemon", "embedded", "demo"],
    &["load"],
    &["source", "warehouse", "catalog", "introspect"],
    &["plan"],
    &["spec", "model"],
    &["sql", "wire"],
    &["error"],
];

/// Such as `["plan", "target", "fit"]`.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

fn read_folder(folder: &Path, parent: &[String], files: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = if stem == "mod" { parent.to_vec() } else { [parent, &[stem]].concat() };
        if path.is_dir() {
            read_folder(&path, &module, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.insert(module, fs::read_to_string(&path).unwrap());
        }
    }
}

/// Words, and each other character by itself, with `::` as `→`. Comment lines and a file's own tests are left out.
/// A macro's `$crate` is one word, since its paths are the caller's.
fn tokens(text: &str) -> Vec<String> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = code.lines().filter(|line| !line.trim_start().starts_with("//")).join("\n").replace("::", "→");
    let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
    let chars = code.chars().collect_vec();
    let chunks = chars.chunk_by(|left, right| is_word(*left) && is_word(*right));
    chunks.filter(|chunk| !chunk[0].is_whitespace()).map(String::from_iter).collect()
}

/// Reads one path or tree of paths off the front of `rest`, and gives each leaf with the name that it goes by.
fn paths(rest: &mut &[String], stem: &[String]) -> Vec<(Module, String)> {
    let take = |rest: &mut &[String]| rest.split_off_first().cloned().unwrap_or_default();
    let skip = |rest: &mut &[String], token: &str| {
        rest.first().is_some_and(|next| next == token) && rest.split_off_first().is_some()
    };
    if skip(rest, "{") {
        let mut leaves = Vec::new();
        while !rest.is_empty() && !skip(rest, "}") {
            leaves.extend(paths(rest, stem));
            skip(rest, ",");
        }
        return leaves;
    }
    let word = take(rest);
    let path = if word == "self" && !stem.is_empty() { stem.to_vec() } else { [stem, &[word]].concat() };
    if skip(rest, "→") {
        return paths(rest, &path);
    }
    let name = if skip(rest, "as") { take(rest) } else { path.last().unwrap().clone() };
    vec![(path, name)]
}

fn imports_of(module: &Module, files: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let children = files.keys().filter(|child| child.split_last().unwrap().1 == &module[..]);
    let mut in_scope: BTreeMap<_, _> = children.map(|child| (child.last().unwrap().clone(), child.clone())).collect();
    in_scope.extend([("crate", Vec::new()), ("self", module.clone())].map(|(name, path)| (name.to_owned(), path)));
    let (tokens, mut imports) = (tokens(&files[module]), BTreeSet::new());
    let mut rest = &tokens[..];
    while let [first, second, ..] = rest {
        let is_use = first == "use";
        if is_use || second != "→" {
            rest = &rest[1..];
        }
        for (path, name) in if is_use || second == "→" { paths(&mut rest, &[]) } else { Vec::new() } {
            let ups = path.iter().take_while(|word| *word == "super").count();
            let whole = match in_scope.get(&path[0]) {
                _ if ups > 0 => [&module[..module.len() - ups], &path[ups..]].concat(),
                Some(start) => [start, &path[1..]].concat(),
                None => continue,
            };
            let file = (1..=whole.len()).rev().map(|length| &whole[..length]).find(|file| files.contains_key(*file));
            imports.extend(file.filter(|file| *file != &module[..]).map(<[_]>::to_vec));
            if is_use && files.contains_key(&whole) {
                in_scope.insert(name, whole);
            }
        }
    }
    imports
}

fn imports_among(files: &BTreeMap<Module, String>) -> Imports {
    files.keys().map(|module| (module.clone(), imports_of(module, files))).collect()
}

fn imports_in_src() -> Imports {
    let mut files = BTreeMap::new();
    read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut files);
    files.retain(|module, _| module != &["lib"] && module != &["main"]);
    imports_among(&files)
}

/// The shortest circle through each module that is on one.
fn circles(imports: &Imports) -> Vec<String> {
    let through = |start| {
        let (mut trails, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(trail) = trails.pop_front() {
            for next in imports.get(trail[trail.len() - 1]).into_iter().flatten() {
                if next == start {
                    return Some(trail);
                } else if seen.insert(next) {
                    trails.push_back([&trail[..], &[next]].concat());
                }
            }
        }
        None
    };
    let found = imports.keys().filter_map(through).unique_by(|trail| trail.iter().copied().collect::<BTreeSet<_>>());
    found.map(|trail| trail.iter().chain(&trail[..1]).map(|module| module.join("::")).join(" -> ")).collect()
}

#[test]
fn no_file_or_top_module_is_in_a_circle() {
    let (imports, mut tops) = (imports_in_src(), Imports::new());
    for (from, imported) in &imports {
        let others = imported.iter().filter(|to| to[0] != from[0]).map(|to| to[..1].to_vec());
        tops.entry(from[..1].to_vec()).or_default().extend(others);
    }
    let circles = [circles(&imports), circles(&tops)].concat();
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn no_module_imports_from_a_layer_above() {
    let layer = |module: &Module| {
        let place = LAYERS.iter().position(|layer| layer.contains(&&*module[0]));
        place.unwrap_or_else(|| panic!("`{}` is in no layer", module[0]))
    };
    let imports = imports_in_src();
    let pairs = imports.iter().flat_map(|(from, imported)| imported.iter().map(move |to| (from, to)));
    let upward = pairs.filter(|(from, to)| layer(to) < layer(from));
    let upward = upward.map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::"))).join("\n");
    assert!(upward.is_empty(), "{upward}");
}

#[test]
fn a_circle_is_found_however_its_paths_are_written() {
    let circles_with = |last: &str| {
        let files = [("a", "mod b; pub use b::B;"), ("a/b", "use crate::{c as d}; fn f() { d::e::f() }"), ("c", "")];
        let files = files.into_iter().chain([("c/e", last)]);
        let files = files.map(|(name, text)| (name.split('/').map(str::to_owned).collect(), text.to_owned()));
        circles(&imports_among(&files.collect()))
    };
    assert_eq!(circles_with("use crate::a::{self, B};"), ["a -> a::b -> c::e -> a"]);
    assert_eq!(circles_with("fn f(_: Vec<super::super::a::b::B>) {}"), ["a::b -> c::e -> a::b"]);
    assert!(circles_with("// crate::a\nuse other::a::B;").is_empty());
}
