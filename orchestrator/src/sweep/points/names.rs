//! Globs for paths whose names differ from run to run.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::scenario::Glob;

const WILDCARD: &str = "*";

/// The names that each of two runs used, by their depth in the path.
pub struct Names<'a> {
    /// Those of the second run alone. Each is another draw of a name that only the first has.
    redrawn: HashMap<usize, Vec<&'a str>>,
    recurring: BTreeSet<(usize, &'a str)>,
}

impl<'a> Names<'a> {
    pub fn new(
        first: impl Iterator<Item = &'a str>,
        second: impl Iterator<Item = &'a str>,
    ) -> Self {
        let names = |path: &'a str| path.split('/').enumerate();
        let (first, second): (BTreeSet<_>, BTreeSet<_>) = (
            first.flat_map(names).collect(),
            second.flat_map(names).collect(),
        );
        let mut redrawn = HashMap::<_, Vec<_>>::new();
        for &(depth, name) in second.difference(&first) {
            redrawn.entry(depth).or_default().push(name);
        }
        Self {
            redrawn,
            recurring: &first & &second,
        }
    }

    /// As a scenario would spell it: from `~` or the workspace, where it can be.
    pub fn glob(&self, path: &str) -> String {
        let names = path
            .split('/')
            .enumerate()
            .map(|(depth, name)| self.name(depth, name));
        shorten(&names.collect::<Vec<_>>().join("/"))
    }

    fn name(&self, depth: usize, name: &str) -> String {
        let own = words(name);
        if self.recurring.contains(&(depth, name)) {
            return spell(&own);
        }
        let shared = |other: &&str| {
            let other = words(other);
            let front = own.iter().zip(&other).take_while(|(a, b)| a == b).count();
            let from_the_end = own
                .iter()
                .skip(front)
                .rev()
                .zip(other.iter().skip(front).rev());
            (front, from_the_end.take_while(|(a, b)| a == b).count())
        };
        let others = self.redrawn.get(&depth).into_iter().flatten();
        match others.map(shared).max_by_key(|(front, back)| front + back) {
            Some((front, back)) => {
                let (start, end) = (own.iter().take(front), own.iter().skip(own.len() - back));
                // A number is spelt as a wildcard.
                spell(&start.chain(&["0"]).chain(end).copied().collect::<Vec<_>>())
            }
            None => spell(&own),
        }
    }
}

/// Words and the signs between them. `_` is no border, because random parts often hold it.
fn words(name: &str) -> Vec<&str> {
    let is_border = |c: char| !c.is_alphanumeric() && c != '_';
    let mut words = Vec::new();
    for piece in name.split_inclusive(is_border) {
        let word = piece.trim_end_matches(is_border);
        words.extend(
            [word, &piece[word.len()..]]
                .into_iter()
                .filter(|part| !part.is_empty()),
        );
    }
    words
}

/// Numbers are wildcards even where two runs agree: process ids and dates do, until they do not.
fn spell(words: &[&str]) -> String {
    let is_loose = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_digit()) || word.contains(char::REPLACEMENT_CHARACTER)
    };
    let mut parts: Vec<_> = words
        .iter()
        .map(|word| {
            if is_loose(word) {
                WILDCARD.to_owned()
            } else {
                Glob::escape(word)
            }
        })
        .collect();
    parts.dedup_by(|a, b| a == WILDCARD && b == WILDCARD);
    parts.concat()
}

fn shorten(glob: &str) -> String {
    let below = |folder| {
        Path::new(glob)
            .strip_prefix(folder)
            .ok()
            .and_then(Path::to_str)
    };
    match (
        below(crate::scenario::WORKSPACE),
        below(crate::scenario::HOME),
    ) {
        (Some(rest), _) if !rest.is_empty() && !rest.starts_with('~') => rest.to_owned(),
        (_, Some(rest)) if !rest.is_empty() => format!("~/{rest}"),
        _ => glob.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::Names;

    #[test]
    fn what_changes_between_runs_becomes_a_wildcard() {
        let cases = [
            ("/workspace/notes.txt", "/workspace/notes.txt", "notes.txt"),
            (
                "/home/user/a.Xk3Pq.tmp",
                "/home/user/a.9ZzWe.tmp",
                "~/a.*.tmp",
            ),
            ("/tmp/tmpab_cd/out", "/tmp/tmpax9/out", "/tmp/*/out"),
            ("/workspace/lock.17", "/workspace/lock.17", "lock.*"),
            ("/workspace/a.12.xyz", "/workspace/a.12.abc", "a.*.*"),
            ("/workspace/[x]*", "/workspace/[x]*", r"\[x\]\*"),
            ("/workspace/~", "/workspace/~", "/workspace/~"),
        ];
        for (first, second, glob) in cases {
            let names = Names::new([first].into_iter(), [second].into_iter());
            assert_eq!(names.glob(first), glob);
        }
    }
}
