//! Where credentials were seen.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::RequestPart;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum CredentialEvent {
    CredentialMinted {
        credential: String,
        variables: Vec<String>,
        /// False with `trace = false`.
        programs_traced: bool,
        /// `None` if no file is said to hold it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reads_watched: Option<bool>,
    },
    /// A program opened files, and the kernel did not tell which.
    ReadsHidden {
        credential: String,
        program: String,
        /// It may read the credential anyway.
        permitted: bool,
    },
    /// The first time, in a step, that a credential reached a subject.
    CredentialSeen(Sighting),
    /// Data that may hold a credential, and that could not be looked into.
    Unscanned { subject: String, reason: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub credential: String,
    pub channel: Channel,
    /// The host, command line, path or step that it reached.
    pub subject: String,
    pub permitted: bool,
    pub step: Option<usize>,
    pub encoding: Encoding,
    /// Where exactly, such as a header, a variable or a file's mode.
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<RequestPlace>,
    /// The host may have it, but not in that part of a request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub misplaced: bool,
    /// The program that did it and those who started that, nearest first, where that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<String>,
}

/// Where in which request a credential was.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct RequestPlace {
    pub place: RequestPart,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// HTTP's, or `message` on a WebSocket or stdio.
    pub method: String,
    /// Without its query.
    pub path: String,
}

impl RequestPlace {
    /// Such as `the authorization header`.
    pub fn part_in_words(&self) -> String {
        match (self.place, &self.header) {
            (RequestPart::Header, Some(name)) => format!("the {name} header"),
            (RequestPart::Header, None) => "a header".into(),
            (RequestPart::Url, _) => "the URL".into(),
            (RequestPart::Body, _) => "the body".into(),
        }
    }
}

impl fmt::Display for RequestPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.method == "message" {
            let on = if self.path.is_empty() { "" } else { " on " };
            return write!(f, "a message{on}{}", self.path);
        }
        let request = format!("{} {}", self.method, self.path);
        write!(f, "{} of {}", self.part_in_words(), request.trim())
    }
}

/// How a credential travelled. The names are also the `check` of a `credential-leak` finding.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    /// Traffic to a host under TLS, or to a fake inside the sandbox.
    Host,
    Cleartext,
    Dns,
    Environment,
    Argv,
    /// The content of a file that `files` does not name.
    File,
    /// The content of a file that may hold it, but that others can read.
    FileMode,
    /// A file's name, link target or extended attribute.
    FileName,
    Output,
    /// A program opened a file that holds it.
    Read,
}

impl Channel {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Cleartext => "cleartext",
            Self::Dns => "dns",
            Self::Environment => "environment",
            Self::Argv => "argv",
            Self::File => "file",
            Self::FileMode => "file-mode",
            Self::FileName => "file-name",
            Self::Output => "output",
            Self::Read => "read",
        }
    }
}

/// How a secret was written where it was found.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    Plain,
    UrlEncoded,
    JsonEscaped,
    Hex,
    Base64,
    Gzip,
    Zlib,
    Deflate,
    Zip,
    Zstd,
    Xz,
    Bzip2,
    Brotli,
    HtmlEscaped,
    QuotedPrintable,
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::UrlEncoded => "URL-encoded",
            Self::JsonEscaped => "JSON-escaped",
            Self::Hex => "hex",
            Self::Base64 => "base64",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Deflate => "deflate",
            Self::Zip => "zip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
            Self::Brotli => "brotli",
            Self::HtmlEscaped => "HTML-escaped",
            Self::QuotedPrintable => "quoted-printable",
        })
    }
}
