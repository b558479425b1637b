//! Reads the public half of a key that lives in a token or a key service. It does no I/O.

use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde_json::json;
use tough::schema::key::Key;
use x509_parser::oid_registry::{OID_EC_P256, OID_PKCS1_RSAENCRYPTION, OID_SIG_ED25519};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";

/// TUF names a key by the hash of this text, so one key must have one spelling, or it would count twice.
fn normalised(text: &str) -> Option<String> {
    let (body, _) = text.split_once(BEGIN)?.1.split_once(END)?;
    let body: String = body.split_whitespace().collect();
    let lines = Vec::from_iter(body.as_bytes().chunks(64).map(String::from_utf8_lossy));
    Some(format!("{BEGIN}\n{}\n{END}\n", lines.join("\n")))
}

/// `None` unless it is an Ed25519, P-256 or RSA key, in PEM.
pub fn from_pem(text: &str) -> Option<Key> {
    let pem = normalised(text)?;
    let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()).ok()?;
    let (_, info) = SubjectPublicKeyInfo::from_der(&der).ok()?;
    let curve = info
        .algorithm
        .parameters
        .as_ref()
        .and_then(|curve| curve.as_oid().ok());
    let (kind, scheme, public) = match &info.algorithm.algorithm {
        kind if *kind == OID_SIG_ED25519 => (
            "ed25519",
            "ed25519",
            hex::encode(&info.subject_public_key.data),
        ),
        kind if *kind == OID_PKCS1_RSAENCRYPTION => ("rsa", "rsassa-pss-sha256", pem),
        _ if curve == Some(OID_EC_P256) => ("ecdsa", "ecdsa-sha2-nistp256", pem),
        _ => return None,
    };
    serde_json::from_value(
        json!({ "keytype": kind, "scheme": scheme, "keyval": { "public": public } }),
    )
    .ok()
}
