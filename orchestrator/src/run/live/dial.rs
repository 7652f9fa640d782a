//! A verified TLS connection to a real host, through the caller's proxy if there is one.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use backlot_netns::trust::crypto_provider;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower_service::Service;

const PORT: u16 = 443;
const TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Dialer {
    tls: TlsConnector,
    proxy: Option<Matcher>,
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
        let parse = |url: String| proxy_rules(&url, &setting("NO_PROXY").unwrap_or_default());
        Ok(Self {
            tls: Arc::new(config).into(),
            proxy: setting("HTTPS_PROXY").map(parse).transpose()?,
        })
    }

    pub(super) async fn dial(&self, host: &str) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let target = Uri::try_from(format!("https://{host}:{PORT}")).map_err(io::Error::other)?;
        let connect = async {
            let stream = match self.proxy.as_ref().and_then(|rules| rules.intercept(&target)) {
                Some(proxy) => tunnel(&proxy, target).await?,
                None => TcpStream::connect((host, PORT)).await?,
            };
            stream.set_nodelay(true)?;
            self.tls.connect(name, stream).await
        };
        tokio::time::timeout(TIMEOUT, connect).await?
    }
}

/// `Matcher::from_env` would ignore a malformed URL, and so send the real key past the proxy.
fn proxy_rules(url: &str, exceptions: &str) -> Result<Matcher, String> {
    // The matcher ends the password at the first `@`, and URLs end it at the last.
    let url = url.replacen('@', "%40", url.matches('@').count().saturating_sub(1));
    let rules = || Matcher::builder().https(&url);
    let proxy = rules().build().intercept(&Uri::from_static("https://any.invalid"));
    let is_plain = |uri: &Uri| uri.scheme_str() == Some("http");
    if !proxy.is_some_and(|proxy| is_plain(proxy.uri())) {
        // The URL may hold a password, so it is not quoted.
        return Err("HTTPS_PROXY must read http://[USER:PASSWORD@]HOST:PORT".into());
    }
    Ok(rules().no(exceptions.replace("*.", ".")).build())
}

async fn tunnel(proxy: &Intercept, target: Uri) -> io::Result<TcpStream> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(authorization) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    std::future::poll_fn(|context| tunnel.poll_ready(context)).await.map_err(proxy_error)?;
    Ok(tunnel.call(target).await.map_err(proxy_error)?.into_inner())
}

/// Names the innermost cause, since the outer ones say only that the tunnel failed.
fn proxy_error(error: impl Error) -> io::Error {
    let mut cause: &dyn Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    io::Error::other(format!("through the proxy: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::proxy_rules;

    #[test]
    fn exceptions_cover_whole_labels_only() {
        let exceptions = "one.test, .two.test, *.three.test";
        let rules = proxy_rules("http://a:b%40c@proxy.test:3128/", exceptions).unwrap();
        let proxy_for = |host| rules.intercept(&format!("https://{host}").parse().unwrap());
        let proxy = proxy_for("someone.test").unwrap();
        assert_eq!(proxy.uri().authority().unwrap(), "proxy.test:3128");
        assert_eq!(proxy.basic_auth().unwrap(), "Basic YTpiQGM=");
        for host in ["one.test", "api.two.test", "api.three.test"] {
            assert!(proxy_for(host).is_none(), "{host}");
        }
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused_without_quoting_its_password() {
        let error = proxy_rules("socks5://a:hunter2@proxy.test", "").err().unwrap();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"));
    }

    #[test]
    fn a_password_may_hold_an_at_sign() {
        let rules = proxy_rules("a:b@c@proxy.test:3128", "").unwrap();
        let proxy = rules.intercept(&"https://one.test".parse().unwrap()).unwrap();
        assert_eq!(proxy.basic_auth().unwrap(), "Basic YTpiQGM=");
    }
}
