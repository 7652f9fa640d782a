//! `docker://`, an image in a registry.

use std::error::Error as _;
use std::io::{self, Read};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, SizedStream};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use tokio::runtime::Runtime;

use super::Digest;
use super::contents::{Contents, Reader, Store, invalid, parse, read_document};

const ACCEPTED: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];

/// The name under which `docker login` files Docker Hub.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

struct Repository {
    runtime: Rc<Runtime>,
    client: Client,
    reference: Reference,
    login: RegistryAuth,
}

pub(super) fn open(name: &str) -> io::Result<Contents> {
    let reference: Reference = name.parse().map_err(|error| invalid(format!("{error}")))?;
    #[allow(deprecated, reason = "the other provider needs a C++ toolchain to build")]
    let provider = rustls::crypto::ring::default_provider();
    // It only fails if a provider is installed already.
    let _ = provider.install_default();
    let runtime = Rc::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let login = stored_login(reference.registry())?;

    let attempt = |protocol| {
        let repository = Repository {
            runtime: Rc::clone(&runtime),
            client: client(protocol)?,
            reference: reference.clone(),
            login: login.clone(),
        };
        Ok((repository.pull_manifest(&reference)?, repository))
    };
    let (manifest, repository) = match attempt(ClientProtocol::Https) {
        // As Docker does, allow a registry on this machine to do without TLS.
        Err(OciDistributionError::RequestError(_)) if is_loopback(reference.registry()) => {
            attempt(ClientProtocol::Http)
        }
        other => other,
    }
    .map_err(|error| explain(&error, &reference))?;

    let manifest = match reference.digest() {
        Some(digest) => {
            read_document(Digest::try_from(digest.to_owned()).map_err(invalid)?.verifying(manifest))
        }
        None => read_document(manifest),
    };
    Contents::resolve(parse(&manifest?)?, Rc::new(repository))
}

fn client(protocol: ClientProtocol) -> Result<Client, OciDistributionError> {
    Client::try_from(ClientConfig {
        protocol,
        connect_timeout: Some(Duration::from_secs(20)),
        read_timeout: Some(Duration::from_secs(60)),
        user_agent: concat!("backlot/", env!("CARGO_PKG_VERSION")),
        ..ClientConfig::default()
    })
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn stored_login(registry: &str) -> io::Result<RegistryAuth> {
    let server = if registry == "docker.io" { HUB_LOGIN } else { registry };
    let found = docker_credential::get_credential(server)
        .or_else(|error| docker_credential::get_podman_credential(registry).map_err(|_| error));
    match found {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        // The user name that registries with identity tokens, such as Azure's, take them under.
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
        Err(CredentialRetrievalError::CredentialDecodingError) => Err(io::Error::other(format!(
            "the stored login for {registry} is malformed; run `docker login {registry}`"
        ))),
        // A helper also fails when it merely has no login, and public images need none.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

fn explain(error: &OciDistributionError, reference: &Reference) -> io::Error {
    let registry = reference.registry();
    let has_code = |codes: &[OciErrorCode]| {
        matches!(error, OciDistributionError::RegistryError { envelope, .. }
            if envelope.errors.iter().any(|error| codes.contains(&error.code)))
    };
    let is_refusal = matches!(
        error,
        OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::AuthenticationFailure(_)
    );
    if has_code(&[OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown]) {
        invalid(format!("{registry} has no such image"))
    } else if is_refusal || has_code(&[OciErrorCode::Denied, OciErrorCode::Unauthorized]) {
        io::Error::other(format!(
            "{registry} refused; check the name, or run `docker login {registry}`"
        ))
    } else {
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        io::Error::other(format!("{registry}: {}", cause.unwrap_or(error)))
    }
}

impl Repository {
    fn pull_manifest(&self, reference: &Reference) -> Result<Reader, OciDistributionError> {
        let pull = self.client.pull_manifest_raw(reference, &self.login, &ACCEPTED);
        Ok(Box::new(io::Cursor::new(self.runtime.block_on(pull)?.0)))
    }
}

impl Store for Repository {
    fn manifest(&self, digest: &Digest) -> io::Result<Reader> {
        let reference = self.reference.clone_with_digest(digest.to_string());
        self.pull_manifest(&reference).map_err(|error| explain(&error, &reference))
    }

    fn blob(&self, digest: &Digest) -> io::Result<Reader> {
        let digest = digest.to_string();
        let pull = self.client.pull_blob_stream(&self.reference, digest.as_str());
        let body = self.runtime.block_on(pull).map_err(|error| explain(&error, &self.reference))?;
        Ok(Box::new(Download {
            runtime: Rc::clone(&self.runtime),
            body,
            chunk: io::Cursor::default(),
        }))
    }
}

/// A response's body as a blocking reader, so that a layer is unpacked as it arrives.
struct Download {
    runtime: Rc<Runtime>,
    body: SizedStream,
    chunk: io::Cursor<Vec<u8>>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.chunk.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            match self.runtime.block_on(self.body.stream.next()) {
                Some(chunk) => self.chunk = io::Cursor::new(chunk?.into()),
                None => return Ok(0),
            }
        }
    }
}
