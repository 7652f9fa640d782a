//! Which paths of a mount are left out.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

/// Endings of `.env.*` files that are committed as documentation and hold no secret.
const TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];

/// Says what is wrong with one pattern of `exclude`.
pub fn check_exclude(pattern: &str) -> Result<(), String> {
    Rule::new(pattern).map(drop)
}

/// The built-in rules, then the patterns of `exclude`. As in `.gitignore`, the last match decides.
#[derive(Default)]
pub(crate) struct Exclusions(Vec<Rule>);

struct Rule {
    glob: GlobMatcher,
    keeps: bool,
    folders_only: bool,
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let rules = patterns.iter().map(|pattern| Rule::new(pattern));
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// Whether any pattern leaves something out beyond the built-in rules.
    pub fn has_patterns(&self) -> bool {
        self.0.iter().any(|rule| !rule.keeps)
    }

    pub fn leaves_out(&self, relative: &Path, is_folder: bool) -> bool {
        let applies =
            |rule: &&Rule| (is_folder || !rule.folders_only) && rule.glob.is_match(relative);
        match self.0.iter().rev().find(applies) {
            Some(rule) => !rule.keeps,
            None => is_private(relative, is_folder),
        }
    }
}

fn is_private(relative: &Path, is_folder: bool) -> bool {
    let name = relative.file_name().unwrap_or_default().to_string_lossy();
    if is_folder {
        // Earlier results hold the output of other scenarios. A folder named `.env` is a venv.
        return name == ".backlot";
    }
    match name.strip_prefix(".env") {
        Some("" | "rc") => true,
        Some(rest) => rest
            .rsplit_once('.')
            .is_some_and(|(_, ending)| rest.starts_with('.') && !TEMPLATES.contains(&ending)),
        None => false,
    }
}

impl Rule {
    fn new(pattern: &str) -> Result<Self, String> {
        let negated = pattern.strip_prefix('!');
        let body = negated.unwrap_or(pattern);
        let folders_only = body.ends_with('/');
        let body = body.trim_end_matches('/');
        if body.is_empty() || body.split('/').any(|part| part == "..") {
            return Err(format!("`{pattern}` names nothing below the mount"));
        }
        let anchored = match body.contains('/') {
            true => body.trim_start_matches("./").trim_start_matches('/').into(),
            false => format!("**/{body}"),
        };
        let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
        Ok(Self {
            glob: glob
                .map_err(|error| format!("`{pattern}` is not a pattern: {}", error.kind()))?
                .compile_matcher(),
            keeps: negated.is_some(),
            folders_only,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left_out(patterns: &[&str], path: &str) -> bool {
        let patterns: Vec<_> = patterns.iter().map(|&pattern| pattern.into()).collect();
        let exclusions = Exclusions::new(&patterns).unwrap();
        exclusions.leaves_out(Path::new(path.trim_end_matches('/')), path.ends_with('/'))
    }

    #[test]
    fn env_files_are_left_out_unless_asked_for() {
        for path in [".env", "a/b/.env", ".env.local", ".env.a.b", ".envrc"] {
            assert!(left_out(&[], path), "{path}");
        }
        for path in [".env.example", ".env/", ".environment.yml", "env"] {
            assert!(!left_out(&[], path), "{path}");
        }
        assert!(!left_out(&["!.env"], "a/.env"));
        assert!(left_out(&["!.env"], ".env.local"));
    }

    #[test]
    fn patterns_work_as_in_gitignore() {
        assert!(left_out(&["*.log"], "a/b.log"));
        assert!(!left_out(&["*.log", "!keep.log"], "a/keep.log"));
        assert!(left_out(&["/build"], "build/"));
        assert!(!left_out(&["/build"], "a/build/"));
        assert!(!left_out(&["build/"], "build"));
        assert!(!left_out(&["a/*.o"], "a/b/c.o"));
        assert!(check_exclude("[").is_err() && check_exclude("../x").is_err());
    }
}
