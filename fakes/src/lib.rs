//! Fakes that answer as a vendor would, and refuse what it would refuse.
//!
//! Nothing here opens a socket or starts a process: a [`Fake`] takes a request and gives back
//! frames. Internal to backlot: this crate has no stable interface.

pub mod agents;
pub mod live;
pub mod sigv4;

mod anthropic;
mod bedrock;
mod build;
mod call;
mod credential;
mod credential_format;
mod date;
mod forward;
mod google;
mod model;
mod oauth;
mod observation;
mod openai;
mod openapi;
mod protocol_rules;
mod proxy;
mod routes;
mod rpc;
mod rsa_key;
mod rules;
mod script;
mod selector;
mod spec;
mod text;
mod turns;
mod view;

use backlot_matchers::{Glob, Matcher};

pub use build::{BuildError, Setup, build};
pub use call::{
    Answer, Broken, Call, Class, Fake, Flow, Form, Frame, Frames, Invocation, Launch, Session,
    Trailers,
};
pub use credential::{MintError, Minted, MintedFile, random_text};
pub use oauth::Issuer;
pub use observation::{Observation, Observer};
pub use protocol_rules::{ProtocolRule, RuleDefault};
pub use rules::{Api, CLAUSES, Clause, Rule};
pub use script::{ReplyId, ReplyList, Script, Served, Unused};
pub use selector::Selector;
pub use spec::{Address, HeaderValues, RouteBody, RouteMessage};
pub use spec::{
    Computed, CredentialChoice, Descriptor, ErrorKind, ErrorReply, Event, FakeSpec, Finish,
    Ignored, Key, Kind, Problem, Protocol, Reply, Route, RouteEvent, Span, Times, ToolCall, Usage,
};
pub use text::deltas;
pub use turns::Turns;
pub use view::{BODY_LIMIT, BodyError, RequestView};
