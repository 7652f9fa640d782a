//! The decoders that turn any amount of input into any amount of output.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use flate2::FlushDecompress;
use lzma_rust2::XzStream;

use super::{Progress, Sink};
use crate::scan::escape::{self, Escape};
use crate::scan::form::Encoding;

const OUTPUT_CHUNK: usize = 32 << 10;

/// `xz -9` looks back 64 MiB.
const MAX_XZ_MEMORY_KIB: u32 = 66 << 10;

pub(in crate::scan) enum Stream {
    Deflate(flate2::Decompress),
    Xz(Box<XzStream>),
    Bzip2(bzip2::Decompress),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    /// Bytes on one line, of which some are escaped after `mark`.
    Escaped {
        mark: u8,
        pending: Vec<u8>,
    },
}

/// What one call of a decoder did.
struct Turn {
    read: usize,
    written: usize,
    state: State,
}

enum State {
    GoesOn,
    Ended,
    Damaged,
    GaveUp(&'static str),
}

impl Stream {
    pub(super) fn new(encoding: Encoding) -> Self {
        let heap = StandardAlloc::default;
        match encoding {
            Encoding::Xz => Self::Xz(Box::new(XzStream::new_mem_limit(false, MAX_XZ_MEMORY_KIB))),
            Encoding::Bzip2 => Self::Bzip2(bzip2::Decompress::new(false)),
            // Strict, since the extension that looks back 1 GiB is no part of HTTP.
            Encoding::Brotli => {
                Self::Brotli(Box::new(BrotliState::new_strict(heap(), heap(), heap())))
            }
            Encoding::UrlEncoded => Self::Escaped { mark: b'%', pending: Vec::new() },
            Encoding::JsonEscaped => Self::Escaped { mark: b'\\', pending: Vec::new() },
            _ => Self::Deflate(flate2::Decompress::new(false)),
        }
    }

    pub(super) fn feed(&mut self, mut data: &[u8], sink: &mut Sink) -> Progress {
        let mut output = vec![0; OUTPUT_CHUNK];
        loop {
            let Turn { read, written, state } = self.turn(data, &mut output);
            data = &data[read..];
            if written > 0
                && let Err(reason) = sink(&output[..written])
            {
                return Progress::GaveUp(reason);
            }
            match state {
                State::GoesOn if read == 0 && written == 0 => return Progress::WantsMore,
                State::GoesOn => {}
                State::Ended => return Progress::Ended { unused: data.len() },
                State::Damaged => return Progress::Damaged { unused: data.len() },
                State::GaveUp(reason) => return Progress::GaveUp(reason),
            }
        }
    }

    fn turn(&mut self, data: &[u8], output: &mut [u8]) -> Turn {
        let (before, state) = (
            self.totals(),
            match self {
                Self::Deflate(it) => match it.decompress(data, output, FlushDecompress::None) {
                    Ok(flate2::Status::StreamEnd) => State::Ended,
                    Ok(_) => State::GoesOn,
                    Err(_) => State::Damaged,
                },
                Self::Bzip2(it) => match it.decompress(data, output) {
                    Ok(bzip2::Status::StreamEnd) => State::Ended,
                    Ok(bzip2::Status::MemNeeded) | Err(_) => State::Damaged,
                    Ok(_) => State::GoesOn,
                },
                Self::Xz(it) => match it.process(data, output, lzma_rust2::Action::Run) {
                    Ok(result) if result.status == lzma_rust2::Status::StreamEnd => State::Ended,
                    Ok(_) => State::GoesOn,
                    Err(error) if error.kind() == std::io::ErrorKind::OutOfMemory => {
                        State::GaveUp("its xz data looks back more than 64 MiB")
                    }
                    Err(_) => State::Damaged,
                },
                Self::Brotli(state) => return brotli(state, data, output),
                Self::Escaped { mark, pending } => return unescape(*mark, pending, data, output),
            },
        );
        let after = self.totals();
        let read = data.len().min((after.0 - before.0) as usize);
        Turn { read, written: output.len().min((after.1 - before.1) as usize), state }
    }

    /// Bytes read and written, for the decoders that count them.
    fn totals(&self) -> (u64, u64) {
        match self {
            Self::Deflate(it) => (it.total_in(), it.total_out()),
            Self::Bzip2(it) => (it.total_in(), it.total_out()),
            Self::Xz(it) => (it.total_in(), it.total_out()),
            Self::Brotli(_) | Self::Escaped { .. } => (0, 0),
        }
    }
}

fn brotli(
    state: &mut BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>,
    data: &[u8],
    output: &mut [u8],
) -> Turn {
    let (mut unread, mut room, mut read, mut written) = (data.len(), output.len(), 0, 0);
    let result = BrotliDecompressStream(
        &mut unread,
        &mut read,
        data,
        &mut room,
        &mut written,
        output,
        &mut 0,
        state,
    );
    let state = match result {
        BrotliResult::ResultSuccess => State::Ended,
        BrotliResult::ResultFailure => State::Damaged,
        BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => State::GoesOn,
    };
    Turn { read: read.min(data.len()), written, state }
}

fn unescape(mark: u8, pending: &mut Vec<u8>, data: &[u8], output: &mut [u8]) -> Turn {
    let mut turn = Turn { read: 0, written: 0, state: State::GoesOn };
    for &byte in data.iter().take(output.len()) {
        if byte == b'\n' {
            return Turn { state: State::Ended, ..turn };
        }
        turn.read += 1;
        pending.push(byte);
        output[turn.written] = match pending[0] {
            b'+' if mark == b'%' => b' ',
            first if first != mark => first,
            _ => match escape::read(pending, mark) {
                Escape::Whole { meaning, .. } => meaning.as_bytes()[0],
                Escape::CutOff => continue,
                Escape::None => return Turn { state: State::Ended, ..turn },
            },
        };
        turn.written += 1;
        pending.clear();
    }
    turn
}
