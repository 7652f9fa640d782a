//! Closes a packet socket without waiting for it.
//!
//! Its last `close` waits for a grace period of the kernel's RCU, which takes about as long as a
//! whole boot. Another thread can do the waiting, but the process cannot exit until it has.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

/// The kernel's collector closes one socket at a time, so it must not get them faster than this.
const COLLECTOR_PACE: Duration = Duration::from_millis(100);

static LAST_COLLECTED: Mutex<Option<Instant>> = Mutex::new(None);

/// A copy of the socket's descriptor, which must be dropped after all others.
pub(super) struct LastCopy(Option<OwnedFd>);

impl LastCopy {
    pub fn of(socket: impl AsFd) -> io::Result<Self> {
        Ok(Self(Some(socket.as_fd().try_clone_to_owned()?)))
    }
}

impl Drop for LastCopy {
    fn drop(&mut self) {
        let Some(mut last) = self.0.take() else {
            return;
        };
        let mut collected = LAST_COLLECTED.lock();
        if collected.is_none_or(|at| at.elapsed() > COLLECTOR_PACE)
            && let Ok(garbage) = wrap_as_garbage(&last)
        {
            *collected = Some(Instant::now());
            last = garbage;
        }
        drop(collected);
        // Without a thread, the descriptor is closed here.
        let _ = std::thread::Builder::new().spawn(move || drop(last));
    }
}

/// A unix socket whose queue holds `socket` and itself. Once that is closed, the kernel's collector
/// of descriptors in flight closes both, since Linux 6.8 in a worker of its own.
fn wrap_as_garbage(socket: &OwnedFd) -> io::Result<OwnedFd> {
    let (sender, garbage) = UnixDatagram::pair()?;
    let descriptors = [socket.as_fd(), garbage.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(&sender, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(garbage.into())
}
