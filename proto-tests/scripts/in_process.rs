//! tallyd inside the test, on a clock that only scripts move.

use std::sync::Arc;

use tallyd::engine::{Config, ManualClock, Stat};
use tallyd::node::{Node, NodeConfig};
use tempfile::TempDir;

use super::target::{Options, Target, exchange_over_tcp};
use crate::support::{Pipe, page_out, storage_in};

/// 2025-01-01T00:00:00Z.
pub const START: u32 = 1_735_689_600;
/// memcached's default, so that both refuse the same values.
const MAX_VALUE: usize = 1 << 20;
/// A huge block goes byte by byte only this close to its ends, and in pieces this long between.
const EDGE: usize = 4093;

#[derive(Clone, Copy)]
pub enum Delivery {
    Whole,
    ByteByByte,
    Tcp,
    /// Every item is on disk, and none in memory, whenever a request begins.
    Cold,
}

pub struct InProcess {
    delivery: Delivery,
    now: u32,
    clock: Arc<ManualClock>,
    node: Node,
    _folder: Option<TempDir>,
}

impl InProcess {
    pub fn new(delivery: Delivery) -> InProcess {
        InProcess::with(delivery, Options::default())
    }

    pub fn with(delivery: Delivery, options: Options) -> InProcess {
        let config = config_for(&options);
        let has_disk = matches!(delivery, Delivery::Cold) && options.allow_a_disk();
        let folder = has_disk.then(|| TempDir::new().unwrap());
        let clock = Arc::new(ManualClock::new(START));
        let node = Node::start(NodeConfig {
            clock: clock.clone(),
            storage: (folder.as_ref()).map(|folder| storage_in(folder.path(), &config)),
            ..NodeConfig::new(config)
        });
        InProcess {
            delivery,
            now: START,
            clock,
            node: node.unwrap(),
            _folder: folder,
        }
    }
}

impl Target for InProcess {
    const NAME: &str = "tallyd";

    fn restart(&mut self, options: Options) {
        *self = InProcess::with(self.delivery, options);
    }

    fn exchange(&mut self, requests: &[u8]) -> Vec<u8> {
        match self.delivery {
            Delivery::Whole => Pipe::new(self.node.service()).send(requests),
            Delivery::ByteByByte => {
                let mut pipe = Pipe::new(self.node.service());
                (pieces(requests).flat_map(|piece| pipe.send(piece))).collect()
            }
            Delivery::Cold => {
                let (service, mut last) = (self.node.service(), None);
                let mut pipe = Pipe::new(service);
                let send = |piece| {
                    // Input is counted once a request has been run.
                    let consumed = Some(service.engine.totals_since_start()[Stat::BytesRead]);
                    if std::mem::replace(&mut last, consumed) != consumed {
                        page_out(&service.engine);
                    }
                    pipe.send(piece)
                };
                pieces(requests).flat_map(send).collect()
            }
            Delivery::Tcp => exchange_over_tcp(self.node.addresses()[0], requests),
        }
    }

    fn keeps_history(&self) -> bool {
        !matches!(self.delivery, Delivery::Cold)
    }

    fn now(&self) -> u32 {
        self.now
    }

    fn advance(&mut self, seconds: u32) {
        self.now += seconds;
        self.clock.advance(seconds);
    }
}

pub fn config_for(options: &Options) -> Config {
    let mut config = if options.cache {
        Config::cache()
    } else {
        Config::store()
    };
    config.max_value = MAX_VALUE;
    config.memory_limit = options.megabytes << 20;
    config.flush_enabled = options.flush_enabled;
    config
}

fn pieces(requests: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (head, rest) = requests.split_at(requests.len().min(EDGE));
    let (middle, tail) = rest.split_at(rest.len().saturating_sub(EDGE));
    (head.chunks(1).chain(middle.chunks(EDGE))).chain(tail.chunks(1))
}
