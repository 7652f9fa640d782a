//! Where the stand-in executables lie in a sandbox, and how their command lines are read.

pub const EXECUTABLE: &str = "/.backlot/stand-in";
pub const SCRIPTS: &str = "/.backlot/bin/";
pub const LOADER: &str = "/.backlot/lib/ld.so";
/// The loader needs three arguments, and a `#!` line gives one. So a stand-in's script names
/// this second script as its interpreter, which makes the kernel pass this path as well: right
/// after `--library-path`, where it reads as a list of folders that starts with ours.
pub const LAUNCHER: &str = "/.backlot/lib:launch";

/// A stand-in's command line as its host wrote it, such as `codex app-server`. Any other is kept.
pub fn as_invoked(command: String) -> String {
    let launched = [LOADER, " --library-path ", LAUNCHER, " "];
    let own = launched.iter().try_fold(&*command, |rest, it| rest.strip_prefix(it));
    match own.unwrap_or(&command).split_once(' ') {
        Some((EXECUTABLE, script)) => script.strip_prefix(SCRIPTS).unwrap_or(script).into(),
        _ => command,
    }
}
