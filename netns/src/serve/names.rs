//! Gives each name an address of its own, so that a connection tells which name was dialled.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use crate::Limit;
use crate::init::{GATEWAY, GUEST};

pub(super) struct Names {
    unused: RangeInclusive<u32>,
    addresses: HashMap<String, Ipv4Addr>,
    names: HashMap<Ipv4Addr, String>,
}

impl Names {
    pub fn new((network, prefix): (Ipv4Addr, u8)) -> Self {
        let host_bits = u32::MAX.checked_shr(prefix.into()).unwrap_or(0);
        Self {
            unused: network.to_bits() & !host_bits..=network.to_bits() | host_bits,
            addresses: HashMap::new(),
            names: HashMap::new(),
        }
    }

    /// `None` when no address is left.
    pub fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        if name == "localhost" || name.ends_with(".localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if let Some(address) = self.addresses.get(name) {
            return Some(*address);
        }
        if self.addresses.len() == Limit::NAMES {
            return None;
        }
        let address = self.unused.by_ref().map(Ipv4Addr::from).find(is_usable)?;
        self.addresses.insert(name.to_owned(), address);
        self.names.insert(address, name.to_owned());
        Some(address)
    }

    pub fn name_of(&self, address: Ipv4Addr) -> Option<&str> {
        self.names.get(&address).map(String::as_str)
    }
}

/// Some clients take an address that ends in 0 or 255 for a network or a broadcast.
fn is_usable(address: &Ipv4Addr) -> bool {
    !matches!(address.octets(), [.., 0 | 255]) && ![GATEWAY, GUEST].contains(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_subnet_keeps_its_names_and_takes_no_more() {
        let mut names = Names::new((Ipv4Addr::new(203, 0, 113, 252), 30));
        let addresses = ["a", "b", "c", "d", "a"].map(|name| names.address_of(name));
        let last_octets = addresses.map(|address| address.map(|address| address.octets()[3]));
        assert_eq!(last_octets, [Some(252), Some(253), Some(254), None, Some(252)]);
        assert_eq!(names.name_of(Ipv4Addr::new(203, 0, 113, 253)), Some("b"));
    }
}
