//! The screen that a program's output draws.

use std::collections::BTreeSet;

use avt::ansi::{Function, ParserState, SgrOp};
use avt::{Color, Parser, Pen, Rgb, Row, Terminal};
use unicode_width::UnicodeWidthChar;

use crate::{Size, Text, queries};

const SCROLLBACK_ROWS: usize = 1000;
/// How much of the scrollback a lookout is shown.
const RECENT_ROWS: usize = 100;
/// A larger transcript leaves out the rows that the output holds verbatim.
const FRUGAL_TRANSCRIPT: usize = 4 << 20;
const LARGEST_TRANSCRIPT: usize = 64 << 20;
/// No query is longer.
const LONGEST_SEQUENCE: usize = 64;

/// Is shown the screen whenever something on it is about to be lost, and after each chunk.
pub trait Lookout {
    /// Whether it wants to be asked at all.
    fn is_watching(&self) -> bool;
    /// A quick test of the rows that have changed, and of their neighbours.
    fn suspects(&self, rows: &str) -> bool;
    /// The visible rows, after the last of the scrollback.
    fn inspect(&mut self, rows: &Text);
}

pub struct Screen {
    terminal: Terminal,
    parser: Parser,
    /// How many bytes have been decoded.
    offset: usize,
    /// The start of a character whose end has not come.
    undecoded: Vec<u8>,
    /// The control sequence that is being read.
    sequence: String,
    answers: String,
    is_mid_frame: bool,
    /// The visible rows that were drawn on since they last went into the transcript.
    changed: BTreeSet<usize>,
    /// Whether the cursor has moved since the last character, other than by that character.
    has_moved: bool,
    /// Each row as it was before something erased, overwrote or moved it.
    transcript: Option<Text>,
}

impl Screen {
    pub fn new(size: Size, keeps_transcript: bool) -> Option<Self> {
        let (cols, rows) = size.usable();
        Some(Self {
            terminal: Terminal::with_scrollback(cols, rows, Some(SCROLLBACK_ROWS)).ok()?,
            parser: Parser::new(),
            offset: 0,
            undecoded: Vec::new(),
            sequence: String::new(),
            answers: String::new(),
            is_mid_frame: false,
            changed: BTreeSet::new(),
            has_moved: false,
            transcript: keeps_transcript.then(Text::default),
        })
    }

    /// Returns what the terminal answers.
    pub fn feed(&mut self, chunk: &[u8], lookout: &mut dyn Lookout) -> String {
        let mut bytes = std::mem::take(&mut self.undecoded);
        bytes.extend_from_slice(chunk);
        let mut pieces = bytes.utf8_chunks().peekable();
        while let Some(piece) = pieces.next() {
            for character in piece.valid().chars() {
                self.take(character, lookout);
                self.offset += character.len_utf8();
            }
            let invalid = piece.invalid();
            let is_cut_off = str::from_utf8(invalid).is_err_and(|it| it.error_len().is_none());
            if is_cut_off && pieces.peek().is_none() {
                self.undecoded = invalid.to_vec();
            } else if !invalid.is_empty() {
                self.take(char::REPLACEMENT_CHARACTER, lookout);
                self.offset += invalid.len();
            }
        }
        self.show_to(lookout);
        std::mem::take(&mut self.answers)
    }

    pub fn resize(&mut self, size: Size, lookout: &mut dyn Lookout) {
        self.note_changes(lookout, false);
        let (cols, rows) = size.usable();
        self.terminal.resize(cols, rows);
    }

    /// What is visible now, a line for each row.
    pub fn visible(&self) -> Text {
        render(self.terminal.screen().visible_rows(), false)
    }

    /// The same, with the lines that the terminal wrapped joined again.
    pub fn visible_unwrapped(&self) -> Text {
        render(self.terminal.screen().visible_rows(), true)
    }

    /// The scrollback and what is visible, with wrapped lines joined.
    pub fn page(&self) -> Text {
        render(self.terminal.screen().all_rows(), true)
    }

    /// Each state of each row, from the start up to now.
    pub fn transcript(&self) -> Text {
        let mut transcript = self.transcript.clone().unwrap_or_default();
        transcript.append(&self.changed_rows(false));
        transcript
    }

    /// The transcript has reached its limit, and no longer grows.
    pub fn has_overflowed(&self) -> bool {
        self.transcript.as_ref().is_some_and(|it| it.memory() > LARGEST_TRANSCRIPT)
    }

    /// The program has said that it is in the middle of drawing.
    pub fn is_mid_frame(&self) -> bool {
        self.is_mid_frame
    }

    pub fn has_application_cursor(&self) -> bool {
        self.terminal.cursor_key_app_mode()
    }

    fn take(&mut self, character: char, lookout: &mut dyn Lookout) {
        let was_in_sequence = self.parser.state != ParserState::Ground;
        let ends_a_command = self.parser.state == ParserState::OscString;
        let mut buffer = [0; 4];
        let function = self.parser.feed(character.encode_utf8(&mut buffer)).last();
        if character == '\x1b' && !ends_a_command {
            self.sequence.clear();
        }
        if (was_in_sequence || character == '\x1b') && self.sequence.len() < LONGEST_SEQUENCE {
            self.sequence.push(character);
        }
        if was_in_sequence && self.parser.state == ParserState::Ground {
            self.end_sequence(lookout);
        } else if self.sequence.ends_with("\x1b[") && self.sequence.len() > 2 {
            // A control sequence has cut an unfinished command short.
            self.sequence = "\x1b[".into();
        }
        if let Some(function) = function {
            self.perform(function, character, lookout);
        }
    }

    /// Deals with the sequences that `avt` ignores.
    fn end_sequence(&mut self, lookout: &mut dyn Lookout) {
        match self.sequence.as_str() {
            "\x1b[?2026h" => self.is_mid_frame = true,
            "\x1b[?2026l" => {
                self.is_mid_frame = false;
                self.note_changes(lookout, false);
            }
            other => self.answers.extend(queries::answer(other, &self.terminal, self.is_mid_frame)),
        }
        self.sequence.clear();
    }

    fn perform(&mut self, function: Function, last: char, lookout: &mut dyn Lookout) {
        use Function::*;
        match function {
            Print(_) => return self.print(last, lookout),
            // The colours of a cell hold its origin instead.
            Sgr(_) => return,
            Rep(count) => return self.repeat(count, lookout),
            Bs | Cr | Ht | Cbt(_) | Cht(_) | Cha(_) | Cnl(_) | Cpl(_) | Cub(_) | Cud(_)
            | Cuf(_) | Cup(..) | Cuu(_) | Vpa(_) | Vpr(_) | Decsc | Decrc | Scosc | Scorc | Si
            | So | Gzd4(_) | G1d4(_) | Osc(_) => {}
            // All else may erase rows or move them.
            _ => self.note_changes(lookout, false),
        }
        let joins_cells = matches!(function, Dch(_));
        self.has_moved = true;
        self.terminal.execute(function);
        if joins_cells {
            self.changed.insert(self.terminal.cursor().row);
        }
    }

    fn print(&mut self, character: char, lookout: &mut dyn Lookout) {
        // `avt` would give such a character a cell, and so shift the rest of its row.
        let Some(width @ 1..) = character.width() else {
            return;
        };
        let (cursor, (cols, _)) = (self.terminal.cursor(), self.terminal.size());
        if cursor.col + width > cols {
            self.note_changes(lookout, true);
            if cursor.col == cols {
                // A row that scrolls in takes the current colours, so a plain space fetches it.
                self.terminal.execute([Function::Print(" ".into()), Function::Cr]);
            }
        } else if self.has_moved && self.at(cursor.col).is_some_and(|it| it != ' ') {
            self.note_changes(lookout, false);
            self.has_moved = false;
        }
        let mut buffer = [0; 4];
        let print = Function::Print((&*character.encode_utf8(&mut buffer)).into());
        if character == ' ' {
            self.terminal.execute(print);
        } else {
            let reset = Function::Sgr([SgrOp::Reset][..].into());
            self.terminal.execute([stamp(self.offset), print, reset]);
        }
        self.changed.insert(self.terminal.cursor().row);
    }

    /// At most a row's worth, so that a few bytes cannot cost much time.
    fn repeat(&mut self, count: u16, lookout: &mut dyn Lookout) {
        let before = self.terminal.cursor().col.checked_sub(1).and_then(|col| self.at(col));
        if let Some(character) = before {
            let count = usize::from(count).clamp(1, self.terminal.size().0);
            (0..count).for_each(|_| self.print(character, lookout));
        }
    }

    /// The character in this column of the cursor's row.
    fn at(&self, col: usize) -> Option<char> {
        let row = self.terminal.screen().row(self.terminal.cursor().row)?;
        Some(row.cells().get(col)?.char())
    }

    /// `wraps` says that the cursor's row goes on in the next one.
    fn note_changes(&mut self, lookout: &mut dyn Lookout, wraps: bool) {
        if self.changed.is_empty() {
            return;
        }
        self.show_to(lookout);
        if self.transcript.is_some() && !self.has_overflowed() {
            let rows = self.changed_rows(wraps);
            let is_wanted =
                |all: &&mut Text| all.memory() < FRUGAL_TRANSCRIPT || !rows.is_verbatim();
            self.transcript.iter_mut().filter(is_wanted).for_each(|all| all.append(&rows));
        }
        self.changed.clear();
    }

    fn changed_rows(&self, wraps: bool) -> Text {
        let (screen, cursor) = (self.terminal.screen(), self.terminal.cursor());
        let mut text = Text::default();
        for (index, row) in self.changed.iter().filter_map(|&it| Some((it, screen.row(it)?))) {
            push_row(&mut text, row, wraps && index == cursor.row);
        }
        text
    }

    fn show_to(&self, lookout: &mut dyn Lookout) {
        if self.changed.is_empty() || !lookout.is_watching() {
            return;
        }
        let screen = self.terminal.screen();
        let scrolled = screen.all_rows().count() - self.terminal.size().1;
        let around = |row: &usize| (scrolled + row).saturating_sub(1)..=scrolled + row + 1;
        let nearby: BTreeSet<_> = self.changed.iter().flat_map(around).collect();
        let nearby = nearby.into_iter().filter_map(|index| screen.all_rows().nth(index));
        if lookout.suspects(render(nearby, false).as_str()) {
            let recent = screen.all_rows().skip(scrolled.saturating_sub(RECENT_ROWS));
            lookout.inspect(&render(recent, false));
        }
    }
}

fn render<'a>(rows: impl Iterator<Item = &'a Row>, unwrap: bool) -> Text {
    let mut text = Text::default();
    rows.for_each(|row| push_row(&mut text, row, unwrap && row.wraps_to_next()));
    text.trim_end();
    text
}

fn push_row(text: &mut Text, row: &Row, goes_on: bool) {
    let cells = row.cells();
    let used = cells.iter().rposition(|cell| cell.char() != ' ').map_or(0, |last| last + 1);
    let cells = if goes_on { cells } else { &cells[..used] };
    for cell in cells.iter().filter(|cell| cell.width() > 0) {
        // Programs pad with no-break spaces, which nobody can tell from others.
        match cell.char() {
            ' ' | '\u{a0}' => text.push(' ', None),
            character => text.push(character, origin(cell.pen())),
        }
    }
    if !goes_on {
        text.push('\n', None);
    }
}

/// Sets the two colours to an offset in the output, which then moves with the cell.
fn stamp(offset: usize) -> Function<'static> {
    let [a, b, c, d, e, f, ..] = (offset as u64).to_le_bytes();
    let colours = [
        SgrOp::SetForegroundColor(Color::rgb(a, b, c)),
        SgrOp::SetBackgroundColor(Color::rgb(d, e, f)),
    ];
    Function::Sgr(colours[..].into())
}

fn origin(pen: &Pen) -> Option<usize> {
    let bytes = |colour| match colour {
        Some(Color::RGB(Rgb { r, g, b })) => Some([r, g, b]),
        _ => None,
    };
    let ([a, b, c], [d, e, f]) = (bytes(pen.foreground())?, bytes(pen.background())?);
    Some(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]) as usize)
}
