//! Decides which servers' certificates are trusted.
//!
//! The rules of the public web come first. Private mirrors often have what plain `openssl` commands
//! make, which those rules refuse and curl takes: a certificate that is itself the trusted one, or
//! one that a trusted authority has signed with no alternative names. Such a certificate still needs
//! a good signature, name and dates.

use crate::sys::files;
use crate::types::{Context, Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate, X509Version};

const MAX_CA_FILE: u64 = 4 << 20;

type Verified<T> = std::result::Result<T, rustls::Error>;

#[derive(Debug)]
struct Verifier {
    strict: Arc<WebPkiServerVerifier>,
    /// What the host or the operator trusts.
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = files::read(path, MAX_CA_FILE)?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();
    if certificates.is_empty() {
        return Err(
            Error::usage(format!("{} holds no PEM certificate", path.display()))
                .hint("--ca-cert takes a file that starts with -----BEGIN CERTIFICATE-----"),
        );
    }
    Ok(certificates)
}

pub fn client_config(ca_cert: Option<&Path>) -> Result<ClientConfig> {
    let mut trusted = rustls_native_certs::load_native_certs().certs;
    if let Some(path) = ca_cert {
        trusted.extend(read_certificates(path)?);
    }
    if let Some(path) = std::env::var_os("CURL_CA_BUNDLE").map(PathBuf::from) {
        trusted.extend(read_certificates(&path).unwrap_or_default());
    }
    let mut roots = RootCertStore::empty();
    // Our own list joins the host's, so that a host with no CA store works.
    let built_in = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    roots.add_parsable_certificates(built_in.chain(&trusted).cloned());
    let provider = Arc::new(aws_lc_rs::default_provider());
    let strict = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
    let verifier = Verifier {
        strict: strict.build().cannot("set up TLS")?,
        trusted,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.cannot("set up TLS")?.dangerous();
    Ok(builder
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

fn parse<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    Some(X509Certificate::from_der(der).ok()?.1)
}

fn has_alternative_names(certificate: &X509Certificate) -> bool {
    !matches!(certificate.subject_alternative_name(), Ok(None))
}

/// Whether it has no limit that would go unchecked here.
fn is_unlimited(certificate: &X509Certificate) -> bool {
    certificate
        .extensions()
        .iter()
        .all(|extension| match extension.parsed_extension() {
            ParsedExtension::NameConstraints(_) => false,
            ParsedExtension::ExtendedKeyUsage(usage) => usage.server_auth,
            ParsedExtension::BasicConstraints(_)
            | ParsedExtension::KeyUsage(_)
            | ParsedExtension::SubjectAlternativeName(_) => true,
            _ => !extension.critical,
        })
}

fn require_valid_at(certificate: &X509Certificate, now: UnixTime) -> Verified<()> {
    let (validity, now) = (certificate.validity(), now.as_secs().cast_signed());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired.into());
    }
    Ok(())
}

fn require_common_name(certificate: &X509Certificate, server: &ServerName) -> Verified<()> {
    let last = certificate.subject().iter_common_name().last();
    let name = last.and_then(|name| name.as_str().ok()).unwrap_or_default();
    let wanted = server.to_str();
    // A wildcard stands for one label of a name, and never for a part of an address.
    let is_wildcard_for_it = matches!(server, ServerName::DnsName(_))
        && name
            .strip_prefix("*.")
            .zip(wanted.split_once('.'))
            .is_some_and(|(domain, (_, rest))| {
                domain.contains('.') && domain.eq_ignore_ascii_case(rest)
            });
    if name.eq_ignore_ascii_case(&wanted) || is_wildcard_for_it {
        return Ok(());
    }
    Err(CertificateError::NotValidForName.into())
}

/// The strict rules cannot even read the key of a certificate of version 1.
fn of_version_1<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    parse(der).filter(|certificate| certificate.version() == X509Version::V1)
}

impl Verifier {
    fn has_signed(&self, issuer: &X509Certificate, certificate: &X509Certificate) -> bool {
        let may_sign = issuer
            .key_usage()
            .is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
        let key = &issuer.public_key().subject_public_key.data;
        let (signed, signature) = (
            certificate.tbs_certificate.as_ref(),
            &certificate.signature_value.data,
        );
        issuer.subject() == certificate.issuer()
            && issuer.is_ca()
            && may_sign
            && is_unlimited(issuer)
            && self
                .algorithms
                .all
                .iter()
                .any(|algorithm| algorithm.verify_signature(key, signed, signature).is_ok())
    }

    /// `None` if nothing that is trusted vouches for it.
    fn verify_private(
        &self,
        der: &CertificateDer,
        server: &ServerName,
        now: UnixTime,
    ) -> Option<Verified<()>> {
        let certificate = parse(der).filter(is_unlimited)?;
        let has_names = has_alternative_names(&certificate);
        let mut dates = require_valid_at(&certificate, now);
        if !self.trusted.contains(der) {
            if has_names {
                return None;
            }
            let issuer = self
                .trusted
                .iter()
                .filter_map(parse)
                .find(|issuer| self.has_signed(issuer, &certificate))?;
            dates = dates.and(require_valid_at(&issuer, now));
        }
        if has_names {
            return Some(
                dates.and_then(|()| verify_server_name(&ParsedCertificate::try_from(der)?, server)),
            );
        }
        Some(dates.and(require_common_name(&certificate, server)))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        server: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        self.strict
            .verify_server_cert(own, intermediates, server, ocsp, now)
            .or_else(|refusal| {
                self.verify_private(own, server, now)
                    .unwrap_or(Err(refusal))?;
                Ok(ServerCertVerified::assertion())
            })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        let Some(certificate) = of_version_1(own) else {
            return self.strict.verify_tls12_signature(message, own, signed);
        };
        let key = &certificate.public_key().subject_public_key.data;
        let offered = self
            .algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = offered.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| {
            algorithm
                .verify_signature(key, message, signed.signature())
                .is_ok()
        }) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        match of_version_1(own) {
            Some(certificate) => verify_tls13_signature_with_raw_key(
                message,
                &certificate.public_key().raw.into(),
                signed,
                &self.algorithms,
            ),
            None => self.strict.verify_tls13_signature(message, own, signed),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
