//! Errors that name the step which the kernel refused, and what to do about it.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    pub(super) fn gone() -> Self {
        Self::new(
            "the sandbox's init ended before its time; something outside the sandbox may have killed it",
        )
    }
}

pub(super) trait Context<T>: Sized {
    /// `step` completes "cannot ...".
    fn cannot(self, step: impl Display) -> Result<T>;

    fn cannot_with_remedy(self, step: impl Display, remedy: &str) -> Result<T> {
        self.cannot(step).map_err(|error| Error(format!("{error}\nremedy: {remedy}")))
    }
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn cannot(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {step}: {cause}")))
    }
}

pub(super) const ALLOW_NAMESPACES: &str = "allow unprivileged user namespaces: `sysctl user.max_user_namespaces` must be above 0 and \
    `kernel.unprivileged_userns_clone`, where it exists, 1. On Ubuntu 24.04 and later, install backlot's AppArmor profile. \
    In Docker, add `--security-opt seccomp=unconfined`. `backlot doctor` tells which applies";

pub(super) const UNMASK_PROC: &str = "the kernel refuses while parts of the host's /proc are covered, as in most containers. \
    In Docker, add `--security-opt systempaths=unconfined`; in Kubernetes, use a privileged pod";

pub(super) const ALLOW_OVERLAYS: &str = "backlot needs Linux 5.15 or later with overlayfs (`modprobe overlay`), \
    and cannot show a folder that itself lies on two stacked overlays";

pub(super) const ALLOW_PTRACE: &str = "`sysctl kernel.yama.ptrace_scope` must be below 3, and no debugger may be following \
    backlot's children. Or set `trace = false` under [sandbox]";
