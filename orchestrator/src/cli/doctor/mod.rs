//! `backlot doctor`: runs a small scenario for each thing that backlot needs of a machine.

mod namespaces;
mod trials;

use std::path::Path;
use std::sync::Arc;

use super::check::print;
use super::{Exit, Failure, Interrupt, block_on};
use crate::audit::{Status, Verdict};
use crate::report::{new_run_id, text};
use crate::run::{Options, Turn, run_natively};
use crate::scenario::Scenario;
use trials::{Need, TRIALS, Trial};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the AppArmor profile that lets this executable create user namespaces
    #[arg(long)]
    apparmor_profile: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    match args.apparmor_profile {
        true => print(namespaces::apparmor_profile()?),
        false => block_on(examine())?,
    }
}

async fn examine() -> Result<Exit, Failure> {
    let interrupt = Interrupt::watch()?;
    print(format!(
        "backlot {} on Linux {}, as uid {}\n\n",
        env!("CARGO_PKG_VERSION"),
        rustix::system::uname().release().to_string_lossy(),
        rustix::process::geteuid().as_raw()
    ))?;
    let mut worst = None;
    for trial in &TRIALS {
        if let Some(tool) = trial
            .tool
            .filter(|tool| backlot_images::find_program(tool).is_none())
        {
            print(format!(
                "  skip  {}: `{tool}` is not installed to try it with\n",
                trial.what
            ))?;
            continue;
        }
        let verdict = attempt(trial, &interrupt).await?;
        if let Some(signal) = interrupt.signal() {
            return Ok(Exit::Signal(signal));
        }
        print(describe(trial, &verdict))?;
        if verdict.status != Status::Passed {
            worst = worst.max(Some(trial.need));
        }
        if worst == Some(Need::Everything) {
            break;
        }
    }
    let (conclusion, exit) = match worst {
        None => ("backlot works here.", Exit::Passed),
        Some(Need::Some) => (
            "backlot works here, except for scenarios that need what is marked `no`.",
            Exit::Passed,
        ),
        Some(Need::Most | Need::Everything) => (
            "backlot cannot run scenarios here until that is fixed.",
            Exit::Engine,
        ),
    };
    print(format!("\n{conclusion}\n"))?;
    Ok(exit)
}

async fn attempt(trial: &Trial, interrupt: &Interrupt) -> Result<Verdict, Failure> {
    let turn = Turn {
        scenario: Arc::new(Scenario::from_text(
            "doctor",
            trial.scenario,
            Path::new("/"),
        )?),
        options: Options {
            run_id: new_run_id(),
            ..Options::default()
        },
    };
    Ok(run_natively(turn, interrupt.token.clone()).await.verdict)
}

fn describe(trial: &Trial, verdict: &Verdict) -> String {
    if verdict.status == Status::Passed {
        return format!("  ok    {}\n", trial.what);
    }
    let mark = if trial.need == Need::Some {
        "no  "
    } else {
        "FAIL"
    };
    let cause = verdict
        .reason
        .as_ref()
        .or(verdict.findings.first().map(|finding| &finding.message));
    let mut lines: Vec<_> = cause
        .into_iter()
        .flat_map(|cause| cause.lines())
        .map(str::to_owned)
        .collect();
    let fixes = (trial.fixes)();
    if !fixes.is_empty() {
        // The engine's own remedy lists every cause, where these are the ones found here.
        lines.retain(|line| !line.starts_with("remedy:"));
    }
    lines.extend(fixes.iter().map(|fix| format!("fix: {fix}")));
    let lines = lines
        .iter()
        .flat_map(|line| line.lines())
        .map(|line| format!("        {}\n", text::line(line)));
    format!("  {mark}  {}\n{}", trial.what, lines.collect::<String>())
}
