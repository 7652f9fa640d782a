//! Acting as the owner of the sandbox's files.

use std::io;

use nix::unistd::{Gid, Uid, setfsgid, setfsuid};

/// The host ids of everything in the sandbox.
#[derive(Clone, Copy)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    /// Runs `work` on a thread that has the owner's rights to files, as has any thread that it
    /// starts. Root needs this: it has no id in the sandbox, so it could create nothing there.
    pub fn run<T: Send>(self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                setfsgid(Gid::from_raw(self.gid));
                setfsuid(Uid::from_raw(self.uid));
                work()
            })?;
            thread.join().map_err(|_| io::Error::other("a storage thread panicked"))?
        })
    }
}
