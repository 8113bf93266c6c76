//! Hashing a password as SCRAM does, and checking a password or a proof against the hash.

use std::num::NonZeroU32;

use ring::digest::digest;
use ring::rand::{SystemRandom, generate};
use ring::{hmac, pbkdf2};
use strum::VariantArray;
use subtle::ConstantTimeEq;

use crate::model::access::{PasswordHash, User, UserFault};

pub(super) const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// In the order in which a [`PasswordHash`] has their keys.
#[derive(Clone, Copy, VariantArray)]
pub enum Mechanism {
    Sha512,
    Sha256,
    Sha1,
}

impl Mechanism {
    /// Spelt as Couchbase spells it.
    pub fn name(self) -> &'static str {
        match self {
            Mechanism::Sha512 => "SCRAM-SHA512",
            Mechanism::Sha256 => "SCRAM-SHA256",
            Mechanism::Sha1 => "SCRAM-SHA1",
        }
    }

    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Mechanism::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
            Mechanism::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Mechanism::Sha1 => (
                hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
                pbkdf2::PBKDF2_HMAC_SHA1,
            ),
        }
    }

    fn key_len(self) -> usize {
        self.algorithms().0.digest_algorithm().output_len()
    }

    fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message)
            .as_ref()
            .to_vec()
    }

    fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest(self.algorithms().0.digest_algorithm(), bytes)
            .as_ref()
            .to_vec()
    }

    /// The stored key, then the server key. This is the slow step.
    fn derive_keys(self, salt: &[u8], password: &[u8]) -> Vec<u8> {
        let mut salted = vec![0; self.key_len()];
        pbkdf2::derive(self.algorithms().1, ITERATIONS, salt, password, &mut salted);
        let stored_key = self.hash(&self.sign(&salted, b"Client Key"));
        [stored_key, self.sign(&salted, b"Server Key")].concat()
    }

    pub(super) fn keys_in(self, hash: &PasswordHash) -> &[u8] {
        let earlier = Mechanism::VARIANTS[..self as usize].iter();
        let start: usize = earlier.map(|it| 2 * it.key_len()).sum();
        &hash.keys()[start..][..2 * self.key_len()]
    }

    /// The server's own signature of `transcript`, if `proof` is right for it.
    pub(super) fn check_proof(
        self,
        keys: &[u8],
        transcript: &[u8],
        proof: &[u8],
    ) -> Option<Vec<u8>> {
        let (stored_key, server_key) = keys.split_at(self.key_len());
        let mask = self.sign(stored_key, transcript);
        let client_key: Vec<_> = proof.iter().zip(&mask).map(|(a, b)| a ^ b).collect();
        bool::from(self.hash(&client_key).ct_eq(stored_key))
            .then(|| self.sign(server_key, transcript))
    }
}

pub(super) fn check_password(password: &str) -> Result<(), UserFault> {
    let is_valid = (1..=User::MAX_LEN).contains(&password.len())
        && password.trim() == password
        && !password.contains(char::is_control);
    is_valid.then_some(()).ok_or(UserFault::BadPassword)
}

/// With a new salt. It takes milliseconds.
pub fn hash_password(password: &str) -> Result<PasswordHash, UserFault> {
    check_password(password).map(|()| hash_with_salt(&random(), password))
}

pub(super) fn hash_with_salt(salt: &[u8], password: &str) -> PasswordHash {
    let mechanisms = Mechanism::VARIANTS.iter();
    let keys = mechanisms.flat_map(|it| it.derive_keys(salt, password.as_bytes()));
    PasswordHash::from_bytes(salt.iter().copied().chain(keys).collect()).expect("it has each part")
}

/// It takes about a millisecond.
pub(super) fn is_hash_of(hash: &PasswordHash, password: &[u8]) -> bool {
    let keys = Mechanism::Sha256.derive_keys(hash.salt(), password);
    keys.ct_eq(Mechanism::Sha256.keys_in(hash)).into()
}

pub(super) fn keyed_digest(key: &[u8; 32], message: &[u8]) -> [u8; 32] {
    let digest = Mechanism::Sha256.sign(key, message);
    digest.try_into().expect("SHA-256 gives 32 bytes")
}

pub(super) fn random() -> [u8; 32] {
    generate(&SystemRandom::new())
        .expect("the system has random numbers")
        .expose()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    use super::*;

    #[test]
    fn agrees_with_the_example_in_rfc_5802() {
        let decode = |text| BASE64_STANDARD.decode(text).unwrap();
        let keys = Mechanism::Sha1.derive_keys(&decode("QSXCR+Q6sek8bf92"), b"pencil");
        let nonce = "fyko+d2lbbFgONRv9qkxdawL3rfcNHYJY1ZVvWVs7j";
        let transcript = format!(
            "n=user,r=fyko+d2lbbFgONRv9qkxdawL,r={nonce},s=QSXCR+Q6sek8bf92,i=4096,c=biws,r={nonce}"
        );
        let check = |proof: &[u8]| Mechanism::Sha1.check_proof(&keys, transcript.as_bytes(), proof);
        assert_eq!(
            check(&decode("v0X8v3Bz2T0CJGbJQyF0X+HI4Ts=")),
            Some(decode("rmF9pqV8S7suAoZWja4dJRkFsKQ="))
        );
        assert_eq!((check(&[0; 20]), check(b"")), (None, None));
    }
}
