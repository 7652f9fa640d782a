//! The sandbox's processes, seen through its own `/proc`. Requests name them by its thread ids.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;

pub struct Threads(pub OwnedFd);

impl Threads {
    /// Kills the whole process that `thread` belongs to.
    pub fn kill(&self, thread: u32) -> io::Result<()> {
        let process = self.open(self.field(thread, "status", "Tgid:")?.as_str())?;
        Ok(rustix::process::pidfd_send_signal(process, Signal::KILL)?)
    }

    /// Whether the thread has been killed, or is ending or gone.
    pub fn is_dying(&self, thread: u32) -> bool {
        const EXITING: u64 = 0x4;
        const KILLED: u64 = 1 << (libc::SIGKILL - 1);
        let Ok(stat) = self.read(thread, "stat") else {
            return true;
        };
        // Fields are numbered as in proc(5). The second, the name, may hold anything.
        let after_name = stat.rsplit_once(") ").unwrap_or_default().1;
        let field = |number: usize| after_name.split(' ').nth(number - 3)?.parse::<u64>().ok();
        field(9).is_none_or(|flags| flags & EXITING != 0)
            || field(31).is_none_or(|pending| pending & KILLED != 0)
    }

    fn field(&self, thread: u32, file: &str, label: &str) -> io::Result<String> {
        let text = self.read(thread, file)?;
        let value = text.lines().find_map(|line| line.strip_prefix(label));
        Ok(value.ok_or(io::ErrorKind::InvalidData)?.trim().to_owned())
    }

    fn read(&self, thread: u32, file: &str) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.open(&format!("{thread}/{file}"))?.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn open(&self, path: &str) -> io::Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, path, flags, Mode::empty())?.into())
    }
}
