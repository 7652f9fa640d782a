//! What `exec` tells its caller on stderr, besides the findings.

use std::io::Write;
use std::path::Path;

use backlot_images::find_program;

use crate::audit::Verdict;
use crate::report::in_plain_words;
use crate::report::text::line;
use crate::scenario::Scenario;

/// What a shell exits with when it finds no program, or no interpreter for a script.
const NOT_FOUND: i32 = 127;
/// Programs in these folders are in the sandbox without being brought in.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr", "/bin", "/sbin"];
/// The keys of a used file that `exec` replaces, and what to say of each.
const REPLACED: [(&str, &str, &str); 2] = [
    ("step", "steps", "are not run; the command takes their place"),
    ("timeout", "timeout", "does not apply; use --timeout"),
];

pub fn name_unused_settings(scenario: &Scenario) {
    let used = scenario.sources().split_last().map_or(&[][..], |(_own, used)| used);
    for source in used {
        let keys: toml::Table = source.text.parse().unwrap_or_default();
        // A preset's timeout is a default for scenario files, which the caller did not write.
        let is_preset = source.name.starts_with("preset:");
        for (_, what, fate) in
            REPLACED.iter().filter(|(key, ..)| !is_preset && keys.contains_key(*key))
        {
            say(&format!("warning: the {what} of {} {fate}", source.name));
        }
    }
}

pub fn explain_not_found(
    verdict: &Verdict,
    command: &[String],
    brought_in: &[String],
    folder: &Path,
) {
    let has_not_found = verdict.steps.last().is_some_and(|step| step.exit.exit == Some(NOT_FOUND));
    // Otherwise the finding says why the command itself did not start.
    let has_started = verdict.findings.iter().all(|it| it.check.as_deref() != Some("run"));
    if !has_not_found || !has_started {
        return;
    }
    let is_separator = |c: char| c.is_whitespace() || ";&|()<>'\"`".contains(c);
    let mut words = command.iter().skip(1).flat_map(|argument| argument.split(is_separator));
    // `--program` alone does not help here, since the workspace has other neighbours.
    let leads_out = words.clone().find_map(|word| {
        let path = super::path_inside(word, folder).filter(|path| path.is_absolute())?;
        find_program(word).map(|_| (word, path))
    });
    if let Some((word, path)) = leads_out {
        let path = path.display();
        return say(&format!(
            "hint: `{word}` leads out of the current folder. \
             Write `{path}` in its place, and add `--program {path}`"
        ));
    }
    let left_outside = words.find(|word| {
        let is_system =
            |path: std::path::PathBuf| SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it));
        !brought_in.iter().any(|name| name == word)
            && find_program(word).is_some_and(|path| !is_system(path))
    });
    say(&format!(
        "hint: exit {NOT_FOUND} means that a program or its interpreter was not found. \
         Bring in one from outside /usr with `--program {}`",
        left_outside.unwrap_or("PROGRAM")
    ));
}

/// The command heard of them and still exited with 0, as a test runner does after a rerun.
pub fn name_failed_scopes(scopes: &[(String, Verdict)]) {
    for (name, verdict) in scopes {
        say(&format!("backlot: the scope `{name}` did not pass"));
        in_plain_words(verdict).lines().for_each(|words| say(&format!("  {words}")));
    }
}

fn say(text: &str) {
    // With stderr closed, there is nobody to advise.
    let _ = writeln!(anstream::stderr(), "{}", line(text));
}
