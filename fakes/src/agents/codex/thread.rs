//! Threads, which outlive the process that started them.

use std::sync::Weak;

use http::StatusCode;
use serde_json::{Value, json};

use super::params::{ApprovalPolicy, OnThread, Sandbox, Settings};
use super::{AppServer, MODEL, VERSION, invalid, read, with_nulls};
use crate::Answer;
use crate::rpc::{Refusal, Request};

pub(super) struct Thread {
    id: String,
    model: String,
    pub(super) cwd: String,
    pub(super) approval_policy: ApprovalPolicy,
    sandbox: Sandbox,
    ephemeral: bool,
    /// The names of the tools that the client runs.
    pub(super) tools: Vec<String>,
    created: i64,
    pub(super) turns: Vec<Value>,
    /// Tokens in and out, over all turns.
    pub(super) usage: (u64, u64),
}

impl Thread {
    pub(super) fn apply(&mut self, settings: Settings) {
        fn set<T>(setting: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *setting = value;
            }
        }
        // A namespace holds its tools in a list of its own.
        let names = |tools: Vec<Value>| {
            let nested = tools.iter().filter_map(|it| it["tools"].as_array());
            let all = tools.iter().chain(nested.flatten());
            all.filter_map(|it| Some(it["name"].as_str()?.into())).collect()
        };
        set(&mut self.model, settings.model);
        set(&mut self.cwd, settings.cwd);
        set(&mut self.approval_policy, settings.approval_policy);
        set(&mut self.sandbox, settings.sandbox);
        set(&mut self.ephemeral, settings.ephemeral);
        set(&mut self.tools, settings.dynamic_tools.map(names));
    }

    /// The real server writes a thread to disk at its first turn.
    fn is_saved(&self) -> bool {
        !self.ephemeral && !self.turns.is_empty()
    }
}

impl AppServer {
    pub(super) fn start_thread(&self, request: &Request) -> Result<Answer, Refusal> {
        let settings = read(request)?;
        self.codex.role.remember(&request.view)?;
        let models = self.codex.role.models_or(MODEL);
        let mut thread = Thread {
            id: self.codex.new_id(),
            model: models.into_iter().next().unwrap_or_default(),
            cwd: self.cwd.clone(),
            approval_policy: ApprovalPolicy::OnRequest,
            sandbox: Sandbox::ReadOnly,
            ephemeral: false,
            tools: Vec::new(),
            created: self.codex.role.now_ms() / 1000,
            turns: Vec::new(),
            usage: (0, 0),
        };
        thread.apply(settings);
        self.loaded.lock().insert(thread.id.clone(), Weak::new());
        let opened = self.opened(&thread, false);
        let started = self.notice("thread/started", json!({ "thread": opened["thread"] }));
        self.codex.threads.lock().insert(thread.id.clone(), thread);
        Ok(Answer::messages(StatusCode::OK, [request.result(opened)].into_iter().chain(started)))
    }

    pub(super) fn resume_thread(&self, params: OnThread) -> Result<Value, Refusal> {
        let id = params.thread_id;
        let mut threads = self.codex.threads.lock();
        let thread = threads.get_mut(&id).filter(|thread| thread.is_saved());
        let missing = || not_found(format!("no rollout found for thread id {id}"));
        let thread = thread.ok_or_else(missing)?;
        thread.apply(params.settings);
        self.loaded.lock().entry(id).or_default();
        let mut resumed = self.opened(thread, params.exclude_turns != Some(true));
        let settings = json!({ "model": thread.model });
        let settings = with_nulls(settings, "reasoning_effort developer_instructions");
        resumed["collaborationMode"] = json!({ "mode": "default", "settings": settings });
        Ok(with_nulls(resumed, "initialTurnsPage"))
    }

    pub(super) fn read_thread(&self, params: OnThread) -> Result<Value, Refusal> {
        let id = params.thread_id;
        let threads = self.codex.threads.lock();
        let thread = threads.get(&id);
        let thread = thread.ok_or_else(|| not_found(format!("thread not loaded: {id}")))?;
        Ok(json!({ "thread": self.describe(thread, params.include_turns == Some(true)) }))
    }

    pub(super) fn list_threads(&self) -> Value {
        let threads = self.codex.threads.lock();
        let saved = threads.values().rev().filter(|thread| thread.is_saved());
        let data: Value = saved.map(|thread| self.describe(thread, false)).collect();
        json!({ "data": data, "nextCursor": null })
    }

    pub(super) fn unsubscribe(&self, params: OnThread) -> Value {
        let is_loaded = self.loaded.lock().contains_key(&params.thread_id);
        json!({ "status": if is_loaded { "unsubscribed" } else { "notLoaded" } })
    }

    /// Works on a thread that this process has started or resumed.
    pub(super) fn with_thread<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Thread) -> T,
    ) -> Result<T, Refusal> {
        let missing = || not_found(format!("thread not found: {id}"));
        if !self.loaded.lock().contains_key(id) {
            return Err(missing().breaks("codex.thread"));
        }
        let mut threads = self.codex.threads.lock();
        threads.get_mut(id).map(work).ok_or_else(missing)
    }

    fn opened(&self, thread: &Thread, with_turns: bool) -> Value {
        let sandbox = match thread.sandbox {
            Sandbox::ReadOnly => json!({ "type": "readOnly", "networkAccess": false }),
            Sandbox::DangerFullAccess => json!({ "type": "dangerFullAccess" }),
            Sandbox::WorkspaceWrite => json!({
                "type": "workspaceWrite", "writableRoots": [], "networkAccess": false,
                "excludeTmpdirEnvVar": false, "excludeSlashTmp": false,
            }),
        };
        let opened = json!({
            "thread": self.describe(thread, with_turns),
            "model": thread.model, "modelProvider": "openai",
            "cwd": thread.cwd, "runtimeWorkspaceRoots": [thread.cwd],
            "approvalPolicy": thread.approval_policy, "approvalsReviewer": "user",
            "sandbox": sandbox, "multiAgentMode": "explicitRequestOnly",
            "disabledPluginIds": [], "instructionSources": [],
        });
        with_nulls(opened, "serviceTier activePermissionProfile reasoningEffort")
    }

    fn describe(&self, thread: &Thread, with_turns: bool) -> Value {
        let Thread { id, cwd, created, .. } = thread;
        let status = match self.loaded.lock().get(id).map(Weak::strong_count) {
            None => json!({ "type": "notLoaded" }),
            Some(0) => json!({ "type": "idle" }),
            Some(_) => json!({ "type": "active", "activeFlags": [] }),
        };
        let first = thread.turns.first();
        let preview = first.and_then(|turn| turn["items"][0]["content"][0]["text"].as_str());
        let described = json!({
            "id": id, "sessionId": id, "status": status,
            "preview": preview.unwrap_or_default(), "ephemeral": thread.ephemeral,
            "model": thread.model, "modelProvider": "openai",
            "createdAt": created, "updatedAt": created, "recencyAt": created,
            "cwd": cwd, "path": format!("{}/sessions/rollout-{id}.jsonl", self.home),
            "environments": [{ "environmentId": "local", "cwd": cwd, "runtimeWorkspaceRoots": [cwd] }],
            "cliVersion": self.codex.role.version_or(VERSION),
            "originator": self.client.get(), "source": "vscode", "historyMode": "paginated",
            "canAcceptDirectInput": true, "daybreakProgramPropagationEnrolled": false,
            "turns": if with_turns { &thread.turns[..] } else { &[] },
        });
        with_nulls(
            described,
            "extra forkedFromId attachedToThreadId parentThreadId section sectionEnteredAt \
             projectId reasoningEffort threadSource agentNickname agentRole gitInfo name \
             daybreakEnabled",
        )
    }
}

fn not_found(message: String) -> Refusal {
    invalid(message).with_status(StatusCode::NOT_FOUND)
}
