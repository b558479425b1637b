//! What a private mirror wants to see. Only paths are kept, and a token lives in memory alone.

use crate::sys::{files, process::Program};
use crate::types::{Context, Error, Result};
use reqwest::header::HeaderValue;
use rustls::ClientConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use url::{Host, Url};

const MAX_FILE: u64 = 1 << 20;
const HELPER_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub client_cert: Option<PathBuf>,
    /// Without it, the key is in the certificate's file.
    pub client_key: Option<PathBuf>,
    pub credential_helper: Option<PathBuf>,
}

impl Credentials {
    pub fn require_safe_way_to(&self, url: &Url) -> Result<()> {
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if self.credential_helper.is_none() || url.scheme() != "http" || is_local {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        Err(Error::usage(format!(
            "anyone on the way to {origin} could read its token"
        ))
        .hint("use https with --credential-helper"))
    }

    /// What the helper prints for this mirror, as the header's value.
    pub(super) fn authorization_for(&self, url: &Url) -> Result<Option<HeaderValue>> {
        let Some(helper) = &self.credential_helper else {
            return Ok(None);
        };
        self.require_safe_way_to(url)?;
        let origin = url.origin().ascii_serialization();
        let output = Program::new(helper)
            .args([&origin])
            .timeout(HELPER_DEADLINE)
            .max_output(MAX_FILE)
            .output()?;
        // Whatever it has printed may hold the token, so no message repeats that.
        let failure = |what| {
            Error::temporary(format!("the credential helper {what}"))
                .hint(format!("try `{} {origin}`", helper.display()))
        };
        if !output.succeeded() {
            return Err(failure("has failed"));
        }
        let value = match output.stdout.lines().next().unwrap_or_default().trim() {
            "" => return Ok(None),
            whole if whole.contains(' ') => whole.to_owned(),
            token => format!("Bearer {token}"),
        };
        let mut value =
            HeaderValue::try_from(value).map_err(|_| failure("has printed no usable token"))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }

    pub(super) fn add_certificate_to(&self, mut tls: ClientConfig) -> Result<ClientConfig> {
        let Some(cert_file) = &self.client_cert else {
            return Ok(tls);
        };
        let key_file = self.client_key.as_ref().unwrap_or(cert_file);
        let chain = Vec::from_iter(
            CertificateDer::pem_slice_iter(&files::read(cert_file, MAX_FILE)?).flatten(),
        );
        if chain.is_empty() {
            return Err(
                Error::usage(format!("{} holds no PEM certificate", cert_file.display()))
                    .hint("--client-cert takes a file with -----BEGIN CERTIFICATE-----"),
            );
        }
        let key =
            PrivateKeyDer::from_pem_slice(&files::read(key_file, MAX_FILE)?).map_err(|_| {
                Error::usage(format!("{} holds no private key", key_file.display()))
                    .hint("--client-key takes a PEM file with no passphrase")
            })?;
        let key = tls
            .crypto_provider()
            .key_provider
            .load_private_key(key)
            .cannot(format_args!("use {}", key_file.display()))?;
        tls.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        // A session that the certificate has opened must not be resumed with another server.
        tls.resumption = rustls::client::Resumption::default();
        Ok(tls)
    }
}
