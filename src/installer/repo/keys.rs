//! A key that can sign: an Ed25519 key of our own, or one that a command of the publisher's holds.

use super::published::PublishedRepository;
use crate::installer::download::runtime;
use crate::sys::process;
use crate::types::{Context, Error, Result};
use aws_lc_rs::{rand::SystemRandom, signature::Ed25519KeyPair};
use std::num::NonZeroU64;
use tough::schema::decoded::{Decoded, Hex};
use tough::schema::{Role, RoleKeys, Signature, Signed, key::Key as PublicKey};
use tough::sign::{Sign, parse_keypair};

const MAX_SIGNATURE: u64 = 1 << 12;

pub type KeyId = Decoded<Hex>;

pub enum Secret {
    /// The key as its file holds it, in PKCS #8.
    Der(Vec<u8>),
    /// A shell command that reads the bytes to sign, and prints the signature.
    Command(String),
}

pub struct Key {
    pub id: KeyId,
    pub public: PublicKey,
    pub secret: Secret,
}

pub fn id_of(public: &PublicKey) -> Result<KeyId> {
    public.key_id().cannot("name the key")
}

/// Whether this key has made the signature over this content.
pub fn has_signed<T: Role + Clone>(public: &PublicKey, content: &T, signature: &Signature) -> bool {
    // tough verifies only on behalf of a root.
    let mut judge = PublishedRepository::empty("".as_ref()).root;
    judge.keys.insert(signature.keyid.clone(), public.clone());
    judge.roles.insert(
        T::TYPE,
        RoleKeys {
            keyids: vec![signature.keyid.clone()],
            threshold: NonZeroU64::MIN,
            _extra: Default::default(),
        },
    );
    judge
        .verify_role(&Signed {
            signed: content.clone(),
            signatures: vec![signature.clone()],
        })
        .is_ok()
}

impl Key {
    pub fn new(public: PublicKey, secret: Secret) -> Result<Self> {
        Ok(Self {
            id: id_of(&public)?,
            public,
            secret,
        })
    }

    pub fn from_der(der: &[u8]) -> Result<Self> {
        Self::new(
            parse_keypair(der).cannot("read the key")?.tuf_key(),
            Secret::Der(der.into()),
        )
    }

    pub fn generate() -> Result<Self> {
        let der = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).cannot("make a key")?;
        Self::from_der(der.as_ref())
    }

    pub fn sign<T: Role + Clone>(&self, content: &T) -> Result<Signature> {
        let message = content.canonical_form().cannot("encode the metadata")?;
        let name = format!("the signing command of key {:.8}", hex::encode(&self.id));
        let bytes = match &self.secret {
            Secret::Command(command) => process::run_for_operator(command, &message, MAX_SIGNATURE)
                .cannot(format_args!("use {name}"))?,
            Secret::Der(der) => runtime::block_on(async {
                let signed = parse_keypair(der)
                    .cannot("read the key")?
                    .sign(&message, &SystemRandom::new())
                    .await;
                signed.map_err(|error| Error::failed(format!("cannot sign: {error}")))
            })?,
        };
        let signature = Signature {
            keyid: self.id.clone(),
            sig: bytes.into(),
        };
        if !has_signed(&self.public, content, &signature) {
            return Err(Error::untrusted(format!("{name} printed no signature of that key; nothing was published"))
                .hint("it must print the raw signature: Ed25519, ECDSA with SHA-256 in DER, or RSA-PSS with SHA-256"));
        }
        Ok(signature)
    }
}
