//! The machines and their network, stepped by a test.

use std::cell::Cell;
use std::sync::{Arc, Once};
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use tallyd::cluster::ClusterConfig;
use tallyd::cluster::catalog::GroupId;
use tokio::task::JoinHandle;
use turmoil::Sim;

use super::machine::{Machine, Node, PORT, Time};
use crate::crash::fake_disk::{FakeDisk, Faults, Image};

pub const MACHINES: usize = 5;
/// A message takes at least this long.
pub const TICK: Duration = Duration::from_millis(5);
/// For anything that must happen at last.
pub const PATIENCE: Duration = Duration::from_secs(40);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub seed: u64,
    pub founders: usize,
    pub groups: u16,
    /// The journal keeps a sixteenth of it, and a checkpoint is due at half of that.
    pub disk: usize,
    pub memory: usize,
    pub disk_millis: u64,
    pub network_millis: u64,
    pub replace_after: Duration,
}

impl Default for Setup {
    fn default() -> Setup {
        Setup {
            seed: 0,
            founders: 3,
            groups: 1,
            disk: 512 << 10,
            memory: 4 << 20,
            disk_millis: 2,
            network_millis: 5,
            replace_after: Duration::from_secs(600),
        }
    }
}

pub struct World {
    pub setup: Setup,
    pub network: Sim<'static>,
    pub machines: Vec<Arc<Machine>>,
    pub random: Rng,
    time: Time,
    is_on: [bool; MACHINES],
    panics_before: usize,
}

thread_local! {
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

/// Of this thread. A task's would otherwise end only that task.
fn panics() -> usize {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            earlier(panic)
        }));
    });
    PANICS.get()
}

impl World {
    /// With every machine off.
    pub fn new(setup: Setup) -> World {
        fastrand::seed(setup.seed);
        let mut network = turmoil::Builder::new()
            .rng_seed(setup.seed)
            .tick_duration(TICK)
            .max_message_latency(millis(setup.network_millis))
            .tcp_capacity(1 << 16)
            .enable_random_order()
            .build();
        let peers = Vec::from_iter((0..setup.founders).map(|at| format!("n{at}:{PORT}")));
        let (time, mut machines) = (Time::default(), Vec::new());
        for name in (0..MACHINES).map(|at| format!("n{at}")) {
            let config = ClusterConfig {
                advertised_host: Some(name.clone()),
                groups: setup.groups,
                replace_after: setup.replace_after,
                ..ClusterConfig::new(peers.clone(), PORT)
            };
            let machine = Arc::new(Machine {
                name: name.clone(),
                time: time.clone(),
                disk: empty_disk(&setup).into(),
                config: config.into(),
                memory: setup.memory,
                disk_millis: setup.disk_millis,
                condition: Default::default(),
            });
            machines.push(machine.clone());
            network.host(&*name, move || machine.clone().run());
            network.crash(name);
        }
        World {
            random: Rng::with_seed(fastrand::u64(..)),
            is_on: [false; MACHINES],
            panics_before: panics(),
            setup,
            network,
            machines,
            time,
        }
    }

    pub fn settled(setup: Setup) -> World {
        let mut world = World::new(setup);
        (0..setup.founders).for_each(|at| world.start(at));
        world.settle();
        world
    }

    pub fn now(&self) -> Duration {
        self.time.now()
    }

    pub fn step(&mut self) {
        self.network.step().unwrap();
        self.time.set(self.network.elapsed());
        assert_eq!(panics(), self.panics_before, "a task has panicked");
        for at in 0..MACHINES {
            if !self.machines[at].has_power() {
                self.cut_power(at);
            } else if self.is_on[at] && self.fault(at).is_some() {
                self.kill(at);
            }
        }
    }

    pub fn pass(&mut self, time: Duration) {
        self.within(time, |_| false);
    }

    /// Returns whether it came to be so.
    pub fn within(&mut self, time: Duration, mut is_so: impl FnMut(&World) -> bool) -> bool {
        let end = self.now() + time;
        while !is_so(self) {
            if self.now() >= end {
                return false;
            }
            self.step();
        }
        true
    }

    #[track_caller]
    pub fn finish<T>(&mut self, task: JoinHandle<T>) -> T {
        assert!(
            self.within(PATIENCE, |_| task.is_finished()),
            "a task hangs"
        );
        task.now_or_never().unwrap().unwrap()
    }

    pub fn is_on(&self, at: usize) -> bool {
        self.is_on[at]
    }

    pub fn fault(&self, at: usize) -> Option<String> {
        self.machines[at].condition.lock().fault.clone()
    }

    pub fn running(&self, at: usize) -> Option<Node> {
        self.machines[at].condition.lock().node.clone()
    }

    #[track_caller]
    pub fn node(&self, at: usize) -> Node {
        (self.running(at)).unwrap_or_else(|| panic!("n{at} is not running: {:?}", self.fault(at)))
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        (0..MACHINES).filter_map(|at| self.running(at))
    }

    /// Where the group's leader with the highest term is, if that is serving.
    pub fn leader(&self, group: GroupId) -> Option<usize> {
        let term = |at| {
            let node = self.running(at)?;
            let standing = node.look(|member| Some(member.group(group)?.standing()))?;
            standing.is_serving.then_some((standing.leader, at))
        };
        (0..MACHINES).filter_map(term).max().map(|(_, at)| at)
    }

    pub fn start(&mut self, at: usize) {
        if !std::mem::replace(&mut self.is_on[at], true) {
            tracing::info!("n{at} starts");
            self.machines[at].condition.lock().fault = None;
            self.network.bounce(format!("n{at}"));
        }
    }

    /// The operating system keeps what it was given.
    pub fn kill(&mut self, at: usize) {
        self.stop_with(at, |image, _| image);
    }

    pub fn cut_power(&mut self, at: usize) {
        tracing::info!("n{at} loses power");
        self.stop_with(at, |image, random| image.after_power_cut(random));
    }

    pub fn empty_folder(&mut self, at: usize) {
        self.stop_with(at, |_, _| Image::default());
    }

    fn stop_with(&mut self, at: usize, left_of: impl FnOnce(Image, &mut Rng) -> Image) {
        let machine = &self.machines[at];
        let disk = machine.disk.lock().clone();
        let (image, faults) = {
            let mut state = disk.state();
            state.observer = Box::new(|_| {});
            (state.image.clone(), state.faults)
        };
        let (last_image, _node) = {
            let condition = &mut *machine.condition.lock();
            (condition.last_image.take(), condition.node.take())
        };
        self.network.crash(&*machine.name);
        self.is_on[at] = false;
        let image = left_of(last_image.unwrap_or(image), &mut self.random);
        *machine.disk.lock() = FakeDisk::new(image, faults);
    }

    pub fn stall_disk(&self, at: usize, time: Duration) {
        self.machines[at].condition.lock().stalled_until = self.now() + time;
    }

    pub fn change_disk(&self, at: usize, change: impl FnOnce(&mut Faults, usize)) {
        let disk = self.machines[at].disk.lock();
        let state = &mut *disk.state();
        change(&mut state.faults, state.image.used());
    }

    /// Calls `change` with the names of each other machine and of this one.
    pub fn links_of(&self, at: usize, change: impl Fn(&Sim<'static>, String, String)) {
        for other in (0..MACHINES).filter(|&other| other != at) {
            change(&self.network, format!("n{other}"), format!("n{at}"));
        }
    }

    pub fn mend_links_of(&self, at: usize) {
        self.links_of(at, |network, other, own| {
            network.release(&*other, &*own);
            network.repair(other, own);
        });
    }
}

fn empty_disk(setup: &Setup) -> FakeDisk {
    let faults = Faults {
        capacity: Some(setup.disk),
        ..Faults::default()
    };
    FakeDisk::new(Image::default(), faults)
}

impl Drop for World {
    /// A node and its machine refer to each other.
    fn drop(&mut self) {
        for machine in &self.machines {
            let node = machine.condition.lock().node.take();
            drop(node);
        }
    }
}
