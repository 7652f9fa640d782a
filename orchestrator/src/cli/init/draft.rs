//! The scenarios that `init` writes: one to explore with, and one to keep.

use std::path::Path;

use backlot_fakes::Kind;
use indexmap::{IndexMap, IndexSet};
use toml::{Value, toml};

use super::Args;
use super::seen::Seen;
use crate::audit::Finding;
use crate::model::{FindingKind, Glob};
use crate::scenario::{PRESETS, literal};

pub const REPLY: &str = "Hello from backlot.";

/// What becomes of a vendor that the command never called.
#[derive(Clone, Copy, PartialEq)]
pub enum Idle {
    Dropped,
    Kept,
}

pub struct Draft<'a> {
    args: &'a Args,
    /// The one for the command's program, if there is one.
    preset: Option<&'static str>,
}

impl<'a> Draft<'a> {
    pub fn new(args: &'a Args) -> Self {
        let program = args.command.first().and_then(|program| Path::new(program).file_name());
        let preset =
            PRESETS.iter().map(|(name, _)| *name).find(|name| program == Some(name.as_ref()));
        Self { args, preset }
    }

    pub fn exploring(&self) -> String {
        let mut text = self.head(self.args.timeout.as_secs().max(1));
        for vendor in vendors() {
            text += &format!(
                "\n[fake.{vendor}]\nreplies = [{{ text = \"{REPLY}\", times = \"any\" }}]\n"
            );
        }
        text + &self.run_step() + "exit = \"any\"\n"
    }

    pub fn written(&self, seen: &Seen, idle: Idle) -> String {
        // Room for a busy machine.
        let mut text = self.head((seen.seconds * 5).max(60));
        let (kept, dropped): (Vec<_>, Vec<_>) =
            vendors().partition(|vendor| idle == Idle::Kept || seen.calls.contains_key(*vendor));
        text.extend(
            kept.iter().map(|vendor| vendor_table(vendor, seen.calls.get(*vendor).copied())),
        );
        text.extend(seen.hosts.iter().map(|(host, routes)| host_table(host, routes)));

        text += &self.run_step();
        if let Some(exit) = &seen.exit {
            text += &format!("exit = {exit}  # It failed. Mend that, then remove this line.\n");
        }
        if seen.printed_reply {
            text += &format!("stdout = \"{REPLY}\"\n");
        }
        for (fake, count) in seen.calls.iter().filter(|(_, count)| **count > 0) {
            text += &format!("\n[[step]]\nrequests = \"{fake}\"\ncount = {count}\n");
        }

        let is_moot = |finding: &Finding| {
            finding.kind == FindingKind::CredentialLeak
                && dropped.iter().any(|name| finding.actual.as_deref() == Some(*name))
        };
        let rules = seen.findings.iter().filter(|finding| !is_moot(finding)).map(rule);
        let rules: IndexMap<_, _> = rules.collect();
        text.extend(rules.iter().map(|(rule, comment)| format!("\n# {comment}\n{rule}")));
        if let Some(fake) = seen.calls.keys().next() {
            text += &format!(
                "\n# Next, break something. Or let `backlot sweep` try every fault.\n\
                 # [fault.limited]\n# fake = \"{fake}\"\n# action = \"error\"\n# error = \"rate_limit\"\n# nth = 1\n"
            );
        }
        text
    }

    /// All that comes before the fakes.
    fn head(&self, timeout_seconds: u64) -> String {
        let Args { command, program, env, .. } = self.args;
        let words = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
        let mut text = format!("description = {}\n", string(&format!("Runs {words:.100}")));
        if timeout_seconds != 60 {
            text += &format!("timeout = \"{timeout_seconds}s\"\n");
        }
        if let Some(preset) = self.preset {
            text += &format!("use = [\"preset:{preset}\"]\n");
        }
        text += &format!(
            "\n[sandbox]\nprograms = {}\nmounts = [{{ from = \".\" }}]  # Writes to it stay in the sandbox.\n",
            list(command.iter().take(1).chain(program))
        );
        let (set, forwarded): (Vec<_>, Vec<_>) =
            env.iter().partition(|setting| setting.contains('='));
        if !forwarded.is_empty() {
            text += &format!("forward_env = {}\n", list(forwarded));
        }
        let set = set.iter().filter_map(|setting| setting.split_once('='));
        let set: toml::Table = set.map(|(name, value)| (name.to_owned(), string(value))).collect();
        if !set.is_empty() {
            text += &format!("\n[env]\n{set}");
        }
        text
    }

    fn run_step(&self) -> String {
        format!("\n[[step]]\nrun = {}\n", list(&self.args.command))
    }
}

/// Azure is left out: a program that finds its variables would go there instead of to OpenAI.
fn vendors() -> impl Iterator<Item = &'static str> {
    Kind::ALL
        .into_iter()
        .filter(|kind| kind.is_vendor() && *kind != Kind::AzureOpenai)
        .map(Kind::name)
}

fn vendor_table(vendor: &str, calls: Option<usize>) -> String {
    let body = match calls {
        None => "# It was never called; this only mints its key.".to_owned(),
        Some(0) => "# It was asked for no model call.".to_owned(),
        Some(1) => format!("replies = [\"{REPLY}\"]"),
        Some(times) => format!("replies = [{{ text = \"{REPLY}\", times = {times} }}]"),
    };
    format!("\n[fake.{vendor}]\n{body}\n")
}

fn host_table(host: &str, routes: &IndexSet<(String, String)>) -> String {
    let name = host.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let routes = routes.iter().map(|(method, path)| {
        let (method, path) = (string(method), string(&Glob::escape(path)));
        format!("  {{ method = {method}, path = {path}, status = 404, times = \"any\" }},\n")
    });
    format!(
        "\n# Give each route the `status`, and the `json` or `body`, that the real service would.\n\
         [fake.{name}]\nkind = \"http\"\nhosts = [{}]\nroutes = [\n{}]\n",
        string(&Glob::escape(host)),
        routes.collect::<String>()
    )
}

/// The entry that covers a finding, and a comment for it.
fn rule(finding: &Finding) -> (String, String) {
    let kind = finding.kind.as_str();
    let matches = literal(&format!("^{}$", regex::escape(&finding.subject)));
    let mut keys = toml! { kind = kind };
    keys.extend(finding.check.clone().map(|check| ("check".to_owned(), check.into())));
    let (list, advice, matches) = match finding.kind {
        FindingKind::Egress => ("allow", "Nothing answers there.", matches),
        _ => ("known", "Remove this once that is mended.", any_numbers(&matches)),
    };
    keys.insert("matches".to_owned(), matches.into());
    if let Some(actual) = &finding.actual {
        let matches = literal(&format!("^{}$", any_ids(actual)));
        keys.insert("actual".to_owned(), toml! { matches = matches }.into());
    }
    let message = finding.message.lines().next().unwrap_or_default();
    let comment = format!("Seen: {:.200}. {advice}", message.replace(char::is_control, " "));
    // A table would print `actual` under a heading of its own.
    let lines: String = keys.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    (format!("[[{list}]]\n{lines}"), comment)
}

/// Process ids and ports differ from run to run.
fn any_numbers(pattern: &str) -> String {
    let mut loose = String::new();
    for c in pattern.chars() {
        match c.is_ascii_digit() {
            true if loose.ends_with(r"\d+") => {}
            true => loose.push_str(r"\d+"),
            false => loose.push(c),
        }
    }
    loose
}

/// A regex for the text, in which any word may stand for a long one with a digit or capital
/// inside, since such ids differ from run to run.
fn any_ids(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let loosen = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        let is_random = |c: char| c.is_ascii_digit() || c.is_ascii_uppercase();
        match word.len() >= 20 && word.chars().skip(1).any(is_random) {
            true => format!(r"\w+{}", regex::escape(&piece[word.len()..])),
            false => regex::escape(piece),
        }
    };
    text.split_inclusive(|c| !is_in_word(c)).map(loosen).collect()
}

fn string(text: &str) -> Value {
    literal(text).into()
}

fn list<'t>(texts: impl IntoIterator<Item = &'t String>) -> Value {
    Value::Array(texts.into_iter().map(|text| string(text)).collect())
}
