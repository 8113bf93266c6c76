//! tallyd inside the test, on a clock that only scripts move.

use std::sync::Arc;

use tallyd::engine::{Config, ManualClock};
use tallyd::node::{Node, NodeConfig};

use super::target::{Options, Target, exchange_over_tcp};
use crate::support::Pipe;

/// 2025-01-01T00:00:00Z.
const START: u32 = 1_735_689_600;
/// memcached's default, so that both refuse the same values.
const MAX_VALUE: usize = 1 << 20;
/// A huge block goes byte by byte only this close to its ends, and in pieces this long between.
const EDGE: usize = 4093;

#[derive(Clone, Copy)]
pub enum Delivery {
    Whole,
    ByteByByte,
    Tcp,
}

pub struct InProcess {
    delivery: Delivery,
    now: u32,
    clock: Arc<ManualClock>,
    node: Node,
}

impl InProcess {
    pub fn new(delivery: Delivery) -> InProcess {
        InProcess::with(delivery, Options::default())
    }

    fn with(delivery: Delivery, options: Options) -> InProcess {
        let mut config = if options.cache {
            Config::cache()
        } else {
            Config::store()
        };
        config.max_value = MAX_VALUE;
        config.memory_limit = options.megabytes << 20;
        config.flush_enabled = options.flush_enabled;
        let clock = Arc::new(ManualClock::new(START));
        let node = Node::start(NodeConfig {
            clock: clock.clone(),
            ..NodeConfig::new(config)
        });
        InProcess {
            delivery,
            now: START,
            clock,
            node: node.unwrap(),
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
                let (head, rest) = requests.split_at(requests.len().min(EDGE));
                let (middle, tail) = rest.split_at(rest.len().saturating_sub(EDGE));
                let mut pipe = Pipe::new(self.node.service());
                (head
                    .chunks(1)
                    .chain(middle.chunks(EDGE))
                    .chain(tail.chunks(1)))
                .flat_map(|piece| pipe.send(piece))
                .collect()
            }
            Delivery::Tcp => exchange_over_tcp(self.node.addresses()[0], requests),
        }
    }

    fn now(&self) -> u32 {
        self.now
    }

    fn advance(&mut self, seconds: u32) {
        self.now += seconds;
        self.clock.advance(seconds);
    }
}
