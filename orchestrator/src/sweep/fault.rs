//! The faults that a sweep tries.

use clap::ValueEnum;
use toml::{Table, toml};

/// A column of the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Kind {
    Nxdomain,
    Servfail,
    Refuse,
    Error,
    RateLimit,
    LostReply,
    NoReply,
    Outage,
    ExpiredToken,
    Reset,
    Truncate,
    Stall,
    Enospc,
    Eio,
    ShortWrite,
    PartialWrite,
    DiskFull,
    Kill,
    PowerLoss,
    DataLoss,
    Sigterm,
    Sigkill,
    CtrlC,
    Hangup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Family {
    Network,
    File,
    Signal,
}

impl Kind {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn of_family(family: Family) -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied().filter(move |kind| kind.family() == family)
    }

    pub fn family(self) -> Family {
        use Kind::*;
        match self {
            Nxdomain | Servfail | Refuse | Error | RateLimit | LostReply | NoReply | Outage
            | ExpiredToken | Reset | Truncate | Stall => Family::Network,
            Enospc | Eio | ShortWrite | PartialWrite | DiskFull | Kill | PowerLoss | DataLoss => {
                Family::File
            }
            Sigterm | Sigkill | CtrlC | Hangup => Family::Signal,
        }
    }

    /// Whether it goes on striking after its point.
    pub fn lasts(self) -> bool {
        matches!(self, Self::Outage | Self::DiskFull | Self::PartialWrite)
    }

    /// Whether the program gets or stores a part of its data, and no error says so at once.
    pub fn cuts_quietly(self) -> bool {
        matches!(self, Self::Truncate | Self::ShortWrite | Self::PartialWrite | Self::DiskFull)
    }

    /// The lower, the sooner a budget gets to it. Errors that any program expects come last.
    pub fn urgency(self) -> u8 {
        use Kind::*;
        match self {
            Truncate | PartialWrite | Sigterm => 0,
            Outage | Stall | DiskFull | Kill | CtrlC => 1,
            Reset | NoReply | LostReply | ExpiredToken | DataLoss | Hangup => 2,
            Nxdomain | Servfail | Refuse | Error | RateLimit | Enospc | Eio | ShortWrite
            | PowerLoss | Sigkill => 3,
        }
    }

    /// The action and its parameters, as a scenario spells them.
    pub fn keys(self) -> Table {
        match self {
            Self::Nxdomain => toml! { action = "nxdomain" },
            Self::Servfail => toml! { action = "servfail" },
            Self::Refuse => toml! { action = "refuse" },
            Self::Error | Self::Outage => toml! { action = "error" error = "server" },
            Self::RateLimit => toml! { action = "error" error = "rate_limit" },
            // With no cut, a reset comes after the request has taken effect and before any reply.
            Self::LostReply | Self::Reset => toml! { action = "reset" },
            Self::NoReply => toml! { action = "hold" },
            Self::ExpiredToken => toml! { action = "expire" },
            Self::Truncate => toml! { action = "truncate" },
            Self::Stall => toml! { action = "stall" },
            Self::Enospc => toml! { action = "errno" errno = "ENOSPC" },
            Self::Eio => toml! { action = "errno" errno = "EIO" },
            Self::ShortWrite => toml! { action = "short-write" },
            Self::PartialWrite => toml! { action = "short-write" errno = "ENOSPC" },
            Self::DiskFull => toml! { action = "fill" },
            Self::Kill => toml! { action = "kill" },
            Self::PowerLoss => toml! { action = "power-loss" },
            Self::DataLoss => toml! { action = "power-loss" keep = "names" },
            Self::Sigterm => toml! { action = "signal" signal = "TERM" },
            Self::Sigkill => toml! { action = "signal" signal = "KILL" },
            Self::CtrlC => toml! { action = "ctrl-c" },
            Self::Hangup => toml! { action = "hangup" },
        }
    }
}

/// What `--fault` takes: one kind, or a family of them.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Kind(Kind),
    Family(Family),
}

impl Choice {
    pub fn includes(self, kind: Kind) -> bool {
        match self {
            Self::Kind(chosen) => chosen == kind,
            Self::Family(family) => family == kind.family(),
        }
    }
}

impl ValueEnum for Choice {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: std::sync::LazyLock<Vec<Choice>> = std::sync::LazyLock::new(|| {
            let families = Family::value_variants().iter().copied().map(Choice::Family);
            families.chain(Kind::value_variants().iter().copied().map(Choice::Kind)).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        match self {
            Self::Kind(kind) => kind.to_possible_value(),
            Self::Family(family) => family.to_possible_value(),
        }
    }
}
