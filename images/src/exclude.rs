//! Which paths of a mount are left out.

use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Endings of `.env.*` files that are committed as documentation and hold no secret.
const TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];

/// Says what is wrong with one pattern of `exclude`.
pub fn check_exclude(pattern: &str) -> Result<(), String> {
    Exclusions::new(&[pattern.to_owned()]).map(drop)
}

/// The built-in rules, then the patterns of `exclude`. As in `.gitignore`, the last match decides.
pub(crate) struct Exclusions(Gitignore);

impl Default for Exclusions {
    fn default() -> Self {
        Self(Gitignore::empty())
    }
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for pattern in patterns {
            builder.add_line(None, &gitignore_line(pattern)?).map_err(|error| {
                let reason = match error {
                    ignore::Error::Glob { err, .. } => err,
                    other => other.to_string(),
                };
                format!("`{pattern}` is not a pattern: {reason}")
            })?;
        }
        builder.build().map(Self).map_err(|error| error.to_string())
    }

    /// Whether any pattern leaves something out beyond the built-in rules.
    pub fn has_patterns(&self) -> bool {
        self.0.num_ignores() > 0
    }

    pub fn leaves_out(&self, relative: &Path, is_folder: bool) -> bool {
        match self.0.matched(relative, is_folder) {
            Match::Ignore(_) => true,
            Match::Whitelist(_) => false,
            Match::None => is_private(relative, is_folder),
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

/// A pattern is a string of its own and no line of a file, so a leading `#` and a trailing space
/// belong to the name. It may also start with `./`, which matches nothing in `.gitignore`.
fn gitignore_line(pattern: &str) -> Result<String, String> {
    let (negation, body) = pattern.strip_prefix('!').map_or(("", pattern), |body| ("!", body));
    let name = body.trim_end_matches('/');
    if name.is_empty() || name.split('/').any(|part| part == "..") {
        return Err(format!("`{pattern}` names nothing below the mount"));
    }
    let start = if name.contains('/') { "/" } else { "**/" };
    let name = name.trim_start_matches("./").trim_start_matches('/');
    Ok(match name.strip_suffix(' ') {
        _ if body.ends_with('/') => format!("{negation}{start}{name}/"),
        Some(rest) if !rest.ends_with('\\') => format!("{negation}{start}{rest}[ ]"),
        _ => format!("{negation}{start}{name}"),
    })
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
    fn a_pattern_is_never_a_comment_and_keeps_its_spaces() {
        assert!(left_out(&["#draft#"], "a/#draft#"));
        assert!(left_out(&["a "], "a ") && !left_out(&["a "], "a"));
        assert!(left_out(&["./build"], "build/") && !left_out(&["./build"], "a/build/"));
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
