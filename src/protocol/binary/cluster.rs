//! What Couchbase's clients ask on connecting: features, and a map of the one-node cluster.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::model::PARTITIONS;
use crate::protocol::client_state::{ClientState, Features};

const TCP_NO_DELAY: u16 = 0x03;
const MUTATION_TOKENS: u16 = 0x04;
const SELECT_BUCKET: u16 = 0x08;
const FRAMED_REQUESTS: u16 = 0x10;
const DURABILITY: u16 = 0x11;
const KEEP_EXPIRY: u16 = 0x14;
const VIRTUAL_ATTRIBUTES: u16 = 0x15;

/// Agrees to those of the `asked` features that work, and also returns them as the reply lists them.
pub fn hello(asked: &[u8], client: &ClientState) -> (Features, Vec<u8>) {
    let works = |feature| match feature {
        TCP_NO_DELAY | MUTATION_TOKENS | SELECT_BUCKET | FRAMED_REQUESTS | KEEP_EXPIRY
        | VIRTUAL_ATTRIBUTES => true,
        DURABILITY => client.handle.engine().log().is_some(),
        _ => false,
    };
    let mut agreed = Vec::new();
    for &feature in asked.as_chunks().0 {
        if works(u16::from_be_bytes(feature)) && !agreed.contains(&feature) {
            agreed.push(feature);
        }
    }
    let features = Features {
        said_hello: true,
        mutation_tokens: agreed.contains(&MUTATION_TOKENS.to_be_bytes()),
    };
    (features, agreed.concat())
}

/// Clients put the address that they reached in the place of `$HOST`, but take ports literally.
pub fn config(client: &ClientState) -> String {
    let (service, settings) = (&client.service, &client.service.settings);
    let data = settings
        .advertised_port
        .unwrap_or(service.port.load(Relaxed));
    let http = service.http_port.load(Relaxed);
    let suffix = if settings.tls { "SSL" } else { "" };
    let mut services = json!({ format!("kv{suffix}"): data });
    // A port that does not answer would make clients hang.
    if http != 0 {
        services[format!("n1ql{suffix}")] = settings.advertised_http_port.unwrap_or(http).into();
    }
    // Some clients crash on a node that has no plain port.
    services["kv"] = data.into();
    json!({
        "rev": 1,
        "nodesExt": [{ "hostname": "$HOST", "thisNode": true, "services": services }],
        "clusterCapabilities": { "n1ql": ["enhancedPreparedStatements"] },
        "name": client.handle.bucket_name(),
        "nodeLocator": "vbucket",
        "bucketCapabilities": ["rangeScan"],
        "vBucketServerMap": {
            "hashAlgorithm": "CRC",
            "numReplicas": 0,
            "serverList": [format!("$HOST:{data}")],
            "vBucketMap": vec![[0]; PARTITIONS],
        },
    })
    .to_string()
}
