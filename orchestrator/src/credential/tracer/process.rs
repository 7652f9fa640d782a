//! The arguments and environment of each program that starts.

use std::collections::HashMap;

use super::{At, Tracer};
use crate::credential::Scan;
use crate::journal::credential::Channel;

/// Bounds what is remembered of a script that starts commands without end.
const MAX_PLACED: usize = 64;

/// A program at the moment that it starts.
pub struct Exec<'a> {
    pub step: Option<usize>,
    /// Whether this is the process that the step started, whatever it has become since.
    pub is_own_process: bool,
    /// 0 for the step's own command, 1 for a program that this command starts, and so on.
    pub generation: u32,
    /// Each entry ended by NUL, as in `/proc`.
    pub argv: &'a [u8],
    pub environ: &'a [u8],
}

/// By step, the command lines in which the scenario itself wrote a credential. The first is the
/// step's own.
#[derive(Default)]
pub(super) struct PlacedCommands(HashMap<Option<usize>, Vec<Placed>>);

struct Placed {
    argv: Vec<u8>,
    scan: Scan,
}

impl Tracer {
    pub fn exec(&self, exec: &Exec) {
        if self.is_idle() {
            return;
        }
        let (in_argv, in_environ) =
            (self.0.secrets.scan(exec.argv), self.0.secrets.scan(exec.environ));
        if in_argv.is_clean() && in_environ.is_clean() {
            return;
        }
        let words: Vec<_> = entries(exec.argv).map(String::from_utf8_lossy).collect();
        let command_line = words.join(" ");
        let at = |detail| At { subject: &command_line, step: exec.step, detail };

        if !in_argv.is_clean() {
            let placed = self.0.commands.lock().placed(exec, &in_argv);
            self.judge(&in_argv, &at(None), |name, _| (Channel::Argv, placed.holds(name)));
        }
        for found in in_environ.found {
            let holders =
                entries(exec.environ).filter(|entry| self.0.secrets.scan(entry).holds(&found.name));
            let names = holders.filter_map(|entry| entry.split(|&byte| byte == b'=').next());
            let names = names.map(String::from_utf8_lossy).collect::<Vec<_>>().join(", ");
            let at = At { detail: Some(&names), ..at(None) };
            self.judge(&found.into(), &at, |_, policy| {
                (Channel::Environment, exec.is_own_process || policy.permits_program(&command_line))
            });
        }
    }
}

impl PlacedCommands {
    /// The credentials that are in these arguments because the scenario wrote them there: in the
    /// step's command, in a line of its shell script, or after a wrapper such as `timeout 5`.
    fn placed(&mut self, exec: &Exec, scan: &Scan) -> Scan {
        let known = self.0.entry(exec.step).or_default();
        let placed = match known.first() {
            _ if exec.generation == 0 => scan.clone(),
            Some(own) if exec.generation == 1 && is_shell_script(&own.argv) => own.scan.clone(),
            _ => {
                let wrapper = known.iter().find(|placed| placed.argv.ends_with(exec.argv));
                return wrapper.map(|placed| placed.scan.clone()).unwrap_or_default();
            }
        };
        if known.len() < MAX_PLACED {
            known.push(Placed { argv: exec.argv.to_vec(), scan: placed.clone() });
        }
        placed
    }
}

fn is_shell_script(argv: &[u8]) -> bool {
    let mut words = entries(argv);
    words.next().is_some_and(|program| program.ends_with(b"sh")) && words.next() == Some(b"-c")
}

fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.strip_suffix(b"\0").unwrap_or(list).split(|&byte| byte == 0)
}
