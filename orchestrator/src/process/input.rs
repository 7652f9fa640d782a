//! Writes to a step's stdin.

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sandbox::watch;

/// Ctrl-D.
const END_OF_FILE: u8 = 4;

pub(super) struct Input {
    fd: AsyncFd<OwnedFd>,
    pub is_terminal: bool,
    in_mid_line: bool,
}

impl Input {
    pub fn new(fd: OwnedFd, is_terminal: bool) -> io::Result<Self> {
        Ok(Self { fd: watch(fd)?, is_terminal, in_mid_line: false })
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.in_mid_line = bytes.last().map_or(self.in_mid_line, |last| !b"\r\n".contains(last));
        while !bytes.is_empty() {
            let written = self
                .fd
                .async_io(Interest::WRITABLE, |fd| Ok(rustix::io::write(fd, bytes)?))
                .await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// A pipe ends when this is dropped.
    pub async fn close(&mut self) -> io::Result<()> {
        // A terminal has no end. There, the first Ctrl-D only delivers an unfinished line.
        let presses = if self.is_terminal { 1 + usize::from(self.in_mid_line) } else { 0 };
        self.write(&[END_OF_FILE; 2][..presses]).await
    }
}
