//! Closes the parts of the kernel that namespaces do not divide.
//!
//! Everything else stays open, `unshare`, `mount` and `seccomp` included, because agents start
//! sandboxes of their own. The program is assembled here because seccompiler gives one verdict for
//! each filter and lets x32 calls through, and every further filter would slow each step's start.

use std::io;

use libc::{EAFNOSUPPORT, ENOSYS, EPERM, c_int, c_long};
use seccompiler::sock_filter;

use super::calls::{PATH_CALLS, WRITING};
use super::clock::CLOCK_CALLS;
use super::reads::OPEN_CALLS;
use super::waits::time::KernelClock;
use super::waits::timed::{FUTEX_COMMAND, FUTEX_WAITS, TIMED_CALLS, TimedCall};

#[cfg(target_arch = "x86_64")]
const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const NATIVE_ARCH: u32 = 0xc000_00b7;

/// Set in the number of each call of the x32 interface, which shares x86-64's architecture code.
const X32_BIT: u32 = 0x4000_0000;

/// Offsets in the kernel's `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// Programs cope with a kernel built without these.
const ABSENT: [c_long; 6] = [
    // Keyrings belong to the caller's session and user.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // A ring opens sockets without passing this filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

/// These can show the host's kernel log, events or files, depending on its settings.
const FORBIDDEN: [c_long; 6] = [
    libc::SYS_bpf,
    libc::SYS_fanotify_init,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// The families that a network namespace confines. vsock, for one, reaches the hypervisor.
const SOCKET_FAMILIES: [c_int; 5] =
    [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK, libc::AF_PACKET];

/// A core limit of exactly 1 stops a piped dump, and the lock limit holds the step's id.
const PINNED_LIMITS: [u32; 2] = [libc::RLIMIT_CORE as _, libc::RLIMIT_LOCKS as _];

type Code = Vec<sock_filter>;

/// Confines the calling process and all that it starts, and sets `no_new_privs`.
///
/// With `traced`, it also cannot start a child that the trace would miss, and it stops at the
/// calls that `calls` looks at, and at those that `stops` adds.
pub(super) fn confine(traced: bool, stops: Stops) -> io::Result<()> {
    seccompiler::apply_filter(&program(traced, stops)).map_err(|error| match error {
        seccompiler::Error::Prctl(error) | seccompiler::Error::Seccomp(error) => error,
        other => io::Error::other(other),
    })
}

/// Kinds of calls that cost too much to stop at unless the step needs it.
#[derive(Clone, Copy)]
pub(super) struct Stops {
    pub writes: bool,
    pub reads: bool,
    pub time: bool,
}

fn program(traced: bool, stops: Stops) -> Code {
    let kill = verdict(libc::SECCOMP_RET_KILL_PROCESS);
    // Other interfaces number their calls differently, and i386 hides `socket`'s arguments.
    let mut code = [
        load(ARCH),
        unless_any(&[NATIVE_ARCH], kill),
        load(NUMBER),
        when(libc::BPF_JGE, X32_BIT, fail(ENOSYS)),
        when_any(&ABSENT.map(|call| call as u32), fail(ENOSYS)),
        when_any(&FORBIDDEN.map(|call| call as u32), fail(EPERM)),
        on(libc::SYS_socket, known_family()),
        on(libc::SYS_socketpair, known_family()),
        on(libc::SYS_ioctl, no_typing()),
        on(libc::SYS_setrlimit, [argument(0), when_any(&PINNED_LIMITS, pretend())].concat()),
        on(libc::SYS_prlimit64, prlimit()),
    ]
    .concat();
    if traced {
        let untraced = when(libc::BPF_JSET, libc::CLONE_UNTRACED as u32, fail(EPERM));
        code.extend(on(libc::SYS_clone, [argument(0), untraced].concat()));
        // Its flags are in memory, out of a filter's sight. C libraries fall back to `clone`.
        code.extend(on(libc::SYS_clone3, fail(ENOSYS)));
        code.extend(when_any(&[libc::SYS_connect as u32, libc::SYS_listen as u32], stop()));
        code.extend(on(libc::SYS_sendto, [if_null(4, allow()), stop()].concat()));
    }
    for &(call, flags) in OPEN_CALLS.iter().filter(|_| traced && stops.reads) {
        let no_content = (libc::O_DIRECTORY | libc::O_PATH) as u32;
        let spared = |flags| [argument(flags), when(libc::BPF_JSET, no_content, allow())].concat();
        code.extend(on(call, [flags.map(spared).unwrap_or_default(), stop()].concat()));
    }
    for call in PATH_CALLS.iter().filter(|_| traced && stops.writes) {
        let if_writing = |flags| [argument(flags), when(libc::BPF_JSET, WRITING, stop())].concat();
        code.extend(on(call.number, call.flags.map_or_else(stop, if_writing)));
    }
    if stops.time {
        code.extend(time_calls());
    }
    code.extend(allow());
    code
}

fn time_calls() -> Code {
    let only_for = |values: &[u32]| [argument(0), when_any(values, stop())].concat();
    let clocks: Vec<_> = (0..16).filter(|&id| KernelClock::numbered(id.into()).is_some()).collect();
    let mut code: Code = TIMED_CALLS.iter().flat_map(|it| on(it.number, if_timed(it))).collect();
    code.extend(when_any(&CLOCK_CALLS.map(|call| call as u32), stop()));
    code.extend(on(libc::SYS_clock_gettime, only_for(&clocks)));
    let dumpable = [libc::PR_GET_DUMPABLE as u32, libc::PR_SET_DUMPABLE as u32];
    code.extend(on(libc::SYS_prctl, only_for(&dumpable)));
    code
}

/// A call that returns at once, or waits for ever, has no deadline to note.
fn if_timed(call: &TimedCall) -> Code {
    let timeout = call.argument as u32;
    if call.in_milliseconds {
        let is_negative = when(libc::BPF_JSET, 1 << 31, allow());
        return [argument(timeout), when_any(&[0], allow()), is_negative, stop()].concat();
    }
    let mut code = Code::new();
    if call.number == libc::SYS_futex {
        let command = instruction(libc::BPF_ALU | libc::BPF_AND, FUTEX_COMMAND as u32, 0, 0);
        code = [argument(1), vec![command], unless_any(&FUTEX_WAITS, allow())].concat();
    }
    [code, if_null(timeout, allow()), stop()].concat()
}

fn known_family() -> Code {
    let families = SOCKET_FAMILIES.map(|family| family as u32);
    [argument(0), unless_any(&families, fail(EAFNOSUPPORT))].concat()
}

fn no_typing() -> Code {
    [argument(1), when_any(&[libc::TIOCSTI as u32, libc::TIOCLINUX as u32], fail(EPERM))].concat()
}

/// `prlimit(pid, resource, new, old)`.
fn prlimit() -> Code {
    [
        argument(0),
        when_any(&[1], fail(EPERM)),
        argument(1),
        unless_any(&PINNED_LIMITS, allow()),
        if_null(2, allow()),
        if_null(3, pretend()),
        // Pretending would leave `old` unwritten.
        fail(EPERM),
    ]
    .concat()
}

fn if_null(index: u32, then: Code) -> Code {
    let high_half = [load(ARGUMENTS + 8 * index + 4), when_any(&[0], then)].concat();
    [argument(index), when_any(&[0], high_half)].concat()
}

/// Runs `checks` for one call, and allows the call if they give no verdict.
fn on(call: c_long, checks: Code) -> Code {
    when(libc::BPF_JEQ, call as u32, [checks, allow()].concat())
}

/// Loads the low half of an argument: the kernel ignores the high half of an `int`.
fn argument(index: u32) -> Code {
    load(ARGUMENTS + 8 * index)
}

fn load(offset: u32) -> Code {
    vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0)]
}

fn when(test: u32, value: u32, then: Code) -> Code {
    [vec![instruction(libc::BPF_JMP | test, value, 0, then.len())], then].concat()
}

fn when_any(values: &[u32], then: Code) -> Code {
    let skip = instruction(libc::BPF_JMP | libc::BPF_JA, then.len() as u32, 0, 0);
    [unless_any(values, vec![skip]), then].concat()
}

fn unless_any(values: &[u32], then: Code) -> Code {
    let test = |(index, &value): (usize, &u32)| {
        instruction(libc::BPF_JMP | libc::BPF_JEQ, value, values.len() - 1 - index + then.len(), 0)
    };
    [values.iter().enumerate().map(test).collect(), then].concat()
}

fn allow() -> Code {
    verdict(libc::SECCOMP_RET_ALLOW)
}

/// Stops the caller for its tracer, and then lets the call go on.
fn stop() -> Code {
    verdict(libc::SECCOMP_RET_TRACE)
}

fn fail(errno: c_int) -> Code {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

/// Reports success and does nothing, so that `ulimit -c 0` still works.
fn pretend() -> Code {
    fail(0)
}

fn verdict(action: u32) -> Code {
    vec![instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0)]
}

fn instruction(code: u32, k: u32, skip_if_true: usize, skip_if_false: usize) -> sock_filter {
    sock_filter { code: code as u16, jt: skip_if_true as u8, jf: skip_if_false as u8, k }
}
