//! The nodes, and the map that the data port also gives.

use std::env::consts::{ARCH, OS};

use axum::Json;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::routing::get;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Problem, enter_bucket, with_handle};
use crate::cluster::Handle;
use crate::model::access::Right;
use crate::node::http::guarded::Routes;
use crate::node::http::login::Login;
use crate::protocol::binary::map::{self, Asker, bucket_uuid};
use crate::protocol::{Sdk, Service};

/// The Couchbase release whose behaviour we follow, a build and an edition. Clients parse all three.
const VERSION: &str = "7.6.0-0000-tallyd";

pub fn routes() -> Routes {
    Routes::new()
        .route("/pools", Right::Login, get(product))
        .route("/pools/default", Right::Login, get(cluster))
        .route("/pools/nodes", Right::Login, get(cluster))
        .route(
            "/pools/default/nodeServices",
            Right::Login,
            get(cluster_map),
        )
        .route("/pools/default/b/{bucket}", Right::Enter, get(bucket_map))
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

async fn cluster(login: Login, headers: HeaderMap) -> Result<Json<Value>, Problem> {
    let service = login.service.clone();
    with_handle(&login, move |handle| {
        handle.blocking(|handle| handle.await_catalog())?;
        let entry = |name: &String| json!({ "bucketName": name, "uuid": bucket_uuid(name) });
        Ok(Json(json!({
            "name": "default",
            "clusterName": "",
            "nodes": Node::all(&service, &headers),
            "bucketNames": Value::from_iter(handle.database().bucket_names().iter().map(entry)),
        })))
    })
    .await
}

async fn cluster_map(login: Login) -> Json<Value> {
    map_for(&login.service, &Handle::new(&login.database), false)
}

async fn bucket_map(login: Login, Path(name): Path<String>) -> Result<Json<Value>, Problem> {
    let service = login.service.clone();
    with_handle(&login, move |handle| {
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
