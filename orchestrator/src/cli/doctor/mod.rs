//! `backlot doctor`: runs a small scenario for each thing that backlot needs of a machine.

mod namespaces;
mod trials;

use std::path::Path;
use std::sync::Arc;

use super::Interrupt;
use super::check::print;
use crate::audit::{Status, Verdict};
use crate::carrier::{self, Backend};
use crate::exit::{Exit, Failure};
use crate::report::{new_run_id, text};
use crate::run::{Options, Turn};
use crate::runtime::block_on;
use crate::scenario::Scenario;
use trials::{Need, TRIALS, Trial};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the AppArmor profile that lets this executable create user namespaces
    #[arg(long)]
    apparmor_profile: bool,
    #[command(flatten)]
    carrier: carrier::Options,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    if args.apparmor_profile {
        return print(namespaces::apparmor_profile()?);
    }
    block_on(async {
        let backend = Backend::connect(&args.carrier, 1).await.map_err(Failure::engine)?;
        let is_native = args.carrier.rerun_flag().is_none();
        let exit = examine(&backend, is_native).await;
        backend.shut_down().await;
        exit
    })?
}

async fn examine(backend: &Backend, is_native: bool) -> Result<Exit, Failure> {
    let interrupt = Interrupt::watch()?;
    print(format!(
        "backlot {} on Linux {}, as uid {}\n\n",
        env!("CARGO_PKG_VERSION"),
        rustix::system::uname().release().to_string_lossy(),
        rustix::process::geteuid().as_raw()
    ))?;
    let mut worst = None;
    for trial in &TRIALS {
        if let Some(tool) = trial.tool.filter(|tool| backlot_images::find_program(tool).is_none()) {
            print(format!("  skip  {}: `{tool}` is not installed to try it with\n", trial.what))?;
            continue;
        }
        let verdict = attempt(trial, backend, &interrupt).await?;
        if let Some(signal) = interrupt.signal() {
            return Ok(Exit::Signal(signal));
        }
        print(describe(trial, &verdict, is_native))?;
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
        Some(Need::Most | Need::Everything) => {
            ("backlot cannot run scenarios here until that is fixed.", Exit::Engine)
        }
    };
    print(format!("\n{conclusion}\n"))?;
    Ok(exit)
}

async fn attempt(
    trial: &Trial,
    backend: &Backend,
    interrupt: &Interrupt,
) -> Result<Verdict, Failure> {
    let turn = Turn {
        scenario: Arc::new(Scenario::from_text("doctor", trial.scenario, Path::new("/"))?),
        options: Options { run_id: new_run_id(), ..Options::default() },
    };
    Ok(backend.clone().run(turn, interrupt.token.clone()).await.verdict)
}

fn describe(trial: &Trial, verdict: &Verdict, is_native: bool) -> String {
    if verdict.status == Status::Passed {
        return format!("  ok    {}\n", trial.what);
    }
    let mark = if trial.need == Need::Some { "no  " } else { "FAIL" };
    let cause =
        verdict.reason.as_ref().or(verdict.findings.first().map(|finding| &finding.message));
    let mut lines: Vec<_> =
        cause.into_iter().flat_map(|cause| cause.lines()).map(str::to_owned).collect();
    // This machine's settings say nothing about a carrier's.
    let fixes = if is_native { (trial.fixes)() } else { Vec::new() };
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
