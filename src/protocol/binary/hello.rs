//! The features that Couchbase's clients ask for on connecting.

use crate::protocol::client_state::{ClientState, Features, Sdk};

const TCP_NO_DELAY: u16 = 0x03;
const MUTATION_TOKENS: u16 = 0x04;
const XATTRS: u16 = 0x06;
const ERROR_MAP: u16 = 0x07;
const SELECT_BUCKET: u16 = 0x08;
const DUPLEX: u16 = 0x0c;
const MAP_PUSH: u16 = 0x0d;
const FRAMED_REQUESTS: u16 = 0x10;
const DURABILITY: u16 = 0x11;
const COLLECTIONS: u16 = 0x12;
const KEEP_EXPIRY: u16 = 0x14;
const VIRTUAL_ATTRIBUTES: u16 = 0x15;
const CREATE_TOMBSTONES: u16 = 0x17;
const REPLICA_LOOKUPS: u16 = 0x1c;
const BINARY_XATTRS: u16 = 0x21;

/// Agrees to those of the `asked` features that work, and also returns them as the reply lists them.
pub fn agree(agent: &[u8], asked: &[u8], client: &ClientState) -> (Features, Vec<u8>) {
    let asked = asked.as_chunks().0;
    let is_cluster = client.handle.member().is_some();
    let works = |feature| match feature {
        TCP_NO_DELAY | MUTATION_TOKENS | SELECT_BUCKET | FRAMED_REQUESTS | KEEP_EXPIRY
        | COLLECTIONS | ERROR_MAP | VIRTUAL_ATTRIBUTES => true,
        XATTRS | CREATE_TOMBSTONES | BINARY_XATTRS | REPLICA_LOOKUPS => true,
        DURABILITY => client.handle.engine().log().is_some(),
        DUPLEX => is_cluster,
        MAP_PUSH => is_cluster && asked.contains(&DUPLEX.to_be_bytes()),
        _ => false,
    };
    let mut agreed = Vec::new();
    for &feature in asked {
        if works(u16::from_be_bytes(feature)) && !agreed.contains(&feature) {
            agreed.push(feature);
        }
    }
    let features = Features {
        said_hello: true,
        mutation_tokens: agreed.contains(&MUTATION_TOKENS.to_be_bytes()),
        collections: agreed.contains(&COLLECTIONS.to_be_bytes()),
        map_push: agreed.contains(&MAP_PUSH.to_be_bytes()),
        sdk: sdk_named_in(agent),
    };
    (features, agreed.concat())
}

fn sdk_named_in(agent: &[u8]) -> Sdk {
    let marks = [("cxx/", Sdk::CppCore), ("couchbase-net-sdk/", Sdk::DotNet)];
    let is_there = |mark: &str| memchr::memmem::find(agent, mark.as_bytes()).is_some();
    (marks.into_iter().find(|(mark, _)| is_there(mark))).map_or(Sdk::Other, |(_, sdk)| sdk)
}
