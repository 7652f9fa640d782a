//! What each place in a scenario holds, which decides how a value is quoted there.

use crate::scenario::tree::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Root,
    Step,
    Ready,
    Fake,
    Reply,
    Route,
    /// An entry of a WebSocket script.
    Message,
    Fault,
    Credential,
    Rule,
    Selector,
    Matcher,
    /// The `json` table of a matcher, whose keys are queries.
    JsonChecks,
    /// A value to equal, or a matcher.
    JsonCheck,
    /// A table of names that the user chose, each holding this.
    Each(&'static Place),
    Shell,
    Sql,
    JsonPath,
    Regex,
    Glob,
    /// The path of a `file` check, which may be a glob.
    File,
    /// Strings only.
    Text,
    /// Values of any type.
    Data,
}

impl Place {
    /// The place of `table`'s entry `key`.
    pub fn entry(self, key: &str, table: &Node) -> Self {
        use Place::*;
        match (self, key) {
            (Root, "step") => Step,
            (Root, "service") => Each(&Step),
            (Root, "fake") | (Fake, "tools") => Each(&Fake),
            (Root, "fault") => Each(&Fault),
            (Root, "credential") => Each(&Credential),
            (Root, "allow" | "known") => Rule,
            (Root, "env" | "files") | (Text, _) => Text,
            (Each(place), _) => *place,

            (Step, "run" | "start") | (Reply, "shell") => Shell,
            (Step, "sql") => Sql,
            (Step, "processes") => Glob,
            (Step, "file") => File,
            (Regex, "json") => JsonPath,
            (Step, "ready") => Ready,
            (Step, "capture" | "facts") => Each(&Regex),
            (Step, "env") if table.get("processes").is_none() => Text,
            (Step, "stdout" | "stderr" | "output" | "screen" | "content") => Matcher,
            (Step, "path" | "headers" | "body" | "env") => Matcher,
            (Step | Reply | Route | Fault, "when") => Selector,

            (Fake, "replies" | "side") | (Reply | Route, "events") | (Reply, "tools") => Reply,
            (Fake, "routes") => Route,
            (Route, "headers" | "trailers" | "body") | (Fake, "challenge") => Text,
            (Route, "messages") => Message,
            (Message, "expect") => Matcher,
            (Fake, "issues") => Regex,
            (Fault, "after") => Fault,
            (Fault, "host" | "file" | "exec") | (Fake | Credential, "hosts") => Glob,
            (Credential, "programs" | "files" | "readers") => Glob,
            (Selector | Route, "host" | "path") => Glob,

            (Rule, "actual") => Matcher,
            (Ready, "output" | "screen")
            | (Reply, "result" | "result_error")
            | (Selector, "headers" | "body") => Matcher,
            (Rule | Matcher | JsonCheck, "matches") => Regex,
            (Matcher | JsonCheck, "json") => JsonChecks,
            (Matcher | JsonCheck, "count" | "length" | "exists") | (JsonCheck, "equals") => Data,
            (Matcher | JsonCheck, _) => Matcher,
            (JsonChecks, _) => JsonCheck,
            _ => Data,
        }
    }

    /// The place of the items of a list here.
    pub fn item(self) -> Self {
        match self {
            Self::Shell => Self::Text,
            same => same,
        }
    }

    /// The place of the keys of a table here.
    pub fn key(self) -> Self {
        match self {
            Self::JsonChecks => Self::JsonPath,
            _ => Self::Text,
        }
    }

    /// Whether a number or boolean from the matrix stays one when it is the whole value.
    pub fn keeps_types(self) -> bool {
        matches!(self, Self::Data | Self::JsonCheck | Self::File)
    }
}
