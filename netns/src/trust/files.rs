//! The files and variables that point every well-known client at the fake network and its CA.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::authority::{Authority, NAME};
use super::java;
use crate::init::{GATEWAY, GUEST};

const FOLDER: &str = "/etc/ssl/certs";
const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const JAVA_STORE: &str = "/etc/ssl/certs/java/cacerts";

/// Where Debian, Red Hat, SUSE and Alpine keep the bundle. Portable binaries probe them all.
const BUNDLES: [&str; 6] = [
    BUNDLE,
    "/etc/ssl/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
];
const JAVA_STORES: [&str; 2] = [JAVA_STORE, "/etc/pki/ca-trust/extracted/java/cacerts"];

/// Chromium, Chrome, Chrome for Testing and Edge read neither a bundle nor a variable.
const BROWSER_POLICIES: [&str; 4] =
    ["/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing", "/etc/opt/edge"];

const BUNDLE_VARIABLES: [&str; 16] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HEX_CACERTS_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PERL_LWP_SSL_CA_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// A world-readable file for the sandbox's root. It replaces whatever the image has at its path.
#[derive(Clone, Debug)]
pub struct GuestFile {
    pub path: String,
    pub content: Vec<u8>,
}

impl GuestFile {
    fn new(path: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), content: content.into() }
    }
}

impl Authority {
    /// The resolver's settings and the trust stores, for a sandbox called `hostname`.
    pub fn files(&self, hostname: &str) -> Vec<GuestFile> {
        // Nothing is lost on this network, and a resolver's own retry would hide a DNS fault.
        let resolver = format!("nameserver {GATEWAY}\noptions attempts:1\n");
        let hosts = format!(
            "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{GUEST}\t{hostname}\n"
        );
        let pem = self.pem();
        let store = java::trust_store(self.der());
        let mut files = vec![
            GuestFile::new("/etc/resolv.conf", resolver),
            GuestFile::new("/etc/hosts", hosts),
            GuestFile::new(format!("{FOLDER}/{}.0", subject_hash()), &*pem),
        ];
        files.extend(BUNDLES.map(|path| GuestFile::new(path, &*pem)));
        files.extend(JAVA_STORES.map(|path| GuestFile::new(path, &*store)));
        let policy = format!(r#"{{"CACertificates": ["{}"]}}"#, BASE64_STANDARD.encode(self.der()));
        let policies = BROWSER_POLICIES.map(|it| format!("{it}/policies/managed/backlot.json"));
        files.extend(policies.map(|path| GuestFile::new(path, &*policy)));
        files
    }
}

/// The variables for clients that bring their own roots. They are the same in every sandbox.
pub fn variables() -> Vec<(String, String)> {
    let java = format!("-Djavax.net.ssl.trustStore={JAVA_STORE}");
    let others = [("SSL_CERT_DIR", FOLDER), ("JAVA_TOOL_OPTIONS", &java)];
    let bundles = BUNDLE_VARIABLES.map(|name| (name, BUNDLE));
    let all = bundles.into_iter().chain(others);
    all.map(|(name, value)| (name.into(), value.into())).collect()
}

/// The CA's name in DER, without the sequence around it.
pub(super) fn name_entries() -> Vec<u8> {
    const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    const LENGTH: u8 = NAME.len() as u8;
    let set_and_sequence = [0x31, LENGTH + 9, 0x30, LENGTH + 7];
    let utf8 = [0x0c, LENGTH];
    [&set_and_sequence[..], &COMMON_NAME, &utf8, NAME.as_bytes()].concat()
}

/// What `openssl x509 -subject_hash` prints for the CA: its name in a folder of certificates.
fn subject_hash() -> String {
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, &name_entries());
    let little_endian = hash.as_ref().iter().take(4).rev();
    little_endian.map(|byte| format!("{byte:02x}")).collect()
}
