//! Carries out a client's steps, and answers its questions about processes, requests and files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use backlot_fakes::{Kind, RequestView};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Error;
use super::messages::{
    self, AskRequests, FileText, Query, ReadFile, ReadProcess, Request, Requests, Rows, Search,
    Searched, StepResult, Table,
};
use super::session::{Place, Scope, Session};
use super::tables::no_such_fake;
use crate::model::sandbox_path;

/// In a file, the scenario's `timeout` bounds a wait. A client's sandbox usually has none.
const DEFAULT_WITHIN: &str = "60s";

impl Session {
    pub async fn step(&self, params: messages::Step) -> Result<StepResult, Error> {
        let scope = self.own_scope(params.scope)?;
        let mut began = scope.step_began.lock().await;
        if scope.closing.is_cancelled() {
            return Err(Error::no_such_scope(params.scope));
        }
        let steps = json!([with_defaults(params.step)]);
        let addition = self.addition(Table::from_iter([("step".to_owned(), steps)]))?;
        let (around, bindings) = self.surroundings(&scope);
        let step = addition.step(around, &bindings)?;

        let journalled = scope.engine.journal().read(<[_]>::len);
        *began = Some(Instant::now());
        let applying = scope.engine.try_step(step.clone());
        let outcome = scope.closing.run_until_cancelled(applying).await;
        let outcome = outcome.ok_or_else(|| Error::refused("the scope was closed in mid-step"))?;
        *began = None;
        let captured = outcome?.captured;

        let process = step.verb.target().unwrap_or(&step.name);
        let result = StepResult {
            name: step.name.clone(),
            captured: captured.iter().cloned().collect(),
            findings: scope.engine.failed_checks_since(journalled)?,
            ..describe_process(&scope, process).await.unwrap_or_default()
        };
        let mut tables = scope.tables.lock();
        tables.vars.extend(captured);
        tables.steps.push(step);
        Ok(result)
    }

    /// For a client inside, relative paths start where it was started, and not at the workspace.
    fn in_client_folder(&self, path: &str) -> String {
        match &self.sandbox.place {
            Place::Inside { folder } if !path.is_empty() && !Path::new(path).starts_with("~") => {
                folder.join(path).to_string_lossy().into_owned()
            }
            _ => path.to_owned(),
        }
    }

    fn path(&self, key: &str, path: &str) -> Result<PathBuf, Error> {
        let path = sandbox_path(&self.in_client_folder(path));
        path.map_err(|message| Error::bad_parameter(vec![key.to_owned()], message))
    }

    pub async fn read_process(&self, params: ReadProcess) -> Result<StepResult, Error> {
        let ReadProcess { scope, name } = params;
        let described = describe_process(&*self.own_scope(scope)?, &name).await;
        let unknown = format!("no step called `{name}` has started a process");
        described.ok_or_else(|| Error::bad_parameter(vec!["name".into()], unknown))
    }

    pub fn requests(&self, params: AskRequests) -> Result<Requests, Error> {
        let AskRequests { scope, fake, all } = params;
        let scope = self.scope(scope)?;
        if scope.fake(&fake).is_none() && !Kind::named(&fake).is_some_and(Kind::is_vendor) {
            return Err(no_such_fake(&fake));
        }
        let requests = scope.engine.requests(&fake, all).ok_or_else(|| {
            Error::refused(format!(
                "the requests to `{fake}` are more than a scope keeps; use a `requests` step"
            ))
        })?;
        let requests = requests.iter().map(|(view, status)| describe_request(view, *status));
        Ok(Requests { requests: requests.collect() })
    }

    pub async fn read_file(&self, ReadFile { scope, path }: ReadFile) -> Result<FileText, Error> {
        let path = self.path("path", &path)?;
        let text = self.scope(scope)?.engine.read_file(&path).await?;
        let unreadable = |problem| Error::refused(format!("{}: {problem}", path.display()));
        Ok(FileText { text: text.map_err(unreadable)? })
    }

    pub fn search_output(&self, Search { scope, name, text }: Search) -> Result<Searched, Error> {
        let scope = self.own_scope(scope)?;
        scope.engine.see_output(&format!("captured {name}"), &text);
        let masked = scope.engine.journal().masker().text(&text);
        Ok(Searched { masked: (masked != text).then(|| masked.into_owned()) })
    }

    pub async fn query(&self, Query { scope, db, query }: Query) -> Result<Rows, Error> {
        let db = self.path("db", &db)?;
        let rows = self.scope(scope)?.engine.query(&db, query).await?;
        let failed = |problem| Error::refused(format!("{}: {problem}", db.display()));
        Ok(Rows { rows: rows.map_err(failed)? })
    }
}

fn with_defaults(mut step: Table) -> Table {
    step.retain(|_, value| !value.is_null());
    if step.contains_key("until") {
        step.entry("within").or_insert(DEFAULT_WITHIN.into());
    }
    if let Some(ready) = step.get_mut("ready").and_then(|ready| ready.as_object_mut()) {
        ready.entry("within").or_insert(DEFAULT_WITHIN.into());
    }
    step
}

async fn describe_process(scope: &Scope, name: &str) -> Option<StepResult> {
    let process = scope.engine.process(name).await?;
    Some(StepResult {
        name: name.to_owned(),
        exit: process.ending.map(Into::into).unwrap_or_default(),
        stdout: process.stdout,
        stderr: process.stderr,
        screen: process.screen,
        ..StepResult::default()
    })
}

pub(super) fn describe_request(view: &RequestView, status: Option<u16>) -> Request {
    let values = |name| {
        let values = view.headers.get_all(name).iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(", ")
    };
    let headers: BTreeMap<_, _> =
        view.headers.keys().map(|name| (name.to_string(), values(name))).collect();
    let body = std::str::from_utf8(view.body()).ok().map(str::to_owned);
    Request {
        method: view.method.clone(),
        host: view.host.clone(),
        path: view.target(),
        headers,
        body_base64: body.is_none().then(|| BASE64_STANDARD.encode(view.body())),
        body,
        status,
    }
}
