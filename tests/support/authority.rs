//! A certificate authority that only a test trusts.

use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Sandbox;
use super::tower::Tower;

/// A new CA, and a certificate from it for `tower.test`, `localhost` and `127.0.0.1`.
pub(crate) struct Authority {
    ca: PathBuf,
    certificate: PathBuf,
    key: PathBuf,
}

impl Authority {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        let new_key = || KeyPair::generate().expect("a key");
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "Test CA");
        let ca = CertifiedIssuer::self_signed(ca, new_key()).expect("a CA");
        let key = new_key();
        let certificate =
            CertificateParams::new(["tower.test", "localhost", "127.0.0.1"].map(String::from))
                .and_then(|names| names.signed_by(&key, &ca))
                .expect("a certificate");
        Self {
            ca: sandbox.write("~/tls/ca.pem", ca.pem()),
            certificate: sandbox.write("~/tls/tower.pem", certificate.pem()),
            key: sandbox.write("~/tls/tower.key", key.serialize_pem()),
        }
    }

    /// A tower that speaks HTTPS with the certificate, and answers to `tower.test` too.
    pub(crate) fn tower(&self, sandbox: &Sandbox) -> Tower {
        let (certificate, key) = (self.certificate.to_string_lossy(), self.key.to_string_lossy());
        Tower::start_with(
            sandbox,
            &["--tls-cert", &certificate, "--tls-key", &key, "--allow-host", "tower.test"],
        )
    }

    /// The same machine, trusting this CA.
    pub(crate) fn trusted_by(&self, sandbox: &Sandbox) -> Sandbox {
        sandbox.with_env("SSL_CERT_FILE", self.ca.display())
    }
}
