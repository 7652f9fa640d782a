//! From the types of the parts that observe to the types that are stored.
//!
//! Each conversion names every variant and field, so a change to an internal type stops the build
//! here instead of changing what `journal.jsonl` holds.

use std::fmt;

use backlot_fakes as fakes;
use backlot_netns as netns;

use super::credential::Encoding;
use super::fake::{Class, Observation, ReplyId, ReplyList, Unused};
use super::network::{HandshakeFailure, Limit, Transport};
use super::run::Usage;
use crate::sandbox::limits;
use crate::scan;

impl From<fakes::Class> for Class {
    fn from(value: fakes::Class) -> Self {
        match value {
            fakes::Class::Model => Self::Model,
            fakes::Class::Side => Self::Side,
            fakes::Class::Token => Self::Token,
            fakes::Class::Prewarm => Self::Prewarm,
            fakes::Class::Upgrade => Self::Upgrade,
            fakes::Class::Other => Self::Other,
        }
    }
}

impl From<fakes::Observation> for Observation {
    fn from(value: fakes::Observation) -> Self {
        match value {
            fakes::Observation::Violation { rule, subject, message } => {
                Self::Violation { rule, subject, message }
            }
            fakes::Observation::Unscripted { subject, message } => {
                Self::Unscripted { subject, message }
            }
            fakes::Observation::Served { reply } => Self::Served { reply: reply.into() },
            fakes::Observation::ShellIssued { reply, tool, command } => {
                Self::ShellIssued { reply: reply.into(), tool, command }
            }
            fakes::Observation::ToolCalled { reply, tool, arguments } => {
                Self::ToolCalled { reply: reply.into(), tool, arguments }
            }
            fakes::Observation::UndeclaredTool { reply, tool, declared } => {
                Self::UndeclaredTool { reply: reply.into(), tool, declared }
            }
            fakes::Observation::Model { requested, served } => Self::Model { requested, served },
            fakes::Observation::TokenIssued { token } => Self::TokenIssued { token },
        }
    }
}

impl From<fakes::Unused> for Unused {
    fn from(fakes::Unused { reply, summary, served, expected }: fakes::Unused) -> Self {
        Self { reply: reply.into(), summary, served, expected }
    }
}

impl From<fakes::ReplyId> for ReplyId {
    fn from(fakes::ReplyId { list, index }: fakes::ReplyId) -> Self {
        Self { list: list.into(), index }
    }
}

impl From<fakes::ReplyList> for ReplyList {
    fn from(value: fakes::ReplyList) -> Self {
        match value {
            fakes::ReplyList::Replies => Self::Replies,
            fakes::ReplyList::Strict => Self::Strict,
            fakes::ReplyList::Side => Self::Side,
            fakes::ReplyList::Routes => Self::Routes,
            fakes::ReplyList::Tool(name) => Self::Tool(name),
        }
    }
}

impl From<netns::Transport> for Transport {
    fn from(value: netns::Transport) -> Self {
        match value {
            netns::Transport::Tcp => Self::Tcp,
            netns::Transport::Udp => Self::Udp,
        }
    }
}

impl From<netns::HandshakeFailure> for HandshakeFailure {
    fn from(value: netns::HandshakeFailure) -> Self {
        match value {
            netns::HandshakeFailure::Refused(alert) => Self::Refused(alert),
            netns::HandshakeFailure::Abandoned => Self::Abandoned,
            netns::HandshakeFailure::Incompatible(reason) => Self::Incompatible(reason),
        }
    }
}

impl From<netns::Limit> for Limit {
    fn from(value: netns::Limit) -> Self {
        match value {
            netns::Limit::Connections => Self::Connections,
            netns::Limit::Requests => Self::Requests,
            netns::Limit::Body => Self::Body,
            netns::Limit::Names => Self::Names,
        }
    }
}

/// The network knows the figures.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = match self {
            Self::Connections => netns::Limit::Connections,
            Self::Requests => netns::Limit::Requests,
            Self::Body => netns::Limit::Body,
            Self::Names => netns::Limit::Names,
        };
        fmt::Display::fmt(&limit, f)
    }
}

impl From<scan::Encoding> for Encoding {
    fn from(value: scan::Encoding) -> Self {
        match value {
            scan::Encoding::Plain => Self::Plain,
            scan::Encoding::UrlEncoded => Self::UrlEncoded,
            scan::Encoding::JsonEscaped => Self::JsonEscaped,
            scan::Encoding::Hex => Self::Hex,
            scan::Encoding::Base64 => Self::Base64,
            scan::Encoding::Gzip => Self::Gzip,
            scan::Encoding::Zlib => Self::Zlib,
            scan::Encoding::Deflate => Self::Deflate,
            scan::Encoding::Zip => Self::Zip,
            scan::Encoding::Zstd => Self::Zstd,
            scan::Encoding::Xz => Self::Xz,
            scan::Encoding::Bzip2 => Self::Bzip2,
            scan::Encoding::Brotli => Self::Brotli,
            scan::Encoding::HtmlEscaped => Self::HtmlEscaped,
            scan::Encoding::QuotedPrintable => Self::QuotedPrintable,
        }
    }
}

impl From<limits::Usage> for Usage {
    fn from(usage: limits::Usage) -> Self {
        let limits::Usage {
            peak_memory_bytes,
            out_of_memory_kills,
            peak_pids,
            refused_forks,
            cpu_throttled_ms,
        } = usage;
        Self { peak_memory_bytes, out_of_memory_kills, peak_pids, refused_forks, cpu_throttled_ms }
    }
}
