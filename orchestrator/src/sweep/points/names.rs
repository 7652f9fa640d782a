//! Globs for paths whose names differ from run to run.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::model::Glob;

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
        let (first, second): (BTreeSet<_>, BTreeSet<_>) =
            (first.flat_map(names).collect(), second.flat_map(names).collect());
        let mut redrawn = HashMap::<_, Vec<_>>::new();
        for &(depth, name) in second.difference(&first) {
            redrawn.entry(depth).or_default().push(name);
        }
        Self { redrawn, recurring: &first & &second }
    }

    /// As a scenario would spell it: from `~` or the workspace, where it can be.
    pub fn glob(&self, path: &str) -> String {
        shorten(&self.spell(path, "*", Glob::escape))
    }

    pub fn regex(&self, path: &str) -> String {
        format!("^{}$", self.spell(path, "[^/]*", regex::escape))
    }

    fn spell(&self, path: &str, wildcard: &str, escape: fn(&str) -> String) -> String {
        let spell = |(depth, name)| {
            let mut parts = self.parts(depth, name);
            parts.dedup_by(|a, b| a.is_none() && b.is_none());
            parts.iter().map(|part| part.map_or_else(|| wildcard.to_owned(), escape)).collect()
        };
        path.split('/').enumerate().map(spell).collect::<Vec<String>>().join("/")
    }

    /// `None` is a part that changes. Numbers count as such even where two runs agree: process ids
    /// and dates do, until they do not. In a name that changes, so does any word with a digit.
    fn parts<'n>(&self, depth: usize, name: &'n str) -> Vec<Option<&'n str>> {
        let own = words(name);
        let recurs = self.recurring.contains(&(depth, name));
        let fixed = |word: &&'n str| {
            let digits = word.bytes().filter(u8::is_ascii_digit).count();
            let changes = digits == word.len()
                || (digits > 0 && !recurs)
                || word.contains(char::REPLACEMENT_CHARACTER);
            (!changes).then_some(*word)
        };
        let shared = |other: &&str| {
            let other = words(other);
            let front = own.iter().zip(&other).take_while(|(a, b)| a == b).count();
            let from_the_end = own.iter().skip(front).rev().zip(other.iter().skip(front).rev());
            (front, from_the_end.take_while(|(a, b)| a == b).count())
        };
        let others = self.redrawn.get(&depth).filter(|_| !recurs).into_iter().flatten();
        match others.map(shared).max_by_key(|(front, back)| front + back) {
            Some((front, back)) => {
                let (start, end) = (own.iter().take(front), own.iter().skip(own.len() - back));
                start.map(fixed).chain([None]).chain(end.map(fixed)).collect()
            }
            None => own.iter().map(fixed).collect(),
        }
    }
}

/// Words and the signs between them. `_` is no border, because random parts often hold it.
fn words(name: &str) -> Vec<&str> {
    let is_border = |c: char| !c.is_alphanumeric() && c != '_';
    let mut words = Vec::new();
    for piece in name.split_inclusive(is_border) {
        let word = piece.trim_end_matches(is_border);
        words.extend([word, &piece[word.len()..]].into_iter().filter(|part| !part.is_empty()));
    }
    words
}

fn shorten(glob: &str) -> String {
    let below = |folder| Path::new(glob).strip_prefix(folder).ok().and_then(Path::to_str);
    match (below(crate::model::WORKSPACE), below(crate::model::HOME)) {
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
            ("/home/user/a.Xk3Pq.tmp", "/home/user/a.9ZzWe.tmp", "~/a.*.tmp"),
            ("/tmp/tmpab_cd/out", "/tmp/tmpax9/out", "/tmp/*/out"),
            ("/workspace/lock.17", "/workspace/lock.17", "lock.*"),
            ("/workspace/a.12.xyz", "/workspace/a.12.abc", "a.*.*"),
            ("/workspace/[x]*", "/workspace/[x]*", r"\[x\]\*"),
            ("/workspace/01ac-1f.sh", "/workspace/01ac-9e.sh", "*-*.sh"),
            ("/workspace/~", "/workspace/~", "/workspace/~"),
        ];
        for (first, second, glob) in cases {
            let names = Names::new([first].into_iter(), [second].into_iter());
            assert_eq!(names.glob(first), glob);
        }
    }
}
