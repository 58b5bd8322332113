//! The one way in which the product makes an HTTP client, and words for its failures.

use std::error::Error;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use autopilot_core::host::is_loopback;
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Client, StatusCode};
use rustls::CertificateError;
use url::Url;

const MAX_REDIRECTS: usize = 5;

/// Well under the 30 s after which a tower closes an idle connection. A request that crosses the
/// close is lost, and can't be told from an outage.
const KEEP_IDLE: Duration = Duration::from_secs(15);

/// Why there is no HTTP client.
#[derive(Debug, thiserror::Error)]
pub enum HttpClientError {
    /// `SSL_CERT_FILE` names a file that is of no use.
    #[error("can't use SSL_CERT_FILE ({}): {reason}; it must name a PEM file of CA certificates", path.display())]
    CaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A configured header, named here, can't be sent.
    #[error("the header `{0}` has a character that HTTP doesn't allow, in its name or its value")]
    Header(String),
    /// TLS can't be set up, as on a system with no root certificates.
    #[error("can't set up TLS: {0}; install the system's CA certificates, or set SSL_CERT_FILE")]
    Tls(String),
}

/// A client for the origin of `url`. It sets no time limit, since callers know their own.
///
/// It honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, trusts the platform's roots and
/// `SSL_CERT_FILE`, and follows no redirect to another origin.
pub fn http_client(url: &Url) -> Result<Client, HttpClientError> {
    let mut builder = Client::builder()
        .user_agent(concat!("autopilot/", env!("CARGO_PKG_VERSION")))
        .pool_idle_timeout(KEEP_IDLE)
        .redirect(Policy::custom(within_origin));
    // A token may travel unencrypted on loopback only because it stays on this machine.
    if url.host_str().is_some_and(is_loopback) {
        builder = builder.no_proxy();
    }
    // Reading the roots takes longer than all the rest of a command.
    let builder = if url.scheme() == "https" || proxy_speaks_tls() {
        builder.tls_certs_merge(extra_roots()?)
    } else {
        builder.tls_certs_only([])
    };
    builder.build().map_err(|error| HttpClientError::Tls(describe_error(&error)))
}

fn proxy_speaks_tls() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .into_iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}

/// The other kinds of redirect would turn a POST into a GET.
fn within_origin(attempt: Attempt<'_>) -> Action {
    let keeps_method =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_method && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

fn extra_roots() -> Result<Vec<Certificate>, HttpClientError> {
    let Some(path) = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) else {
        return Ok(Vec::new());
    };
    let bad = |reason: String| HttpClientError::CaFile { path: path.clone().into(), reason };
    let bytes = std::fs::read(&path).map_err(|error| bad(error.to_string()))?;
    let roots = Certificate::from_pem_bundle(autopilot_core::text::decode(&bytes).as_bytes())
        .map_err(|error| bad(describe_error(&error)))?;
    if roots.is_empty() { Err(bad("it holds no certificate".into())) } else { Ok(roots) }
}

/// Why a request failed, in a few words. They hold no URL, which might hold a secret.
pub fn describe_error(error: &reqwest::Error) -> String {
    let mut words = String::from("the request failed");
    let mut next = error.source();
    while let Some(cause) = next {
        if let Some(known) = known_cause(cause) {
            return known;
        }
        words = cause.to_string();
        // An I/O error's `source` passes over the error that it wraps.
        next = match cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
            Some(wrapped) => Some(wrapped),
            None => cause.source(),
        };
    }
    words
}

fn known_cause(cause: &(dyn Error + 'static)) -> Option<String> {
    if let Some(tls) = cause.downcast_ref::<rustls::Error>() {
        return Some(match tls {
            rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature | CertificateError::Other(_),
            ) => "untrusted certificate: no known CA signed it; to trust your own, set SSL_CERT_FILE to the CA's PEM file, or add the CA to the system's store".into(),
            rustls::Error::InvalidCertificate(problem) => format!("untrusted certificate: {problem}"),
            rustls::Error::InvalidMessage(_) => "the server doesn't speak TLS: check for https:// where http:// is meant".into(),
            other => format!("TLS failed: {other}"),
        });
    }
    let words = match cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(ErrorKind::ConnectionRefused) => "connection refused",
        Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => "connection reset",
        Some(ErrorKind::TimedOut) => "connection timed out",
        _ if cause.to_string().contains("proxy authorization required") => PROXY_LOGIN,
        _ => return None,
    };
    Some(words.into())
}

/// What HTTP 407 means.
pub(crate) const PROXY_LOGIN: &str = "the proxy wants a user and password that it accepts: put them in HTTPS_PROXY or HTTP_PROXY, as in http://user:password@proxy:8080";
