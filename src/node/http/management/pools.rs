//! The nodes, and the map that the data port also gives.

use std::env::consts::{ARCH, OS};
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Problem, enter_bucket, with_handle};
use crate::cluster::Handle;
use crate::node::http::site::Site;
use crate::protocol::binary::map::{self, Asker, bucket_uuid};
use crate::protocol::{Sdk, Service};

/// The Couchbase release whose behaviour we follow, a build and an edition. Clients parse all three.
const VERSION: &str = "7.6.0-0000-tallyd";

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/pools", get(product))
        .route("/pools/default", get(cluster))
        .route("/pools/nodes", get(cluster))
        .route("/pools/default/nodeServices", get(cluster_map))
        .route("/pools/default/b/{bucket}", get(bucket_map))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    hostname: String,
    configured_hostname: String,
    otp_node: String,
    status: &'static str,
    ports: Value,
    services: [&'static str; 3],
    version: &'static str,
    os: String,
}

impl Node {
    /// A single node has no name of its own, so it goes by the one in the request's `headers`.
    pub fn all(service: &Service, headers: &HeaderMap) -> Vec<Node> {
        let Some(member) = &service.database.cluster else {
            let named = (headers.get(HOST)).and_then(|it| Authority::try_from(it.as_bytes()).ok());
            let host = named.as_ref().map_or("localhost", Authority::host);
            return vec![Node::new(host, service.advertised_ports(), false)];
        };
        (member.catalog().nodes.values())
            .map(|seat| {
                let ports = (seat.info.data_port, seat.info.http_port);
                Node::new(seat.info.host(), ports, seat.is_down)
            })
            .collect()
    }

    fn new(host: &str, (data, http): (u16, u16), is_down: bool) -> Node {
        Node {
            hostname: format!("{host}:{http}"),
            configured_hostname: format!("{host}:{http}"),
            otp_node: format!("n_{data}@{host}"),
            status: if is_down { "unhealthy" } else { "healthy" },
            ports: json!({ "direct": data }),
            services: ["index", "kv", "n1ql"],
            version: VERSION,
            os: format!("{ARCH}-{OS}"),
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.status == "healthy"
    }
}

async fn product() -> Json<Value> {
    Json(json!({
        "implementationVersion": VERSION,
        "isEnterprise": false,
        "isDeveloperPreview": false,
        "pools": [{ "name": "default", "uri": "/pools/default" }],
    }))
}

async fn cluster(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Problem> {
    let service = site.service.clone();
    with_handle(&site, move |handle| {
        handle.blocking(|handle| handle.await_catalog())?;
        let entry = |name: &String| json!({ "bucketName": name, "uuid": bucket_uuid(name) });
        Ok(Json(json!({
            "name": "default",
            "clusterName": "",
            "nodes": Node::all(&service, &headers),
            "bucketNames": Value::from_iter(service.database.bucket_names().iter().map(entry)),
        })))
    })
    .await
}

async fn cluster_map(State(site): State<Arc<Site>>) -> Json<Value> {
    map_for(&site.service, &Handle::new(&site.service.database), false)
}

async fn bucket_map(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let service = site.service.clone();
    with_handle(&site, move |handle| {
        enter_bucket(handle, &name)?;
        Ok(map_for(&service, handle, true))
    })
    .await
}

fn map_for(service: &Service, handle: &Handle, has_bucket: bool) -> Json<Value> {
    Json(map::current(&Asker {
        service,
        handle,
        sdk: Sdk::Other,
        has_bucket,
    }))
}
