//! Keys by name, and the bytes that xterm sends for them.

use std::str::FromStr;

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CTRL: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: Code,
    modifiers: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Code {
    /// With Shift and Ctrl already applied.
    Character(char),
    /// `ESC [ letter`, or `ESC O letter` in application mode.
    Cursor(char),
    /// `ESC O letter`.
    Function(char),
    /// `ESC [ number ~`.
    Numbered(u8),
    BackTab,
}

const NAMED: [(&str, Code); 28] = [
    ("Enter", Code::Character('\r')),
    ("Esc", Code::Character('\x1b')),
    ("Escape", Code::Character('\x1b')),
    ("Tab", Code::Character('\t')),
    ("Space", Code::Character(' ')),
    ("Backspace", Code::Character('\x7f')),
    ("Up", Code::Cursor('A')),
    ("Down", Code::Cursor('B')),
    ("Right", Code::Cursor('C')),
    ("Left", Code::Cursor('D')),
    ("Home", Code::Cursor('H')),
    ("End", Code::Cursor('F')),
    ("Insert", Code::Numbered(2)),
    ("Delete", Code::Numbered(3)),
    ("PageUp", Code::Numbered(5)),
    ("PageDown", Code::Numbered(6)),
    ("F1", Code::Function('P')),
    ("F2", Code::Function('Q')),
    ("F3", Code::Function('R')),
    ("F4", Code::Function('S')),
    ("F5", Code::Numbered(15)),
    ("F6", Code::Numbered(17)),
    ("F7", Code::Numbered(18)),
    ("F8", Code::Numbered(19)),
    ("F9", Code::Numbered(20)),
    ("F10", Code::Numbered(21)),
    ("F11", Code::Numbered(23)),
    ("F12", Code::Numbered(24)),
];

impl Key {
    pub const CTRL_C: Self = Self { code: Code::Character('\x03'), modifiers: 0 };

    /// `application_cursor` is the mode that the program has asked for.
    pub fn bytes(self, application_cursor: bool) -> String {
        let parameter = self.modifiers + 1;
        match (self.code, self.modifiers) {
            (Code::Character(character), 0) => character.into(),
            (Code::Character(character), _) => format!("\x1b{character}"),
            (Code::BackTab, _) => "\x1b[Z".into(),
            (Code::Cursor(letter), 0) if !application_cursor => format!("\x1b[{letter}"),
            (Code::Cursor(letter) | Code::Function(letter), 0) => format!("\x1bO{letter}"),
            (Code::Cursor(letter) | Code::Function(letter), _) => {
                format!("\x1b[1;{parameter}{letter}")
            }
            (Code::Numbered(number), 0) => format!("\x1b[{number}~"),
            (Code::Numbered(number), _) => format!("\x1b[{number};{parameter}~"),
        }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (mut name, mut modifiers) = (written, 0);
        while let Some((modifier, rest)) = leading_modifier(name) {
            (name, modifiers) = (rest, modifiers | modifier);
        }
        let named = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let code = named.map(|(_, code)| *code).or_else(|| name.parse().ok().map(Code::Character));
        let key = match code {
            None => {
                return Err(format!(
                    "`{written}` is not a key; write one character, or Enter, Esc, Tab, Space, \
                     Backspace, Up, Down, Left, Right, Home, End, Insert, Delete, PageUp, PageDown \
                     or F1 to F12, with any of Ctrl-, Alt- and Shift- before it. Words go in `text`"
                ));
            }
            Some(Code::Character('\t')) if modifiers == SHIFT => {
                Some(Self { code: Code::BackTab, modifiers: 0 })
            }
            Some(Code::Character(character)) => modified(character, modifiers)
                .map(|it| Self { code: Code::Character(it), modifiers: modifiers & ALT }),
            Some(code) => Some(Self { code, modifiers }),
        };
        key.ok_or_else(|| format!("a terminal has no code of its own for `{written}`"))
    }
}

fn leading_modifier(name: &str) -> Option<(u8, &str)> {
    let (word, rest) = name.split_once(['-', '+'])?;
    let modifiers = [("Shift", SHIFT), ("Alt", ALT), ("Ctrl", CTRL)];
    let (_, modifier) = modifiers.iter().find(|(known, _)| known.eq_ignore_ascii_case(word))?;
    Some((*modifier, rest))
}

fn modified(character: char, modifiers: u8) -> Option<char> {
    match (modifiers & !ALT, character.to_ascii_uppercase()) {
        (0, _) => Some(character),
        (SHIFT, upper @ 'A'..='Z') => Some(upper),
        (CTRL, upper @ ('@'..='_' | ' ')) => Some(char::from(upper as u8 & 0x1f)),
        _ => None,
    }
}
