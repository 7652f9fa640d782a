//! Makes untrusted text inert: for terminals, and for the CI systems that read commands from logs.

/// One line, in which nothing can move the cursor, reorder text or command a CI runner.
pub fn line(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            // GitHub reads `::name::` at the start of a line.
            ':' if inert.strip_suffix(':').is_some_and(|before| before.trim_end().is_empty()) => {
                inert.push_str("\\:")
            }
            '[' if opens_a_command(&inert) => inert.push_str("\\["),
            '\t' => inert.push_str("    "),
            _ if is_active(character) => inert.extend(character.escape_default()),
            _ => inert.push(character),
        }
    }
    inert
}

/// GitHub's `##[`, Azure's `##vso[` and TeamCity's `##teamcity[` work anywhere in a line.
fn opens_a_command(before: &str) -> bool {
    before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##")
}

fn is_active(character: char) -> bool {
    let breaks_or_reorders = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_banned_in_xml = matches!(character, '\u{fffe}' | '\u{ffff}');
    character.is_control() || breaks_or_reorders || is_banned_in_xml
}

/// As [`line`], cut after `most` characters.
pub(super) fn brief(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => line(&text[..end]) + "…",
        None => line(text),
    }
}

/// Spells out the characters of a page that would not show, or would reorder their neighbours.
pub(super) fn visible(page: String) -> String {
    let is_hidden = |character| character != '\n' && character != '\t' && is_active(character);
    if !page.contains(is_hidden) {
        return page;
    }
    let spell = |character: char| {
        if is_hidden(character) { character.escape_default().to_string() } else { character.into() }
    };
    page.chars().map(spell).collect()
}

/// Takes backlot's own colours out again.
pub(super) fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}

pub(super) fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ ..60 => format!("{seconds}.{:02}s", milliseconds % 1000 / 10),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m{:02}s", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The name that a unit variant has in the result files.
pub(super) fn word(variant: impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_and_workflow_commands_are_spelled_out() {
        for (text, shown) in [
            ("\x1b]0;title\x07\r\n", r"\u{1b}]0;title\u{7}\r\n"),
            ("\u{9b}2J \u{202e}txt", r"\u{9b}2J \u{202e}txt"),
            (" \t\u{a0}::error::x", "     \u{a0}:\\:error::x"),
            ("a ##[group] ##vso[task]", r"a ##\[group] ##vso\[task]"),
            ("std::io [::1] ## [ok] größe", "std::io [::1] ## [ok] größe"),
        ] {
            assert_eq!(line(text), shown);
        }
    }

    #[test]
    fn a_cut_falls_between_characters() {
        assert_eq!(brief("ééé", 2), "éé…");
        assert_eq!(brief("éé", 2), "éé");
    }
}
