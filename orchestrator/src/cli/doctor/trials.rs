//! What `doctor` tries.

use super::namespaces;

/// Which scenarios cannot do without it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Some,
    Most,
    /// The later trials would only fail for the same reason.
    Everything,
}

pub struct Trial {
    pub what: &'static str,
    pub need: Need,
    /// A program that it takes, besides `sh`.
    pub tool: Option<&'static str>,
    /// What to do about a failure, if the engine's own message does not say it best.
    pub fixes: fn() -> Vec<String>,
    pub scenario: &'static str,
}

const OPTIONAL: Trial =
    Trial { what: "", need: Need::Some, tool: None, fixes: Vec::new, scenario: "" };

pub const TRIALS: [Trial; 8] = [
    Trial {
        what: "a sandbox boots and is torn down",
        need: Need::Everything,
        fixes: namespaces::obstacles,
        scenario: r#"
            sandbox.trace = false
            step = [{ run = "echo made > file" }, { file = "file", content = "made" }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "short-lived processes are traced",
        need: Need::Most,
        scenario: r#"
            step = [{ run = "sh -c ': brief'; :" }, { processes = "sh -c*: brief*", count = { min = 2 } }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "a client reaches a fake over DNS and TLS",
        need: Need::Most,
        tool: Some("curl"),
        scenario: r#"
            sandbox.programs = ["curl"]
            fake.http = { hosts = ["doctor.test"], routes = [{ body = "well" }] }
            step = [{ run = "curl -sS https://doctor.test", stdout = "well" }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "a stand-in executable starts",
        scenario: r#"
            fake.codex-app-server.version = "1.2.3"
            step = [{ run = "codex --version", stdout = "1.2.3" }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "a program can start a sandbox of its own, as agent CLIs do",
        tool: Some("unshare"),
        scenario: r#"
            sandbox.programs = ["unshare"]
            step = [{ run = "unshare --map-root-user --pid --fork --mount-proc sh -c :" }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "a storage fault fires, through /dev/fuse",
        scenario: r#"
            fault.broken = { file = "file", action = "errno", op = "write", errno = "EIO" }
            step = [{ run = "echo lost > file", exit = "nonzero" }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "`memory` and `pids` can be limited",
        scenario: r#"
            sandbox = { memory = "256MiB", pids = 64 }
            step = [{ run = ":" }]
        "#,
        ..OPTIONAL
    },
    Trial {
        what: "`cpus` can be limited",
        scenario: r#"
            sandbox.cpus = 1
            step = [{ run = ":" }]
        "#,
        ..OPTIONAL
    },
];
