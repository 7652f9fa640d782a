//! The CA as the PKCS #11 objects that NSS keeps in its database.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::Authority;
use super::files::name_entries;

const CLASS: u32 = 0x0;
const TOKEN: u32 = 0x1;
const PRIVATE: u32 = 0x2;
const LABEL: u32 = 0x3;
const VALUE: u32 = 0x11;
const CERTIFICATE_TYPE: u32 = 0x80;
const ISSUER: u32 = 0x81;
const SERIAL_NUMBER: u32 = 0x82;
const SUBJECT: u32 = 0x101;
const TRUST_SERVER_AUTH: u32 = 0xce53_6358;
const TRUST_CLIENT_AUTH: u32 = 0xce53_6359;
const TRUST_CODE_SIGNING: u32 = 0xce53_635a;
const TRUST_EMAIL_PROTECTION: u32 = 0xce53_635b;
const TRUST_STEP_UP_APPROVED: u32 = 0xce53_6360;
const CERTIFICATE_SHA1: u32 = 0xce53_63b4;

const CLASS_CERTIFICATE: u32 = 1;
const CLASS_TRUST: u32 = 0xce53_4353;
const TYPE_X509: u32 = 0;
const TRUSTED_DELEGATOR: u32 = 0xce53_4352;
const MUST_VERIFY: u32 = 0xce53_4353;

/// In a certificate, the serial number follows the version.
const VERSION_3: [u8; 5] = [0xa0, 0x03, 0x02, 0x01, 0x02];

/// The type of each attribute, and its value.
pub type NssObject = Vec<(u32, Vec<u8>)>;

impl Authority {
    /// The certificate, and the record that trusts it to issue those of servers.
    pub fn nss_objects(&self) -> [NssObject; 2] {
        let der = self.der();
        let entries = name_entries();
        let name = [&[0x30, entries.len() as u8][..], &entries].concat();
        let number = |number: u32| number.to_be_bytes().to_vec();
        let shared = vec![
            (TOKEN, vec![1]),
            (PRIVATE, vec![0]),
            (LABEL, b"backlot".to_vec()),
            (ISSUER, name.clone()),
            (SERIAL_NUMBER, serial_number(der).unwrap_or_default().to_vec()),
        ];
        let certificate = vec![
            (CLASS, number(CLASS_CERTIFICATE)),
            (CERTIFICATE_TYPE, number(TYPE_X509)),
            (SUBJECT, name),
            (VALUE, der.to_vec()),
        ];
        let trust = vec![
            (CLASS, number(CLASS_TRUST)),
            (TRUST_SERVER_AUTH, number(TRUSTED_DELEGATOR)),
            (TRUST_CLIENT_AUTH, number(MUST_VERIFY)),
            (TRUST_CODE_SIGNING, number(MUST_VERIFY)),
            (TRUST_EMAIL_PROTECTION, number(MUST_VERIFY)),
            (TRUST_STEP_UP_APPROVED, vec![0]),
            (CERTIFICATE_SHA1, digest(&SHA1_FOR_LEGACY_USE_ONLY, der).as_ref().to_vec()),
        ];
        [certificate, trust].map(|own| [own, shared.clone()].concat())
    }
}

/// With its tag and length.
fn serial_number(certificate: &[u8]) -> Option<&[u8]> {
    let version = certificate.windows(VERSION_3.len()).position(|it| it == VERSION_3)?;
    let rest = certificate.get(version + VERSION_3.len()..)?;
    rest.get(..2 + usize::from(*rest.get(1)?))
}
