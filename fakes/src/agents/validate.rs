//! Keys that a stand-in's protocol has no way to honour.

use crate::{Event, FakeSpec, Finish, Key, Kind, Problem, Reply, Selector};

/// What a stand-in's protocol can express.
pub(crate) struct Dialect {
    /// The method of the calls that start a turn.
    pub prompt: &'static str,
    /// The keys of replies and events that it has no place for. None has one for `signature`.
    pub lacks: &'static [&'static str],
    /// Whether a turn can go on after an error.
    pub announces_retries: bool,
    /// The only requests that it can send, if they are limited.
    pub requests: Option<&'static [&'static str]>,
    pub finishes: &'static [Finish],
    /// `finishes`, as an error lists them.
    pub finish_names: &'static str,
}

/// For an agent that offers its client a choice of models.
pub(super) fn some_model(spec: &FakeSpec, review: &mut crate::spec::Review) {
    let is_empty = spec.models.as_ref().is_some_and(Vec::is_empty);
    review.refuse("models", is_empty, "name at least one model");
}

/// The mistakes in the table of the fake called `name` that are particular to stand-ins.
pub fn validate(name: &str, spec: &FakeSpec) -> Vec<Problem> {
    let with_dialect = |kind: Kind| Some((kind, kind.descriptor().dialect.as_ref()?));
    let Some((kind, dialect)) = spec.kind_of(name).and_then(with_dialect) else {
        return Vec::new();
    };
    let mut review = Review { kind, dialect, problems: Vec::new() };
    review.table(name, spec);
    let tools = spec
        .mcp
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
    dialect: &'static Dialect,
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
        for &(key, is_given) in keys {
            let is_wrong = is_given && (key == "signature" || self.dialect.lacks.contains(&key));
            let message = format!("`{key}` does not apply to a fake of kind `{}`", self.kind);
            self.refuse(table, key, is_wrong, message);
        }
    }

    fn table(&mut self, name: &str, spec: &FakeSpec) {
        let has_no_process = spec.program_of(name).is_none();
        for (key, is_set) in [("ignore", !spec.ignore.is_empty()), ("spawn", spec.spawn.is_some())]
        {
            let message = format!("`{key}` needs a process: add `program`");
            self.refuse(&[], key, is_set && has_no_process, message);
        }
    }

    fn reply(&mut self, path: &[Key], reply: &Reply) {
        self.refuse_keys(
            path,
            &[
                ("signature", reply.signature.is_some()),
                ("model", reply.model.is_some()),
                ("usage", reply.usage.is_some()),
                ("reasoning", reply.reasoning.is_some()),
                ("tool", reply.tool.is_some()),
                ("tools", !reply.tools.is_empty()),
                ("shell", reply.shell.is_some()),
            ],
        );
        let method = reply.when.as_ref().and_then(|when| when.method.as_deref());
        let message = "no call has this `method`: write one method, or its start and `*`";
        self.refuse(path, "when", method.is_some_and(|it| !Selector::is_method(it)), message);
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
            let is_lost =
                self.kind.descriptor().takes("tools") && has_ended && event.text.is_some();
            self.refuse(&path, "text", is_lost, "a tool's text is all in its result");
            has_ended |= event.finish.is_some();
        }
    }

    /// A side reply for a call that is no prompt has no turn to play.
    fn overriding(&mut self, index: usize, reply: &Reply) {
        let prompt = self.dialect.prompt;
        let is_no_prompt = reply.when.as_ref().is_some_and(|when| !when.takes_method(prompt));
        let is_turn = reply.text.is_some()
            || reply.reasoning.is_some()
            || !reply.calls().is_empty()
            || !reply.events.is_empty();
        let message = "this call is no prompt, so its reply is `json` or `error`";
        self.refuse(&["side".into(), index.into()], "when", is_no_prompt && is_turn, message);
    }

    fn event(&mut self, path: &[Key], event: &Event, next: Option<&Event>) {
        self.refuse_keys(
            path,
            &[
                ("reasoning", event.reasoning.is_some()),
                ("tool", event.tool.is_some()),
                ("shell", event.shell.is_some()),
                ("result_error", event.result_error.is_some()),
            ],
        );
        self.finish(path, event.finish);
        let is_retry = event.error.is_some() && next.is_some();
        let message = "this protocol cannot announce a retry, so an error comes last";
        self.refuse(path, "error", is_retry && !self.dialect.announces_retries, message);

        let asks = |it: &Event| it.request.is_some() || it.tool.is_some() || it.shell.is_some();
        let is_alone = event.wait == Some(false) && !next.is_some_and(asks);
        let message = "`wait = false` sends a request together with the next, so one must follow";
        self.refuse(path, "wait", is_alone, message);

        if let Some(known) = self.dialect.requests {
            let is_unknown = event.request.as_deref().is_some_and(|it| !known.contains(&it));
            let message = format!("this server asks with \"{}\"", known.join("\" or \""));
            self.refuse(path, "request", is_unknown, message);
        }
        let is_no_table = event.params.as_ref().is_some_and(|it| !it.is_object());
        self.refuse(path, "params", is_no_table, "`params` is a table");
    }

    fn finish(&mut self, path: &[Key], finish: Option<Finish>) {
        let (known, names) = (self.dialect.finishes, self.dialect.finish_names);
        let is_unknown = finish.is_some_and(|finish| !known.contains(&finish));
        let message = format!("a fake of kind `{}` finishes with {names}", self.kind);
        self.refuse(path, "finish", is_unknown, message);
    }
}
