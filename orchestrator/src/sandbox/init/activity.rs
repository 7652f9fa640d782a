//! Puts into words what a process is waiting on.

use libc::c_long;
use nix::unistd::Pid;

use super::procfs;

/// Completes "it is ...". `name_descriptor` says what a descriptor of the process leads to.
pub(super) fn describe(
    pid: Pid,
    state: char,
    name_descriptor: impl Fn(i32) -> Option<String>,
) -> String {
    match state {
        'R' => return "running".into(),
        'T' | 't' => return "stopped".into(),
        'Z' | 'X' => return "ended, and not yet waited for".into(),
        _ => {}
    }
    let call = current_call(pid);
    let on_descriptor = |verb: &str| {
        let fd = call.map_or(-1, |(_, first_argument)| first_argument as i32);
        format!("{verb} {}", name_descriptor(fd).unwrap_or_else(|| format!("descriptor {fd}")))
    };
    match call.map_or(-1, |(number, _)| number) {
        libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => {
            on_descriptor("waiting to read from")
        }
        libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => {
            on_descriptor("waiting to write to")
        }
        libc::SYS_accept | libc::SYS_accept4 => on_descriptor("waiting for a connection on"),
        libc::SYS_flock | libc::SYS_fcntl => on_descriptor("waiting for a lock on"),
        libc::SYS_connect => "waiting for a connection to be accepted".into(),
        libc::SYS_wait4 | libc::SYS_waitid => "waiting for a child".into(),
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => "sleeping".into(),
        libc::SYS_futex => "waiting for another thread".into(),
        libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => "waiting for a signal".into(),
        libc::SYS_openat => "waiting to open a file".into(),
        libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => {
            POLLING.into()
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll | libc::SYS_select | libc::SYS_epoll_wait => POLLING.into(),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_pause => "waiting for a signal".into(),
        _ => match procfs::read_text(pid, "wchan").filter(|function| function != "0") {
            Some(function) => format!("waiting in the kernel's {function}"),
            None => "waiting".into(),
        },
    }
}

const POLLING: &str = "waiting for input or a timer";

/// The number and first argument of the system call that a process is blocked in.
fn current_call(pid: Pid) -> Option<(c_long, u64)> {
    let line = procfs::read_text(pid, "syscall")?;
    let mut fields = line.split_whitespace();
    Some((
        fields.next()?.parse().ok()?,
        u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok()?,
    ))
}
