//! The registers of a stopped thread. This is all that depends on the processor.

use libc::c_long;
use nix::unistd::Pid;

use crate::sandbox::sys::Call;

#[cfg(target_arch = "x86_64")]
use {libc::user_regs_struct as Raw, nix::sys::ptrace::getregs, nix::sys::ptrace::setregs};

#[cfg(not(target_arch = "x86_64"))]
use elsewhere::{Raw, getregs, setregs};

const NO_CALL: u64 = u64::MAX;
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;

/// A copy. Changes take effect with [`Self::store`].
#[derive(Clone, Copy)]
pub struct Registers {
    pub thread: Pid,
    raw: Raw,
}

/// In all that is ever changed.
impl PartialEq for Registers {
    fn eq(&self, other: &Self) -> bool {
        let parts = |it: &Self| (it.call(), it.result(), it.instruction());
        parts(self) == parts(other)
    }
}

impl Registers {
    pub fn of(thread: Pid) -> Option<Self> {
        getregs(thread).ok().map(|raw| Self { thread, raw })
    }

    /// It fails only if the thread was killed meanwhile.
    pub fn store(&self) {
        let _ = setregs(self.thread, self.raw);
    }

    /// The call that the thread is entering or leaving.
    pub fn call(&self) -> Option<Call> {
        let Raw { orig_rax, rdi, rsi, rdx, r10, r8, r9, .. } = self.raw;
        let number = orig_rax as c_long;
        (number >= 0).then_some(Call { number, arguments: [rdi, rsi, rdx, r10, r8, r9] })
    }

    pub fn set_arguments(&mut self, arguments: [u64; 6]) {
        let raw = &mut self.raw;
        [raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9] = arguments;
    }

    /// An error is its negated number.
    pub fn result(&self) -> i64 {
        self.raw.rax as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.raw.rax = result as u64;
    }

    /// Before a call: has the kernel leave it out.
    pub fn answer(&mut self, result: i64) {
        self.raw.orig_rax = NO_CALL;
        self.set_result(result);
    }

    /// After a call: has the thread make `call` from the same instruction.
    pub fn rewind(&mut self, call: &Call) {
        self.raw.rip = self.raw.rip.wrapping_sub(SYSCALL_INSTRUCTION_BYTES);
        self.answer(call.number);
        self.set_arguments(call.arguments);
    }

    pub fn instruction(&self) -> u64 {
        self.raw.rip
    }

    pub fn stack(&self) -> u64 {
        self.raw.rsp
    }
}

/// On other processors no registers are read, so every call is left as it is.
#[cfg(not(target_arch = "x86_64"))]
mod elsewhere {
    use nix::errno::Errno;
    use nix::unistd::Pid;

    #[derive(Clone, Copy)]
    pub struct Raw {
        pub orig_rax: u64,
        pub rax: u64,
        pub rdi: u64,
        pub rsi: u64,
        pub rdx: u64,
        pub r10: u64,
        pub r8: u64,
        pub r9: u64,
        pub rip: u64,
        pub rsp: u64,
    }

    pub fn getregs(_: Pid) -> nix::Result<Raw> {
        Err(Errno::ENOSYS)
    }

    pub fn setregs(_: Pid, _: Raw) -> nix::Result<()> {
        Err(Errno::ENOSYS)
    }
}
