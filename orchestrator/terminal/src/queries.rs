//! Answers to the questions that programs put to their terminal.
//!
//! A program that asks about a feature also asks for the device attributes, and takes that answer
//! alone as a no. So the questions that are not listed here need no answer.

use avt::Terminal;

const CELL_WIDTH: usize = 8;
const CELL_HEIGHT: usize = 16;

/// `sequence` is one whole control sequence.
pub(crate) fn answer(sequence: &str, terminal: &Terminal, is_mid_frame: bool) -> Option<String> {
    if let Some(command) = sequence.strip_prefix("\x1b]") {
        return colour(command);
    }
    let (cols, rows) = terminal.size();
    let cursor = terminal.cursor();
    let (row, col) = (cursor.row + 1, (cursor.col + 1).min(cols));
    Some(match sequence.strip_prefix("\x1b[")? {
        "c" | "0c" => "\x1b[?62;22c".into(),
        ">c" | ">0c" => "\x1b[>1;10;0c".into(),
        ">q" | ">0q" => "\x1bP>|backlot\x1b\\".into(),
        "5n" => "\x1b[0n".into(),
        "6n" => format!("\x1b[{row};{col}R"),
        "?6n" => format!("\x1b[?{row};{col}R"),
        "?996n" => "\x1b[?997;1n".into(),
        "14t" => format!("\x1b[4;{};{}t", rows * CELL_HEIGHT, cols * CELL_WIDTH),
        "16t" => format!("\x1b[6;{CELL_HEIGHT};{CELL_WIDTH}t"),
        "18t" => format!("\x1b[8;{rows};{cols}t"),
        other => {
            let mode: u16 = other.strip_prefix('?')?.strip_suffix("$p")?.parse().ok()?;
            let is_set = match mode {
                1 => Some(terminal.cursor_key_app_mode()),
                25 => Some(cursor.visible),
                2004 => Some(terminal.bracketed_paste_mode()),
                2026 => Some(is_mid_frame),
                _ => None,
            };
            format!("\x1b[?{mode};{}$y", is_set.map_or(0, |is_set| if is_set { 1 } else { 2 }))
        }
    })
}

/// White on black. The answer ends as the question did.
fn colour(command: &str) -> Option<String> {
    let (which, end) = command.split_once(";?")?;
    let [red, green, blue] = match which {
        "10" | "12" => [0xff; 3],
        "11" => [0; 3],
        _ => palette(which.strip_prefix("4;")?.parse().ok()?),
    }
    .map(|level| format!("{level:02x}{level:02x}"));
    let end = if end == "\x07" { end } else { "\x1b\\" };
    Some(format!("\x1b]{which};rgb:{red}/{green}/{blue}{end}"))
}

fn palette(index: u8) -> [u8; 3] {
    match index {
        8 => [0x7f; 3],
        0..16 => {
            let level = if index < 8 { 0xcd } else { 0xff };
            [1, 2, 4].map(|bit| if index & bit == 0 { 0 } else { level })
        }
        16..232 => [36, 6, 1].map(|unit| match (index - 16) / unit % 6 {
            0 => 0,
            step => 55 + 40 * step,
        }),
        232.. => [8 + 10 * (index - 232); 3],
    }
}
