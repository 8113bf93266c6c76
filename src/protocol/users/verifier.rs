//! What SCRAM keeps in place of a password, and how a proof is checked against it.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use ring::digest::digest;
use ring::rand::{SystemRandom, generate};
use ring::{hmac, pbkdf2};
use strum::{EnumCount, VariantArray};
use subtle::{Choice, ConstantTimeEq};

pub(super) const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// Salts are derived from the name and this key. An unknown name thus gets the same salt each
/// time, as a user's does, and the challenge does not reveal which names exist.
static SALT_KEY: LazyLock<hmac::Key> =
    LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &random()));

#[derive(Clone, Copy, EnumCount, VariantArray)]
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
}

/// What is kept of a password for one mechanism.
pub(super) struct Verifier {
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Verifier {
    pub fn all(name: &str, password: &str) -> [Verifier; Mechanism::COUNT] {
        let salt = salt(name.as_bytes());
        std::array::from_fn(|n| Verifier::new(Mechanism::VARIANTS[n], salt.as_ref(), password))
    }

    fn new(mechanism: Mechanism, salt: &[u8], password: &str) -> Verifier {
        let (hmac, pbkdf2) = mechanism.algorithms();
        let mut salted = vec![0; hmac.digest_algorithm().output_len()];
        pbkdf2::derive(pbkdf2, ITERATIONS, salt, password.as_bytes(), &mut salted);
        Verifier {
            stored_key: mechanism.hash(&mechanism.sign(&salted, b"Client Key")),
            server_key: mechanism.sign(&salted, b"Server Key"),
        }
    }

    /// Whether `proof` is right for `transcript`, and the server's own signature of it.
    pub fn check(
        &self,
        mechanism: Mechanism,
        transcript: &[u8],
        proof: &[u8],
    ) -> (Choice, Vec<u8>) {
        let mask = mechanism.sign(&self.stored_key, transcript);
        let client_key: Vec<_> = proof.iter().zip(&mask).map(|(a, b)| a ^ b).collect();
        let is_right = mechanism.hash(&client_key).ct_eq(&self.stored_key);
        (is_right, mechanism.sign(&self.server_key, transcript))
    }
}

pub(super) fn salt(name: &[u8]) -> hmac::Tag {
    hmac::sign(&SALT_KEY, name)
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
        let verifier = Verifier::new(Mechanism::Sha1, &decode("QSXCR+Q6sek8bf92"), "pencil");
        let nonce = "fyko+d2lbbFgONRv9qkxdawL3rfcNHYJY1ZVvWVs7j";
        let transcript = format!(
            "n=user,r=fyko+d2lbbFgONRv9qkxdawL,r={nonce},s=QSXCR+Q6sek8bf92,i=4096,c=biws,r={nonce}"
        );
        let check = |proof: &[u8]| verifier.check(Mechanism::Sha1, transcript.as_bytes(), proof);
        let (is_right, signature) = check(&decode("v0X8v3Bz2T0CJGbJQyF0X+HI4Ts="));
        assert!(bool::from(is_right));
        assert_eq!(signature, decode("rmF9pqV8S7suAoZWja4dJRkFsKQ="));
        assert!(!bool::from(check(&[0; 20]).0 | check(b"").0));
    }
}
