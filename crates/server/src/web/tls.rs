//! TLS from certificate files.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::StartError;
use crate::settings::{TlsFiles, read_text};

pub(crate) fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor, StartError> {
    let bad = |path: &Path, cause: &dyn Display| {
        StartError::Settings(format!("can't use {} for TLS: {cause}", path.display()))
    };
    let chain = CertificateDer::pem_slice_iter(read_text(&files.cert)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| bad(&files.cert, &"it holds no certificate in PEM form"))?;
    let key = PrivateKeyDer::from_pem_slice(read_text(&files.key)?.as_bytes())
        .map_err(|_| bad(&files.key, &"it holds no unencrypted private key in PEM form"))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the default provider speaks the default versions")
        .with_no_client_auth();
    let mut config = builder.with_single_cert(chain, key).map_err(|error| {
        bad(&files.key, &format!("it doesn't go with {} ({error})", files.cert.display()))
    })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
