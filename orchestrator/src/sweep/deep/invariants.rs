//! Files that were valid stay valid, and the same commands work when they are run again.
//!
//! One more run without faults shows which of these hold in the first place.

use std::path::Path;

use toml::{Table, toml};

use crate::audit::StepStatus;
use crate::model::{FileFormat, Glob, Verb, WORKSPACE};
use crate::run::Record;
use crate::scenario::{Plan, Problems, literal};
use crate::sweep::clean::{self, Clean};
use crate::sweep::patience::Patience;
use crate::sweep::points::{self, Point};
use crate::sweep::runner::Runner;
use crate::sweep::script::{Script, Step};

/// How the name of a repeated step begins.
pub const AGAIN: &str = "again: ";
const MOST_FILES: usize = 100;
/// The files are looked at before this many of the steps that start a program.
const MOST_LOOKS: usize = 8;
/// What a repeated step keeps. What it prints may rightly differ the second time.
const KEYS_OF_A_RERUN: [&str; 6] = ["run", "stdin", "env", "cwd", "tty", "exit"];

#[derive(Clone, Default)]
pub struct Invariants {
    /// Those that are valid at the end of a clean run.
    files: Vec<ValidFile>,
    rerun: Vec<Table>,
    /// What is checked and what is not, for the user.
    pub notes: Vec<String>,
}

#[derive(Clone)]
struct ValidFile {
    path: String,
    format: FileFormat,
    /// The index of the first step before which it is valid already.
    valid_before: Option<usize>,
}

impl Invariants {
    pub async fn find(
        plan: &Plan,
        script: &Script,
        clean: &Clean,
        patience: Patience,
        runner: &Runner,
    ) -> Result<Self, Problems> {
        let paths = points::lasting_paths(&clean.first.journal, &clean.second.journal);
        let mut files: Vec<_> = paths.iter().flat_map(|path| candidates(path)).collect();
        files.sort_by_key(|file| format_by_name(&file.path).is_none());
        let is_cut = files.len() > MOST_FILES;
        files.truncate(MOST_FILES);
        let starts = plan.steps.iter().skip(plan.services).filter(|it| it.verb.launch().is_some());
        let looks: Vec<_> =
            starts.filter(|it| !it.always).map(|it| it.index).take(MOST_LOOKS).collect();
        let mut rerun = rerun_steps(plan, script);

        let mut probe = script.clone();
        probe.set_timeout(patience.real.max(plan.timeout) * 2);
        for &index in [plan.steps.len()].iter().chain(looks.iter().rev()) {
            for file in &files {
                let name = file.probe_name(index);
                probe.allow(toml! { kind = "step" step = (name.as_str()) });
                probe.steps().insert(index - plan.services, file.probe(&name));
            }
        }
        probe.steps().extend(rerun.iter().flatten().cloned().map(Step::added));
        let record = runner.run(&probe.load(&clean.first.name)?).await;

        files.retain(|file| has_held(&record, &file.probe_name(plan.steps.len())));
        for file in &mut files {
            let is_valid = |index: &usize| has_held(&record, &file.probe_name(*index));
            file.valid_before = looks.iter().copied().find(is_valid);
        }
        files.retain(|file| file.valid_before.is_some() || file.is_output());
        if rerun.is_ok() && !clean::has_passed(&record) {
            rerun = Err(format!("it fails without any fault too: {}", clean::objection(&record)));
        }
        let mut notes = vec![describe(&files)];
        notes.extend(is_cut.then(|| format!("only {MOST_FILES} files were looked at")));
        notes.push(match &rerun {
            Ok(_) => "its commands must work when they are run again".to_owned(),
            Err(why) => format!("running it again is not checked, since {why}"),
        });
        Ok(Self { files, rerun: rerun.unwrap_or_default(), notes })
    }

    pub fn is_empty(&self) -> bool {
        self.rerun.is_empty() && self.files.iter().all(|file| file.valid_before.is_none())
    }

    /// What follows the scenario's own steps, after a fault at `point`.
    pub fn steps(&self, point: &Point) -> Vec<Step> {
        let checks = self.files.iter().filter_map(|file| {
            let was_valid = file.valid_before.is_some_and(|index| Some(index) <= point.step);
            // A new file need be whole only if the program reports success.
            let mut keys = file.check(&format!("{} is valid", file.path), was_valid);
            keys.insert("optional".into(), true.into());
            (was_valid || file.is_output() && point.after_step.is_none()).then_some(keys)
        });
        checks.chain(self.rerun.iter().cloned()).map(Step::added).collect()
    }
}

impl ValidFile {
    fn is_output(&self) -> bool {
        Path::new(&self.path).starts_with(WORKSPACE)
    }

    fn check(&self, name: &str, always: bool) -> Table {
        let (name, path) = (literal(name), literal(&Glob::escape(&self.path)));
        let mut keys = toml! { name = name file = path valid = (self.format.name()) };
        keys.extend(always.then(|| ("always".to_owned(), true.into())));
        keys
    }

    fn probe_name(&self, before: usize) -> String {
        format!("{} is {} before step {before}", self.path, self.format.name())
    }

    fn probe(&self, name: &str) -> Step {
        let mut keys = self.check(name, true);
        if self.format == FileFormat::Json {
            // A file with a process id in it is JSON too.
            keys.insert("content".into(), toml! { matches = "\\A\\s*[\\[{]" }.into());
        }
        Step::added(keys)
    }
}

fn format_by_name(path: &str) -> Option<FileFormat> {
    Some(match Path::new(path).extension()?.to_str()? {
        "json" => FileFormat::Json,
        "toml" => FileFormat::Toml,
        "yaml" | "yml" => FileFormat::Yaml,
        "db" | "sqlite" | "sqlite3" => FileFormat::Sqlite,
        _ => return None,
    })
}

/// Almost any text is YAML, so that and TOML go by the name alone.
fn candidates(path: &str) -> Vec<ValidFile> {
    let is_log = [".log", ".jsonl", ".ndjson"].iter().any(|end| path.ends_with(end));
    let formats = match format_by_name(path) {
        _ if is_log || path.contains(char::is_control) || path.contains("${{") => Vec::new(),
        Some(format) => vec![format],
        None => vec![FileFormat::Json, FileFormat::Sqlite],
    };
    let file = |format| ValidFile { path: path.to_owned(), format, valid_before: None };
    formats.into_iter().map(file).collect()
}

fn has_held(record: &Record, step: &str) -> bool {
    let verdict = &record.verdict;
    verdict.steps.iter().any(|it| it.name == step && it.status == StepStatus::Passed)
        && verdict.findings.iter().all(|it| it.step.as_deref() != Some(step))
}

/// The fakes start over, and then each `run` step comes again. The error says why that cannot be.
fn rerun_steps(plan: &Plan, script: &Script) -> Result<Vec<Table>, String> {
    if plan.steps.iter().any(|step| matches!(step.verb, Verb::Send { .. })) {
        return Err("its steps send input to a running program".into());
    }
    let mut script = script.clone();
    let runs = script.steps().iter().filter(|it| it.keys.contains_key("run") && !it.is_invariant());
    let again = runs.map(|step| {
        let mut keys = toml! { name = (format!("{AGAIN}{}", step.known_as)) always = true };
        keys.extend(
            step.keys
                .clone()
                .into_iter()
                .filter(|(key, _)| KEYS_OF_A_RERUN.contains(&key.as_str())),
        );
        keys
    });
    let again: Vec<_> = again.collect();
    if again.is_empty() {
        return Err("it has no `run` step".into());
    }
    let captures = plan.steps.iter().any(|it| it.verb.captures().is_some_and(|it| !it.is_empty()));
    if captures && again.iter().any(|keys| keys.to_string().contains("var.")) {
        return Err("a failed run may not capture what its commands need".into());
    }
    let scripted =
        plan.fakes.iter().filter(|(_, it)| !it.replies.is_empty() || !it.http.routes.is_empty());
    let rewinds = scripted.map(|(name, _)| toml! { always = true rewind = (literal(name)) });
    Ok(rewinds.chain(again).collect())
}

fn describe(files: &[ValidFile]) -> String {
    const MOST_NAMED: usize = 5;
    let named: Vec<_> = files.iter().take(MOST_NAMED).map(|file| file.path.as_str()).collect();
    match files.len() {
        0 => "it changes no JSON, TOML, YAML or SQLite file that could be checked".to_owned(),
        1..=MOST_NAMED => format!("{} must stay valid", named.join(", ")),
        all => format!("{} and {} more must stay valid", named.join(", "), all - MOST_NAMED),
    }
}
