//! Values with a spelling of their own: sizes, modes, signals, paths and shorthands.

use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Subnet, sandbox_path};
use crate::scenario::problem::closest;

/// The tree's deserializer knows this type by name and picks the variant by the value's shape.
/// `untagged` would do the same but lose the position of a mistake.
#[derive(Deserialize, JsonSchema)]
#[schemars(untagged, inline, description = "")]
pub enum Either<S, C> {
    Scalar(S),
    Compound(C),
}

pub type OneOrMany<T> = Either<T, Vec<T>>;

impl<T> OneOrMany<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::Scalar(one) => vec![one],
            Self::Compound(many) => many,
        }
    }
}

/// Text that may also be written as a bare number or boolean. Known to the deserializer by name.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline, description = "", extend("type" = ["string", "number", "boolean"]))]
pub struct Word(pub String);

/// Declares a value that is read from `$written` by a function.
macro_rules! spelled {
    ($name:ident($inner:ty), $written:ident, $written_name:literal, $parse:expr) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(try_from = $written_name)]
        #[schemars(inline, with = $written_name)]
        pub struct $name(pub $inner);

        impl TryFrom<$written> for $name {
            type Error = String;

            fn try_from(written: $written) -> Result<Self, String> {
                $parse(written.as_str()).map(Self)
            }
        }
    };
}

impl Word {
    fn as_str(&self) -> &str {
        &self.0
    }
}

spelled!(Size(u64), Word, "Word", size);
spelled!(Rate(u64), Word, "Word", rate);
spelled!(SignalName(Signal), Word, "Word", signal);
spelled!(ErrnoName(Errno), Word, "Word", errno);
spelled!(Argument(String), Word, "Word", argument);
// Only a string: TOML reads `0o644` as 420, which is also a mode.
spelled!(Mode(u32), String, "String", mode);
spelled!(SandboxPath(PathBuf), String, "String", sandbox_path);
spelled!(Cidr(Subnet), String, "String", subnet);

fn size(text: &str) -> Result<u64, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: u64 = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" if number == "0" => 0,
        "b" => 1,
        "kb" => 1000,
        "mb" => 1000_u64.pow(2),
        "gb" => 1000_u64.pow(3),
        "tb" => 1000_u64.pow(4),
        "k" | "ki" | "kib" => 1 << 10,
        "m" | "mi" | "mib" => 1 << 20,
        "g" | "gi" | "gib" => 1 << 30,
        "t" | "ti" | "tib" => 1 << 40,
        _ => return Err(not_a_size(text)),
    };
    let bytes = number.trim().parse().map(|number: f64| number * unit as f64);
    match bytes {
        Ok(bytes) if (0.0..=1e15).contains(&bytes) => Ok(bytes.round() as u64),
        _ => Err(not_a_size(text)),
    }
}

fn not_a_size(text: &str) -> String {
    format!("`{text}` is not a size: write a number and a unit, such as \"512B\" or \"64MiB\"")
}

fn rate(text: &str) -> Result<u64, String> {
    let bytes = size(text.strip_suffix("/s").unwrap_or(text));
    let bytes = bytes.ok().filter(|bytes| *bytes > 0);
    bytes.ok_or_else(|| format!("`{text}` is not a rate: write one such as \"10KiB/s\""))
}

fn mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    mode.filter(|mode| *mode <= 0o7777)
        .ok_or_else(|| format!("`{text}` is not a mode: write octal digits, such as \"0600\""))
}

pub fn signal(text: &str) -> Result<Signal, String> {
    let short = |signal: Signal| signal.as_str().trim_start_matches("SIG");
    let name = text.to_ascii_uppercase();
    let name = name.trim_start_matches("SIG");
    Signal::iterator()
        .find(|signal| short(*signal) == name || name.parse() == Ok(*signal as i32))
        .ok_or_else(|| {
            let meant = closest(name, Signal::iterator().map(short)).unwrap_or("TERM");
            format!("`{text}` is not a signal: write a name such as \"{meant}\"")
        })
}

fn errno(text: &str) -> Result<Errno, String> {
    let name = match text.to_ascii_uppercase().as_str() {
        "EWOULDBLOCK" => "EAGAIN".to_owned(),
        "ENOTSUP" => "EOPNOTSUPP".to_owned(),
        name => name.to_owned(),
    };
    let mut known = (1..256).map(Errno::from_raw).filter(|errno| *errno != Errno::UnknownErrno);
    known
        .find(|errno| format!("{errno:?}") == name || name.parse() == Ok(*errno as i32))
        .ok_or_else(|| {
            format!("`{text}` is not an errno: write a name such as \"EIO\" or \"ENOSPC\"")
        })
}

fn argument(text: &str) -> Result<String, String> {
    // The kernel's MAX_ARG_STRLEN, less room for a variable's name.
    const LONGEST: usize = 127 << 10;
    if text.contains('\0') {
        return Err("an argument or variable cannot hold a NUL character".to_owned());
    }
    if text.len() > LONGEST {
        return Err(
            "an argument or variable may have 127 KiB at most; put it in `[files]`".to_owned()
        );
    }
    Ok(text.to_owned())
}

fn subnet(text: &str) -> Result<Subnet, String> {
    let parsed = text.split_once('/').and_then(|(base, prefix)| {
        let (base, prefix) = (base.parse().ok()?, prefix.parse().ok()?);
        Some(Subnet { base, prefix })
    });
    let subnet = parsed.filter(|subnet| (8..=24).contains(&subnet.prefix)).ok_or_else(|| {
        format!("`{text}` is not an IPv4 subnet from /8 to /24, such as \"198.18.0.0/15\"")
    })?;
    if subnet.base.to_bits() << subnet.prefix != 0 {
        return Err(format!("`{text}` does not start at the first address of its range"));
    }
    match subnet.base.octets() {
        [0 | 127 | 224.., ..] => Err(format!("`{text}` is loopback, multicast or reserved")),
        _ => Ok(subnet),
    }
}

/// The name of an environment variable.
#[derive(Deserialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Variable(pub String);

impl TryFrom<String> for Variable {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_odd = |c: char| c.is_whitespace() || "=\0$*".contains(c);
        match name.is_empty() || name.contains(is_odd) {
            true => Err(format!("`{name}` is not a variable's name, such as `API_KEY`")),
            false => Ok(Self(name)),
        }
    }
}
