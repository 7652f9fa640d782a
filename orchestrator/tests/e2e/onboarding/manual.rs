//! The examples in the README and under `docs/` work as they are printed.
//!
//! Each page gets a fresh folder with a copy of `scenarios/`, and its blocks are taken in order:
//!
//! - one that starts with `# NAME.EXT` is saved under that name;
//! - a `toml` block with steps must pass, and any other must have the right keys and types;
//! - in a `console` block each `$ command` is run, and must print the lines below it, in order.
//!   There `…` stands for any text and a number for any number.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{Outcome, Project, tool};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// Every file below `folder` whose name ends in `suffix`.
pub fn files_below(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let found = paths.into_iter().flat_map(|path| match path.is_dir() {
        true => files_below(&path, suffix),
        false => vec![path],
    });
    found.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect()
}

/// Each page, and its text.
pub fn pages() -> Vec<(PathBuf, String)> {
    let mut pages = files_below(&repository().join("docs"), ".md");
    pages.push(repository().join("README.md"));
    pages.into_iter().map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

fn fences() -> Regex {
    Regex::new(r"(?ms)^```([^\n]*)\n(.*?)^```$").unwrap()
}

#[test]
fn the_examples_work() {
    let (Some(sdks), Some(agents)) = (tool("sdks/bin"), tool("agents/bin")) else {
        return;
    };
    let file_name = Regex::new(r"\A# ([\w./-]+\.\w+)\n").unwrap();
    let mut wrong = Vec::new();
    for (page, text) in pages() {
        let project = Project::default().on_path(&agents).on_path(&sdks);
        let binary_folder = project.binary().parent().unwrap();
        let project = project.on_path(binary_folder);
        project.copy_examples();
        for block in fences().captures_iter(&text) {
            let (_, [kind, body]) = block.extract();
            let outcome = match (file_name.captures(body), kind) {
                (Some(name), _) => Ok(_ = project.file(&name[1], body)),
                (_, "toml") if body.contains("[[step]]") => passes(&project, body),
                (_, "toml" | "toml fragment") => is_well_formed(&project, body),
                (_, "console") => replays(&project, body),
                _ => Ok(()),
            };
            let line = text[..block.get_match().start()].lines().count() + 1;
            wrong.extend(outcome.err().map(|why| format!("{}:{line}: {why}", page.display())));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn passes(project: &Project, scenario: &str) -> Result<(), String> {
    let outcome = project.file("example.toml", scenario).run(&["example.toml"]);
    (outcome.code == Some(0)).then_some(()).ok_or(outcome.to_string())
}

/// A fragment may lack steps, and name fakes, steps, values and files that it does not show.
fn is_well_formed(project: &Project, fragment: &str) -> Result<(), String> {
    let excused =
        Regex::new("has no steps|unknown (fake|fault|step|var|credential) |does not exist")
            .unwrap();
    let outcome = project.file("example.toml", fragment).backlot(&["check", "example.toml"]);
    (outcome.code == Some(0) || excused.is_match(&outcome.stderr))
        .then_some(())
        .ok_or(outcome.to_string())
}

fn replays(project: &Project, session: &str) -> Result<(), String> {
    for exchange in format!("\n{}", session.replace("\\\n", " ")).split("\n$ ").skip(1) {
        let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
        let output = project.program("sh").arg("-c").arg(format!("exec 2>&1; {command}")).output();
        let outcome = Outcome::new(output.unwrap(), None);
        let mut printed = outcome.stdout.lines();
        for line in shown.lines().filter(|line| !["", "…"].contains(&line.trim())) {
            let pattern = shown_line(line);
            if !printed.any(|printed| pattern.is_match(printed.trim())) {
                return Err(format!("`{command}` did not print `{line}`: {outcome}"));
            }
        }
        // With output to show for it, a command may be an example of failing.
        if outcome.code != Some(0) && shown.trim().is_empty() {
            return Err(format!("`{command}` failed: {outcome}"));
        }
    }
    Ok(())
}

fn shown_line(line: &str) -> Regex {
    let tokens = Regex::new(r"(…)|([0-9][0-9.]*(?: ?m?s\b)?)|(\s+)|.").unwrap();
    let pattern = tokens.replace_all(line.trim(), |token: &regex::Captures<'_>| {
        match (1..=3).find(|group| token.get(*group).is_some()) {
            Some(1) => ".*".to_owned(),
            Some(2) => r" *[0-9][0-9.]*(?: ?m?s\b)?".to_owned(),
            Some(_) => r"\s+".to_owned(),
            None => regex::escape(&token[0]),
        }
    });
    Regex::new(&format!("^{pattern}$")).unwrap()
}

#[test]
fn the_links_lead_somewhere() {
    let link = Regex::new(r"\]\(([^):#\s]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for found in link.captures_iter(&fences().replace_all(&text, "")) {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            if !target.exists()
                || found.get(2).is_some_and(|anchor| !has_heading(&target, anchor.as_str()))
            {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    text.lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}
