//! Calls on a traced process and on its timers.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{c_int, c_long};
use nix::unistd::Pid;

use super::checked;

/// Fills `bytes` from the memory of `thread`.
pub fn read_memory(thread: Pid, address: u64, bytes: &mut [u8]) -> Option<()> {
    let (ours, theirs) = ([bytes.as_mut_ptr() as usize, bytes.len()], [address, bytes.len() as _]);
    let (call, thread) = (libc::SYS_process_vm_readv, c_long::from(thread.as_raw()));
    // SAFETY: each array is one `iovec`. The kernel writes only within `bytes`.
    let copied = unsafe { libc::syscall(call, thread, &ours, 1_usize, &theirs, 1_usize, 0_usize) };
    (copied == bytes.len() as c_long).then_some(())
}

pub fn write_memory(thread: Pid, address: u64, bytes: &[u8]) -> Option<()> {
    let (ours, theirs) = ([bytes.as_ptr() as usize, bytes.len()], [address, bytes.len() as _]);
    let (call, thread) = (libc::SYS_process_vm_writev, c_long::from(thread.as_raw()));
    // SAFETY: each array is one `iovec`. Of our own memory the kernel only reads `bytes`.
    let copied = unsafe { libc::syscall(call, thread, &ours, 1_usize, &theirs, 1_usize, 0_usize) };
    (copied == bytes.len() as c_long).then_some(())
}

/// Whether a thread that is stopped at a system call has been through it.
pub fn is_leaving_call(thread: Pid) -> bool {
    const GET_SYSCALL_INFO: c_long = 0x420e;
    const EXIT: u8 = 2;
    let (thread, mut kind) = (c_long::from(thread.as_raw()), 0_u8);
    // SAFETY: the kernel writes at most the one byte that it is told of.
    unsafe { libc::syscall(libc::SYS_ptrace, GET_SYSCALL_INFO, thread, 1_usize, &raw mut kind) };
    kind == EXIT
}

/// The signal of a POSIX timer.
pub struct TimerSignal {
    pub signal: c_int,
    pub timer: c_int,
    pub overruns: c_int,
    pub value: u64,
}

/// Sends it as the kernel would, to the whole process or to one `thread`.
pub fn send_timer_signal(process: Pid, thread: Option<Pid>, sent: &TimerSignal) -> io::Result<()> {
    let TimerSignal { signal, timer, overruns, value } = *sent;
    let head = [signal, 0, libc::SI_TIMER, 0, timer, overruns, value as _, (value >> 32) as _];
    let mut info = [0; 32];
    info[..head.len()].copy_from_slice(&head);
    let (process, signal) = (c_long::from(process.as_raw()), c_long::from(signal));
    checked(match thread.map(|thread| c_long::from(thread.as_raw())) {
        // SAFETY: the kernel reads the 128 bytes of a `siginfo_t`, which `info` has.
        Some(thread) => unsafe {
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, &info)
        },
        // SAFETY: as above.
        None => unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, process, signal, &info) },
    })
    .map(drop)
}

/// Sets how many expirations the next read of a timerfd gives, and wakes its readers.
pub fn set_ticks(timer: BorrowedFd, ticks: u64) -> io::Result<()> {
    const TFD_IOC_SET_TICKS: c_long = 0x4008_5400;
    let timer = c_long::from(timer.as_raw_fd());
    // SAFETY: the kernel reads the eight bytes of `ticks`.
    checked(unsafe { libc::syscall(libc::SYS_ioctl, timer, TFD_IOC_SET_TICKS, &ticks) }).map(drop)
}
