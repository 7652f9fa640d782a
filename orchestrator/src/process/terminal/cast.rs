//! Records a terminal's output as an asciicast, version 2.

use std::time::{Duration, Instant};

use backlot_terminal::Size;
use serde_json::json;

const MOST_BYTES: usize = 4 << 20;
const MOST_EVENTS: usize = 100_000;
/// Output that comes this soon after an event joins it.
const FRAME: Duration = Duration::from_millis(15);

pub(super) struct Recording {
    size: Size,
    began: Instant,
    /// The start of the output, unmasked.
    pub bytes: Vec<u8>,
    events: Vec<(Duration, Event)>,
    is_cut_off: bool,
}

enum Event {
    Output { end: usize },
    Resize(Size),
}

impl Recording {
    pub fn new(size: Size) -> Self {
        let began = Instant::now();
        Self { size, began, bytes: Vec::new(), events: Vec::new(), is_cut_off: false }
    }

    pub fn output(&mut self, chunk: &[u8]) {
        if chunk.is_empty() || !self.has_room() {
            return;
        }
        self.bytes.extend_from_slice(chunk);
        let now = self.began.elapsed();
        match self.events.last_mut() {
            Some((at, Event::Output { end })) if now < *at + FRAME => *end = self.bytes.len(),
            _ => self.events.push((now, Event::Output { end: self.bytes.len() })),
        }
    }

    pub fn resize(&mut self, size: Size) {
        if self.has_room() {
            self.events.push((self.began.elapsed(), Event::Resize(size)));
        }
    }

    fn has_room(&mut self) -> bool {
        self.is_cut_off |= self.bytes.len() >= MOST_BYTES || self.events.len() >= MOST_EVENTS;
        !self.is_cut_off
    }

    /// `masked` stands for `bytes`, offset by offset. A recording that was cut off ends with
    /// `last_screen`.
    pub fn write(&self, masked: &[u8], last_screen: &str) -> String {
        let Size { cols, rows } = self.size;
        let env = json!({ "TERM": "xterm-256color" });
        let mut lines = vec![json!({ "version": 2, "width": cols, "height": rows, "env": env })];
        let (mut start, mut seconds) = (0, 0.0);
        for (at, event) in &self.events {
            seconds = at.as_millis() as f64 / 1000.0;
            lines.push(match event {
                Event::Resize(Size { cols, rows }) => {
                    json!([seconds, "r", format!("{cols}x{rows}")])
                }
                Event::Output { end } => {
                    // An event is text, so it takes the rest of its last character with it.
                    let rest = masked.iter().skip(*end).take(3);
                    let end = end + rest.take_while(|byte| **byte & 0xc0 == 0x80).count();
                    let part = masked.get(start..end).unwrap_or_default();
                    start = start.max(end);
                    json!([seconds, "o", String::from_utf8_lossy(part)])
                }
            });
        }
        if self.is_cut_off {
            lines.push(json!([seconds, "m", "the rest is left out, but for the last screen"]));
            let screen = format!("\x18\x1bc{}", last_screen.replace('\n', "\r\n"));
            lines.push(json!([seconds + 1.0, "o", screen]));
        }
        lines.iter().map(|line| format!("{line}\n")).collect()
    }
}
