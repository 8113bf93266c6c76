//! A node from its start to its stop.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::config::NodeConfig;
use super::http::{self, HttpPort};
use super::net::{Certificate, ClusterPort, DataPort, Tls};
use super::startup;
use super::threads::{Housekeeper, StorageThreads};
use crate::engine::Engine;
use crate::protocol::users::{ConfiguredUsers, Roster};
use crate::protocol::{Service, Settings};
use crate::storage::cold;
use crate::storage::log::Log;

/// Files that a node keeps open besides its connections and its workers' event loops.
const SPARE_FILES: usize = 64 + cold::MAX_OPEN_FILES;
const FILES_PER_WORKER: usize = 4;

/// One running server. It shares nothing with the other nodes of its process.
///
/// Dropping it stops it too, but leaves the log unsealed, as a crash would.
pub struct Node {
    // Fields are dropped in this order, and requests in hand need the log's threads to finish.
    http_port: Option<HttpPort>,
    data_port: DataPort,
    _cluster_port: Option<ClusterPort>,
    _housekeeper: Housekeeper,
    _storage_threads: StorageThreads,
    service: Arc<Service>,
    tls: Option<Tls>,
}

impl Node {
    /// Returns once the data is recovered and the ports are open.
    pub fn start(mut config: NodeConfig) -> Result<Node> {
        let users = startup::open_users(&mut config)?;
        let (database, cluster_port) = match config.storage {
            Some(storage) => {
                startup::open_folder(config.engine, config.clock, storage, config.cluster)?
            }
            None => (Engine::new(config.engine, config.clock).into(), None),
        };
        let storage_threads = StorageThreads::start(database.engine.clone())?;
        let housekeeper = Housekeeper::start(database.engine.clone())?;
        if database.cluster.is_none() {
            startup::create_buckets(&database.engine, &config.buckets)?;
        }

        let tls = config.certificate.map(Tls::new);
        let settings = Settings {
            tls: tls.is_some(),
            ..config.settings
        };
        let users =
            users.unwrap_or_else(|| Roster::new(database.cluster.clone(), config.without_users));
        users.configure(config.users)?;
        let service = Service::with_users(database, settings, users);
        let acceptor = || tls.as_ref().map(Tls::acceptor);
        let node = Node {
            // The data port tells Couchbase clients where the HTTP port is, so it opens second.
            http_port: startup::open_http_port(&service, config.http, acceptor())?,
            data_port: DataPort::open(service.clone(), &config.endpoints, acceptor())?,
            _cluster_port: cluster_port,
            _housekeeper: housekeeper,
            _storage_threads: storage_threads,
            service,
            tls,
        };
        if let Some(member) = &node.service.database.cluster {
            let (data_port, http_port) = node.service.advertised_ports();
            member.start(data_port, http_port, config.buckets);
        }
        Ok(node)
    }

    /// The most files that a node with these settings has open at once.
    pub fn open_files(settings: &Settings) -> usize {
        let connections = settings.max_connections + http::MAX_CONNECTIONS;
        connections + FILES_PER_WORKER * settings.threads + SPARE_FILES
    }

    pub fn service(&self) -> &Arc<Service> {
        &self.service
    }

    /// The data port's TCP addresses.
    pub fn addresses(&self) -> &[SocketAddr] {
        self.data_port.addresses()
    }

    pub fn http_addresses(&self) -> &[SocketAddr] {
        self.http_port.as_ref().map_or(&[], HttpPort::addresses)
    }

    /// Of those that are not stored. A node that has some refuses to be left with none.
    pub fn replace_users(&self, users: ConfiguredUsers) -> Result<()> {
        Ok(self.service.users.configure(users)?)
    }

    /// Applies to later handshakes.
    pub fn replace_certificate(&self, certificate: Certificate) -> Result<()> {
        let tls = self.tls.as_ref().context("the node started without TLS")?;
        tls.replace_certificate(certificate);
        Ok(())
    }

    /// Cancels statements, finishes the other requests in hand, and seals the log.
    pub fn stop(self) -> Result<()> {
        let engine = self.service.engine.clone();
        if let Some(member) = &self.service.database.cluster {
            member.block_on(member.step_down());
        }
        drop(self);
        let sealed = engine.log().map_or(Ok(()), Log::seal);
        sealed.context("the log could not be sealed")
    }
}
