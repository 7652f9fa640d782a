//! The commands of a shell script, as patterns that the arguments of a running program can match.
//!
//! This is no shell. Whatever expands at run time may stand for any text.

use std::ops::Range;

use Piece::{AnyText, AnyWords, Byte};

/// Words that may come before a command's program.
const PREFIXES: [&str; 12] =
    ["!", "{", "command", "do", "elif", "else", "eval", "exec", "if", "then", "until", "while"];

/// The variables through which a scenario's values enter a script, when they need quoting.
const VALUE_VARIABLE: &[u8] = b"backlot_";

/// Deeper substitutions are read as plain words.
const MAX_NESTING: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Byte(u8),
    /// Any text within one argument, as from a quoted expansion.
    AnyText,
    /// Any number of arguments.
    AnyWords,
}

impl Piece {
    fn byte(self) -> Option<u8> {
        if let Byte(byte) = self { Some(byte) } else { None }
    }
}

type Pattern = Vec<Piece>;

pub(super) struct Command {
    /// The command as written, and the scenario's values that it refers to.
    pub text: Vec<u8>,
    /// Each word ended by NUL.
    pattern: Pattern,
}

impl Command {
    /// Anything may come first, since the kernel puts a script's interpreter there.
    pub(super) fn matches(&self, argv: &[u8]) -> bool {
        // Each place in the pattern that the bytes so far can have led to.
        let mut places = self.with_empty_wildcards(vec![0]);
        for &byte in argv {
            let next = places.iter().filter_map(|&place| match *self.pattern.get(place)? {
                Byte(wanted) => (wanted == byte).then_some(place + 1),
                AnyText => (byte != 0).then_some(place),
                AnyWords => Some(place),
            });
            let program_may_start = matches!(byte, 0 | b'/').then_some(0);
            places = self.with_empty_wildcards(next.chain(program_may_start).collect());
        }
        places.contains(&self.pattern.len())
    }

    fn with_empty_wildcards(&self, mut places: Vec<usize>) -> Vec<usize> {
        for index in 0..places.len() {
            let place = places[index];
            let wildcards = self.pattern[place..].iter().take_while(|it| it.byte().is_none());
            places.extend(place + 1..=place + wildcards.count());
        }
        places.sort_unstable();
        places.dedup();
        places
    }
}

pub(super) fn commands(script: &[u8]) -> Vec<Command> {
    let mut reader = Reader { script, ..Reader::default() };
    reader.list(None);
    reader.commands
}

#[derive(Default)]
struct Reader<'a> {
    script: &'a [u8],
    at: usize,
    nesting: usize,
    commands: Vec<Command>,
    /// The scenario's values, by variable.
    values: Vec<(Vec<u8>, Vec<u8>)>,
    /// The delimiters of the here-documents that begin on the next line.
    documents: Vec<Vec<u8>>,
}

impl Reader<'_> {
    fn peek(&self) -> Option<u8> {
        self.script.get(self.at).copied()
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn skip(&mut self, is_skipped: impl Fn(u8) -> bool) -> Range<usize> {
        let start = self.at;
        while self.peek().is_some_and(&is_skipped) {
            self.at += 1;
        }
        start..self.at
    }

    /// Reads commands up to and with `end`.
    fn list(&mut self, end: Option<u8>) {
        loop {
            self.command(end);
            match self.next() {
                next if next == end || next.is_none() => return,
                Some(b'(') => self.nested(b')'),
                Some(b'\n') => self.skip_documents(),
                _ => {}
            }
        }
    }

    fn nested(&mut self, end: u8) {
        if self.nesting < MAX_NESTING {
            self.nesting += 1;
            self.list(Some(end));
            self.nesting -= 1;
        }
    }

    fn command(&mut self, end: Option<u8>) {
        let (start, mut pattern) = (self.at, Pattern::new());
        loop {
            self.skip(|byte| matches!(byte, b' ' | b'\t'));
            let rest = &self.script[self.at..];
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            match rest {
                [] | [b'\n' | b';' | b'&' | b'|' | b'(' | b')', ..] => break,
                _ if self.peek() == end => break,
                [b'\\', b'\n', ..] => self.at += 2,
                [b'#', ..] => _ = self.skip(|byte| byte != b'\n'),
                _ if matches!(rest.get(digits), Some(b'<' | b'>')) => {
                    self.at += digits;
                    self.redirection(end);
                }
                _ => {
                    let word = self.word(end);
                    if pattern.is_empty() && self.is_preamble(&word) {
                        continue;
                    }
                    // A word that expands to nothing is no argument.
                    let may_vanish =
                        word.iter().all(|&piece| piece == AnyWords) && !word.is_empty();
                    pattern.extend(word);
                    pattern.extend((!may_vanish).then_some(Byte(0)));
                }
            }
        }
        if !pattern.is_empty() {
            let mut text = self.script[start..self.at].to_vec();
            for (name, value) in &self.values {
                if memchr::memmem::find(&text, &[&name[..], b"}"].concat()).is_some() {
                    text.extend([b"\0", &value[..]].concat());
                }
            }
            self.commands.push(Command { text, pattern });
        }
    }

    /// Whether `word` is a keyword or an assignment. Notes it if it assigns a scenario's value.
    fn is_preamble(&mut self, word: &Pattern) -> bool {
        let text: Vec<u8> = word.iter().map_while(|piece| piece.byte()).collect();
        let name = text.iter().take_while(|&&byte| is_in_name(byte)).count();
        let is_assignment = name > 0 && text.get(name) == Some(&b'=');
        if is_assignment && text.starts_with(VALUE_VARIABLE) {
            self.values.push((text[..name].into(), text[name + 1..].into()));
        }
        is_assignment || PREFIXES.iter().any(|prefix| prefix.as_bytes() == text)
    }

    fn redirection(&mut self, end: Option<u8>) {
        let operator = self.skip(|byte| matches!(byte, b'<' | b'>' | b'&' | b'|' | b'-'));
        let operator = &self.script[operator];
        if operator.ends_with(b"&-") {
            return;
        }
        self.skip(|byte| matches!(byte, b' ' | b'\t'));
        let target = self.word(end);
        if matches!(operator, b"<<" | b"<<-") {
            self.documents.push(target.into_iter().filter_map(Piece::byte).collect());
        }
    }

    fn skip_documents(&mut self) {
        for delimiter in std::mem::take(&mut self.documents) {
            loop {
                let line = self.skip(|byte| byte != b'\n');
                if self.next().is_none() || self.script[line].trim_ascii_start() == delimiter {
                    break;
                }
            }
        }
    }

    fn word(&mut self, end: Option<u8>) -> Pattern {
        let (mut word, mut is_quoted) = (Pattern::new(), false);
        while let Some(byte) = self.peek() {
            if !is_quoted && (b" \t\n;&|()<>".contains(&byte) || Some(byte) == end) {
                break;
            }
            self.at += 1;
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    None | Some(b'\n') => {}
                    Some(next) if is_quoted && !b"$`\"\\".contains(&next) => {
                        word.extend([Byte(b'\\'), Byte(next)]);
                    }
                    Some(next) => word.push(Byte(next)),
                },
                b'$' | b'`' => {
                    let start = self.at;
                    self.skip_expansion(byte);
                    let is_list =
                        matches!(self.script[start..self.at], [b'@'] | [.., b'@', b']', b'}']);
                    word.push(if is_quoted && !is_list { AnyText } else { AnyWords });
                }
                _ if is_quoted => word.push(Byte(byte)),
                b'\'' => {
                    let literal = self.skip(|byte| byte != b'\'');
                    word.extend(self.script[literal].iter().copied().map(Byte));
                    self.next();
                }
                b'*' | b'?' => word.push(AnyWords),
                b'~' => word.push(AnyText),
                _ => word.push(Byte(byte)),
            }
        }
        word
    }

    fn skip_expansion(&mut self, opener: u8) {
        match (opener, self.peek()) {
            (b'`', _) => self.nested(b'`'),
            (_, Some(b'(')) => {
                self.at += 1;
                self.nested(b')');
            }
            (_, Some(b'{')) => {
                self.skip(|byte| byte != b'}');
                self.next();
            }
            (_, Some(b'@' | b'*' | b'#' | b'?' | b'$' | b'!' | b'-')) => self.at += 1,
            _ => _ = self.skip(is_in_name),
        }
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
