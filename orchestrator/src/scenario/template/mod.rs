//! Substitution: fills each `${{ … }}` of a tree, quoted for the place that it stands in.

mod bindings;
mod place;
#[cfg(test)]
mod place_tests;
mod query;
mod reference;
mod shell;
#[cfg(test)]
mod tests;

pub use bindings::Bindings;
pub use reference::literal;
pub(super) use reference::{NAME_HELP, has_references, is_name};

use place::Place;
use reference::{Part, Reference, split};

use super::problem::Flaw;
use super::tree::{Node, Origin, Span, Table, Value};
use crate::model::Glob;

/// All substituted text together, so that a small file cannot expand without bound.
pub(super) const LARGEST_EXPANSION: usize = 64 << 20;

/// A stretch of a string whose references have been looked up.
enum Piece<'t> {
    Literal(&'t str),
    Value(Filling),
}

struct Filling {
    text: String,
    is_number: bool,
    /// A `var` that has not been captured yet; `text` is its placeholder.
    pending: bool,
}

/// A reference to something that exists only at run time, for checking that it will.
pub(super) struct Usage {
    pub value: RuntimeValue,
    /// The keys and indices that lead to it.
    pub path: Vec<String>,
    pub span: Span,
}

pub(super) enum RuntimeValue {
    Credential(String),
    Var(String),
    /// A nonce or the run's id.
    Fresh,
}

pub(super) struct Filler<'a> {
    /// The chosen value of each axis.
    matrix: &'a Table,
    /// `None` where only the matrix may be used.
    bindings: Option<&'a Bindings>,
    in_matrix: bool,
    path: Vec<String>,
    /// The bytes of all substituted text.
    pub expansion: usize,
    pub usages: Vec<Usage>,
}

impl<'a> Filler<'a> {
    pub fn new(matrix: &'a Table, bindings: Option<&'a Bindings>) -> Self {
        Self {
            matrix,
            bindings,
            in_matrix: false,
            path: Vec::new(),
            expansion: 0,
            usages: Vec::new(),
        }
    }

    pub fn fill_scenario(&mut self, root: &mut Node) -> Result<(), Flaw> {
        self.fill(root, Place::Root)
    }

    /// Fills a value in which nothing needs quoting.
    pub fn fill_text(&mut self, node: &mut Node) -> Result<(), Flaw> {
        self.fill(node, Place::Text)
    }

    fn fill(&mut self, node: &mut Node, place: Place) -> Result<(), Flaw> {
        let span = node.span;
        match &mut node.value {
            Value::Text(text) if has_references(text) => {
                let text = std::mem::take(text);
                self.fill_string(node, &text, place).map_err(|flaw| flaw.at(span))?;
            }
            Value::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.below(index.to_string(), |this| this.fill(item, place.item()))?;
                }
            }
            Value::Table(_) => self.fill_table(node, place)?,
            _ => {}
        }
        Ok(())
    }

    fn below<T>(&mut self, key: String, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(key);
        let result = work(self);
        self.path.pop();
        result
    }

    fn fill_table(&mut self, node: &mut Node, place: Place) -> Result<(), Flaw> {
        let places: Vec<_> = node.entries().map(|(key, _)| place.entry(key, node)).collect();
        let Some(table) = node.table_mut() else {
            return Ok(());
        };
        for ((mut key, mut entry), inner) in std::mem::take(table).into_iter().zip(places) {
            let span = entry.key;
            self.below(key.clone(), |this| {
                if has_references(&key) {
                    (key, _) =
                        this.render(&key, place.key(), span).map_err(|flaw| flaw.at(span))?;
                }
                this.fill(&mut entry, inner)
            })?;
            match table.get_mut(&key) {
                None => _ = table.insert(key, entry),
                Some(earlier) if earlier.key.source == span.source => {
                    return Err(Flaw::new(format!("the key `{key}` is given twice")).at(span));
                }
                // Only now is it seen that a used file has the same key.
                Some(earlier) => {
                    let path: Vec<_> = self.path.iter().chain([&key]).map(String::as_str).collect();
                    if earlier.key.source > span.source {
                        std::mem::swap(earlier, &mut entry);
                    }
                    earlier.merge(entry, &path);
                }
            }
        }
        Ok(())
    }

    fn fill_string(&mut self, node: &mut Node, text: &str, place: Place) -> Result<(), Flaw> {
        if let [Part::Reference(Reference::Matrix(path))] = split(text)?[..] {
            let chosen = self.chosen(path)?;
            if chosen.word().is_none() || place.keeps_types() {
                self.spend(chosen.span.end.saturating_sub(chosen.span.start))?;
                node.value = chosen.value.clone();
                node.origin = Origin::Substituted;
                return self.within_matrix(|this| this.fill(node, place));
            }
        }
        let (text, origin) = self.render(text, place, node.span)?;
        node.value = Value::Text(text);
        node.origin = origin;
        Ok(())
    }

    fn within_matrix<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.in_matrix = true;
        let result = work(self);
        self.in_matrix = false;
        result
    }

    fn render(&mut self, text: &str, place: Place, span: Span) -> Result<(String, Origin), Flaw> {
        let pieces = split(text)?.into_iter().map(|part| match part {
            Part::Literal(text) => Ok(Piece::Literal(text)),
            Part::Reference(reference) => self.look_up(reference, span).map(Piece::Value),
        });
        let pieces = pieces.collect::<Result<Vec<_>, _>>()?;
        let text = match place {
            Place::Shell => shell::render(&pieces),
            Place::Sql => query::sql(&pieces),
            Place::JsonPath => query::json_path(&pieces),
            Place::Regex => Ok(join(&pieces, regex::escape)),
            Place::Glob | Place::File => Ok(join(&pieces, Glob::escape)),
            _ => Ok(join(&pieces, str::to_owned)),
        };
        let is_pending = |piece: &Piece<'_>| matches!(piece, Piece::Value(value) if value.pending);
        let origin = match pieces.iter().any(is_pending) {
            true => Origin::Pending,
            false => Origin::Substituted,
        };
        Ok((text.map_err(Flaw::new)?, origin))
    }

    fn look_up(&mut self, reference: Reference<'_>, span: Span) -> Result<Filling, Flaw> {
        let mut pending = false;
        let (text, value) = match (reference, self.bindings) {
            (Reference::Matrix(path), _) => return self.matrix_filling(path, span),
            (_, None) => return Err(too_early()),
            (Reference::Credential(name) | Reference::CredentialEnd(name), Some(bindings)) => {
                let value = bindings.credential(name);
                let value = value.ok_or_else(|| Flaw::new(format!("`{name}` was not minted")))?;
                let start = match reference {
                    Reference::CredentialEnd(_) => value.len().saturating_sub(20),
                    _ => 0,
                };
                (
                    value[value.ceil_char_boundary(start)..].to_owned(),
                    RuntimeValue::Credential(name.to_owned()),
                )
            }
            (Reference::Var(name), Some(bindings)) => {
                let value = bindings.vars.get(name).cloned();
                pending = value.is_none();
                let value = value.unwrap_or_else(|| format!("${{{{ var.{name} }}}}"));
                (value, RuntimeValue::Var(name.to_owned()))
            }
            (Reference::Nonce(name), Some(bindings)) => (bindings.nonce(name), RuntimeValue::Fresh),
            (Reference::RunId, Some(bindings)) => (bindings.run_id.clone(), RuntimeValue::Fresh),
        };
        self.spend(text.len())?;
        let path = self.path.clone();
        self.usages.push(Usage { value, path, span });
        Ok(Filling { text, is_number: false, pending })
    }

    fn matrix_filling(&mut self, path: &str, span: Span) -> Result<Filling, Flaw> {
        let chosen = self.chosen(path)?;
        let word = chosen.word().ok_or_else(|| {
            Flaw::new(format!(
                "`matrix.{path}` is a list or a table, so it cannot be part of a string"
            ))
            .help(format!("make it the whole value, or name a part of it: `matrix.{path}.KEY`"))
        })?;
        self.spend(word.len())?;
        let (text, origin) = self.within_matrix(|this| this.render(&word, Place::Text, span))?;
        Ok(Filling {
            text,
            is_number: matches!(chosen.value, Value::Integer(_) | Value::Float(_)),
            pending: origin == Origin::Pending,
        })
    }

    fn chosen(&self, path: &str) -> Result<&'a Node, Flaw> {
        if self.in_matrix {
            return Err(Flaw::new("a value of the matrix cannot refer to the matrix"));
        }
        let mut keys = path.split('.');
        let axis = keys.next().unwrap_or_default();
        let axes = self.matrix.keys().map(String::as_str);
        let value = self.matrix.get(axis);
        let value = value.ok_or_else(|| Flaw::unknown("matrix axis", axis, axes))?;
        keys.try_fold(value, |node, key| {
            let message = || format!("a value of the axis `{axis}` has no `{key}`");
            node.get(key).ok_or_else(|| node.flaw(message()))
        })
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Flaw> {
        self.expansion += bytes;
        if self.expansion > LARGEST_EXPANSION {
            let limit = LARGEST_EXPANSION >> 20;
            return Err(Flaw::new(format!("substitutions add up to more than {limit} MiB")));
        }
        Ok(())
    }
}

pub(super) fn too_early() -> Flaw {
    Flaw::new("this is read before the scenario starts, when that value does not exist yet")
        .help("only `${{ matrix.NAME }}` can be used here")
}

fn join(pieces: &[Piece<'_>], quote: fn(&str) -> String) -> String {
    let texts = pieces.iter().map(|piece| match piece {
        Piece::Literal(text) => (*text).to_owned(),
        Piece::Value(value) => quote(&value.text),
    });
    texts.collect()
}
