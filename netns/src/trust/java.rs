//! A trust store in the JKS format, which every Java reads, and reads without a password.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

const MAGIC: u32 = 0xfeed_feed;
const VERSION: u32 = 2;
const TRUSTED_CERTIFICATE: u32 = 2;
/// The password of every stock `cacerts`, for the programs that do give one.
const PASSWORD: &str = "changeit";
/// The format mixes these words into its checksum.
const SALT: &[u8] = b"Mighty Aphrodite";

pub(super) fn trust_store(certificate: &[u8]) -> Vec<u8> {
    let entries = 1;
    let created = 0_u64;
    let mut store = [MAGIC, VERSION, entries, TRUSTED_CERTIFICATE].map(u32::to_be_bytes).concat();
    store.extend(text("backlot"));
    store.extend(created.to_be_bytes());
    store.extend(text("X.509"));
    store.extend((certificate.len() as u32).to_be_bytes());
    store.extend(certificate);

    let mut checksum = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    for unit in PASSWORD.encode_utf16() {
        checksum.update(&unit.to_be_bytes());
    }
    checksum.update(SALT);
    checksum.update(&store);
    store.extend(checksum.finish().as_ref());
    store
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}
