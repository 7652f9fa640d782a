//! Whether the kernel has data under way, which no thread shows.
//!
//! TCP holds data back until earlier data is acknowledged, and a busy kernel delivers packets and a
//! terminal's bytes from threads of its own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::OpenptFlags;

/// As `/proc/net/tcp` writes them.
const SYN_SENT: &str = "02";
const SYN_RECEIVED: &str = "03";
const LISTENING: &str = "0A";
const PEER_IS_NOT_READING: &str = "04";
/// The column of `softnet_stat` that counts the packets that a processor has yet to deliver.
const BACKLOG: usize = 11;
/// The kernel gives a table a page at a time, in whole lines of less than 256 bytes.
const FULL_PAGE: usize = 4096 - 256;

/// One network namespace of the program's.
pub struct Network {
    /// Counts every packet, so the tables need reading only when it has changed.
    devices: File,
    counts: Vec<u8>,
    tables: Vec<File>,
    /// The count of IPv6 sockets, and their table. To list a table, even an empty one, the kernel
    /// walks through a hash table that is sized for the whole machine.
    ipv6: Option<(File, File)>,
    backlogs: Option<File>,
    /// What was found with `counts`, if nothing was in flight.
    connecting: Option<Vec<u64>>,
}

impl Network {
    /// `peers` is the TCP table of the namespace at the other end of the link.
    pub fn of(process: &str, peers: Option<OwnedFd>) -> Option<Self> {
        let open = |name| File::open(format!("/proc/{process}/net/{name}")).ok();
        let tables = [open("tcp"), peers.map(File::from)];
        Some(Self {
            devices: open("dev")?,
            counts: Vec::new(),
            tables: tables.into_iter().flatten().collect(),
            ipv6: open("sockstat6").zip(open("tcp6")),
            backlogs: open("softnet_stat"),
            connecting: None,
        })
    }

    /// The inodes of the sockets that are trying to connect, or `None` if data is in flight.
    pub fn settled(&mut self) -> Option<&[u64]> {
        let counts = self.count();
        if counts != self.counts || self.connecting.is_none() {
            self.counts = counts;
            self.connecting = self.read_tables();
        }
        self.connecting.as_deref()
    }

    /// Has the tables read again, since a socket may be gone without a packet.
    pub fn forget(&mut self) {
        self.connecting = None;
    }

    /// Whether [`Self::settled`] would have to read them, which takes a millisecond or more.
    pub fn needs_its_tables(&self) -> bool {
        self.connecting.is_none() || !self.has_been_silent()
    }

    pub fn has_been_silent(&self) -> bool {
        self.count() == self.counts
    }

    fn count(&self) -> Vec<u8> {
        let mut counts = vec![0; 4096];
        let length = self.devices.read_at(&mut counts, 0).unwrap_or(0);
        counts.truncate(length);
        counts
    }

    fn read_tables(&self) -> Option<Vec<u64>> {
        let has_backlog = |line: &str| line.split(' ').nth(BACKLOG).is_some_and(|it| !is_zero(it));
        if self.backlogs.as_ref().and_then(read).is_some_and(|it| it.lines().any(has_backlog)) {
            return None;
        }
        let mut connecting = Vec::new();
        let is_unused =
            |counts: &File| read(counts).is_some_and(|it| it.starts_with("TCP6: inuse 0\n"));
        let ipv6 = self.ipv6.iter().filter(|(counts, _)| !is_unused(counts));
        for table in self.tables.iter().chain(ipv6.map(|(_, table)| table)) {
            for line in read(table)?.lines().skip(1) {
                let mut fields = line.split_ascii_whitespace().skip(3);
                let (state, queues, timer) = (fields.next()?, fields.next()?, fields.next()?);
                match state {
                    SYN_SENT => connecting.push(fields.nth(3)?.parse().ok()?),
                    SYN_RECEIVED => return None,
                    LISTENING => {}
                    _ if is_zero(queues.get(..8)?) || timer.starts_with(PEER_IS_NOT_READING) => {}
                    _ => return None,
                }
            }
        }
        Some(connecting)
    }
}

fn is_zero(digits: &str) -> bool {
    digits.bytes().all(|digit| digit == b'0')
}

/// Stops at a short page, since a read at the end would make the kernel walk the table again.
fn read(file: &File) -> Option<String> {
    let (mut text, mut page) = (String::new(), [0; 8192]);
    loop {
        let length = file.read_at(&mut page, text.len() as u64).ok()?;
        text += str::from_utf8(&page[..length]).ok()?;
        if length < FULL_PAGE {
            return Some(text);
        }
    }
}

/// By the inode of the namespace.
pub type Networks = HashMap<u64, Network>;

/// Waits for the kernel's worker that carries bytes from one end of a terminal to the other.
///
/// Polling a terminal waits for its own pending work. The sandbox's terminals are not init's to
/// poll, so a byte is sent through a new one, whose work is queued behind theirs.
pub fn flush_terminals() -> Option<()> {
    fs::read_dir("/dev/pts").ok()?.nth(1)?.ok()?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/pts/ptmx", flags.into(), rustix::fs::Mode::empty()).ok()?;
    rustix::pty::unlockpt(&master).ok()?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags).ok()?;
    rustix::io::write(&slave, b".").ok()?;
    poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&Timespec::default())).ok().map(drop)
}
