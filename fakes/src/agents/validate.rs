//! Keys that a stand-in's protocol has no way to honour.

use super::mcp::REVISIONS;
use crate::{Event, FakeSpec, Finish, Key, Kind, Problem, Reply};

/// The mistakes in the table of the fake called `name` that are particular to stand-ins.
pub fn validate(name: &str, spec: &FakeSpec) -> Vec<Problem> {
    let Some(kind) = spec.kind_of(name).filter(|kind| kind.is_stand_in()) else {
        return Vec::new();
    };
    let mut review = Review { kind, problems: Vec::new() };
    review.table(name, spec);
    let tools = spec
        .tools
        .iter()
        .map(|(name, tool)| (vec!["tools", name.as_str(), "replies"], &tool.replies));
    let lists = [(vec!["replies"], &spec.replies), (vec!["side"], &spec.side)];
    for (list, replies) in lists.into_iter().chain(tools) {
        for (index, reply) in replies.iter().enumerate() {
            let path: Vec<Key> = list.iter().map(|&key| key.into()).chain([index.into()]).collect();
            review.reply(&path, reply);
        }
    }
    for (index, reply) in spec.side.iter().enumerate() {
        review.overriding(index, reply);
    }
    review.problems
}

struct Review {
    kind: Kind,
    problems: Vec<Problem>,
}

impl Review {
    fn refuse(&mut self, table: &[Key], key: &str, is_wrong: bool, message: impl Into<String>) {
        if is_wrong {
            let (path, message) = ([table, &[key.into()]].concat(), message.into());
            self.problems.push(Problem { path, message });
        }
    }

    fn refuse_keys(&mut self, table: &[Key], keys: &[(&str, bool)]) {
        for &(key, is_wrong) in keys {
            let message = format!("`{key}` does not apply to a fake of kind `{}`", self.kind);
            self.refuse(table, key, is_wrong, message);
        }
    }

    fn table(&mut self, name: &str, spec: &FakeSpec) {
        let is_stdio_only = matches!(self.kind, Kind::CodexAppServer | Kind::Acp);
        self.refuse_keys(
            &[],
            &[("models", spec.models.is_some() && self.kind == Kind::OpencodeServer)],
        );
        let is_empty = spec.models.as_ref().is_some_and(Vec::is_empty);
        self.refuse(&[], "models", is_empty && is_stdio_only, "name at least one model");

        let has_no_process = spec.program_of(name).is_none();
        for (key, is_set) in [("ignore", !spec.ignore.is_empty()), ("spawn", spec.spawn.is_some())]
        {
            let message = format!("`{key}` needs a process: add `program`");
            self.refuse(&[], key, is_set && has_no_process, message);
        }
        let is_unknown = |revision: &String| !REVISIONS.contains(&revision.as_str());
        let is_wrong = |all: &Vec<String>| all.is_empty() || all.iter().any(is_unknown);
        let message = format!("list one or more of {}", REVISIONS.join(", "));
        self.refuse(&[], "revisions", spec.revisions.as_ref().is_some_and(is_wrong), message);
    }

    fn reply(&mut self, path: &[Key], reply: &Reply) {
        let is_mcp = self.kind == Kind::Mcp;
        self.refuse_keys(
            path,
            &[
                ("signature", reply.signature.is_some()),
                ("model", reply.model.is_some() && self.kind != Kind::OpencodeServer),
                ("usage", reply.usage.is_some() && (is_mcp || self.kind == Kind::Acp)),
                ("reasoning", reply.reasoning.is_some() && is_mcp),
                ("tool", reply.tool.is_some() && is_mcp),
                ("tools", !reply.tools.is_empty() && is_mcp),
                ("shell", reply.shell.is_some() && is_mcp),
            ],
        );
        let is_stray = reply.id.is_some() && reply.tool.is_none() && reply.shell.is_none();
        self.refuse(
            path,
            "id",
            is_stray,
            "for a stand-in, `id` names the call of `tool` or `shell`",
        );
        self.finish(path, reply.finish);

        let mut has_ended = false;
        for (index, event) in reply.events.iter().enumerate() {
            let path = [path, &["events".into(), index.into()]].concat();
            self.event(&path, event, reply.events.get(index + 1));
            let ends_twice = has_ended || reply.finish.is_some();
            self.refuse(
                &path,
                "finish",
                event.finish.is_some() && ends_twice,
                "a reply finishes once",
            );
            self.refuse(
                &path,
                "error",
                event.error.is_some() && has_ended,
                "the reply has finished by now",
            );
            let is_lost = is_mcp && has_ended && event.text.is_some();
            self.refuse(&path, "text", is_lost, "a tool's text is all in its result");
            has_ended |= event.finish.is_some();
        }
    }

    /// A side reply for a call that is no prompt has no turn to play.
    fn overriding(&mut self, index: usize, reply: &Reply) {
        let prompt = match self.kind {
            Kind::CodexAppServer => "turn/start",
            Kind::Acp => "session/prompt",
            _ => "POST",
        };
        let method = reply.when.as_ref().and_then(|when| when.method.as_ref());
        let is_no_prompt = method.is_some_and(|it| !it.eq_ignore_ascii_case(prompt));
        let is_turn = reply.text.is_some()
            || reply.reasoning.is_some()
            || !reply.calls().is_empty()
            || !reply.events.is_empty();
        let message = "this call is no prompt, so its reply is `json` or `error`";
        self.refuse(&["side".into(), index.into()], "when", is_no_prompt && is_turn, message);
    }

    fn event(&mut self, path: &[Key], event: &Event, next: Option<&Event>) {
        let is_mcp = self.kind == Kind::Mcp;
        self.refuse_keys(
            path,
            &[
                ("reasoning", event.reasoning.is_some() && is_mcp),
                ("tool", event.tool.is_some() && is_mcp),
                ("shell", event.shell.is_some() && is_mcp),
            ],
        );
        self.finish(path, event.finish);
        let is_retry = event.error.is_some() && next.is_some();
        let message = "this protocol cannot announce a retry, so an error comes last";
        self.refuse(path, "error", is_retry && (is_mcp || self.kind == Kind::Acp), message);

        let asks = |it: &Event| it.request.is_some() || it.tool.is_some() || it.shell.is_some();
        let is_alone = event.wait == Some(false) && !next.is_some_and(asks);
        let message = "`wait = false` sends a request together with the next, so one must follow";
        self.refuse(path, "wait", is_alone, message);

        let is_known = |it: &str| matches!(it, "permission.asked" | "question.asked");
        let is_unknown = event.request.as_deref().is_some_and(|it| !is_known(it));
        let message = "this server asks with \"permission.asked\" or \"question.asked\"";
        self.refuse(path, "request", is_unknown && self.kind == Kind::OpencodeServer, message);
        let is_no_table = event.params.as_ref().is_some_and(|it| !it.is_object());
        self.refuse(path, "params", is_no_table, "`params` is a table");
    }

    fn finish(&mut self, path: &[Key], finish: Option<Finish>) {
        use Finish::{Cancelled, MaxTokens, MaxTurnRequests, Refusal, Safety, Stop};
        let (known, names): (&[Finish], _) = match self.kind {
            Kind::CodexAppServer => (&[Stop, Cancelled], "stop or cancelled"),
            Kind::Acp => (
                &[Stop, Cancelled, MaxTokens, MaxTurnRequests, Refusal, Safety],
                "stop, cancelled, max_tokens, max_turn_requests, refusal or safety",
            ),
            Kind::OpencodeServer => (
                &[Stop, Cancelled, MaxTokens, Refusal, Safety],
                "stop, cancelled, max_tokens, refusal or safety",
            ),
            _ => (&[Stop], "stop"),
        };
        let is_unknown = finish.is_some_and(|finish| !known.contains(&finish));
        let message = format!("a fake of kind `{}` finishes with {names}", self.kind);
        self.refuse(path, "finish", is_unknown, message);
    }
}
