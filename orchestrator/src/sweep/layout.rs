//! Lays a scenario out as a person would: one heading for each step, fake and fault.
//!
//! The `toml` crate would give each matcher and each reply a heading of its own.

use std::path::Path;

use toml::{Table, Value};

/// These hold one table for each name.
const NAMED: [&str; 4] = ["fake", "fault", "credential", "service"];
const WIDEST_LIST: usize = 80;

pub fn text(scenario: &Table) -> String {
    let (mut top, mut sections) = (String::new(), String::new());
    let mut section = |heading: String, keys: &Value| {
        sections += &format!("\n{heading}\n");
        sections.extend(keys.as_table().into_iter().flatten().map(entry));
    };
    for (key, value) in scenario {
        match value {
            Value::Table(tables) if NAMED.contains(&key.as_str()) => {
                tables
                    .iter()
                    .for_each(|(name, keys)| section(format!("[{key}.{}]", spell(name)), keys));
            }
            Value::Table(_) => section(format!("[{key}]"), value),
            Value::Array(items) if items.first().is_some_and(Value::is_table) => {
                items.iter().for_each(|keys| section(format!("[[{key}]]"), keys));
            }
            _ => top += &entry((key, value)),
        }
    }
    top + &sections
}

/// What a written scenario in the folder `from` must say in the folder `to`.
pub fn moved(written: &str, from: &Path, to: &Path) -> String {
    let Ok(mut scenario) = written.parse::<Table>() else {
        return written.to_owned();
    };
    crate::scenario::relocate(&mut scenario, from, to);
    let offer = written.rfind(super::pin::HEADING).map(|start| &written[start..]);
    let is_comment = |offer: &&str| offer.trim().lines().all(|line| line.starts_with('#'));
    text(&scenario) + offer.filter(is_comment).unwrap_or_default()
}

fn entry((key, value): (&String, &Value)) -> String {
    let inline = value.to_string();
    match value {
        Value::Array(items) if inline.len() > WIDEST_LIST => {
            let items: String = items.iter().map(|item| format!("  {item},\n")).collect();
            format!("{} = [\n{items}]\n", spell(key))
        }
        _ => format!("{} = {inline}\n", spell(key)),
    }
}

/// Quoted if it has to be.
fn spell(key: &str) -> String {
    let line = Table::from_iter([(key.to_owned(), Value::Integer(0))]).to_string();
    line.trim_end().trim_end_matches('0').trim_end_matches([' ', '=']).to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_layout_changes_no_value() {
        let written = r#"
            tags = []
            description = "two\nlines '''"
            files = { "a = 0" = "x\r\n", "~/b\n" = { from = "/b", mode = "0600" } }
            fake.m = { kind = "mcp", tools.t.replies = [{ text = "a\n\"b\"" }] }
            step = [{ run = ["one long word after another", "one long word after another", "and then\nyet another long word"] }]"#;
        let scenario: toml::Table = written.parse().unwrap();
        let text = super::text(&scenario);
        assert_eq!(text.parse::<toml::Table>().unwrap(), scenario, "{text}");
        assert_eq!(text.lines().filter(|line| line.starts_with('[')).count(), 3, "{text}");
    }
}
