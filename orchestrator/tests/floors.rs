//! Holds the library's modules to the floors that `src/lib.rs` lists, so that no circle can form.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

static GROUP_ITEM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\w+)(?:::\{[^}]*\}|[\w:]*)").unwrap());

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each module of the library, with the number of its floor.
fn floors() -> HashMap<String, usize> {
    let library = fs::read_to_string(source_folder().join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let mut floors = HashMap::new();
    for (floor, paragraph) in library.split("\n\n").enumerate() {
        floors.extend(declaration.captures_iter(paragraph).map(|it| (it[1].to_owned(), floor)));
    }
    floors
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Finds the paths that start at the crate's root, in a module that lies `depth` below it.
fn imports_at(depth: usize) -> Regex {
    let root = format!(r"\b(?:crate::|(?:super::){{{depth}}})");
    Regex::new(&format!(r"{root}(?:(\w+)|\{{([^;]*)\}};)")).unwrap()
}

fn modules_used(source: &str, imports: &Regex) -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    for found in imports.captures_iter(source) {
        let items = found.get(1).or(found.get(2)).unwrap().as_str();
        used.extend(GROUP_ITEM.captures_iter(items).map(|item| item[1].to_owned()));
    }
    used
}

#[test]
fn a_module_uses_only_those_on_lower_floors() {
    let floors = floors();
    let imports: Vec<_> = (0..6).map(imports_at).collect();
    let (mut uses, mut violations) = (0, Vec::new());
    for file in files_below(&source_folder()) {
        let path = file.strip_prefix(source_folder()).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        let Some(own) = floors.get(module).filter(|_| file.extension() == Some("rs".as_ref()))
        else {
            continue;
        };
        let depth = path.iter().filter(|name| *name != "mod").count();
        for used in modules_used(&fs::read_to_string(&file).unwrap(), &imports[depth]) {
            uses += 1;
            if used != module && floors.get(&used).is_some_and(|floor| floor >= own) {
                violations.push(format!("{}.rs uses `{used}`", path.display()));
            }
        }
    }
    assert!(uses > 100, "the sources were not understood");
    assert_eq!(violations, [""; 0]);
}

#[test]
fn every_way_to_spell_an_import_is_seen() {
    let source = "use crate::{a, b::{X, Y}, c::Z};\nuse crate::d::E;\nsuper::super::f::g();";
    assert_eq!(Vec::from_iter(modules_used(source, &imports_at(2))), ["a", "b", "c", "d", "f"]);
}
