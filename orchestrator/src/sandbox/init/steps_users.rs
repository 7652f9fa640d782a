//! The steps' user namespace. It lies below init's, so that not even their root has power over
//! init. Only a process that enters one can make it, so a child does while init builds the root.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sched::CloneFlags;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::sandbox::channel::{Inbox, Outbox};
use crate::sandbox::error::{ALLOW_NAMESPACES, Context};
use crate::sandbox::identity::{self, Ids};
use crate::sandbox::sys::SingleThreaded;
use crate::sandbox::{Error, Result};

pub(super) struct UsersMaker {
    child: Pid,
    answer: UnixStream,
}

impl UsersMaker {
    pub fn begin(process: SingleThreaded, user_id: u32) -> Result<Self> {
        let (answer, theirs) = UnixStream::pair().cannot("make a socket")?;
        let child = || {
            let users = identity::enter_user_namespace(Ids::both(user_id), Ids::ROOT)
                .cannot_with_remedy("create the steps' user namespace", ALLOW_NAMESPACES);
            let (outcome, fds) = match users {
                Ok(users) => (Ok(()), vec![users]),
                Err(error) => (Err(error), Vec::new()),
            };
            let sent = Outbox::with(&outcome, fds).and_then(|mut it| it.flush(theirs.as_fd()));
            sent.is_err().into()
        };
        let child = process.fork(CloneFlags::empty(), child).cannot("start a process")?;
        Ok(Self { child, answer })
    }

    /// The child uses the host's `/proc`, so call this before leaving the host's root.
    pub fn finish(&self) -> Result<OwnedFd> {
        let answer = Inbox::default().receive(self.answer.as_fd());
        let (outcome, mut fds): (Result<()>, _) = answer.cannot("get the steps' user namespace")?;
        outcome.and_then(|()| fds.pop().ok_or_else(Error::gone))
    }

    /// No process of backlot's may be left for a census to find.
    pub fn reap(self) -> Result<()> {
        waitpid(self.child, None).map(drop).cannot("wait for the steps' user namespace")
    }
}
