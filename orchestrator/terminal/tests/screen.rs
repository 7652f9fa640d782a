#![cfg(test)]

use backlot_terminal::{Key, Lookout, Screen, Size, Text};

/// Keeps each state of the screen that it is shown.
#[derive(Default)]
struct Seen(Vec<String>);

impl Lookout for Seen {
    fn is_watching(&self) -> bool {
        true
    }

    fn suspects(&self, rows: &str) -> bool {
        rows.contains("secret")
    }

    fn inspect(&mut self, rows: &Text) {
        self.0.push(rows.as_str().into());
    }
}

fn drawn(output: impl AsRef<[u8]>) -> (Screen, String, Seen) {
    let mut screen = Screen::new(Size { cols: 10, rows: 3 }, true).unwrap();
    let mut seen = Seen::default();
    let answers = screen.feed(output.as_ref(), &mut seen);
    (screen, answers, seen)
}

#[test]
fn a_wrapped_line_is_two_rows_and_one_line() {
    let (screen, ..) = drawn("a\r\nb\r\n\x1b[31m0123456789ab界e\u{301}");
    assert_eq!(screen.visible().as_str(), "b\n0123456789\nab界e");
    assert_eq!(screen.page().as_str(), "a\nb\n0123456789ab界e");
    assert_eq!(screen.transcript().as_str(), "a\nb\n0123456789ab界e\n");
}

#[test]
fn what_is_gone_within_one_chunk_was_still_seen() {
    for eraser in ["\r\x1b[K", "\x1b[2J", "\rpublic", "\x1bc", "\x1b[?1049l", "\x1b[3S"] {
        let (screen, _, seen) = drawn(format!("\x1b[?1049h\x1b[4Gret\rsec{eraser}"));
        assert!(!screen.page().as_str().contains("secret"), "{eraser:?}");
        assert!(screen.transcript().as_str().contains("secret"), "{eraser:?}");
        assert_eq!(seen.0, ["secret"], "{eraser:?}");
    }
}

#[test]
fn each_character_knows_its_origin_however_the_output_is_cut() {
    let output = b"\xff\xc3\xa9\x1b[2Cb\x1b[1;3Ha";
    let mut screen = Screen::new(Size::default(), true).unwrap();
    output.chunks(1).for_each(|byte| drop(screen.feed(byte, &mut Seen::default())));
    let visible = screen.visible();
    assert_eq!(visible.as_str(), "\u{fffd}éa b");
    assert_eq!([3, 5, 7].map(|index| visible.origin(index)), [1, 14, 7].map(Some));
    assert_eq!(visible.drawn_by(&(3..15)), "a b");
}

#[test]
fn queries_are_answered_in_order() {
    let (screen, answers, _) = drawn("ab\x1b[6n\x1b]11;?\x1b\\\x1b]10;?\x07\x1b[?u\x1b[18t\x1b[c");
    assert_eq!(screen.visible().as_str(), "ab");
    assert_eq!(
        answers,
        "\x1b[1;3R\x1b]11;rgb:0000/0000/0000\x1b\\\x1b]10;rgb:ffff/ffff/ffff\x07\x1b[8;3;10t\x1b[?62;22c"
    );
}

#[test]
fn a_resize_reflows() {
    let (mut screen, ..) = drawn("\n\n0123456789ab");
    screen.resize(Size { cols: 6, rows: 3 }, &mut Seen::default());
    assert_eq!(screen.visible().as_str().trim(), "012345\n6789ab");
}

#[test]
fn broken_sequences_and_sizes_do_no_harm() {
    let pieces = "\x1b|\x1b[|\x1b]|\x1bP|\x1b[?|;|0|1|2|6|65535|99999999|1049|h|l|界|x|\n|\r|\t|\x08|\x07|\x18|\u{9b}|\u{301}";
    let pieces: Vec<_> = pieces.split('|').collect();
    let (mut screen, mut state) = (drawn("").0, 1_u64);
    let mut next = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    for _ in 0..300_000 {
        let chunk = match next(1000) {
            0 => {
                let size = Size { cols: next(30) as u16, rows: next(8) as u16 };
                screen.resize(size, &mut Seen::default());
                continue;
            }
            1..300 => vec![next(256) as u8 | 0x40],
            _ => pieces[next(pieces.len())].into(),
        };
        screen.feed(&chunk, &mut Seen::default());
    }
    assert!(!screen.transcript().as_str().contains(|it: char| it.is_control() && it != '\n'));
}

#[test]
fn keys_are_those_of_xterm() {
    let bytes = |name: &str, mode| name.parse::<Key>().map(|key| key.bytes(mode));
    for (name, sent) in [
        ("Enter", "\r"),
        ("ctrl+c", "\x03"),
        ("Alt-x", "\x1bx"),
        ("Alt--", "\x1b-"),
        ("Ctrl-Alt-A", "\x1b\x01"),
        ("Ctrl-Space", "\0"),
        ("Shift-Tab", "\x1b[Z"),
        ("Up", "\x1b[A"),
        ("Ctrl-Left", "\x1b[1;5D"),
        ("F2", "\x1bOQ"),
        ("Shift-F5", "\x1b[15;2~"),
        ("é", "é"),
    ] {
        assert_eq!(bytes(name, false).as_deref(), Ok(sent));
    }
    assert_eq!(bytes("Up", true).as_deref(), Ok("\x1bOA"));
    for name in ["", "Return key", "F13", "Ctrl-", "Shift-Enter", "Ctrl-1"] {
        assert!(bytes(name, false).is_err(), "{name}");
    }
}
