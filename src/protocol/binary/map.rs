//! The map that tells Couchbase's clients which nodes there are, and which has each partition.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use crate::cluster::Handle;
use crate::cluster::catalog::{Catalog, NodeId, NodeInfo, Placement};
use crate::cluster::planner::COPIES;
use crate::model::{PARTITIONS, bucket_of};
use crate::protocol::client_state::ClientState;
use crate::protocol::{Sdk, Service};

/// A single node's map has none, so that of a cluster which it founds is later.
pub(super) const EPOCH: u64 = 1;
/// Clients put the address that they reached in its place, but take ports literally.
const REACHED_HOST: &str = "$HOST";
/// In a row of the map.
const NO_NODE: i32 = -1;

/// Who is to be given a map.
pub struct Asker<'a> {
    pub service: &'a Service,
    pub handle: &'a Handle,
    pub sdk: Sdk,
    pub has_bucket: bool,
}

impl<'a> Asker<'a> {
    pub(super) fn of(client: &'a ClientState, has_bucket: bool) -> Asker<'a> {
        Asker {
            service: &client.service,
            handle: &client.handle,
            sdk: client.features.sdk,
            has_bucket,
        }
    }
}

/// A node as a map lists it. A port that is off is 0.
#[derive(Clone, Copy)]
struct Entry<'a> {
    host: &'a str,
    data: u16,
    http: u16,
}

/// The answer to a client that asks.
pub fn current(client: &Asker) -> Value {
    let (data, http) = client.service.advertised_ports();
    let host = REACHED_HOST;
    let alone = [Entry { host, data, http }];
    let Some(member) = client.handle.member() else {
        return trimmed(client, layout(client, 1, &alone, 0, &[[0]; PARTITIONS]));
    };
    let map = (member.check_lease().ok()).and_then(|()| of_cluster(client, &member.catalog()));
    // A client that is given no partitions keeps the map that it has, or else tries another node.
    map.unwrap_or_else(|| layout::<1>(client, 0, &alone, 0, &[]))
}

/// For one SDK, it is the same on every node but for `thisNode`. `None` if this node is not on it, as
/// such a map would crash the client.
pub(super) fn of_cluster(client: &Asker, catalog: &Catalog) -> Option<Value> {
    let seats = || catalog.nodes.values().filter(|it| it.info.data_port != 0);
    let live = Vec::from_iter(seats().filter(|it| !it.is_down).map(|it| &it.info));
    let this_node = place_of(client.handle.member()?.id, &live)?;
    let mut listed = Vec::from_iter(live.iter().map(|node| Entry {
        host: node.host(),
        data: node.data_port,
        http: node.http_port,
    }));
    // The C++ core queues the requests for a node that it cannot reach, and looks at that queue again
    // only when it has made a new connection. A map that merely lacked the node would leave them to
    // time out. So for each node that is down, a live one is listed again, with no partitions. Java's
    // SDK would refuse such a map.
    if client.sdk == Sdk::CppCore {
        for place in 0..seats().count() - live.len() {
            let original = listed[place % live.len()];
            listed.push(Entry {
                http: 0,
                ..original
            });
        }
    }
    let by_group = Vec::from_iter(catalog.placements().map(|(n, it)| row(n.into(), it, &live)));
    let rows =
        Vec::from_iter((0..PARTITIONS).map(|it| by_group[usize::from(catalog.group_of(it))]));
    let mut map = layout(client, catalog.version, &listed, this_node, &rows);
    map["revEpoch"] = EPOCH.into();

    // For a client that asks for it, on a machine that publishes every node's ports. .NET's SDK takes
    // any other address to be named `external`, and fails if it is not.
    let share_a_port =
        |a: &NodeInfo, b: &NodeInfo| a.data_port == b.data_port && a.host() != b.host();
    let may_share_a_host = !seats().any(|a| seats().any(|b| share_a_port(&a.info, &b.info)));
    if may_share_a_host && client.sdk != Sdk::DotNet {
        for node in map["nodesExt"].as_array_mut().into_iter().flatten() {
            node["alternateAddresses"]["loopback"] =
                json!({ "hostname": "127.0.0.1", "ports": node["services"] });
        }
    }
    Some(trimmed(client, map))
}

/// Each of the `rows` has the places in `nodes` of a partition's `N` copies.
fn layout<const N: usize>(
    client: &Asker,
    revision: u64,
    nodes: &[Entry],
    this_node: usize,
    rows: &[[i32; N]],
) -> Value {
    let each = |describe: &dyn Fn(&Entry) -> Value| Value::from_iter(nodes.iter().map(describe));
    let bucket = bucket_of(client.handle.bucket_name());
    let mut map = json!({
        "rev": revision,
        "nodesExt": each(&|it| json!({
            "hostname": it.host.trim_matches(['[', ']']),
            "services": services(client, it.data, it.http),
        })),
        "clusterCapabilitiesVer": [1, 0],
        "clusterCapabilities": { "n1ql": ["enhancedPreparedStatements"] },
        "name": bucket,
        "uuid": bucket_uuid(bucket),
        "bucketType": bucket_type(client.handle),
        "bucketCapabilitiesVer": "",
        "bucketCapabilities": capabilities(client.handle),
        "nodeLocator": "vbucket",
        // Those that hold the bucket.
        "nodes": each(&|it| json!({
            "hostname": format!("{}:{}", it.host, it.http),
            "ports": { "direct": it.data },
        })),
        "vBucketServerMap": {
            "hashAlgorithm": "CRC",
            "numReplicas": N - 1,
            "serverList": each(&|it| format!("{}:{}", it.host, it.data).into()),
            "vBucketMap": Value::from_iter(rows.iter().map(|row| &row[..])),
        },
    });
    let own = &mut map["nodesExt"][this_node];
    own["thisNode"] = true.into();
    // Here a missing name means the same, and Rust's SDK would try to resolve the placeholder.
    if let Some(own) = own
        .as_object_mut()
        .filter(|it| it["hostname"] == REACHED_HOST)
    {
        own.remove("hostname");
    }
    map
}

/// SDKs look here before they use a feature.
pub fn capabilities(handle: &Handle) -> Vec<&'static str> {
    let mut all = vec!["cccp", "nodesExt", "touch", "collections", "rangeScan"];
    all.extend([
        "xattr",
        "tombstonedUserXAttrs",
        "subdoc.AccessDeleted",
        "subdoc.ReplicaRead",
        "subdoc.DocumentMacroSupport",
    ]);
    if handle.engine().log().is_some() {
        all.push("durableWrite");
    }
    all
}

/// `membase` is the wire's name for a bucket that is kept on disk.
pub fn bucket_type(handle: &Handle) -> &'static str {
    handle.engine().log().map_or("ephemeral", |_| "membase")
}

/// A client stays with its bucket's name when that is made again, so the name alone decides this.
pub fn bucket_uuid(name: &str) -> String {
    format!("{:032x}", xxh3_128(name.as_bytes()))
}

/// A client that has selected no bucket is told only of the nodes.
fn trimmed(client: &Asker, mut map: Value) -> Value {
    let is_kept = |field: &str| {
        matches!(field, "rev" | "revEpoch" | "nodesExt") || field.starts_with("cluster")
    };
    if let Some(fields) = map.as_object_mut().filter(|_| !client.has_bucket) {
        fields.retain(|field, _| is_kept(field));
    }
    map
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

fn services(client: &Asker, data: u16, http: u16) -> Value {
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
