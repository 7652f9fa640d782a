//! System calls that have no safe wrapper elsewhere. All of the project's `unsafe` is here.

#![allow(unsafe_code)]

pub(super) mod tracee;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{c_int, c_long, c_uint};
use nix::sched::CloneFlags;
use nix::unistd::Pid;
use rustix::mount::MountAttrFlags;
use tokio::io::unix::AsyncFd;

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// How many packets a socket has had no room for.
pub fn count_drops(socket: BorrowedFd<'_>) -> io::Result<u32> {
    const SO_MEMINFO: c_int = 55;
    const SK_MEMINFO_DROPS: usize = 8;
    let mut counters = [0_u32; SK_MEMINFO_DROPS + 1];
    let mut size = size_of_val(&counters) as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), counters.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `size` bytes, and any bits are a valid number.
    let result = unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, SO_MEMINFO, value, &mut size) };
    checked(result.into()).map(|_| counters[SK_MEMINFO_DROPS])
}

/// Proof that this process has one thread, so that a copy of it may go on running Rust.
///
/// The keeper and its copies never start a thread. backlot itself has one only to fork the keeper.
#[derive(Clone, Copy)]
pub(super) struct SingleThreaded(());

impl SingleThreaded {
    /// Also closes every inherited descriptor but stdio, so call it before anything is opened.
    pub(super) fn claim() -> io::Result<Self> {
        Self::check().and_then(|process| close_range(0).map(|()| process))
    }

    pub(super) fn check() -> io::Result<Self> {
        // A folder has two links, and one more for each folder in it: here, for each thread.
        if rustix::fs::stat("/proc/self/task")?.st_nlink != 3 {
            return Err(io::Error::other("the process has more than one thread"));
        }
        Ok(Self(()))
    }

    /// Runs `child` in a copy of this process, in new `namespaces`. Its result is the exit code.
    pub(super) fn fork(
        self,
        namespaces: CloneFlags,
        child: impl FnOnce() -> i32,
    ) -> io::Result<Pid> {
        let flags = c_long::from(namespaces.bits() | libc::SIGCHLD);
        // SAFETY: with no stack and no sharing flag this is `fork`. No other thread exists that
        // could hold a lock in the copy.
        let pid = checked(unsafe {
            libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize)
        })?;
        if pid == 0 {
            // Unwinding further would run the parent's destructors a second time.
            let code = catch_unwind(AssertUnwindSafe(child)).unwrap_or(101);
            // SAFETY: it takes no pointer, and skips the exit handlers that belong to the parent.
            unsafe { libc::_exit(code) }
        }
        Ok(Pid::from_raw(pid as i32))
    }

    /// Runs `work` as a child in new `namespaces`, while this process sleeps. They share memory and
    /// descriptors, so it costs a fraction of a `fork`. `work` must need little stack.
    pub(super) fn visit<T>(
        self,
        namespaces: CloneFlags,
        work: impl Fn() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut outcome = Err(io::Error::other("the child was killed"));
        let child = Box::new(|| {
            outcome = work();
            0
        });
        let shared = CloneFlags::CLONE_VM | CloneFlags::CLONE_FILES | CloneFlags::CLONE_VFORK;
        let mut stack = vec![0; 32 << 10];
        // SAFETY: the only other user of this memory sleeps until the child has ended, and the
        // child's stack lives that long.
        let pid = unsafe {
            nix::sched::clone(child, &mut stack, namespaces | shared, Some(libc::SIGCHLD))
        }?;
        nix::sys::wait::waitpid(pid, None)?;
        outcome
    }

    /// Closes every descriptor but stdio, runs `last`, and ends the process. It never returns, so
    /// no owner of a descriptor gets to use it again.
    pub(super) fn finish_with_only_stdio(self, last: impl FnOnce()) -> ! {
        let has_failed = close_range(0).is_err() || catch_unwind(AssertUnwindSafe(last)).is_err();
        // SAFETY: it takes no pointer, and skips the exit handlers that belong to the parent.
        unsafe { libc::_exit(has_failed.into()) }
    }
}

/// Makes every descriptor but stdio close at `exec`, however it was opened.
pub(super) fn close_others_on_exec() -> io::Result<()> {
    close_range(libc::CLOSE_RANGE_CLOEXEC)
}

fn close_range(flags: c_uint) -> io::Result<()> {
    // SAFETY: either descriptors are only marked, or no Rust that owns one of them runs afterwards.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, flags) }).map(drop)
}

/// An ignored signal stays ignored across `exec`, so `nohup backlot` would change the program.
pub(super) fn reset_signal_handlers() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs none of our code. KILL and STOP refuse, harmlessly.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Hands a descriptor to the runtime, in non-blocking mode.
pub fn watch(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    // SAFETY: the descriptor is owned, so it stays open for as long as it is registered.
    Ok(unsafe { AsyncFd::register(fd) }?)
}

/// Has large buffers come straight from the kernel, which backs only the pages that get used.
///
/// Left alone, glibc moves them to the heap once one has been freed. Each FUSE session's 16 MiB
/// are then cleared by hand, and kept.
pub fn keep_large_buffers_off_the_heap() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 4 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)] {
        // SAFETY: it takes no pointer, and only changes how later allocations are made.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Whether this process was started with the signal ignored.
pub fn ignores_signal(signal: c_int) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only writes the current one, for which there is room.
    unsafe { libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) };
    // SAFETY: it was zeroed, and all zeros are a valid `sigaction`.
    unsafe { action.assume_init() }.sa_sigaction == libc::SIG_IGN
}

static CLOSED_AT_START: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Runs before `main`, by which time Rust has opened `/dev/null` in place of closed stdio.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_CLOSED_STDIO: extern "C" fn() = {
    extern "C" fn note() {
        for (fd, closed) in (0..).zip(&CLOSED_AT_START) {
            // SAFETY: it takes no pointer, and only reads the descriptor's flags.
            closed.store(unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0, Ordering::Relaxed);
        }
    }
    note
};

/// Whether the caller left this part of stdio closed, as `>&-` does.
pub fn was_closed_at_start(stdio: BorrowedFd) -> bool {
    let closed = CLOSED_AT_START.get(stdio.as_raw_fd() as usize);
    closed.is_some_and(|closed| closed.load(Ordering::Relaxed))
}

/// Swaps the caller's session keyring for an empty one.
pub(super) fn leave_session_keyring() -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring; nothing is read or written.
    checked(unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0_usize) })
        .map(drop)
}

/// Sets flags on a mount. With `id_map`, a user namespace, its files' owners are mapped by that.
pub(super) fn set_mount_flags(
    mount: BorrowedFd,
    mut flags: MountAttrFlags,
    id_map: Option<BorrowedFd>,
) -> io::Result<()> {
    flags.set(MountAttrFlags::MOUNT_ATTR_IDMAP, id_map.is_some());
    let attributes = libc::mount_attr {
        attr_set: flags.bits().into(),
        attr_clr: 0,
        // A clone of a shared mount would otherwise go on exchanging mounts with the host.
        propagation: libc::MS_PRIVATE,
        userns_fd: id_map.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the kernel reads an empty string and `size` bytes of `attributes`, both still alive.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            libc::AT_EMPTY_PATH,
            &raw const attributes,
            size,
        )
    })
    .map(drop)
}

/// How a stopped tracee goes on. Signals are numbers, since nix cannot name the real-time ones.
#[derive(Clone, Copy)]
pub(super) enum Resume {
    Continue {
        signal: c_int,
    },
    ToNextSyscall {
        signal: c_int,
    },
    /// Stays stopped as job control asked, and reports the `SIGCONT`.
    Listen,
}

pub(super) fn resume(tracee: Pid, how: Resume) -> io::Result<()> {
    let (request, signal) = match how {
        Resume::Continue { signal } => (libc::PTRACE_CONT, signal),
        Resume::ToNextSyscall { signal } => (libc::PTRACE_SYSCALL, signal),
        Resume::Listen => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: these three requests take the last argument as a number and touch no memory.
    checked(unsafe { libc::ptrace(request, tracee.as_raw(), 0_usize, c_long::from(signal)) })
        .map(drop)
}

/// A system call that is about to be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
}

/// The call at which a seccomp filter has stopped `tracee`.
pub(super) fn filtered_call(tracee: Pid) -> Option<Call> {
    const GET_SYSCALL_INFO: c_long = 0x420e;
    // `struct ptrace_syscall_info`: its kind, two pointers, the number, and the arguments.
    let mut info = [0_u64; 10];
    let (tracee, size) = (c_long::from(tracee.as_raw()), size_of_val(&info));
    // SAFETY: the kernel writes at most `size` bytes, which `info` has.
    checked(unsafe {
        libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, tracee, size, info.as_mut_ptr())
    })
    .ok()?;
    let [_, _, _, number, arguments @ ..] = info;
    Some(Call { number: number as c_long, arguments })
}

/// What the call returned at whose end `tracee` is stopped.
pub(super) fn call_result(tracee: Pid) -> Option<i64> {
    // At this stop, the kernel puts the result where it otherwise puts the call's number.
    filtered_call(tracee).map(|call| call.number)
}

/// The process that sent the signal at which `tracee` is stopped, unless the kernel did.
pub(super) fn signal_sender(tracee: Pid) -> Option<Pid> {
    let info = nix::sys::ptrace::getsiginfo(tracee).ok()?;
    // SAFETY: for these codes the union holds a sender, and any bits are a valid number.
    let sender = || Pid::from_raw(unsafe { info.si_pid() });
    matches!(info.si_code, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE).then(sender)
}
