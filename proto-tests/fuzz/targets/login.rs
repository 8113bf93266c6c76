//! No message logs in without the password, by any mechanism, and a challenge follows RFC 5802.
//!
//! The input is a line for a client's first message, and then its second. The server's nonce takes
//! the place of a `$` there.

use tallyd::protocol::users::{ConfiguredUsers, Mechanism, Roster, Scram, WithoutUsers};

use super::shared::{each_of, two_texts};

pub fn checker() -> impl FnMut(&[u8]) -> bool {
    let (roster, mut users) = (
        Roster::new(None, WithoutUsers::default()),
        ConfiguredUsers::default(),
    );
    // Coverage would lead a fuzzer to the password itself, if that were ever compared.
    users.add("a,=n", "never in an input").unwrap();
    roster.configure(users).unwrap();
    move |input| {
        let ([first, second], users) = (two_texts(input), roster.directory());
        assert!(matches!(
            users.check((first.as_bytes(), second.as_bytes()), true),
            Ok(None)
        ));
        let _ = ConfiguredUsers::default().add_lines(&String::from_utf8_lossy(input));
        let mechanism = [Mechanism::Sha512, Mechanism::Sha256, Mechanism::Sha1][input.len() % 3];
        let Some((scram, challenge)) = Scram::begin(&users, mechanism, first.as_bytes()) else {
            return false;
        };
        let [nonce, salt, "i=4096"] = Vec::from_iter(challenge.split(','))[..] else {
            panic!("{challenge}");
        };
        let theirs = first.split(',').nth(3).unwrap();
        assert!(nonce.starts_with(theirs) && nonce.len() > theirs.len() && salt.starts_with("s="));
        assert!(
            scram
                .finish(&users, second.replace('$', nonce).as_bytes())
                .is_none()
        );
        true
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "n,,n=a=2C=3Dn,r=abc\nc=biws,$,p=AAAAAAAAAAAAAAAAAAAAAAAAAAA=",
        "y,a=b,n=a=2C=3Dn,r=,x=1\nc=eSxhPWIs,$,p=",
        "n,,n=nobody,r=abc\nc=biws,$,p=AAAA",
    ])
}
