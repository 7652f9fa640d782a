//! Lowers steps, and the groups of keys that their verbs are made of.

use std::collections::HashSet;
use std::time::Duration;

use backlot_matchers::Matcher;
use serde::Deserialize;

use super::{
    COMMON, Command, CountKeys, ReadyKeys, StepKeys, VERBS, capture, file, mark_new_output,
};
use crate::model::{
    Check, CommandGlob, Count, Ending, Expect, ExpectedExit, FileCheck, Glob, Launch,
    ProcessesCheck, Ready, ReadyWhen, RequestsCheck, SqlCheck, Step, WORKSPACE,
};
use crate::scenario::problem::Flaw;
use crate::scenario::syntax::values::{Either, Word, signal};
use crate::scenario::syntax::{Environment, environment, timeout};
use crate::scenario::tree::{Node, Origin};

/// The first `services` of them have names, and do not count in the numbers of the others.
pub fn lower_all(steps: Vec<StepKeys>, written: &Node, services: usize) -> Result<Vec<Step>, Flaw> {
    let name_of = |index: usize, keys: &StepKeys| {
        keys.name.clone().unwrap_or_else(|| format!("#{}", index + 1 - services))
    };
    let typed_to = |(index, keys): (usize, &StepKeys)| {
        keys.send.clone().or_else(|| keys.drives(&name_of(index, keys)))
    };
    let sent_to: HashSet<_> = steps.iter().enumerate().filter_map(typed_to).collect();
    let mut lowered = Vec::new();
    for (index, (keys, written)) in steps.into_iter().zip(written.items()).enumerate() {
        let name = name_of(index, &keys);
        let is_odd = name.trim().is_empty() || name.contains(char::is_control);
        written.refuse("name", is_odd, "a step's name is one line of text")?;
        check_keys(written)?;
        keys.refuse_idle_matchers(written)?;
        let always = keys.always.unwrap_or_default();
        let elapsed = keys.elapsed.map(|keys| keys.lower("elapsed", written)).transpose()?;
        let mut verb = keys.verb(written, sent_to.contains(&name))?;
        mark_new_output(&mut verb, &lowered);
        lowered.push(Step { index, name, always, elapsed, verb });
    }
    Ok(lowered)
}

fn check_keys(written: &Node) -> Result<(), Flaw> {
    let verb = written.only_one_of(&VERBS.map(|(verb, _)| verb), "a step");
    let verb =
        verb.map_err(|flaw| flaw.help("each step has its own `[[step]]` line, and one verb"))?;
    let own = VERBS.iter().find(|(known, _)| *known == verb);
    written.only_keys(verb, &[COMMON, &[verb]].concat(), own.map_or(&[], |(_, keys)| keys))
}

impl StepKeys {
    fn refuse_idle_matchers(&self, written: &Node) -> Result<(), Flaw> {
        let matchers = [
            ("stdout", &self.stdout),
            ("stderr", &self.stderr),
            ("output", &self.output),
            ("screen", &self.screen),
            ("content", &self.content),
            ("path", &self.path),
            ("headers", &self.headers),
            ("body", &self.body),
        ];
        let message = "this regex matches every text; to expect some text, write '.+'";
        matchers.into_iter().try_for_each(|(key, matcher)| {
            written.refuse(key, matcher.as_ref().is_some_and(Matcher::cannot_fail), message)
        })
    }

    pub(super) fn launch(
        self,
        command: Command,
        verb: &str,
        written: &Node,
    ) -> Result<Launch, Flaw> {
        let (is_empty, argv) = match command {
            Either::Scalar(script) => {
                (script.0.trim().is_empty(), vec!["sh".into(), "-c".into(), script.0])
            }
            Either::Compound(words) => {
                let argv: Vec<_> = words.into_iter().map(|word| word.0).collect();
                (argv.first().is_none_or(String::is_empty), argv)
            }
        };
        written.refuse(verb, is_empty, "the command is empty")?;
        let env = written.get("env").map(Environment::deserialize).transpose()?;
        let tty = self.terminal(written)?;
        Ok(Launch {
            argv,
            stdin: self.stdin.unwrap_or_default(),
            env: environment(env.unwrap_or_default()),
            cwd: self.cwd.map_or_else(|| WORKSPACE.into(), |path| path.0),
            tty,
            timeout: timeout(self.timeout, written)?,
        })
    }

    pub(super) fn expect(&mut self, written: &Node) -> Result<Expect, Flaw> {
        let exit = self.exit.take().map(|words| expected_exit(&words.into_vec()));
        let exit = exit.transpose().map_err(|flaw| flaw.at(written.nearest(&["exit"]).span))?;
        let is_merged = self.terminal(written)?.is_some() && self.stderr.is_some();
        let message = "a terminal has one stream, so `stderr` would be empty; use `output`";
        written.refuse("stderr", is_merged, message)?;
        Ok(Expect {
            exit,
            stdout: self.stdout.take(),
            stderr: self.stderr.take(),
            output: self.output.take(),
            screen: self.screen.take(),
            capture: capture::captures(self.capture.take(), written)?,
            facts: capture::facts(self.facts.take(), written)?,
        })
    }

    pub(super) fn check(mut self, written: &Node, captures: bool) -> Result<Check, Flaw> {
        let count = self.count.take().map(|count| lower_count(count, written)).transpose()?;
        if let Some(fake) = self.requests.take() {
            self.requests(fake, count, written)
        } else if let Some(command) = self.processes.take() {
            self.processes(command, count, written)
        } else if self.file.is_some() {
            let (path, glob) = file::name_or_glob(written.nearest(&["file"]))?;
            let exists = self.exists.unwrap_or(true);
            let asks_more = self.mode.is_some()
                || self.created_mode.is_some()
                || self.content.is_some()
                || self.valid.is_some();
            let message = "a file that does not exist has no mode or content to check";
            written.refuse("exists", !exists && (asks_more || captures), message)?;
            let optional = self.optional.unwrap_or_default();
            let message = "this always holds; add `content`, `valid` or `mode`";
            written.refuse("optional", optional && !asks_more, message)?;
            let message = "a file that may be missing has nothing to capture";
            written.refuse("optional", optional && captures, message)?;
            Ok(Check::File(FileCheck {
                path,
                glob,
                exists,
                mode: self.mode.map(|mode| mode.0),
                created_mode: self.created_mode.map(|mode| mode.0),
                content: self.content,
                valid: self.valid,
                optional,
            }))
        } else {
            let rows =
                if captures { self.rows } else { Some(written.needed(self.rows, "rows", "sql")?) };
            let is_nested =
                rows.iter().flatten().flatten().any(|cell| cell.is_array() || cell.is_object());
            written.refuse("rows", is_nested, "a cell is a string, a number or a boolean")?;
            Ok(Check::Sql(SqlCheck {
                query: self.sql.unwrap_or_default(),
                db: written.needed(self.db, "db", "sql")?.0,
                rows,
            }))
        }
    }

    fn requests(self, fake: String, count: Option<Count>, written: &Node) -> Result<Check, Flaw> {
        for (key, position) in [("nth", self.nth), ("same_body_as", self.same_body_as)] {
            written.refuse(
                key,
                position == Some(0),
                "requests count from 1, or from -1 at the end",
            )?;
        }
        let is_itself = self.nth.is_some() && self.nth == self.same_body_as;
        written.refuse("same_body_as", is_itself, "this compares a request with itself")?;
        if count.is_some_and(|count| count.max == Some(0)) {
            for key in ["path", "headers", "body", "same_body_as", "gaps", "capture"] {
                let message = format!(
                    "with a `count` of 0 there is no request for `{key}` to look at; \
                     to say which requests must not be there, use `when`"
                );
                written.refuse(key, written.get(key).is_some(), &message)?;
            }
        }
        let is_alone = self.nth.is_some() && self.gaps.is_some();
        written.refuse("gaps", is_alone, "`nth` selects one request, and a gap needs two")?;
        let fits_any = self.nth.is_some() && count.is_some_and(|it| it.accepts(0) && it.accepts(1));
        let asks_more =
            ["statuses", "methods", "same_body_as", "path", "headers", "body", "capture"]
                .iter()
                .any(|key| written.get(key).is_some());
        let message = "`nth` selects one request at most, so this always holds; leave `nth` out";
        written.refuse("count", fits_any && !asks_more, message)?;
        Ok(Check::Requests(Box::new(RequestsCheck {
            fake,
            when: self.when,
            during: self.during,
            nth: self.nth,
            count,
            statuses: self.statuses,
            methods: self.methods,
            same_body_as: self.same_body_as,
            gaps: self.gaps.map(|keys| keys.lower("gaps", written)).transpose()?,
            path: self.path,
            headers: self.headers,
            body: self.body,
        })))
    }

    fn processes(self, command: Glob, count: Option<Count>, written: &Node) -> Result<Check, Flaw> {
        Ok(Check::Processes(ProcessesCheck {
            command: CommandGlob::new(command),
            count,
            state: self.state,
            env: written.get("env").map(Matcher::deserialize).transpose()?,
        }))
    }
}

fn expected_exit(words: &[Word]) -> Result<ExpectedExit, Flaw> {
    let wrong = |what: &str| {
        Flaw::new(format!("{what} is not a way to exit")).help(
            "write a code from 0 to 255, a signal such as \"KILL\", a list of those, \"nonzero\" or \"any\"",
        )
    };
    let ending = |Word(word): &Word| match word.parse::<i64>() {
        Ok(code) => u8::try_from(code).ok().map(|code| Ending::Code(code.into())),
        Err(_) => signal(word).ok().map(|signal| Ending::Signal(signal as i32)),
    };
    match words {
        [] => Err(wrong("an empty list")),
        [Word(word)] if word == "any" => Ok(ExpectedExit::Any),
        [Word(word)] if word == "nonzero" => Ok(ExpectedExit::Nonzero),
        _ => {
            let endings = words
                .iter()
                .map(|word| ending(word).ok_or_else(|| wrong(&format!("`{}`", word.0))));
            endings.collect::<Result<_, _>>().map(ExpectedExit::OneOf)
        }
    }
}

fn lower_count(count: Either<usize, CountKeys>, step: &Node) -> Result<Count, Flaw> {
    let (min, max) = match count {
        Either::Scalar(exactly) => (exactly, Some(exactly)),
        Either::Compound(range) => (range.min.unwrap_or(0), range.max),
    };
    step.refuse("count", min == 0 && max.is_none(), "every count fits this; give `min` or `max`")?;
    step.refuse("count", max.is_some_and(|max| max < min), "`max` is below `min`")?;
    Ok(Count { min, max })
}

impl ReadyKeys {
    pub(super) fn lower(self, written: &Node) -> Result<Ready, Flaw> {
        let port_key = if self.http.is_some() { "http" } else { "port" };
        let keys = [port_key, "http", "output", "screen", "file"];
        written.only_one_of(&keys, "`ready`")?;
        written.refuse("port", self.port == Some(0), "a port is from 1 to 65535")?;
        let printed = self.output.map(ReadyWhen::Output).or(self.screen.map(ReadyWhen::Screen));
        let when = match (self.http, self.port, printed, self.file) {
            (Some(url), port, ..) => http_probe(&url, port, written.nearest(&["http"]))?,
            (_, _, Some(printed), _) => printed,
            (.., Some(path)) => ReadyWhen::File(path.0),
            (_, port, ..) => ReadyWhen::Port(written.needed(port, "port", "ready")?),
        };
        let within: Option<Duration> = self.within.map(|time| time.0);
        Ok(Ready { when, within })
    }
}

fn http_probe(url: &str, port: Option<u16>, written: &Node) -> Result<ReadyWhen, Flaw> {
    let uri = url.parse::<http::Uri>().ok();
    let probe = uri.and_then(|uri| {
        let port = match (uri.scheme_str(), uri.host(), port) {
            (Some("http"), Some("localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]"), None) => {
                uri.port_u16().unwrap_or(80)
            }
            (None, None, Some(port)) => port,
            _ => return None,
        };
        let path = uri.path_and_query().map_or("/", |path| path.as_str()).to_owned();
        Some(ReadyWhen::Http { port, path })
    });
    match probe {
        Some(probe) => Ok(probe),
        // It is read again, with the captured value, before the step runs.
        None if written.origin == Origin::Pending => Ok(ReadyWhen::Port(1)),
        None => Err(written
            .flaw(format!("`{url}` is not something that `ready` can ask for"))
            .help("write \"http://localhost:8000/health\", or `port = 8000, http = \"/health\"`")),
    }
}
