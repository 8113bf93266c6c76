//! One node of a cluster inside the test.

use std::cell::LazyCell;
use std::sync::Arc;

use tallyd::engine::ManualClock;

use super::in_process::{Delivery, InProcess, START, config_for};
use super::target::{Options, Target, exchange_over_tcp};
use crate::support::Trio;

pub struct OnCluster {
    now: u32,
    clock: Arc<ManualClock>,
    /// Many scripts begin by replacing their server.
    trio: LazyCell<Trio, Box<dyn FnOnce() -> Trio>>,
    /// For the parts of a script that are about a server with no disk.
    stand_in: Option<InProcess>,
}

impl OnCluster {
    fn with(options: Options) -> OnCluster {
        let clock = Arc::new(ManualClock::new(START));
        let (config, shared) = (config_for(&options), clock.clone());
        OnCluster {
            now: START,
            clock,
            trio: LazyCell::new(Box::new(move || Trio::found(&config, &shared))),
            stand_in: (!options.allow_a_disk()).then(|| InProcess::with(Delivery::Tcp, options)),
        }
    }
}

impl Default for OnCluster {
    fn default() -> OnCluster {
        OnCluster::with(Options::default())
    }
}

impl Target for OnCluster {
    const NAME: &str = InProcess::NAME;

    fn restart(&mut self, options: Options) {
        *self = OnCluster::with(options);
    }

    fn exchange(&mut self, requests: &[u8]) -> Vec<u8> {
        match &mut self.stand_in {
            Some(single) => single.exchange(requests),
            None => exchange_over_tcp(self.trio.nodes[0].addresses()[0], requests),
        }
    }

    /// A read takes its group's time, which lags on an idle group.
    fn keeps_history(&self) -> bool {
        false
    }

    /// A command counts on the nodes that run it.
    fn counts_all_commands(&self) -> bool {
        false
    }

    fn now(&self) -> u32 {
        self.now
    }

    fn advance(&mut self, seconds: u32) {
        self.now += seconds;
        self.clock.advance(seconds);
        self.stand_in.iter_mut().for_each(|it| it.advance(seconds));
    }
}
