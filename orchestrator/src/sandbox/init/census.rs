//! Describes every process in the sandbox, from `/proc`. It works without the trace.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustix::time::{ClockId, clock_gettime};

use super::procfs::{self, Status};
use super::spawn::Spawner;
use super::{activity, sockets};
use crate::sandbox::{Process, keeper, split_at_nuls};

/// For all command lines together. Past it, a process goes by its short name.
const COMMAND_LINE_BYTES: usize = 8 << 20;
/// Likewise. Reading one waits for its process to finish a fork, which in a fork bomb takes long.
const COMMAND_LINE_TIME: Duration = Duration::from_secs(1);

struct Budget {
    bytes: usize,
    time: Duration,
}

impl Budget {
    fn command_line(&mut self, pid: Pid) -> Option<Vec<u8>> {
        let began = (!self.time.is_zero()).then(Instant::now)?;
        let line = procfs::read(pid, "cmdline");
        self.time = self.time.saturating_sub(began.elapsed());
        self.bytes = self.bytes.checked_sub(line.as_ref()?.len())?;
        line
    }
}

pub(super) fn take(
    steps: &Spawner,
    belongs_to_a_step: impl Fn(Pid) -> bool,
) -> io::Result<Vec<Process>> {
    let mut budget = Budget { bytes: COMMAND_LINE_BYTES, time: COMMAND_LINE_TIME };
    let pids = procfs::numbered("/proc")?.filter(|&pid| pid != 1).map(Pid::from_raw);
    Ok(pids
        .filter(|&pid| belongs_to_a_step(pid) && steps.job_led_by(pid).is_none())
        .filter_map(|pid| describe(pid, steps, &mut budget))
        .collect())
}

fn describe(pid: Pid, steps: &Spawner, budget: &mut Budget) -> Option<Process> {
    let status = Status::of(pid)?;
    let state = status.text("State")?.chars().next()?;
    let step = procfs::step_of(pid);
    let session = Pid::from_raw(status.number("NSsid")?);
    let command_line = budget.command_line(pid);
    let between_programs = command_line.as_ref().is_some_and(|line| {
        (line.is_empty() && state != 'Z') || line.starts_with(keeper::NAME.as_bytes())
    });

    let descriptors = descriptors(pid);
    let stream_name = |link: &PathBuf| steps.stream_name(step?, link);
    let holds: BTreeSet<_> =
        descriptors.iter().flatten().filter_map(|(_, link)| stream_name(link)).collect();
    let socket_fds: Vec<i32> = match &descriptors {
        Some(known) => known
            .iter()
            .filter(|(_, link)| link.to_string_lossy().starts_with("socket:"))
            .map(|&(fd, _)| fd)
            .collect(),
        None => (0..status.number("FDSize").unwrap_or(0)).collect(),
    };
    let name_descriptor = |wanted: i32| {
        let (_, link) = descriptors.as_ref()?.iter().find(|&&(fd, _)| fd == wanted)?;
        let stream = stream_name(link).map(|name| format!("the step's {name}"));
        let socket = || sockets::of(pid, &[wanted]).first().map(ToString::to_string);
        let is_socket = socket_fds.contains(&wanted);
        Some(
            stream
                .or_else(|| is_socket.then(socket)?)
                .unwrap_or_else(|| link.to_string_lossy().into_owned()),
        )
    };

    Some(Process {
        pid: pid.as_raw(),
        parent: status.number("PPid")?,
        group: status.number("NSpgid")?,
        session: steps.job_led_by(session).unwrap_or(session).as_raw(),
        step,
        name: status.text("Name")?.to_owned(),
        argv: split_at_nuls(&command_line.unwrap_or_default()),
        // A process whose first thread has ended shows as a zombie while the others run on.
        zombie: matches!(state, 'Z' | 'X') && status.number("Threads")? <= 1,
        between_programs,
        age_ms: age_ms(pid).unwrap_or(0),
        activity: activity::describe(pid, state, name_descriptor),
        sockets: sockets::of(pid, &socket_fds),
        holds: holds.into_iter().map(str::to_owned).collect(),
        pending_signals: status.signals("ShdPnd"),
        ignored_signals: status.signals("SigIgn"),
    })
}

/// `None` for a process that is not dumpable, which hides them even from init.
fn descriptors(pid: Pid) -> Option<Vec<(i32, PathBuf)>> {
    let folder = format!("/proc/{pid}/fd");
    let fds = procfs::numbered(&folder).ok()?;
    Some(fds.filter_map(|fd| Some((fd, fs::read_link(format!("{folder}/{fd}")).ok()?))).collect())
}

fn age_ms(pid: Pid) -> Option<u64> {
    // The name may hold anything, so fields are counted from the bracket that ends it.
    let stat = procfs::read_text(pid, "stat")?;
    let started_ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    let now = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    let started_ms = (started_ticks * 1000).checked_div(rustix::param::clock_ticks_per_second())?;
    u64::try_from(now.as_millis()).ok()?.checked_sub(started_ms)
}
