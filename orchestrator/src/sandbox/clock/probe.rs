//! Tells from `/proc` whether a thread has slept without a break.
//!
//! The kernel counts how often a thread has been given a processor. One that is asleep at two
//! looks, with the same count, has not run in between. If that holds for every thread over two
//! passes, then there was a moment at which nothing could run.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::sandbox::sys::Call;

/// Its files stay open, since opening them costs more than reading them.
pub struct Probe {
    stat: File,
    schedstat: File,
    /// `None` for a thread that hides it.
    syscall: Option<File>,
    /// The count with which it was last found asleep.
    asleep_at: Option<u64>,
}

pub enum Look {
    /// It runs, is about to, or has gone.
    Awake,
    /// It has not run since it was last found asleep, though it may have been woken.
    Unchanged,
    /// It has run, and sleeps again: in this call, unless that is hidden or there is none.
    Asleep(Option<Call>),
    Stopped,
    Ended,
}

impl Probe {
    pub fn open(folder: &str) -> io::Result<Self> {
        let open = |name| File::open(format!("{folder}/{name}"));
        let (stat, schedstat) = (open("stat")?, open("schedstat")?);
        Ok(Self { stat, schedstat, syscall: open("syscall").ok(), asleep_at: None })
    }

    pub fn is_hidden(&self) -> bool {
        self.syscall.is_none()
    }

    /// The first pass.
    pub fn look(&mut self) -> Look {
        let runs = self.runs();
        if runs.is_some() && runs == self.asleep_at {
            return Look::Unchanged;
        }
        let look = match (self.state(), &self.syscall) {
            (Some(b'T' | b't'), _) => Look::Stopped,
            (Some(b'Z'), _) => Look::Ended,
            (Some(b'S'), None) => Look::Asleep(None),
            // A thread is marked as sleeping before it has made sure that it must. This file is
            // answered only once the thread has really left its processor.
            (Some(b'S'), Some(file)) => match read(file, &mut [0; 256]) {
                Some(line) if !line.starts_with(b"running") => Look::Asleep(parse_call(line)),
                _ => Look::Awake,
            },
            _ => Look::Awake,
        };
        self.asleep_at = runs.filter(|_| !matches!(look, Look::Awake));
        look
    }

    /// The second pass: whether it has slept ever since the first.
    pub fn has_slept_on(&self) -> bool {
        matches!(self.state(), Some(b'S' | b'Z' | b'T' | b't'))
            && self.asleep_at.is_some()
            && self.runs() == self.asleep_at
    }

    fn state(&self) -> Option<u8> {
        let mut buffer = [0; 96];
        let line = read(&self.stat, &mut buffer)?;
        // The name may hold anything, so the state is found from the bracket that ends it.
        line.get(memchr::memrchr(b')', line)? + 2).copied()
    }

    fn runs(&self) -> Option<u64> {
        let mut buffer = [0; 64];
        let line = read(&self.schedstat, &mut buffer)?;
        let last = line.get(memchr::memrchr(b' ', line)? + 1..line.len() - 1)?;
        str::from_utf8(last).ok()?.parse().ok()
    }
}

fn read<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = file.read_at(buffer, 0).ok()?;
    buffer.get(..length)
}

/// A line of `/proc/PID/syscall`.
pub fn parse_call(line: &[u8]) -> Option<Call> {
    let mut fields = str::from_utf8(line).ok()?.split(' ');
    let mut call = Call { number: fields.next()?.parse().ok()?, arguments: [0; 6] };
    for argument in &mut call.arguments {
        *argument = u64::from_str_radix(fields.next()?.get(2..)?, 16).ok()?;
    }
    Some(call)
}

/// Whether this kernel counts runs at all.
pub fn is_supported() -> bool {
    Probe::open("/proc/thread-self").is_ok_and(|own| own.runs().is_some_and(|runs| runs > 0))
}
