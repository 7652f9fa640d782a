//! The files that put the stand-ins on the sandbox's `PATH`, in an image with any C library or none.

use std::path::Path;

use backlot_images::{Entry, Error, RootPlan, own_runtime};

use crate::scenario::Plan;

pub(super) const EXECUTABLE: &str = "/.backlot/stand-in";
const SCRIPTS: &str = "/.backlot/bin/";
const LIBRARIES: &str = "/.backlot/lib";
const LOADER: &str = "/.backlot/lib/ld.so";
/// The loader needs three arguments, and a `#!` line gives one. So a stand-in's script names
/// this second script as its interpreter, which makes the kernel pass this path as well: right
/// after `--library-path`, where it reads as a list of folders that starts with ours.
const LAUNCHER: &str = "/.backlot/lib:launch";

pub fn install(plan: &Plan, root: &mut RootPlan) -> Result<(), Error> {
    let fakes = plan.fakes.iter();
    let programs: Vec<_> =
        fakes.filter_map(|(name, spec)| Some((name, spec.program_of(name)?))).collect();
    if programs.is_empty() {
        return Ok(());
    }
    let interpreter = install_runtime(&mut root.entries)?;
    for (fake, program) in programs {
        let script = format!("#!{interpreter}\n{fake}\n");
        let path = Path::new(SCRIPTS).join(program);
        root.entries.push(Entry::text(path, 0o755, script));
    }
    root.path.insert(0, SCRIPTS.trim_end_matches('/').into());
    Ok(())
}

/// Gives what follows `#!` in a stand-in's script.
fn install_runtime(entries: &mut Vec<Entry>) -> Result<String, Error> {
    let runtime = own_runtime()?;
    entries.push(Entry::host_file(runtime.executable, EXECUTABLE)?);
    let Some(loader) = runtime.loader else {
        return Ok(EXECUTABLE.into());
    };
    entries.push(Entry::host_file(loader, LOADER)?);
    for library in runtime.libraries {
        let path = Path::new(LIBRARIES).join(library.name);
        entries.push(Entry::host_file(library.path, path)?);
    }
    let launcher = format!("#!{LOADER} --library-path\n");
    entries.push(Entry::text(LAUNCHER, 0o755, launcher));
    Ok(format!("{LAUNCHER} {EXECUTABLE}"))
}

pub(super) fn fake_named_in(script: &str) -> &str {
    script.lines().nth(1).unwrap_or_default()
}

/// A stand-in's command line as its host wrote it, such as `codex app-server`. Any other is kept.
pub fn as_invoked(command: String) -> String {
    let launched = [LOADER, " --library-path ", LAUNCHER, " "];
    let own = launched.iter().try_fold(&*command, |rest, it| rest.strip_prefix(it));
    match own.unwrap_or(&command).split_once(' ') {
        Some((EXECUTABLE, script)) => script.strip_prefix(SCRIPTS).unwrap_or(script).into(),
        _ => command,
    }
}
