//! Decodes a run of base64 or hex at every alignment at once.
//!
//! The symbols are packed into one string of bits. Each alignment is that string from another
//! bit on, which costs a shift and not a second decoding.

const NO_SYMBOL: u8 = 0xff;

static BASE64: [u8; 256] = {
    let mut table = values(
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
        [NO_SYMBOL; 256],
    );
    (table[b'-' as usize], table[b'_' as usize]) = (62, 63);
    table
};

static HEX: [u8; 256] = values(b"0123456789abcdef", values(b"0123456789ABCDEF", [NO_SYMBOL; 256]));

const fn values(alphabet: &[u8], mut table: [u8; 256]) -> [u8; 256] {
    let mut value = 0;
    while value < alphabet.len() {
        table[alphabet[value] as usize] = value as u8;
        value += 1;
    }
    table
}

/// Whether `byte` is in either alphabet of base64, which hold that of hex.
pub(super) fn is_symbol(byte: u8) -> bool {
    BASE64[byte as usize] != NO_SYMBOL
}

#[derive(Default)]
pub(super) struct Aligner {
    /// The last symbols, from the start of a group, of which some reading has not had every bit.
    kept: Vec<u8>,
    last_digit: Option<u8>,
    /// Whether an odd number of hex digits came before `last_digit`.
    is_odd: bool,
}

impl Aligner {
    /// Reading `n` takes the run's symbol `n` for the first of a group of four.
    pub(super) fn base64(&mut self, symbols: &[u8]) -> [Vec<u8>; 4] {
        let old = self.kept.len();
        self.kept.extend_from_slice(symbols);
        let new = self.kept.len();
        self.kept.resize(new.next_multiple_of(4) + 4, b'A');
        let mut bits = vec![0; self.kept.len() / 4 * 3];
        for (group, bytes) in self.kept.as_chunks::<4>().0.iter().zip(bits.as_chunks_mut().0) {
            let value = |at: usize| u32::from(BASE64[usize::from(group[at])]) << (18 - 6 * at);
            let [_, three @ ..] = (value(0) | value(1) | value(2) | value(3)).to_be_bytes();
            *bytes = three;
        }
        self.kept.truncate(new);
        // With four symbols left, each reading has begun, so `old` keeps its meaning.
        self.kept.drain(..new.saturating_sub(4) / 4 * 4);
        [0, 1, 2, 3].map(|first: usize| {
            let (skipped, shift) = (6 * first / 8, 6 * first % 8);
            let end = |symbols: usize| skipped + 6 * symbols.saturating_sub(first) / 8;
            let (these, next) = (&bits[end(old)..end(new)], &bits[end(old) + 1..]);
            let shifted = |(&high, &low)| (u16::from_be_bytes([high, low]) << shift >> 8) as u8;
            these.iter().zip(next).map(shifted).collect()
        })
    }

    /// Symbols that are no hex digits are passed over.
    pub(super) fn hex(&mut self, symbols: &[u8]) -> [Vec<u8>; 2] {
        let mut digits = vec![self.last_digit.unwrap_or(0); symbols.len() + 1];
        let mut len = usize::from(self.last_digit.is_some());
        // No branch, since in base64 it could not be predicted.
        for &symbol in symbols {
            digits[len] = HEX[usize::from(symbol)];
            len += usize::from(HEX[usize::from(symbol)] != NO_SYMBOL);
        }
        digits.truncate(len);
        let readings = [self.is_odd, !self.is_odd].map(|skips_one| {
            let (pairs, _) = digits.get(skips_one.into()..).unwrap_or_default().as_chunks();
            pairs.iter().map(|[high, low]| high << 4 | low).collect()
        });
        self.last_digit = digits.last().copied();
        self.is_odd ^= len.saturating_sub(1) % 2 == 1;
        readings
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD_NO_PAD;

    use super::*;

    #[test]
    fn each_lead_has_its_reading_however_the_run_is_cut() {
        let data: Vec<u8> = (0..=255).rev().collect();
        for (lead, size) in (0..4).flat_map(|lead| (1..12).map(move |size| (lead, size))) {
            let (mut aligner, mut read) = (Aligner::default(), Vec::<u8>::new());
            for piece in ("x".repeat(lead) + &STANDARD_NO_PAD.encode(&data)).as_bytes().chunks(size)
            {
                read.extend(&aligner.base64(piece)[lead]);
            }
            assert_eq!(read, data, "base64 after {lead}, in pieces of {size}");

            let (mut aligner, mut read) = (Aligner::default(), Vec::<u8>::new());
            for piece in ("0x".repeat(lead) + &hex::encode(&data)).as_bytes().chunks(size) {
                read.extend(&aligner.hex(piece)[lead % 2]);
            }
            assert!(read.ends_with(&data), "hex after {lead}, in pieces of {size}");
        }
    }
}
