//! `backlot check`: validates scenario files without running them.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::scenario::{self, Problem, Problems, SUFFIX, Scenario};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders to search for `*.scenario.toml`
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let scenarios = load_some(&args.paths)?;
    scenario::check_programs(&scenarios)?;
    let files: HashSet<_> = scenarios.iter().map(Scenario::path).collect();
    let counted = |count, noun| match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    };
    let (scenarios, files) = (counted(scenarios.len(), "scenario"), counted(files.len(), "file"));
    print(format!("ok: {scenarios} in {files}\n"))
}

/// The scenarios at `paths`. Finding none is a failure, so that a wrong path is never a pass.
pub(super) fn load_some(paths: &[PathBuf]) -> Result<Vec<Scenario>, Failure> {
    let scenarios = scenario::load(paths)?;
    if scenarios.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let text = format!(
            "error: no `*{SUFFIX}` below {}\nhelp: `backlot init -- COMMAND` writes a first one",
            paths.join(", ")
        );
        return Err(Failure::rendered(Exit::NotRun, text));
    }
    Ok(scenarios)
}

/// Writes a command's whole output. A reader that has seen enough, such as `head`, is no failure.
pub(super) fn print(output: impl AsRef<[u8]>) -> Result<Exit, Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::engine(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(Exit::Passed),
    }
}

impl From<Problems> for Failure {
    fn from(problems: Problems) -> Self {
        Self::rendered(Exit::Usage, format!("{problems:#}"))
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Problems::from(problem).into()
    }
}
