//! The files that put the stand-ins on the sandbox's `PATH`, in an image with any C library or none.

use std::path::Path;

use backlot_images::{Entry, Error, RootPlan, own_runtime};

use crate::process::stand_in::{EXECUTABLE, LAUNCHER, LOADER, SCRIPTS};

const LIBRARIES: &str = "/.backlot/lib";

/// `programs` has the name of each fake that is an executable, and the name of that executable.
pub fn install(programs: &[(&str, &str)], root: &mut RootPlan) -> Result<(), Error> {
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
