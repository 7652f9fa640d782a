//! Puts values into a shell script so that they stay text.
//!
//! A value with any special character is assigned to a variable ahead of the script, and only a
//! reference to that goes in its place. The shell never parses what a variable expands to, so even
//! a misreading of the script's quoting here cannot turn a value into a command.

use std::collections::VecDeque;
use std::fmt::Write;

use super::Piece;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Parentheses,
    Backticks,
    Arithmetic,
    Single,
    Double,
    Comment,
    Document,
    /// A here-document whose delimiter is quoted, in which nothing expands.
    LiteralDocument,
}

#[derive(Default)]
struct Script {
    assignments: String,
    variables: usize,
    text: String,
    /// Innermost last.
    open: Vec<Within>,
    /// Here-documents that have been announced and have not ended: delimiter and kind.
    documents: VecDeque<(String, Within)>,
    escaped: bool,
}

pub fn render(pieces: &[Piece<'_>]) -> Result<String, String> {
    let mut script = Script::default();
    for (index, piece) in pieces.iter().enumerate() {
        match piece {
            Piece::Literal(text) => script.push_code(text),
            Piece::Value(value) => {
                let follows = match pieces.get(index + 1) {
                    Some(Piece::Literal(text)) => text,
                    _ => "",
                };
                script.push_value(&value.text, value.pending, follows)?;
            }
        }
    }
    Ok(script.assignments + &script.text)
}

impl Script {
    fn push_code(&mut self, mut code: &str) {
        while let Some(first) = code.chars().next() {
            let length = self.scan(first, code).unwrap_or(first.len_utf8());
            let (token, rest) = code.split_at(length);
            self.text.push_str(token);
            code = rest;
        }
    }

    /// Follows the quoting past the start of `code`. Gives the length of a token longer than `first`.
    fn scan(&mut self, first: char, code: &str) -> Option<usize> {
        use Within::*;
        if std::mem::take(&mut self.escaped) {
            return None;
        }
        match (self.open.last().copied(), first) {
            (Some(Document | LiteralDocument), '\n') => self.end_document_line(),
            (Some(Comment), '\n') => {
                self.open.pop();
                self.start_document();
            }
            (Some(Single), '\'') | (Some(Double), '"') | (Some(Backticks), '`') => {
                _ = self.open.pop()
            }
            (Some(Parentheses | Arithmetic), ')') => _ = self.open.pop(),
            (Some(Single | Comment | LiteralDocument), _) => {}
            (_, '\\') => self.escaped = true,
            (_, '`') => self.open.push(Backticks),
            (_, '$') if code.starts_with("$((") => {
                self.open.extend([Arithmetic; 2]);
                return Some(3);
            }
            (_, '$') if code.starts_with("$(") => {
                self.open.push(Parentheses);
                return Some(2);
            }
            (Some(Arithmetic), '(') => self.open.push(Arithmetic),
            (Some(Double | Document | Arithmetic), _) => {}
            (_, '\'') => self.open.push(Single),
            (_, '"') => self.open.push(Double),
            (_, '(') => self.open.push(Parentheses),
            (_, '#') if self.text.chars().last().is_none_or(ends_word) => self.open.push(Comment),
            (_, '<') if code.starts_with("<<<") => return Some(3),
            (_, '<') => return self.announce_document(code),
            (_, '\n') => self.start_document(),
            _ => {}
        }
        None
    }

    fn announce_document(&mut self, code: &str) -> Option<usize> {
        let rest = code.strip_prefix("<<")?.trim_start_matches(['-', ' ', '\t']);
        let word = rest.split(ends_word).next()?;
        let delimiter = word.replace(['\'', '"', '\\'], "");
        let kind = match delimiter == word {
            true => Within::Document,
            false => Within::LiteralDocument,
        };
        self.documents.push_back((delimiter, kind));
        Some(code.len() - rest.len() + word.len())
    }

    fn start_document(&mut self) {
        self.open.extend(self.documents.front().map(|(_, kind)| kind));
    }

    fn end_document_line(&mut self) {
        if self.ends_document(self.last_line()) {
            self.documents.pop_front();
            self.open.pop();
            self.start_document();
        }
    }

    fn last_line(&self) -> &str {
        self.text.rsplit('\n').next().unwrap_or_default()
    }

    fn ends_document(&self, line: &str) -> bool {
        let delimiter = self.documents.front().map(|(delimiter, _)| delimiter);
        delimiter.is_some_and(|delimiter| delimiter == line.trim_start_matches('\t'))
    }

    fn push_value(&mut self, value: &str, pending: bool, follows: &str) -> Result<(), String> {
        if std::mem::take(&mut self.escaped) {
            self.text.push('\\');
        }
        let (before, after) = match self.open.last() {
            Some(Within::Comment) => return Ok(()),
            Some(Within::LiteralDocument) => return self.push_literally(value, follows),
            // Arithmetic is the one place where a shell evaluates what a variable holds.
            Some(Within::Arithmetic) if !pending && value.parse::<i64>().is_err() => {
                return Err(format!("`{value}` is used in `$((…))` but is not a number"));
            }
            _ if self.can_stand_bare(value, follows) => {
                self.text.push_str(value);
                return Ok(());
            }
            Some(Within::Double | Within::Document | Within::Arithmetic) => ("", ""),
            Some(Within::Single) => ("'\"", "\"'"),
            Some(Within::Parentheses | Within::Backticks) | None => ("\"", "\""),
        };
        self.variables += 1;
        let (name, quoted) = (self.variables, value.replace('\'', r"'\''"));
        _ = write!(self.assignments, "backlot_{name}='{quoted}'; ");
        _ = write!(self.text, "{before}${{backlot_{name}}}{after}");
        Ok(())
    }

    /// Plain words go in as they are, which keeps most command lines as readable as they were written.
    fn can_stand_bare(&self, value: &str, follows: &str) -> bool {
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let extends_variable = self.text.trim_end_matches(is_name).ends_with('$');
        !value.is_empty()
            && value.chars().all(|c| is_name(c) || "-./:@".contains(c))
            && !extends_variable
            && !follows.starts_with(['<', '>', '=', '('])
            && !self.documents.iter().any(|(end, _)| end.contains(value))
    }

    fn push_literally(&mut self, value: &str, follows: &str) -> Result<(), String> {
        let line_end = follows.split('\n').next().unwrap_or_default();
        let lines = format!("{}{value}{line_end}", self.last_line());
        if lines.split('\n').any(|line| self.ends_document(line)) {
            return Err("a substituted value would end the here-document that it is in".to_owned());
        }
        self.text.push_str(value);
        Ok(())
    }
}

fn ends_word(c: char) -> bool {
    " \t\n;&|()<>".contains(c)
}
