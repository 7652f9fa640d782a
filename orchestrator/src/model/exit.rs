//! How a step's process is expected to end.

use std::fmt;

use nix::sys::signal::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Code(i32),
    /// By number, because real-time signals have no name.
    Signal(i32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExpectedExit {
    Any,
    /// Any code but 0, or death by a signal.
    Nonzero,
    OneOf(Vec<Ending>),
}

impl ExpectedExit {
    /// The default of `run` and `wait`.
    pub fn success() -> Self {
        Self::OneOf(vec![Ending::Code(0)])
    }

    /// The default of `stop`: a clean exit, death by that signal, or a shell's report of it.
    pub fn stopped_by(signal: Signal) -> Self {
        let number = signal as i32;
        Self::OneOf(vec![Ending::Code(0), Ending::Signal(number), Ending::Code(128 + number)])
    }

    pub fn accepts(&self, ending: Ending) -> bool {
        match self {
            Self::Any => true,
            Self::Nonzero => ending != Ending::Code(0),
            Self::OneOf(endings) => endings.contains(&ending),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(number) => match Signal::try_from(number) {
                Ok(signal) => write!(f, "{signal}"),
                Err(_) => write!(f, "signal {number}"),
            },
        }
    }
}

impl fmt::Display for ExpectedExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any exit"),
            Self::Nonzero => f.write_str("a nonzero exit"),
            Self::OneOf(endings) => {
                let endings: Vec<_> = endings.iter().map(Ending::to_string).collect();
                f.write_str(&endings.join(" or "))
            }
        }
    }
}
