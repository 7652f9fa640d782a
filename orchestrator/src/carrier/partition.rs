//! `--partition M/N`: the share of a suite that one of several runs takes.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// From 1.
    pub number: u32,
    pub count: u32,
}

impl Partition {
    /// M and N.
    pub fn numbers(self) -> (usize, usize) {
        (self.number as usize, self.count as usize)
    }

    /// Depends on the name alone, so a scenario stays in its partition whatever else is selected,
    /// on every machine and in every version.
    pub fn holds(self, scenario_name: &str) -> bool {
        let hash = Sha256::digest(scenario_name.as_bytes());
        let start = hash.first_chunk().copied().unwrap_or_default();
        let index = u64::from_be_bytes(start).checked_rem(self.count.into());
        index.map(|index| index + 1) == Some(self.number.into())
    }
}

impl FromStr for Partition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(m, n)| m.parse().ok().zip(n.parse().ok()));
        match numbers {
            Some((number, count)) if (1..=count).contains(&number) => Ok(Self { number, count }),
            _ => Err("write M/N with M from 1 to N, such as 1/4"),
        }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holders(name: &str, count: u32) -> Vec<u32> {
        (1..=count).filter(|&number| Partition { number, count }.holds(name)).collect()
    }

    #[test]
    fn each_name_is_in_exactly_one_partition() {
        for count in [1, 2, 7] {
            assert!((0..200).all(|index| holders(&format!("s{index}"), count).len() == 1));
        }
    }

    #[test]
    fn the_assignment_never_changes() {
        // SHA-256 of "abc" starts with ba7816bf8f01cfea.
        assert_eq!(holders("abc", 256), [0xea + 1]);
    }

    #[test]
    fn only_numbers_in_range_are_accepted() {
        assert_eq!("2/3".parse(), Ok(Partition { number: 2, count: 3 }));
        for text in ["0/3", "4/3", "0/0", "1", "a/b", "-1/2"] {
            assert!(text.parse::<Partition>().is_err(), "{text}");
        }
    }
}
