//! The steps of starting a node.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use tokio_rustls::TlsAcceptor;

use super::config::{HttpConfig, WhenPortTaken};
use super::http::HttpPort;
use crate::engine::{Admin, Clock, Config, Engine, Handle, Storage};
use crate::model::Refusal;
use crate::protocol::Service;
use crate::query;

pub fn recover(config: Config, clock: Arc<dyn Clock>, storage: Storage) -> Result<Arc<Engine>> {
    let start = Instant::now();
    let engine = Engine::recover(config, clock, storage, query::compile_index)?;
    let items = HumanCount(engine.usage().items as u64);
    tracing::info!("recovered {items} items in {:.1?}", start.elapsed());
    Ok(engine)
}

pub fn create_buckets(engine: &Arc<Engine>, names: &[String]) -> Result<()> {
    let mut handle = Handle::new(engine.clone());
    for name in names {
        match handle.blocking(|handle| Admin(handle).create_bucket(name)) {
            Ok(()) | Err(Refusal::BucketExists) => handle.barrier().wait(),
            Err(refusal) => Err(refusal),
        }
        .with_context(|| format!("cannot create the bucket {name}"))?;
    }
    Ok(())
}

pub fn open_http_port(
    service: &Arc<Service>,
    config: HttpConfig,
    tls: Option<TlsAcceptor>,
) -> io::Result<Option<HttpPort>> {
    if config.addresses.is_empty() {
        return Ok(None);
    }
    let open = |addresses: &[SocketAddr]| {
        let allowed_hosts = config.allowed_hosts.clone();
        HttpPort::open(service.clone(), addresses, allowed_hosts, tls.clone()).map(Some)
    };
    match open(&config.addresses) {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => match config.when_port_taken {
            WhenPortTaken::Fail => Err(error),
            WhenPortTaken::GoWithoutHttp => {
                tracing::warn!("{error}. Going on without HTTP; choose a port with --http-port");
                Ok(None)
            }
            WhenPortTaken::UseAnyPort => {
                let any_port = |address: &SocketAddr| SocketAddr::new(address.ip(), 0);
                open(&Vec::from_iter(config.addresses.iter().map(any_port)))
            }
        },
        outcome => outcome,
    }
}
