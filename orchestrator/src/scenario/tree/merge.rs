//! How a file's own keys combine with those that it brings in through `use`.

use super::{Node, Value};

impl Node {
    /// Lays `own` over this value, which is at `path`.
    pub fn merge(&mut self, own: Self, path: &[&str]) {
        match (&mut self.value, own.value, path) {
            // A file is one value: `from` laid over `text` must not give both.
            (Value::Table(base), Value::Table(own), _) if !matches!(path, ["files", _]) => {
                for (key, node) in own {
                    match base.get_mut(&key) {
                        Some(earlier) => earlier.merge(node, &[path, &[&key]].concat()),
                        None => _ = base.insert(key, node),
                    }
                }
            }
            // The first match answers, so the scenario's own come first.
            (Value::List(base), Value::List(own), ["fake", _, "side"]) => _ = base.splice(..0, own),
            (Value::List(base), Value::List(own), _) if adds_up(path, &own) => {
                for item in own {
                    let word = item.word();
                    if word.is_none() || base.iter().all(|earlier| earlier.word() != word) {
                        base.push(item);
                    }
                }
            }
            (_, value, _) => self.value = value,
        }
        self.span = own.span;
        self.key = own.key;
    }
}

fn adds_up(path: &[&str], own: &[Node]) -> bool {
    match path {
        ["allow" | "known" | "tags"] | ["sandbox", "mounts" | "watch"] => true,
        ["sandbox" | "requires", "programs"] => true,
        // An empty list says "no program at all", which adding up would silently undo.
        ["credential", _, "programs" | "readers"] => !own.is_empty(),
        _ => false,
    }
}
