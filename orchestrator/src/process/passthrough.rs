//! Copies a step's output to the caller's stdout and stderr, for `exec` and `shell`.

use std::io;
use std::os::fd::BorrowedFd;

use backlot_clock::{Claim, Clock};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::stdio;
use tokio_util::sync::CancellationToken;

use crate::journal::run::Stream;
use crate::journal::{Journal, RunEvent};
use crate::sandbox::{self, Pipes};
use crate::scan::MaskedStream;

/// One of the step's streams on its way to the caller's.
pub(super) struct Passthrough {
    stream: Stream,
    masked: Option<MaskedStream>,
    journal: Journal,
    clock: Clock,
    is_terminal: bool,
    reader_left: CancellationToken,
}

impl Passthrough {
    pub fn new(stream: Stream, journal: &Journal, clock: &Clock) -> Self {
        let reader_left = CancellationToken::new();
        if is_pipe(stream) {
            let reader_left = reader_left.clone();
            // Without the thread, the next write finds out.
            let _ = std::thread::Builder::new().spawn(move || {
                if has_no_reader(stream, None) {
                    reader_left.cancel();
                }
            });
        }
        let masked = Some(journal.masker().live_stream());
        let is_terminal = rustix::termios::isatty(descriptor(stream));
        Self {
            stream,
            masked,
            journal: journal.clone(),
            clock: clock.clone(),
            is_terminal,
            reader_left,
        }
    }

    /// Returns when the caller's pipe has lost its reader, so that the program's next write can fail.
    pub async fn reader_left(&self) {
        self.reader_left.cancelled().await;
    }

    /// An empty chunk is the end.
    pub async fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        let masked = match chunk {
            [] => self.masked.take().map(|mut masked| masked.finish()),
            _ => self.masked.as_mut().map(|masked| masked.push(chunk)),
        };
        let Some(bytes) = masked.filter(|bytes| !bytes.is_empty()) else {
            return Ok(());
        };
        let stream = self.stream;
        // The caller's reader keeps real time, and a program that waits for it has not hung.
        let _real_time = self.clock.claim(Claim::InFlight);
        let written = tokio::task::spawn_blocking(move || write_all(stream, &bytes)).await?;
        // The program was told that these bytes were written, so only backlot can say otherwise.
        // What a reader leaves unread in a pipe, or a closed terminal, is lost without backlot too.
        if let Err(error) = written
            && error != Errno::PIPE
            && !(error == Errno::IO && self.is_terminal)
        {
            let name = if stream == Stream::Stdout { "stdout" } else { "stderr" };
            let message = format!("cannot write the command's output to {name}: {error}");
            self.journal.record(RunEvent::Error { message });
        }
        Ok(written?)
    }
}

/// The pipes that make a step's output behave as the caller's does.
pub(super) fn callers_pipes() -> Pipes {
    let identity = |stream| fstat(descriptor(stream)).ok().map(|file| (file.st_dev, file.st_ino));
    let streams = [Stream::Stdout, Stream::Stderr];
    let is_broken = |stream| is_pipe(stream) && has_no_reader(stream, Some(&Timespec::default()));
    Pipes {
        joined: identity(Stream::Stdout) == identity(Stream::Stderr)
            && !streams.into_iter().any(is_closed),
        broken: streams.map(is_broken),
    }
}

fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Stdout => stdio::stdout(),
        Stream::Stderr => stdio::stderr(),
    }
}

fn is_closed(stream: Stream) -> bool {
    sandbox::was_closed_at_start(descriptor(stream))
}

/// Some callers, such as Node, give a socket for a pipe.
fn is_pipe(stream: Stream) -> bool {
    let kind = fstat(descriptor(stream)).map(|file| FileType::from_raw_mode(file.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

fn has_no_reader(stream: Stream, patience: Option<&Timespec>) -> bool {
    let target = descriptor(stream);
    let mut sources = [PollFd::new(&target, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut sources, patience)).is_ok_and(|ready| ready > 0)
}

/// Not through `std`, whose stdout takes a bad descriptor for a success.
fn write_all(stream: Stream, mut bytes: &[u8]) -> rustix::io::Result<()> {
    if is_closed(stream) {
        return Err(Errno::BADF);
    }
    let target = descriptor(stream);
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // The caller may have left it non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(&target, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
