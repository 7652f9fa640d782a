//! Reads the headers of an IPv4 or IPv6 packet, whatever it carries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::serve::packet::field;

const HOP_BY_HOP: u8 = 0;
const FRAGMENT: u8 = 44;

pub(super) struct Ip<'a> {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: u8,
    /// IPv4's options, or IPv6's for each hop.
    pub options: &'a [u8],
    pub fragment: Option<Fragment>,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) struct Fragment {
    pub id: u32,
    pub is_first: bool,
    pub is_last: bool,
}

impl<'a> Ip<'a> {
    pub fn version_4(packet: &'a [u8]) -> Option<Self> {
        const MORE_FRAGMENTS: u16 = 0x2000;
        const OFFSET: u16 = 0x1fff;
        let (header, payload) = packet.split_at_checked(usize::from(packet.first()? & 0xf) * 4)?;
        let place = u16::from_be_bytes(field(header, 6)?);
        let fragment = Fragment {
            id: u16::from_be_bytes(field(header, 4)?).into(),
            is_first: place & OFFSET == 0,
            is_last: place & MORE_FRAGMENTS == 0,
        };
        Some(Self {
            source: Ipv4Addr::from(field::<4>(header, 12)?).into(),
            destination: Ipv4Addr::from(field::<4>(header, 16)?).into(),
            protocol: header[9],
            options: &header[20..],
            fragment: (!fragment.is_first || !fragment.is_last).then_some(fragment),
            payload,
        })
    }

    pub fn version_6(packet: &'a [u8]) -> Option<Self> {
        let (header, mut payload) = packet.split_at_checked(40)?;
        let (mut protocol, mut options, mut fragment) = (header[6], &[][..], None);
        if protocol == HOP_BY_HOP {
            options = payload.split_off(..(usize::from(*payload.get(1)?) + 1) * 8)?;
            protocol = options[0];
        }
        if protocol == FRAGMENT {
            let header = payload.split_off(..8)?;
            let place = u16::from_be_bytes(field(header, 2)?);
            let id = u32::from_be_bytes(field(header, 4)?);
            fragment = Some(Fragment { id, is_first: place >> 3 == 0, is_last: place & 1 == 0 });
            protocol = header[0];
        }
        Some(Self {
            source: Ipv6Addr::from(field::<16>(header, 8)?).into(),
            destination: Ipv6Addr::from(field::<16>(header, 24)?).into(),
            protocol,
            options,
            fragment,
            payload,
        })
    }
}
