//! One simulated machine, and the node that runs on it. Tasks do the work of a node's threads.

use std::future::pending;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tallyd::cluster::{ClusterConfig, Database, Host, Identity, Machinery, Member, Stream};
use tallyd::engine::{Checkpointer, Clock, ColdKeeper, Config, Engine, Maintenance, Merger};
use tallyd::protocol::{Service, Settings};
use tallyd::query::compile_definition;
use tallyd::storage::journal::Journal;
use tallyd::storage::log::Fsync;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime;
use tokio::time::sleep;
use turmoil::net::{TcpListener, TcpStream};

use crate::crash::fake_disk::{FakeDisk, Image};

pub const PORT: u16 = 7000;
/// What a right clock shows as a simulation begins.
pub const EPOCH: Duration = Duration::from_secs(1_700_000_000);
const UPKEEP_EVERY: Duration = Duration::from_millis(250);

/// The simulated time, in milliseconds.
#[derive(Clone, Default)]
pub struct Time(Arc<AtomicU64>);

impl Time {
    pub fn now(&self) -> Duration {
        Duration::from_millis(self.0.load(Relaxed))
    }

    pub fn set(&self, now: Duration) {
        self.0.store(now.as_millis() as u64, Relaxed);
    }
}

pub struct Machine {
    pub name: String,
    pub time: Time,
    pub disk: Mutex<FakeDisk>,
    pub config: Mutex<ClusterConfig>,
    pub memory: usize,
    /// Most work on the disk takes up to this many milliseconds, and some takes ten times as long.
    pub disk_millis: u64,
    pub condition: Mutex<Condition>,
}

#[derive(Default)]
pub struct Condition {
    pub clock_error_millis: i64,
    pub stalled_until: Duration,
    /// The power fails after this many more changes to the disk.
    pub fuse: Option<usize>,
    /// The disk as the power failed. Until the node is stopped, nothing that it says gets out.
    pub last_image: Option<Image>,
    pub node: Option<Node>,
    /// Why the node did not start, or gave up.
    pub fault: Option<String>,
}

#[derive(Clone)]
pub struct Node {
    pub member: Arc<Member>,
    pub service: Arc<Service>,
    pub runtime: runtime::Handle,
    pub machine: Arc<Machine>,
}

impl Node {
    /// For looking from outside, since a member reads the time of its own runtime.
    pub fn look<T>(&self, look: impl FnOnce(&Member) -> T) -> T {
        let _its_time = self.runtime.enter();
        look(&self.member)
    }
}

impl Clock for Machine {
    fn since_epoch(&self) -> Duration {
        let right = (EPOCH + self.time.now()).as_millis() as u64;
        Duration::from_millis(right.saturating_add_signed(self.condition.lock().clock_error_millis))
    }
}

impl Machine {
    pub fn address(&self) -> String {
        format!("{}:{PORT}", self.name)
    }

    pub fn has_power(&self) -> bool {
        self.condition.lock().last_image.is_none()
    }

    pub fn recover_engine(self: &Arc<Machine>) -> anyhow::Result<Arc<Engine>> {
        let config = Config {
            memory_limit: self.memory,
            ..Config::store()
        };
        let storage = self.disk.lock().storage(Fsync::EverySecond);
        Ok(Engine::recover(
            config,
            self.clone(),
            storage,
            compile_definition,
        )?)
    }

    pub async fn run(self: Arc<Machine>) -> turmoil::Result {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        let fault = match self.open() {
            Ok(node) => {
                tokio::spawn(accept(listener, node.clone()));
                tokio::spawn(flush_journal(node.clone()));
                tokio::task::spawn_local(keep_engine(node.clone()));
                node.member.start(11211, 0, Vec::new());
                self.condition.lock().node = Some(node.clone());
                node.member.fault().await
            }
            Err(error) => format!("it cannot start: {error:#}"),
        };
        if self.has_power() {
            self.condition.lock().fault = Some(fault);
        }
        pending().await
    }

    fn open(self: &Arc<Machine>) -> anyhow::Result<Node> {
        let (disk, machine) = (self.disk.lock().clone(), Arc::downgrade(self));
        disk.state().observer = Box::new(move |image| {
            let Some(machine) = machine.upgrade() else {
                return;
            };
            let condition = &mut *machine.condition.lock();
            if condition.fuse == Some(0) {
                condition.last_image.get_or_insert_with(|| image.clone());
            }
            condition.fuse = condition.fuse.and_then(|steps| steps.checked_sub(1));
        });
        let identity = Identity::begin(&disk)?;
        let journal = Journal::open(Arc::new(disk.clone()))?;
        let (engine, runtime) = (self.recover_engine()?, runtime::Handle::current());
        let machinery = Machinery {
            engine: engine.clone(),
            disk: Arc::new(disk),
            journal: journal.into(),
            host: Arc::new(Hosting(self.clone(), runtime.clone())),
            runtime: runtime.clone(),
            start_job: Box::new(|_| unreachable!("no client here sends a statement")),
        };
        let member = Member::open(self.config.lock().clone(), identity, machinery)?;
        let cluster = Some(member.clone());
        Ok(Node {
            service: Service::new(Database::new(engine, cluster), Settings::default()),
            machine: self.clone(),
            member,
            runtime,
        })
    }

    async fn await_disk(&self) {
        let longest = self.disk_millis * if fastrand::u8(..20) == 0 { 10 } else { 1 };
        sleep(Duration::from_millis(fastrand::u64(..=longest))).await;
        while self.time.now() < self.condition.lock().stalled_until {
            sleep(Duration::from_millis(fastrand::u64(10..30))).await;
        }
    }
}

struct Hosting(Arc<Machine>, runtime::Handle);

impl Host for Hosting {
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<(Box<dyn Stream>, IpAddr)>> {
        let (address, machine) = (address.to_owned(), self.0.clone());
        Box::pin(async move {
            let socket = TcpStream::connect(address).await?;
            let here = socket.local_addr()?.ip();
            Ok((Box::new(Wire(socket, machine)) as Box<dyn Stream>, here))
        })
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let machine = self.0.clone();
        self.1.spawn(async move {
            machine.await_disk().await;
            work();
        });
    }
}

async fn accept(listener: TcpListener, node: Node) {
    while let Ok((socket, _)) = listener.accept().await {
        let wire = Wire(socket, node.machine.clone());
        tokio::spawn(node.member.clone().accept(Box::new(wire)));
    }
}

async fn flush_journal(node: Node) {
    let journal = node.member.journal();
    while !journal.has_failed() {
        journal.has_work().await;
        node.machine.await_disk().await;
        if journal.flush().is_err() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

/// The engine's log reports its own failures.
async fn keep_engine(node: Node) {
    let engine = &*node.service.engine;
    let (log, merger) = (engine.log().unwrap(), Merger::new(engine).unwrap());
    let (mut checkpointer, mut keeper) =
        (Checkpointer::new(engine).unwrap(), ColdKeeper::new(engine));
    while !log.has_failed() {
        sleep(UPKEEP_EVERY).await;
        node.machine.await_disk().await;
        let _ = if fastrand::bool() {
            log.tick()
        } else {
            log.write()
        };
        let _ = checkpointer.step();
        match fastrand::u8(..16) {
            0 => Maintenance(engine).tidy(),
            1 => Maintenance(engine).page_out_everything(),
            2..5 => drop(merger.step(&|| true)),
            5..8 => drop(keeper.step()),
            _ => {}
        }
    }
}

/// A connection that sends nothing once the power has failed.
struct Wire(TcpStream, Arc<Machine>);

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Polled<()> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        match self.1.has_power() {
            true => Pin::new(&mut self.0).poll_write(cx, bytes),
            false => Poll::Pending,
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
