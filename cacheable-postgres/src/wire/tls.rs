//! The `ssl` parameters of a URL, with the meanings that libpq gives them.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::address::invalid;
use crate::problem::Problem;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Default)]
pub(super) struct Options {
    pub mode: Option<Mode>,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl FromStr for Mode {
    type Err = Problem;

    fn from_str(mode: &str) -> Result<Self, Problem> {
        match mode {
            "disable" => Ok(Self::Disable),
            "allow" | "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => Err(invalid(
                "`sslmode` is one of `disable`, `prefer`, `require`, `verify-ca` and `verify-full`",
            )),
        }
    }
}

impl Options {
    fn file_of_roots(&self) -> Option<&str> {
        self.roots.as_deref().filter(|&roots| roots != "system")
    }

    fn mode(&self) -> Mode {
        match self.mode {
            // Anybody can get a certificate from a public authority, so only the name proves anything.
            Some(Mode::VerifyCa) if self.file_of_roots().is_none() => Mode::VerifyFull,
            Some(Mode::Disable) => Mode::Disable,
            _ if self.roots.as_deref() == Some("system") => Mode::VerifyFull,
            mode => mode.unwrap_or(Mode::Prefer),
        }
    }

    pub fn is_required(&self) -> bool {
        self.mode() >= Mode::Require
    }

    pub fn config(&self) -> Result<Option<Arc<ClientConfig>>, Problem> {
        if self.mode() == Mode::Disable {
            return Ok(None);
        }
        #[allow(deprecated, reason = "a program that needs post-quantum TLS installs its own")]
        let ring = || Arc::new(crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.mode() == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(invalid)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let chain = certificates("sslcert", certificate)?;
                let key = PrivateKeyDer::from_pem_file(key).map_err(|it| unusable("sslkey", it))?;
                builder.with_client_auth_cert(chain, key).map_err(|it| unusable("sslkey", it))?
            }
            _ => return Err(invalid("`sslcert` and `sslkey` go together")),
        };
        Ok(Some(Arc::new(config)))
    }

    fn roots(&self) -> Result<Option<RootCertStore>, Problem> {
        let roots = match self.file_of_roots() {
            Some(file) => certificates("sslrootcert", file)?,
            None if self.mode() >= Mode::VerifyCa => rustls_native_certs::load_native_certs().certs,
            None => return Ok(None),
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots);
        match store.is_empty() {
            true => Err(invalid("no root certificate was found; name a PEM file in `sslrootcert`")),
            false => Ok(Some(store)),
        }
    }
}

fn certificates(parameter: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.map_err(|error| unusable(parameter, error))
}

fn unusable(parameter: &str, error: impl Display) -> Problem {
    invalid(format_args!("the file in `{parameter}` cannot be used: {error}"))
}

/// That of rustls always checks both the chain and the name, which only `verify-full` asks for.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
