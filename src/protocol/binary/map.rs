//! The map that tells Couchbase's clients which nodes there are, and which has each partition.

use serde_json::{Value, json};

use crate::cluster::catalog::{Catalog, NodeId, NodeInfo, Placement};
use crate::cluster::planner::COPIES;
use crate::model::{PARTITIONS, bucket_of};
use crate::protocol::client_state::ClientState;

/// A single node's map has none, so that of a cluster which it founds is later.
pub const EPOCH: u64 = 1;
/// Clients put the address that they reached in its place, but take ports literally.
const REACHED_HOST: &str = "$HOST";
/// In a row of the map.
const NO_NODE: i32 = -1;

/// The answer to a client that asks.
pub fn current(client: &ClientState) -> Value {
    let Some(member) = client.handle.member() else {
        return of_lone_node(client, 1, PARTITIONS);
    };
    let map = (member.check_lease().ok()).and_then(|()| of_cluster(client, &member.catalog()));
    // A client that is given no partitions keeps the map that it has, or else tries another node.
    map.unwrap_or_else(|| of_lone_node(client, 0, 0))
}

fn of_lone_node(client: &ClientState, revision: u64, partitions: usize) -> Value {
    let (data, http) = client.service.advertised_ports();
    let services = services(client, data, http);
    json!({
        "rev": revision,
        "nodesExt": [{ "hostname": REACHED_HOST, "thisNode": true, "services": services }],
        "clusterCapabilities": { "n1ql": ["enhancedPreparedStatements"] },
        "name": bucket_of(client.handle.bucket_name()),
        "nodeLocator": "vbucket",
        "bucketCapabilities": ["collections", "rangeScan"],
        "vBucketServerMap": {
            "hashAlgorithm": "CRC",
            "numReplicas": 0,
            "serverList": [format!("{REACHED_HOST}:{data}")],
            "vBucketMap": vec![[0]; partitions],
        },
    })
}

/// It is the same on every node, but for `thisNode`. `None` if this node is not on it, as such a map
/// would crash the client.
pub fn of_cluster(client: &ClientState, catalog: &Catalog) -> Option<Value> {
    let seats = || catalog.nodes.values().filter(|it| it.info.data_port != 0);
    let live = Vec::from_iter(seats().filter(|it| !it.is_down).map(|it| &it.info));
    let this_node = place_of(client.handle.member()?.id, &live)?;
    // The SDK queues the requests for a node that it cannot reach, and looks at that queue again only
    // when it has made a new connection. A map that merely lacked the node would leave them to time
    // out. So for each node that is down, a live one is listed again, with no partitions.
    let stand_ins = live.iter().cycle().take(seats().count() - live.len());
    let listed = Vec::from_iter(
        (live.iter().map(|&node| (node, node.http_port))).chain(stand_ins.map(|&node| (node, 0))),
    );
    let share_a_port =
        |a: &NodeInfo, b: &NodeInfo| a.data_port == b.data_port && a.host() != b.host();
    let may_share_a_host = !seats().any(|a| seats().any(|b| share_a_port(&a.info, &b.info)));
    let nodes = listed.iter().map(|&(node, http)| {
        let (host, ports) = (
            node.host().trim_matches(['[', ']']),
            services(client, node.data_port, http),
        );
        let mut entry = json!({ "hostname": host, "services": ports });
        // For a client that asks for it, on a machine that publishes every node's ports.
        if may_share_a_host {
            entry["alternateAddresses"]["loopback"] =
                json!({ "hostname": "127.0.0.1", "ports": ports });
        }
        entry
    });
    let address = |(node, _): &(&NodeInfo, u16)| format!("{}:{}", node.host(), node.data_port);
    let rows = Vec::from_iter(catalog.placements().map(|(n, it)| row(n.into(), it, &live)));
    let row_of = |partition| rows[usize::from(catalog.group_of(partition))];

    let mut map = of_lone_node(client, catalog.version, 0);
    map["revEpoch"] = EPOCH.into();
    map["nodesExt"] = nodes.collect();
    map["nodesExt"][this_node]["thisNode"] = true.into();
    map["bucketCapabilities"] = json!([
        "collections",
        "rangeScan",
        "durableWrite",
        "subdoc.ReplicaRead"
    ]);
    let partitions = &mut map["vBucketServerMap"];
    partitions["numReplicas"] = (COPIES - 1).into();
    partitions["serverList"] = listed.iter().map(address).collect();
    partitions["vBucketMap"] = (0..PARTITIONS).map(row_of).collect();
    Some(map)
}

/// What is left for a connection that has selected no bucket.
pub fn without_bucket(mut map: Value) -> Value {
    let kept = ["rev", "revEpoch", "nodesExt", "clusterCapabilities"];
    Value::from_iter(kept.map(|field| (field, map[field].take())))
}

/// The leader and then the other voters. Any node takes any key, so a group with no leader is given
/// to one that will pass its requests on once it has.
fn row(group: usize, placement: &Placement, live: &[&NodeInfo]) -> [i32; COPIES] {
    let voters = (placement.voters.iter()).filter_map(|copy| place_of(copy.node, live));
    let leader = placement.leader.and_then(|node| place_of(node, live));
    let active = (leader.or(voters.clone().next())).unwrap_or(group % live.len());
    let mut places = std::iter::once(active).chain(voters.filter(|&place| place != active));
    std::array::from_fn(|_| places.next().map_or(NO_NODE, |place| place as i32))
}

fn place_of(node: NodeId, live: &[&NodeInfo]) -> Option<usize> {
    live.iter().position(|info| info.id == node)
}

fn services(client: &ClientState, data: u16, http: u16) -> Value {
    let has_tls = client.service.settings.tls;
    let suffix = if has_tls { "SSL" } else { "" };
    let mut services = json!({ format!("kv{suffix}"): data });
    // A port that does not answer would make clients hang.
    if http != 0 {
        services[format!("mgmt{suffix}")] = http.into();
        services[format!("n1ql{suffix}")] = http.into();
    }
    // Some clients crash on a node that has no plain port.
    services["kv"] = data.into();
    services
}
