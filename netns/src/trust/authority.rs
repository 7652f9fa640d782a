//! The certificate authority. Its key exists only in this process's memory.

use std::sync::Arc;

use backlot_clock::Clock;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SerialNumber,
};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use time::{Duration, OffsetDateTime};

/// In lower case, which is also the form that OpenSSL hashes to find it in a folder.
pub(super) const NAME: &str = "backlot sandbox ca";
const LONGEST_COMMON_NAME: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot set TLS up: {0}")]
    Tls(#[from] rustls::Error),
}

/// What is deliberately wrong with a server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    Expired,
    WrongHost,
    Untrusted,
}

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    clock: Clock,
}

impl Authority {
    /// Its certificates are valid around the date that `clock` tells.
    pub fn new(clock: &Clock) -> Result<Self, CertificateError> {
        Self::named(NAME, clock)
    }

    /// Strict clients (Python 3.13 and later) refuse a CA without key usages and key identifiers.
    fn named(name: &str, clock: &Clock) -> Result<Self, CertificateError> {
        let mut params = params(name, Vec::new(), clock)?;
        params.not_before -= Duration::days(365);
        if clock.jumped().is_some() {
            // The program's trust store is written once, and its time may move on by years.
            params.not_after += Duration::days(100 * 365);
        }
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, new_key()?)?;
        Ok(Self { issuer, clock: clock.clone() })
    }

    /// A certificate is good for 45 days, so one from an earlier day should be made again.
    pub fn today(&self) -> i32 {
        OffsetDateTime::from(self.clock.wall()).to_julian_day()
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn der(&self) -> &[u8] {
        self.issuer.der()
    }

    /// A TLS server for `host`, which is a name or an address.
    pub fn server(&self, host: &str, flaw: Option<Flaw>) -> Result<ServerConfig, CertificateError> {
        let host = match flaw {
            Some(Flaw::Untrusted) => {
                return Self::named("unknown ca", &self.clock)?.server(host, None);
            }
            Some(Flaw::WrongHost) => "wrong-host.invalid",
            Some(Flaw::Expired) | None => host,
        };
        let fits = host.len() <= LONGEST_COMMON_NAME;
        let mut params =
            params(if fits { host } else { "backlot" }, vec![host.into()], &self.clock)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        if flaw == Some(Flaw::Expired) {
            params.not_after = params.not_before;
            params.not_before -= Duration::days(90);
        }
        let key = new_key()?;
        let leaf = params.signed_by(&key, &self.issuer)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());

        Ok(ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], key.into())?)
    }
}

/// The one TLS provider of backlot.
#[expect(deprecated, reason = "only for its lack of post-quantum key exchange")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// rcgen's default is P-384, which takes a millisecond for each certificate.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn params(
    common_name: &str,
    names: Vec<String>,
    clock: &Clock,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.use_authority_key_identifier_extension = true;
    let now = OffsetDateTime::from(clock.wall());
    params.not_before = now - Duration::days(2);
    params.not_after = now + Duration::days(45);

    let mut serial = [0; 16];
    SystemRandom::new().fill(&mut serial).map_err(|_| rcgen::Error::RingUnspecified)?;
    params.serial_number = Some(SerialNumber::from_slice(&serial));
    Ok(params)
}
