//! Keeps what the vendors answered, and writes it as a scenario that replays it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use backlot_fakes::live::Answered;
use backlot_fakes::{Kind, ReplyId, ReplyList};
use futures_util::StreamExt;
use http::Response;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::Value;
use toml::Table;

use crate::scan::Masker;
use crate::scenario::{Scenario, literal};
use crate::world::forward::upstream::Body;

/// The most that is kept of one vendor's answers.
const CAPACITY: usize = 256 << 20;
const HEADER: &str = "# Recorded by `backlot run --live --record`, which overwrites this file.\n";

/// The answers to one fake's model calls, in the order of the calls.
pub(super) struct Tape {
    takes: Arc<Mutex<Takes>>,
    kind: Kind,
}

#[derive(Default)]
struct Takes {
    /// `None` for an answer that did not arrive whole. Its retry has a take of its own.
    answers: Vec<Option<Answered>>,
    length: usize,
}

/// The place of one call on a tape.
pub(super) struct Take {
    tape: Arc<Mutex<Takes>>,
    index: usize,
}

impl Tape {
    pub(super) fn new(kind: Kind) -> Self {
        Self { takes: Arc::default(), kind }
    }

    pub(super) fn start(&self) -> Take {
        let mut takes = self.takes.lock();
        takes.answers.push(None);
        Take { tape: Arc::clone(&self.takes), index: takes.answers.len() - 1 }
    }

    pub(super) fn discard(&self, reply: &ReplyId) {
        if let Some(answer) = self.takes.lock().answers.get_mut(reply.index) {
            *answer = None;
        }
    }

    fn replies(&self) -> Result<Vec<Value>, String> {
        let takes = self.takes.lock();
        if takes.length > CAPACITY {
            return Err(format!("its answers are larger than {} MiB", CAPACITY >> 20));
        }
        takes.answers.iter().flatten().map(self.kind.descriptor().relaying.transcribe).collect()
    }
}

impl Take {
    pub(super) fn id(&self) -> ReplyId {
        let (list, index) = (ReplyList::Replies, self.index);
        ReplyId { list, index }
    }

    /// Copies the response as it is read.
    pub(super) fn copy(self, response: Response<Body>) -> Response<Body> {
        let content_type = response.headers().get(CONTENT_TYPE).map(|it| it.to_str());
        self.tape.lock().answers[self.index] = Some(Answered {
            status: response.status(),
            content_type: content_type.and_then(Result::ok).unwrap_or_default().into(),
            body: Vec::new(),
        });
        let keep = move |chunk: &Result<bytes::Bytes, _>| {
            let Takes { answers, length } = &mut *self.tape.lock();
            *length += chunk.as_ref().map_or(0, |chunk| chunk.len());
            match (chunk, &mut answers[self.index]) {
                (Ok(chunk), Some(answer)) if *length <= CAPACITY => answer.body.extend(chunk),
                (_, answer) => *answer = None,
            }
        };
        response.map(|body| body.inspect(keep).boxed())
    }
}

pub(super) fn save(
    scenario: &Scenario,
    tapes: &[(&str, &Tape)],
    masker: &Masker,
) -> Result<(), String> {
    if tapes.iter().all(|(_, tape)| tape.takes.lock().length == 0) {
        return Ok(());
    }
    let mut fakes = Table::new();
    for (name, tape) in tapes {
        let replies = tape.replies().map_err(|why| format!("cannot record `{name}`: {why}"))?;
        let replies: Vec<_> = replies.iter().filter_map(|it| to_toml(it, masker)).collect();
        let table = [("live", false.into()), ("replies", toml::Value::from(replies))];
        fakes.insert((*name).into(), Table::from_iter(table.map(|(k, v)| (k.into(), v))).into());
    }

    let source = scenario.path();
    let matrix = scenario.to_toml().map_err(|it| it.to_string())?.remove("matrix");
    let file_name = source.file_name().unwrap_or_default().to_string_lossy();
    let mut document = Table::from_iter([("use".into(), vec![literal(&file_name)].into())]);
    let path = recording_path(source, matrix.as_ref());
    document.extend(matrix.map(|matrix| ("matrix".to_owned(), matrix)));
    document.insert("fake".into(), fakes.into());
    fs::write(&path, format!("{HEADER}{document}"))
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    // The file is there, whether or not anyone is listening.
    let _ = writeln!(anstream::stderr(), "Recorded {}", path.display());
    Ok(())
}

/// `turn.scenario.toml` gives `turn.recorded.scenario.toml`, with its matrix values in the middle.
fn recording_path(source: &Path, matrix: Option<&toml::Value>) -> PathBuf {
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_end_matches(".toml").trim_end_matches(".scenario");
    let values = matrix.and_then(toml::Value::as_table).into_iter().flat_map(Table::values);
    let word = |value: &toml::Value| {
        let text = value.to_string();
        let words = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        format!(".{}", words.collect::<Vec<_>>().join("-"))
    };
    let values: String = values.map(word).collect();
    source.with_file_name(format!("{stem}{values}.recorded.scenario.toml"))
}

/// TOML has no null, so those are left out. A vendor's text stays text.
fn to_toml(value: &Value, masker: &Masker) -> Option<toml::Value> {
    Some(match value {
        Value::String(text) => literal(&masker.text(text)).into(),
        Value::Array(items) => {
            toml::Value::Array(items.iter().filter_map(|it| to_toml(it, masker)).collect())
        }
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| {
                Some((masker.text(key).into_owned(), to_toml(value, masker)?))
            };
            toml::Value::Table(members.iter().filter_map(member).collect())
        }
        Value::Number(number) => {
            number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?
        }
        Value::Bool(flag) => (*flag).into(),
        Value::Null => return None,
    })
}
