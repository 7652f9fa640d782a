//! One scenario's files, split into `evidence/`, which is fit to share, and `private/`.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use super::error::{Error, Result};
use super::folder::{EVIDENCE, PRIVATE, RunFolder, slug};
use super::summary::LeftOut;
use super::{har, text};
use crate::audit::StepResult;
use crate::engine::KeptFile;
use crate::journal::run::Stream;
use crate::journal::{Entry, Event, RunEvent};
use crate::run::Record;

pub(super) const JOURNAL: &str = "evidence/journal.jsonl";
pub(super) const HAR: &str = "private/traffic.har";
const BODIES: &str = "private/bodies.jsonl";
const MOST_LEFT_OUT_LISTED: usize = 100;

/// What a step printed on one stream.
pub(super) struct Printed {
    pub step: usize,
    pub stream: Stream,
    pub text: String,
}

/// Takes the steps' output out of the journal.
pub(super) fn take_output(journal: &mut [Entry]) -> Vec<Printed> {
    let take = |entry: &mut Entry| match &mut entry.event {
        Event::Run(RunEvent::Output { step, stream, text, omitted_bytes }) if !text.is_empty() => {
            *omitted_bytes += text.len();
            Some(Printed { step: *step, stream: *stream, text: std::mem::take(text) })
        }
        _ => None,
    };
    journal.iter_mut().filter_map(take).collect()
}

/// Takes the recording of each terminal out of the journal, with the index of its step.
pub(super) fn take_casts(journal: &mut [Entry]) -> Vec<(usize, String)> {
    let take = |entry: &mut Entry| match &mut entry.event {
        Event::Run(RunEvent::Recorded { step, asciicast }) => {
            Some((*step, std::mem::take(asciicast)))
        }
        _ => None,
    };
    journal.iter_mut().filter_map(take).collect()
}

pub(super) fn cast_path(steps: &[StepResult], step: usize) -> PathBuf {
    output_path(steps, step, Stream::Stdout).with_extension("cast")
}

/// From the scenario's folder, such as `private/2-resume.stdout`.
pub(super) fn output_path(steps: &[StepResult], step: usize, stream: Stream) -> PathBuf {
    let number = step + 1;
    // Services come first, so an unnamed step may have a lower number than its position.
    let is_number = |name: &str| {
        name.strip_prefix('#').and_then(|it| it.parse().ok()).is_some_and(|it: usize| it <= number)
    };
    let name = steps.get(step).map(|step| &step.name).filter(|name| !is_number(name));
    let name = name.map_or_else(|| "step".into(), |name| slug(name));
    Path::new(PRIVATE).join(format!("{number}-{name}.{}", text::word(stream)))
}

/// Writes the scenario's files into `folder`, and returns those that it could not.
pub(super) fn write(
    run: &mut RunFolder,
    folder: &Path,
    record: &Record,
    output: &[Printed],
    casts: &[(usize, String)],
) -> Result<Vec<LeftOut>> {
    let is_private =
        |entry: &&Entry| matches!(&entry.event, Event::Network(event) if event.is_private());
    let (bodies, shared): (Vec<_>, Vec<_>) = record.journal.iter().partition(is_private);
    for (name, entries) in [(JOURNAL, shared), (BODIES, bodies)] {
        if !entries.is_empty() {
            run.write_with(&folder.join(name), |out| write_lines(&entries, out))?;
        }
    }
    if har::has_traffic(&record.journal) {
        run.write_with(&folder.join(HAR), |out| har::write(&record.journal, out))?;
    }
    for printed in output {
        let path = output_path(&record.verdict.steps, printed.step, printed.stream);
        run.write(&folder.join(path), printed.text.as_bytes())?;
    }
    for (step, cast) in casts {
        run.write(&folder.join(cast_path(&record.verdict.steps, *step)), cast.as_bytes())?;
    }
    let mut left_out = Vec::new();
    for file in &record.files {
        if let Some(reason) = keep(run, folder, file)? {
            left_out.push(LeftOut { path: file.path.clone(), reason });
        }
    }
    if left_out.len() > MOST_LEFT_OUT_LISTED {
        let more = left_out.drain(MOST_LEFT_OUT_LISTED..).count();
        left_out.push(LeftOut { path: "…".into(), reason: format!("and {more} more") });
    }
    Ok(left_out)
}

fn write_lines(journal: &[&Entry], out: &mut impl Write) -> io::Result<()> {
    for entry in journal {
        serde_json::to_writer(&mut *out, entry)?;
        writeln!(out)?;
    }
    Ok(())
}

/// Returns why the file was left out. The sandbox chose its name, so a bad one must not end the run.
fn keep(run: &mut RunFolder, folder: &Path, file: &KeptFile) -> Result<Option<String>> {
    let Some(content) = &file.content else {
        return Ok(Some(format!("its {} bytes are over the limit", file.size)));
    };
    let inside: PathBuf = Path::new(&file.path)
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    let path =
        folder.join(if file.evidence { EVIDENCE } else { PRIVATE }).join("files").join(inside);
    match run.write(&path, content) {
        Ok(()) => Ok(None),
        Err(Error::InTheWay(_)) => Ok(Some("another file has the same name once masked".into())),
        Err(Error::Io { source, .. }) if is_about_the_name(&source) => Ok(Some(source.to_string())),
        Err(error) => Err(error),
    }
}

fn is_about_the_name(error: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, NotADirectory};
    matches!(error.kind(), AlreadyExists | InvalidFilename | InvalidInput | NotADirectory)
}
