//! An entry of `hosts`: a name or a glob, and perhaps a port.

use std::fmt;

use crate::Glob;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name, or a glob of names.
    pub host: String,
    /// The only port on which the fake answers under this name.
    pub port: Option<u16>,
}

impl Address {
    /// What is no port stays in `host`, where [`Self::problem`] finds it.
    pub(crate) fn new(text: &str) -> Self {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        match parts {
            Some((host, port)) => Self { host: host.into(), port: Some(port) },
            None => Self { host: text.into(), port: None },
        }
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let problem = if self.host.is_empty() || self.host.contains(['/', ' ']) {
            "write a host name or a glob, such as \"api.example.com\""
        } else if self.host.contains(':') || self.port == Some(0) {
            "a port is one number from 1 to 65535, as in \"api.example.com:8443\""
        } else if self.port == Some(53) {
            "on every host, port 53 is the sandbox's own name server"
        } else {
            return Glob::new(&self.host).err();
        };
        Some(problem.into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}
