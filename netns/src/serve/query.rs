//! Tells a resolver's query from a message that carries more than a question.

const HEADER: usize = 12;
const OPT: u8 = 41;
const NSID: u16 = 3;
const CLIENT_SUBNET: u16 = 8;
const COOKIE: u16 = 10;
const KEEPALIVE: u16 = 11;
const PADDING: u16 = 12;

/// Whether a message is one question, at most with the EDNS options that resolvers send.
pub(super) fn is_plain(message: &[u8]) -> bool {
    const RESPONSE_AND_OPCODE: u8 = 0xf8;
    let Some((header, body)) = message.split_first_chunk::<HEADER>() else {
        return false;
    };
    let [_, _, flags, _, 0, 1, 0, 0, 0, 0, 0, additional] = *header else {
        return false;
    };
    flags & RESPONSE_AND_OPCODE == 0
        && match (additional, after_question(body)) {
            (0, Some([])) => true,
            (1, Some([0, 0, OPT, _, _, _, _, _, _, high, low, options @ ..])) => {
                usize::from(u16::from_be_bytes([*high, *low])) == options.len()
                    && are_usual(options)
            }
            _ => false,
        }
}

fn after_question(mut body: &[u8]) -> Option<&[u8]> {
    const TYPE_AND_CLASS: usize = 4;
    loop {
        match *body.split_off_first()? {
            0 => return body.get(TYPE_AND_CLASS..),
            label @ 1..64 => body = body.get(label.into()..)?,
            _ => return None,
        }
    }
}

fn are_usual(mut options: &[u8]) -> bool {
    while let [a, b, high, low, rest @ ..] = options {
        let length = u16::from_be_bytes([*high, *low]).into();
        let Some((value, rest)) = rest.split_at_checked(length) else {
            return false;
        };
        let is_usual = match u16::from_be_bytes([*a, *b]) {
            NSID | KEEPALIVE => length == 0,
            CLIENT_SUBNET => length <= 20,
            // More would be a server's cookie, and this server gives none out.
            COOKIE => length == 8,
            PADDING => value.iter().all(|byte| *byte == 0),
            _ => false,
        };
        if !is_usual {
            return false;
        }
        options = rest;
    }
    options.is_empty()
}
