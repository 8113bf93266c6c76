//! The server's side of SCRAM (RFC 5802), which proves a password without sending it.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use ring::{hmac, pbkdf2};
use strum::{EnumCount, VariantArray};
use subtle::{Choice, ConstantTimeEq};

use super::Users;

const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// Salts are derived from it, so that a name that is no user's gets one just as steady.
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
    fn check(&self, mechanism: Mechanism, transcript: &[u8], proof: &[u8]) -> (Choice, Vec<u8>) {
        let mask = mechanism.sign(&self.stored_key, transcript);
        let client_key: Vec<_> = proof.iter().zip(&mask).map(|(a, b)| a ^ b).collect();
        let is_right = mechanism.hash(&client_key).ct_eq(&self.stored_key);
        (is_right, mechanism.sign(&self.server_key, transcript))
    }
}

/// A login between its two steps.
pub struct Scram {
    mechanism: Mechanism,
    name: String,
    /// What the client's second message must start with.
    expected: String,
    transcript: String,
}

impl Scram {
    /// Returns the challenge to send. `None` if the message is malformed.
    pub fn begin(mechanism: Mechanism, message: &[u8]) -> Option<(Scram, String)> {
        let message = str::from_utf8(message).ok()?;
        // No channel binding is offered, and whom the client asks to act as is ignored.
        let (_, bare) = message
            .strip_prefix(['n', 'y'])?
            .strip_prefix(',')?
            .split_once(',')?;
        let header = &message[..message.len() - bare.len()];
        let mut fields = bare.split(',');
        let name = fields.next()?.strip_prefix("n=")?;
        let name = name.replace("=2C", ",").replace("=3D", "=");
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let nonce = format!(
            "{}{}",
            fields.next()?.strip_prefix("r=")?,
            encode(&random()[..24])
        );
        let salt = encode(salt(name.as_bytes()).as_ref());
        let challenge = format!("r={nonce},s={salt},i={ITERATIONS}");
        let scram = Scram {
            mechanism,
            name,
            expected: format!("c={},r={nonce}", encode(header.as_bytes())),
            transcript: format!("{bare},{challenge}"),
        };
        Some((scram, challenge))
    }

    /// The server's last message, if the client has proved itself.
    pub fn finish(self, users: &Users, message: &[u8]) -> Option<String> {
        let (signed, proof) = str::from_utf8(message).ok()?.rsplit_once(",p=")?;
        let proof = BASE64_STANDARD
            .decode(proof)
            .ok()
            .filter(|_| signed == self.expected)?;
        let transcript = format!("{},{signed}", self.transcript);
        let name = digest(&SHA256, self.name.as_bytes());
        let mut signature = None;
        // Every user is tried, so that the time does not tell whether the name is known.
        for user in &users.0 {
            let verifier = &user.verifiers[self.mechanism as usize];
            let (is_right, ours) = verifier.check(self.mechanism, transcript.as_bytes(), &proof);
            if (is_right & user.name.as_ref().ct_eq(name.as_ref())).into() {
                signature = Some(ours);
            }
        }
        Some(format!("v={}", BASE64_STANDARD.encode(signature?)))
    }
}

fn salt(name: &[u8]) -> hmac::Tag {
    hmac::sign(&SALT_KEY, name)
}

fn random() -> [u8; 32] {
    generate(&SystemRandom::new())
        .expect("the system has random numbers")
        .expose()
}

#[cfg(test)]
mod tests {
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
