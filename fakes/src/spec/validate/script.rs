//! Mistakes in replies and routes.

use http::Method;

use super::Review;
use crate::{ErrorKind, ErrorReply, Event, Finish, Glob, Reply, Route, Times, ToolCall};

impl Review {
    pub(crate) fn replies(&mut self, key: &str, replies: &[Reply]) {
        let mut is_endless = false;
        self.each(key, replies, |review, reply| {
            if reply.when.is_none() {
                let message = "this reply is never reached: one before it has `times = \"any\"`";
                review.require(!is_endless, message);
                is_endless |= reply.times == Some(Times::Any);
            }
            review.reply(reply);
        });
    }

    pub(super) fn reply(&mut self, reply: &Reply) {
        let has_text = reply.text.is_some() || reply.json.is_some();
        let has_content = has_text || reply.reasoning.is_some() || !reply.calls().is_empty();
        let both = reply.text.is_some() && reply.json.is_some();
        self.refuse("json", both, "give `text` or `json`, not both");
        let both = reply.tool.is_some() && reply.shell.is_some();
        self.refuse("shell", both, "for several calls use `tools = [{ tool }, { shell }]`");
        let both = reply.read.is_some() && (reply.tool.is_some() || reply.shell.is_some());
        self.refuse("read", both, "for several calls use `tools = [{ read }, { shell }]`");
        self.only_vendors_read(reply.read.is_some());
        let stray = reply.args.is_some() && reply.tool.is_none();
        self.refuse("args", stray, "`args` needs `tool`");
        let mixed = !reply.events.is_empty() && (has_content || reply.error.is_some());
        let message = "`events` is the whole reply: move its text, calls and error into the list";
        self.refuse("events", mixed, message);
        if let Some(error) = &reply.error {
            let message = "an error has no content; for one in mid-stream use \
                           `events = [{ text = \"…\" }, { error = \"…\" }]`";
            self.refuse("error", has_content || reply.finish.is_some(), message);
            self.error(error);
        }
        self.command_result(reply.shell.is_some(), reply.output.is_some(), reply.exit.is_some());
        self.finish(reply.finish);
        self.each("tools", &reply.tools, Self::call);
        let mut has_ended = false;
        self.each("events", &reply.events, |review, event| {
            let is_late = has_ended && review.kind.is_vendor();
            review.require(!is_late, "nothing follows `finish` or `error`");
            has_ended |= event.finish.is_some() || event.error.is_some();
            review.event(event);
        });
    }

    fn error(&mut self, error: &ErrorReply) {
        if let Some(message) = error.problem() {
            self.refuse("error", true, &message);
        }
        let message = "replies answer model calls; to refuse a token exchange, use a fault with \
                       `action = \"error\"` and `when = { path = \"/token\" }`";
        self.refuse("error", error.kind() == ErrorKind::InvalidGrant, message);
    }

    fn command_result(&mut self, has_shell: bool, has_output: bool, has_exit: bool) {
        for (key, is_given) in [("output", has_output), ("exit", has_exit)] {
            let (is_wrong, why) = match self.kind.is_stand_in() {
                true => (!has_shell, "needs `shell`"),
                false => (true, "is for stand-ins: here the client really runs the command"),
            };
            self.refuse(key, is_given && is_wrong, &format!("`{key}` {why}"));
        }
    }

    fn finish(&mut self, finish: Option<Finish>) {
        let is_for_agents = matches!(finish, Some(Finish::Cancelled | Finish::MaxTurnRequests));
        let is_wrong = is_for_agents && self.kind.is_vendor();
        self.refuse("finish", is_wrong, "only a stand-in can finish so");
    }

    fn only_vendors_read(&mut self, has_read: bool) {
        let message = "only a model vendor's client declares a file tool; use `tool`";
        self.refuse("read", has_read && !self.kind.is_vendor(), message);
    }

    fn call(&mut self, call: &ToolCall) {
        let is_one = [&call.tool, &call.shell, &call.read].into_iter().flatten().count() == 1;
        self.require(is_one, "a call has either `tool` or `shell` or `read`");
        self.only_vendors_read(call.read.is_some());
        let stray = call.args.is_some() && call.tool.is_none();
        self.refuse("args", stray, "`args` needs `tool`");
    }

    fn event(&mut self, event: &Event) {
        let is_message = event.notify.is_some() || event.request.is_some();
        let verbs = [
            event.text.is_some(),
            event.reasoning.is_some(),
            event.tool.is_some(),
            event.shell.is_some(),
            event.pause.is_some(),
            event.error.is_some(),
            event.finish.is_some(),
            event.notify.is_some(),
            event.request.is_some(),
        ];
        self.require(
            verbs.into_iter().filter(|is_set| *is_set).count() == 1,
            "an event has exactly one of `text`, `reasoning`, `tool`, `shell`, `pause`, `error`, \
             `finish`, `notify` and `request`",
        );
        let is_misplaced = is_message && self.kind.is_vendor();
        self.require(!is_misplaced, "only a stand-in sends `notify` and `request`");
        let stray = event.args.is_some() && event.tool.is_none();
        self.refuse("args", stray, "`args` needs `tool`");
        let stray = event.params.is_some() && !is_message;
        self.refuse("params", stray, "`params` needs `notify` or `request`");
        let stray = event.result.is_some() || event.within.is_some() || event.wait.is_some();
        let stray = stray && event.request.is_none();
        self.require(!stray, "`result`, `within` and `wait` need `request`");
        if let Some(error) = &event.error {
            self.error(error);
        }
        let stray = event.result_error.is_some() && event.request.is_none();
        self.refuse("result_error", stray, "`result_error` needs `request`");
        let both = event.result_error.is_some() && event.result.is_some();
        self.refuse("result_error", both, "an answer is either a `result` or a `result_error`");
        self.command_result(event.shell.is_some(), event.output.is_some(), event.exit.is_some());
        self.finish(event.finish);
    }

    pub(crate) fn route(&mut self, route: &Route) {
        let bodies = [route.body.is_some(), route.json.is_some(), !route.events.is_empty()];
        let bodies = bodies.into_iter().filter(|is_set| *is_set).count();
        self.require(bodies <= 1, "give only one of `body`, `json` and `events`");
        let is_wrong = route.status.is_some_and(|status| !(200..600).contains(&status));
        self.refuse("status", is_wrong, "a status is from 200 to 599");
        let is_wrong = |method: &String| Method::try_from(method.as_str()).is_err();
        let is_wrong = route.method.as_ref().is_some_and(is_wrong);
        self.refuse("method", is_wrong, "write one HTTP method, such as \"GET\"");
        let is_relative = |path: &Glob| !path.as_str().starts_with(['/', '*', '{']);
        let is_relative = route.path.as_ref().is_some_and(is_relative);
        self.refuse("path", is_relative, "a path starts with `/`");
        self.route_content(route);
        self.each("events", &route.events, |review, event| {
            let fields = [&event.event, &event.id];
            let is_framed = event.data.is_some() || fields.iter().any(|field| field.is_some());
            let message = "`text` is sent with no framing, so it stands alone";
            review.refuse("text", event.text.is_some() && is_framed, message);
            let breaks = fields.into_iter().flatten().any(|f| f.contains(['\r', '\n']));
            review.require(!breaks, "`event` and `id` are one line each");
        });
    }
}
