//! `openraft`'s own suite for a log and a state machine.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::TypeConfigExt;
use tallyd::cluster::catalog::CopyId;
use tallyd::cluster::copy::{Machine, Shelf};
use tallyd::cluster::raft::{Applier, GroupLog, Types};
use tallyd::cluster::{Host, Stream};
use tallyd::engine::{Config, Engine, ManualClock};
use tallyd::query::compile_definition;
use tallyd::storage::journal::Journal;
use tallyd::storage::log::Fsync;

use crate::crash::fake_disk::{FakeDisk, Faults, Image};

struct Alone;

impl Host for Alone {
    fn connect(&self, _: &str) -> BoxFuture<'static, io::Result<(Box<dyn Stream>, IpAddr)>> {
        unreachable!("storage calls no peer")
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }
}

impl StoreBuilder<Types, GroupLog, Applier> for Alone {
    async fn build(&self) -> Result<((), GroupLog, Applier), StorageError<Types>> {
        let disk = FakeDisk::new(Image::default(), Faults::default());
        let (clock, storage) = (ManualClock::new(1), disk.storage(Fsync::EverySecond));
        let engine = Engine::recover(
            Config::store(),
            Arc::new(clock),
            storage,
            compile_definition,
        );
        let (shelf, _) = Shelf::open(engine.unwrap()).unwrap();
        let journal = Arc::new(Journal::open(Arc::new(disk)).unwrap());
        let flushed = journal.clone();
        tokio::spawn(async move {
            loop {
                flushed.has_work().await;
                flushed.flush().unwrap();
            }
        });
        let (group, host) = (1, Arc::new(Alone));
        let machine = Arc::new(Machine::empty(&shelf, group, CopyId::default()).into());
        let applier = Applier::new(group, machine, shelf, host.clone());
        let log = GroupLog {
            journal,
            stream: (group, 0),
            host,
        };
        Ok(((), log, applier))
    }
}

#[test]
fn the_log_and_the_state_machine_pass_the_suite_of_openraft() {
    // Without optimisation, its futures outgrow the usual stack.
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    let suite = thread.spawn(|| Types::run(Suite::test_all(Alone)).unwrap());
    suite.unwrap().join().unwrap();
}
