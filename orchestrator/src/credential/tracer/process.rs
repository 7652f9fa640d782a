//! The arguments and environment of each program that starts.

use std::collections::{HashMap, VecDeque};

use super::script::{self, Command};
use super::{At, Circumstances, CredentialTracer, Lineage};
use crate::credential::policy::Policy;
use crate::journal::credential::Channel;
use crate::model::StepId;
use crate::scan::{Scan, Secrets};

/// Bounds what is remembered of a script that starts commands without end.
const MAX_PLACED: usize = 256;

/// A program at the moment that it starts.
pub struct Exec<'a> {
    pub step: Option<StepId>,
    /// Whether this is the process that the step started, whatever it has become since.
    pub is_own_process: bool,
    /// 0 for the step's own command, 1 for a program that this command starts, and so on.
    pub generation: u32,
    /// The command line as its parent wrote it, which for a stand-in is not `argv`.
    pub command: &'a str,
    /// Each entry ended by NUL, as in `/proc`.
    pub argv: &'a [u8],
    pub environ: &'a [u8],
    pub by: Lineage,
}

/// By step, the command lines in which the scenario itself wrote a credential. The first is the
/// step's own.
#[derive(Default)]
pub(super) struct PlacedCommands(HashMap<Option<StepId>, VecDeque<Placed>>);

struct Placed {
    argv: Vec<u8>,
    generation: u32,
    scan: Scan,
    /// If it runs a shell script, the commands of that in which a credential is written.
    commands: Vec<(Command, Scan)>,
}

impl CredentialTracer {
    pub fn exec(&self, exec: &Exec) {
        if self.is_idle() {
            return;
        }
        let (in_argv, in_environ) =
            (self.0.secrets.scan(exec.argv), self.0.secrets.scan(exec.environ));
        if in_argv.is_clean() && in_environ.is_clean() {
            return;
        }
        let at = |detail| At { subject: exec.command, step: exec.step, detail };
        let started = Circumstances { by: &exec.by, place: None };

        if !in_argv.is_clean() {
            let placed =
                self.account(exec.step).commands.lock().placed(exec, &in_argv, &self.0.secrets);
            self.judge_in(&started, &in_argv, &at(None), |name, _| {
                (Channel::Argv, placed.holds(name))
            });
        }
        let in_environment = |_: &str, policy: &Policy| {
            (Channel::Environment, exec.is_own_process || policy.permits_program(exec.command))
        };
        let unread = Scan { found: Vec::new(), incomplete: in_environ.incomplete };
        self.judge(&unread, &at(None), in_environment);
        for found in in_environ.found {
            let holders =
                entries(exec.environ).filter(|entry| self.0.secrets.scan(entry).holds(&found.name));
            let names = holders.filter_map(|entry| entry.split(|&byte| byte == b'=').next());
            let names = names.map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ");
            let at = At { detail: Some(&names), ..at(None) };
            self.judge_in(&started, &found.into(), &at, in_environment);
        }
    }
}

impl PlacedCommands {
    /// The credentials that are in these arguments because the scenario wrote them there: in the
    /// step's command, in this command of its shell script, or after a wrapper such as `timeout 5`.
    fn placed(&mut self, exec: &Exec, scan: &Scan, secrets: &Secrets) -> Scan {
        let known = self.0.entry(exec.step).or_default();
        let mut placed = if exec.generation == 0 { scan.clone() } else { Scan::default() };
        for earlier in &*known {
            if earlier.argv.ends_with(exec.argv) {
                placed.merge(earlier.scan.clone());
            }
            let own = earlier.commands.iter().filter(|_| exec.generation == earlier.generation + 1);
            let written = own.filter(|(command, _)| command.matches(exec.argv));
            written.for_each(|(_, scan)| placed.merge(scan.clone()));
        }
        let is_known = |it: &Placed| (&it.argv[..], it.generation) == (exec.argv, exec.generation);
        if !placed.found.is_empty() && !known.iter().any(is_known) {
            if known.len() == MAX_PLACED {
                known.remove(1);
            }
            let commands = shell_script(exec.argv).map(script::commands).unwrap_or_default();
            let with_credentials = |command: Command| {
                let mut written = secrets.scan(&command.text);
                written.found.retain(|found| placed.holds(&found.name));
                (!written.found.is_empty()).then_some((command, written))
            };
            known.push_back(Placed {
                argv: exec.argv.to_vec(),
                generation: exec.generation,
                scan: placed.clone(),
                commands: commands.into_iter().filter_map(with_credentials).collect(),
            });
        }
        placed
    }
}

/// The script of `sh -c SCRIPT`, `bash -ec SCRIPT` and the like.
fn shell_script(argv: &[u8]) -> Option<&[u8]> {
    let mut words = entries(argv);
    words.next().filter(|program| program.ends_with(b"sh"))?;
    words.find(
        |word| matches!(word, [b'-', flags @ ..] if flags.contains(&b'c') && flags[0] != b'-'),
    )?;
    words.next()
}

fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.strip_suffix(b"\0").unwrap_or(list).split(|&byte| byte == 0)
}
