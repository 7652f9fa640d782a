//! A verified TLS connection to a real host, through the caller's proxy if there is one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use backlot_netns::trust::crypto_provider;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, Uri};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const PORT: u16 = 443;
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Dialer {
    tls: TlsConnector,
    proxy: Option<Proxy>,
}

impl Dialer {
    /// Trusts the system's roots, or else those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub(super) fn new() -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(
                "--live finds no CA certificates: install them, or set SSL_CERT_FILE".into()
            );
        }
        let config = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let setting = |name: &str| {
            let value = std::env::var(name.to_lowercase()).or_else(|_| std::env::var(name));
            value.ok().filter(|value| !value.is_empty())
        };
        let parse = |url: String| Proxy::parse(&url, &setting("NO_PROXY").unwrap_or_default());
        Ok(Self {
            tls: Arc::new(config).into(),
            proxy: setting("HTTPS_PROXY").map(parse).transpose()?,
        })
    }

    pub(super) async fn dial(&self, host: &str) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connect = async {
            let stream = match self.proxy.as_ref().filter(|proxy| proxy.serves(host)) {
                Some(proxy) => proxy.tunnel(host).await?,
                None => TcpStream::connect((host, PORT)).await?,
            };
            stream.set_nodelay(true)?;
            self.tls.connect(name, stream).await
        };
        tokio::time::timeout(TIMEOUT, connect).await?
    }
}

struct Proxy {
    address: String,
    authorization: Option<String>,
    /// Domains that are dialled directly.
    exceptions: Vec<String>,
}

impl Proxy {
    fn parse(url: &str, exceptions: &str) -> Result<Self, String> {
        // The URL may hold a password, so it is not quoted.
        let malformed = || "HTTPS_PROXY must read http://[USER:PASSWORD@]HOST:PORT".to_owned();
        let url: Uri = url.parse().map_err(|_| malformed())?;
        let is_plain = url.scheme_str().is_none_or(|scheme| scheme == "http");
        let authority = url.authority().filter(|_| is_plain).ok_or_else(malformed)?;
        let basic = |(user, _)| {
            let user: Vec<u8> = percent_decode_str(user).collect();
            format!("Basic {}", STANDARD.encode(user))
        };
        let domain =
            |it: &str| it.trim().trim_start_matches("*.").trim_start_matches('.').to_lowercase();
        Ok(Self {
            address: format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(80)),
            authorization: authority.as_str().rsplit_once('@').map(basic),
            exceptions: exceptions.split(',').map(domain).collect(),
        })
    }

    fn serves(&self, host: &str) -> bool {
        let covers = |domain: &String| {
            domain == "*" || host == domain || host.ends_with(&format!(".{domain}"))
        };
        !self.exceptions.iter().any(covers)
    }

    async fn tunnel(&self, host: &str) -> io::Result<TcpStream> {
        let target = format!("{host}:{PORT}");
        let mut request = Request::connect(&target).header(HOST, &target);
        if let Some(authorization) = &self.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;

        let stream = TokioIo::new(TcpStream::connect(&self.address).await?);
        let handshake = hyper::client::conn::http1::handshake(stream);
        let (mut sender, driver) = handshake.await.map_err(io::Error::other)?;
        let driver = tokio::spawn(driver.without_shutdown());
        let status = sender.send_request(request).await.map_err(io::Error::other)?.status();
        if !status.is_success() {
            return Err(io::Error::other(format!("the proxy answered {status}")));
        }
        Ok(driver.await?.map_err(io::Error::other)?.io.into_inner())
    }
}

#[cfg(test)]
mod tests {
    use super::Proxy;

    #[test]
    fn exceptions_cover_whole_labels_only() {
        let proxy = Proxy::parse("http://a:b%40c@proxy.test:3128/", "one.test, .two.test").unwrap();
        assert_eq!(proxy.address, "proxy.test:3128");
        assert_eq!(proxy.authorization.as_deref(), Some("Basic YTpiQGM="));
        assert!(!proxy.serves("one.test") && !proxy.serves("api.two.test"));
        assert!(proxy.serves("someone.test"));
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused_without_quoting_its_password() {
        let error = Proxy::parse("socks5://a:hunter2@proxy.test", "").err().unwrap();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"));
    }
}
