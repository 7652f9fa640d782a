//! The records of TLS. Those that are not encrypted can be read by anyone on the way.

use super::{Framing, Leftover, big_endian, fill, take};

const HEADER: usize = 5;
const APPLICATION_DATA: u8 = 23;
/// RFC 5246, section 6.2.3.
const LONGEST_RECORD: u64 = (1 << 14) + 2048;
const STRAY: &str = "bytes that are not TLS";

pub(in crate::serve) struct Records {
    leftover: Leftover,
    header: Vec<u8>,
    /// Of the current record.
    left: u64,
    is_encrypted: bool,
    /// The first records, until the parser has said whether they are a hello. It bounds their size.
    hello: Option<Vec<u8>>,
    is_lost: bool,
}

impl Records {
    pub fn new(leftover: Leftover) -> Self {
        let (header, hello) = (Vec::new(), Some(Vec::new()));
        Self { leftover, header, left: 0, is_encrypted: false, hello, is_lost: false }
    }

    /// The parser has read a hello. Its server name is judged as a name, so it is left out here.
    pub fn claim_hello(&mut self, server_name: Option<&str>) {
        let mut hello = self.hello.take().unwrap_or_default();
        if let Some(name) = server_name.map(str::as_bytes).filter(|name| !name.is_empty())
            && let Some(at) = hello.windows(name.len()).position(|it| it.eq_ignore_ascii_case(name))
        {
            hello[at..at + name.len()].fill(0);
        }
        self.leftover.search(&hello);
    }
}

impl Framing for Records {
    fn follow(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.is_lost {
                return self.leftover.stray(STRAY, bytes);
            } else if self.left > 0 {
                let payload = take(&mut bytes, &mut self.left);
                match &mut self.hello {
                    Some(hello) => hello.extend(payload),
                    None if self.is_encrypted => {}
                    None => self.leftover.search(payload),
                }
            } else if fill(&mut self.header, HEADER, &mut bytes) {
                self.left = big_endian(&self.header[3..]);
                self.is_encrypted = self.header[0] == APPLICATION_DATA;
                self.is_lost =
                    !matches!(self.header[..], [20..=23, 3, ..]) || self.left > LONGEST_RECORD;
                if self.is_lost {
                    self.leftover.stray(STRAY, &self.header);
                }
                self.header.clear();
            }
        }
    }

    fn parser_stopped(&mut self) {
        if let Some(hello) = self.hello.take() {
            self.leftover.stray(STRAY, &hello);
            self.is_lost |= !hello.is_empty();
        }
    }

    fn end(&mut self) {
        // A client that is killed may leave a record unfinished, even in its header.
        if !matches!(self.header[..], [20..=23] | [20..=23, 3, ..]) {
            self.leftover.stray(STRAY, &self.header);
        }
    }
}
