//! Reads what a step prints, for as long as anything holds its pipes.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use backlot_matchers::{Matcher, Mismatch};
use backlot_terminal::Size;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::passthrough::Passthrough;
use super::{Display, Launcher};
use crate::ask::ask;
use crate::credential::{Place, Watch};
use crate::journal::run::Stream;
use crate::journal::{Journal, RunEvent};
use crate::model::Step;
use crate::sandbox;

const CHUNK: usize = 64 << 10;
/// The most that a pipe can be made to hold without privileges.
const PIPE_CAPACITY: usize = 1 << 20;
/// The journal keeps this much of the start of each stream, and as much of its end.
const JOURNAL_BYTES: usize = 1 << 20;

/// How much the steps of one scope may still print.
#[derive(Clone)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub(super) const BYTES: usize = 32 << 20;

    fn spend(&self, bytes: usize) -> bool {
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes))
            .is_ok()
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(AtomicUsize::new(Self::BYTES)))
    }
}

/// What a step has printed so far, unmasked.
#[derive(Default)]
pub struct Printed {
    /// Both streams, in the order of arrival.
    bytes: Vec<u8>,
    /// Where each stretch of one stream ends in `bytes`.
    stretches: Vec<(Stream, u32)>,
    /// Set if the step has a terminal.
    display: Option<Display>,
    /// The budget ran out, and the rest was dropped.
    pub overflowed: bool,
}

impl Printed {
    /// One stream, or both. On a terminal either stream is all of it, and line ends read as the
    /// program wrote them.
    pub fn text(&self, only: Option<Stream>) -> String {
        self.text_in(0..self.end(), only)
    }

    /// How many bytes have come, on both streams together.
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// Where the line ends that holds the byte before `position`, as far as it has come.
    pub fn end_of_line(&self, position: usize) -> usize {
        let last = position.saturating_sub(1);
        memchr::memchr(b'\n', &self.bytes[last..]).map_or(self.end(), |found| last + found + 1)
    }

    /// As `text`, of a part of the bytes that have come.
    pub fn text_in(&self, part: Range<usize>, only: Option<Stream>) -> String {
        let bytes = self.bytes_in(part, only.filter(|_| self.display.is_none()));
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if self.display.is_some() { text.replace("\r\n", "\n") } else { text }
    }

    pub fn display(&self) -> Option<&Display> {
        self.display.as_ref()
    }

    /// The program has told its terminal that it is in the middle of drawing.
    pub fn is_mid_frame(&self) -> bool {
        self.display.as_ref().is_some_and(|display| display.screen.is_mid_frame())
    }

    /// Matches one stream or both. On a terminal, what they drew counts too.
    pub fn check(&self, matcher: &Matcher, only: Option<Stream>) -> Result<(), Mismatch> {
        self.check_in(matcher, 0..self.end(), only)
    }

    pub fn check_in(
        &self,
        matcher: &Matcher,
        part: Range<usize>,
        only: Option<Stream>,
    ) -> Result<(), Mismatch> {
        let text = self.text_in(part.clone(), only);
        match &self.display {
            Some(display) => display.check_output(matcher, &text, &part),
            None => matcher.check(&text),
        }
    }

    /// Matches what is visible now.
    pub fn check_screen(&self, matcher: &Matcher) -> Result<(), Mismatch> {
        let no_terminal = || Mismatch::new("a screen".into(), "a step without `tty`");
        self.display.as_ref().ok_or_else(no_terminal)?.check_screen(matcher)
    }

    /// Takes a value from each stream apart, since the order between the two is a matter of chance.
    /// On a terminal, what is drawn takes the place of a value that is missing or holds escapes.
    pub fn find(
        &self,
        part: Range<usize>,
        take: impl Fn(&str) -> Option<String>,
    ) -> Option<String> {
        let streams = [Stream::Stdout, Stream::Stderr].into_iter();
        let raw = streams.map(|it| self.text_in(part.clone(), Some(it))).find_map(|it| take(&it));
        match &self.display {
            Some(display) if raw.as_ref().is_none_or(|value| value.contains('\x1b')) => {
                display.rendered(&part).iter().find_map(|text| take(text)).or(raw)
            }
            _ => raw,
        }
    }

    fn bytes_in(&self, part: Range<usize>, only: Option<Stream>) -> Vec<u8> {
        let (mut bytes, mut start) = (Vec::new(), 0);
        for &(stream, end) in &self.stretches {
            if only.is_none_or(|only| only == stream) {
                let shared = start.max(part.start)..part.end.min(end as usize);
                bytes.extend_from_slice(self.bytes.get(shared).unwrap_or_default());
            }
            start = end as usize;
        }
        bytes
    }

    fn keep(&mut self, stream: Stream, chunk: &[u8], budget: &Budget, journal: &Journal) {
        if self.overflowed {
            return;
        }
        let has_drawn_too_much = self.display.as_ref().is_some_and(|it| it.screen.has_overflowed());
        if has_drawn_too_much || !budget.spend(chunk.len()) {
            self.overflowed = true;
            let message = if has_drawn_too_much {
                "the step redrew more text than can be kept; it was cut off".into()
            } else {
                let most = Budget::BYTES >> 20;
                format!("the steps printed more than {most} MiB; this one was cut off")
            };
            journal.record(RunEvent::LimitHit { limit: "output".into(), message });
            return;
        }
        self.bytes.extend_from_slice(chunk);
        self.stretches.pop_if(|(last, _)| *last == stream);
        self.stretches.push((stream, self.bytes.len() as u32));
    }
}

pub(super) struct Output {
    pub printed: watch::Receiver<Printed>,
    drains: mpsc::UnboundedSender<Drain>,
    reader: AbortOnDropHandle<()>,
}

/// Asks the reader for all that has been written.
struct Drain {
    /// The terminal then gets this size.
    resize: Option<Size>,
    done: oneshot::Sender<()>,
}

pub(super) struct Resizer(mpsc::UnboundedSender<Drain>);

impl Resizer {
    pub async fn resize(&self, size: Size) {
        ask(&self.0, |done| Drain { resize: Some(size), done }).await;
    }
}

struct Source {
    stream: Stream,
    fd: AsyncFd<OwnedFd>,
    credentials: Watch,
    /// Where the bytes go instead of being kept.
    passthrough: Option<Passthrough>,
}

struct Reader {
    sources: [Option<Source>; 2],
    printed: watch::Sender<Printed>,
    budget: Budget,
    journal: Journal,
    buffer: Vec<u8>,
    hung_up: CancellationToken,
}

impl Output {
    /// A terminal has no `stderr`, nor has a relayed step whose streams are joined.
    pub fn start(
        launcher: &Launcher,
        step: &Step,
        stdout: OwnedFd,
        stderr: Option<OwnedFd>,
        relay: bool,
        terminal: Option<Size>,
        hung_up: CancellationToken,
    ) -> io::Result<Self> {
        let display =
            terminal.and_then(|size| Display::new(size, launcher.journal.masker(), !relay));
        let (sender, printed) = watch::channel(Printed { display, ..Printed::default() });
        let source = |stream, fd| {
            let passthrough =
                relay.then(|| Passthrough::new(stream, &launcher.journal, &launcher.clock));
            io::Result::Ok(Source {
                stream,
                fd: sandbox::watch(fd)?,
                credentials: launcher.tracer.watch(Place::Output {
                    step: launcher.journal.scope().step(step.index),
                    name: step.name.clone(),
                }),
                passthrough,
            })
        };
        let sources = [
            Some(source(Stream::Stdout, stdout)?),
            stderr.map(|fd| source(Stream::Stderr, fd)).transpose()?,
        ];
        let reader = Reader {
            sources,
            printed: sender,
            budget: launcher.output_budget.clone(),
            journal: launcher.journal.clone(),
            buffer: Vec::with_capacity(CHUNK),
            hung_up,
        };
        let (drains, requests) = mpsc::unbounded_channel();
        Ok(Self {
            printed,
            drains,
            reader: AbortOnDropHandle::new(tokio::spawn(reader.run(requests))),
        })
    }

    /// Returns once all that was written before the call has been read.
    pub async fn drain(&self) {
        // No answer means that the streams have ended, and then there is nothing left to read.
        ask(&self.drains, |done| Drain { resize: None, done }).await;
    }

    pub fn resizer(&self) -> Resizer {
        Resizer(self.drains.clone())
    }

    /// Call it when every process is dead, so that the streams end.
    pub async fn finish(mut self, step: usize, journal: &Journal) {
        let _ = (&mut self.reader).await;
        self.record(step, journal);
    }

    pub fn record(&self, step: usize, journal: &Journal) {
        let printed = self.printed.borrow();
        for stream in [Stream::Stdout, Stream::Stderr] {
            let bytes = printed.bytes_in(0..usize::MAX, Some(stream));
            if !bytes.is_empty() {
                let (text, omitted_bytes) = match &printed.display {
                    Some(display) => abridge(&display.masked(&bytes)),
                    None => abridge(&journal.masker().bytes(&bytes)),
                };
                journal.record(RunEvent::Output { step, stream, text, omitted_bytes });
            }
        }
        if let Some(display) = &printed.display {
            journal.record(RunEvent::Recorded { step, asciicast: display.asciicast() });
        }
    }
}

fn refill(buffer: &mut Vec<u8>, source: &OwnedFd) -> io::Result<usize> {
    buffer.clear();
    Ok(rustix::io::read(source, rustix::buffer::spare_capacity(buffer))?)
}

fn abridge(bytes: &[u8]) -> (String, usize) {
    let text = String::from_utf8_lossy;
    match bytes.len().saturating_sub(2 * JOURNAL_BYTES) {
        0 => (text(bytes).into_owned(), 0),
        omitted => {
            let (head, tail) =
                (text(&bytes[..JOURNAL_BYTES]), text(&bytes[JOURNAL_BYTES + omitted..]));
            (format!("{head}\n[{omitted} bytes left out]\n{tail}"), omitted)
        }
    }
}

impl Reader {
    async fn run(mut self, mut drains: mpsc::UnboundedReceiver<Drain>) {
        while self.sources.iter().any(Option::is_some) {
            let [stdout, stderr] = &self.sources;
            tokio::select! {
                () = readable(stdout) => self.read_ready(0).await,
                () = readable(stderr) => self.read_ready(1).await,
                () = reader_left(stdout) => self.close(0).await,
                () = reader_left(stderr) => self.close(1).await,
                () = self.hung_up.cancelled(), if stdout.is_some() => self.close(0).await,
                Some(Drain { resize, done }) = drains.recv() => {
                    self.drain(0).await;
                    self.drain(1).await;
                    resize.into_iter().for_each(|size| self.resize(size));
                    let _ = done.send(());
                }
            }
        }
    }

    fn resize(&self, size: Size) {
        if let Some(source) = &self.sources[0] {
            self.printed.send_modify(|it| it.display.iter_mut().for_each(|it| it.resize(size)));
            let size = Winsize { ws_row: size.rows, ws_col: size.cols, ws_xpixel: 0, ws_ypixel: 0 };
            let _ = tcsetwinsize(&source.fd, size);
        }
    }

    /// What is still in the pipe is read first, since it may hold a credential.
    async fn close(&mut self, index: usize) {
        self.drain(index).await;
        self.deliver(index, Ok(0)).await;
    }

    async fn read_ready(&mut self, index: usize) {
        let Some(source) = &self.sources[index] else {
            return;
        };
        let read = source.fd.try_io(Interest::READABLE, |fd| refill(&mut self.buffer, fd));
        self.deliver(index, read).await;
    }

    /// Asks the kernel, not the runtime, whose idea of readiness may lag. A survivor that never
    /// stops writing cannot hold it up.
    async fn drain(&mut self, index: usize) {
        let mut total = 0;
        while let (Some(source), true) = (&self.sources[index], total < PIPE_CAPACITY) {
            let read = refill(&mut self.buffer, source.fd.get_ref());
            match self.deliver(index, read).await {
                0 => break,
                bytes => total += bytes,
            }
        }
    }

    /// Returns how many bytes there were.
    async fn deliver(&mut self, index: usize, read: io::Result<usize>) -> usize {
        let Some(source) = &mut self.sources[index] else {
            return 0;
        };
        let chunk = match read {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return 0,
            // A terminal ends with an error.
            Err(_) => &[],
            Ok(bytes) => &self.buffer[..bytes],
        };
        source.credentials.feed(chunk);
        self.printed.send_modify(|printed| {
            if source.passthrough.is_none() {
                printed.keep(source.stream, chunk, &self.budget, &self.journal);
            }
            if let Some(display) = printed.display.as_mut().filter(|_| !printed.overflowed) {
                source.draw(chunk, display);
            }
        });
        let goes_on = match &mut source.passthrough {
            // When the caller's end is closed, closing ours gives the program its SIGPIPE.
            Some(passthrough) => passthrough.write(chunk).await.is_ok(),
            None => true,
        };
        if chunk.is_empty() || !goes_on {
            self.sources[index] = None;
        }
        chunk.len()
    }
}

impl Source {
    fn draw(&self, chunk: &[u8], display: &mut Display) {
        let (answers, credentials) = display.feed(chunk);
        credentials.into_iter().for_each(|found| self.credentials.shown(found));
        // The caller's terminal answers for itself. What a program leaves no room for is lost.
        if self.passthrough.is_none() && !answers.is_empty() {
            let _ = rustix::io::write(&self.fd, answers.as_bytes());
        }
    }
}

async fn reader_left(source: &Option<Source>) {
    match source.as_ref().and_then(|source| source.passthrough.as_ref()) {
        Some(passthrough) => passthrough.reader_left().await,
        None => std::future::pending().await,
    }
}

async fn readable(source: &Option<Source>) {
    tokio::task::coop::consume_budget().await;
    match source {
        Some(source) => drop(source.fd.readable().await),
        None => std::future::pending().await,
    }
}
