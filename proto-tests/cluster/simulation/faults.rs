//! The faults of a random run. None loses a majority for good, so no answered write may go.

use std::time::Duration;

use tallyd::cluster::catalog::NodeId;
use turmoil::Sim;

use super::machine::EPOCH;
use super::world::{MACHINES, World, millis};
use crate::cold::fake_trees::Operation;

/// A leader's clock may be 5 s ahead, and times are rounded.
const LONGEST_LEAD_SECONDS: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Fault {
    Kill,
    Stop,
    PowerCut,
    /// In the middle of whatever the disk is doing.
    Fuse,
    PowerCutEverywhere,
    Isolate,
    Deafen,
    Mute,
    Hold,
    CutLink,
    SlowLink,
    StallDisk,
    FillDisk,
    FailSync,
    FailColdFiles,
    StepClock,
    EmptyFolder,
    Join,
    Remove,
}

type Repair = Box<dyn FnOnce(&mut World)>;

pub struct Faults {
    /// A run has only some kinds, so that each comes often enough to meet itself.
    kinds: Vec<Fault>,
    repairs: Vec<(Duration, Repair)>,
    /// These are started whenever they are off.
    is_wanted: [bool; MACHINES],
    /// These have had a bad disk since they started, and may give up.
    is_excused: [bool; MACHINES],
    has_settled: bool,
    /// With a version of the catalog that listed it.
    last_emptied: Option<(NodeId, u64)>,
    /// Only one, as nothing can be done about a majority of wrong clocks.
    bad_clock: usize,
}

impl Faults {
    pub fn new(world: &mut World) -> Faults {
        let all = <Fault as strum::VariantArray>::VARIANTS.iter().copied();
        let count = world.random.usize(2..10);
        let kinds = world.random.choose_multiple(all, count);
        tracing::info!("the faults are {kinds:?}");
        Faults {
            kinds,
            repairs: Vec::new(),
            is_wanted: std::array::from_fn(|at| at < world.setup.founders),
            is_excused: [false; MACHINES],
            has_settled: false,
            last_emptied: None,
            bad_clock: world.random.usize(..3),
        }
    }

    /// To be called about ten times a second.
    pub fn step(&mut self, world: &mut World) {
        let now = world.now();
        for (_, repair) in Vec::from_iter(self.repairs.extract_if(.., |it| it.0 <= now)) {
            repair(world);
        }
        self.check(world);
        self.has_settled = self.has_settled || world.is_settled();
        for at in (0..MACHINES).filter(|&at| self.is_wanted[at]) {
            if !world.is_on(at) && (now.is_zero() || world.random.u8(..8) == 0) {
                if self.kinds.contains(&Fault::Fuse) && world.random.bool() {
                    world.machines[at].condition.lock().fuse = Some(world.random.usize(..250));
                }
                world.start(at);
            }
        }
        if world.random.u8(..7) == 0 {
            let fault = *world.random.choice(&self.kinds).unwrap();
            let group = world.random.u16(..=2 * world.setup.groups);
            let wanted = Vec::from_iter((0..MACHINES).filter(|&at| self.is_wanted[at]));
            let any = world.random.choice(wanted).unwrap();
            self.inflict(world, fault, world.leader(group).unwrap_or(any));
        }
    }

    fn check(&self, world: &World) {
        for at in (0..MACHINES).filter(|&at| !self.is_excused[at]) {
            assert_eq!(world.fault(at), None, "n{at} has given up");
        }
        let latest = (EPOCH + world.now()).as_secs() + LONGEST_LEAD_SECONDS;
        for copy in world.nodes().flat_map(|node| node.member.groups()) {
            let is_sane = u64::from(copy.published.now()) <= latest;
            assert!(
                is_sane,
                "group {} has taken a wrong clock's time",
                copy.number
            );
        }
    }

    fn inflict(&mut self, world: &mut World, fault: Fault, at: usize) {
        let longest = world.random.choice([300, 1500, 5000]).unwrap();
        let time = millis(world.random.u64(..longest));
        let other = (at + world.random.usize(1..4)) % 4;
        let other = if other == at { MACHINES - 1 } else { other };
        let (a, b) = (format!("n{at}"), format!("n{other}"));
        tracing::info!("{fault:?} on {a} (and {b}) for {time:?}");
        let end = world.now() + time;
        let mut until_then = |repair: Repair| self.repairs.push((end, repair));
        let mut on_links = |change: fn(&Sim<'static>, String, String)| {
            world.links_of(at, change);
            until_then(Box::new(move |world| world.mend_links_of(at)));
        };
        match fault {
            Fault::Isolate => on_links(|network, other, own| network.partition(other, own)),
            Fault::Deafen => on_links(|network, other, own| network.partition_oneway(other, own)),
            Fault::Mute => on_links(|network, other, own| network.partition_oneway(own, other)),
            Fault::Hold => on_links(|network, other, own| network.hold(other, own)),
            Fault::CutLink => {
                world.network.partition(a, b);
                until_then(Box::new(move |world| world.mend_links_of(at)));
            }
            Fault::SlowLink => {
                let (slow, usual) = (world.random.u64(50..1500), world.setup.network_millis);
                (world.network).set_link_max_message_latency(&*a, &*b, millis(slow));
                until_then(Box::new(move |world| {
                    (world.network).set_link_max_message_latency(a, b, millis(usual))
                }));
            }
            Fault::Kill => world.kill(at),
            Fault::Stop => {
                if let Some(node) = world.running(at) {
                    let runtime = node.runtime.clone();
                    runtime.spawn(async move { node.member.stop().await });
                    until_then(Box::new(move |world| world.kill(at)));
                }
            }
            Fault::PowerCut => world.cut_power(at),
            Fault::Fuse => {
                world.machines[at].condition.lock().fuse = Some(world.random.usize(..60))
            }
            Fault::PowerCutEverywhere => (0..MACHINES).for_each(|at| world.cut_power(at)),
            Fault::StallDisk => world.stall_disk(at, time),
            Fault::FillDisk => {
                let (size, left) = (world.setup.disk, world.random.usize(..3).pow(4) * 2000);
                world.change_disk(at, |it, used| it.taken = size.saturating_sub(used + left));
                until_then(Box::new(move |world| {
                    world.change_disk(at, |it, _| it.taken = 0)
                }));
                self.is_excused[at] = true;
            }
            Fault::FailSync => {
                let good = world.random.usize(..10);
                world.change_disk(at, |it, _| it.syncs_before_failure = Some(good));
                until_then(Box::new(move |world| {
                    world.change_disk(at, |it, _| it.syncs_before_failure = None);
                    world.cut_power(at);
                }));
                self.is_excused[at] = true;
            }
            Fault::FailColdFiles => {
                let failing = world.random.choice([Operation::Read, Operation::Commit]);
                world.change_disk(at, |it, _| it.failing = failing);
                until_then(Box::new(move |world| {
                    world.change_disk(at, |it, _| it.failing = None);
                    world.kill(at);
                }));
                self.is_excused[at] = true;
            }
            Fault::StepClock => {
                let (at, size) = (
                    self.bad_clock,
                    world.random.choice([4000, 3_600_000]).unwrap(),
                );
                tracing::info!("the clock that steps is n{at}'s");
                world.machines[at].condition.lock().clock_error_millis =
                    world.random.i64(-size..size);
                until_then(Box::new(move |world| {
                    world.machines[at].condition.lock().clock_error_millis = 0
                }));
            }
            Fault::EmptyFolder => self.empty_folder(world, at),
            Fault::Join => self.is_wanted[world.random.usize(..MACHINES)] = true,
            Fault::Remove => {
                if let Some(node) = world.running(other) {
                    let (address, runtime) = (world.machines[at].address(), node.runtime.clone());
                    runtime.spawn(async move { node.member.remove(&address).await });
                }
            }
        }
    }

    /// Only once the cluster has replaced the last one.
    fn empty_folder(&mut self, world: &mut World, at: usize) {
        let Some(node) = world.running(at).filter(|_| self.has_settled) else {
            return;
        };
        let catalog = node.member.catalog();
        let is_replaced =
            |(id, version)| catalog.version > version && !catalog.nodes.contains_key(&id);
        if catalog.nodes.contains_key(&node.member.id) && self.last_emptied.is_none_or(is_replaced)
        {
            self.last_emptied = Some((node.member.id, catalog.version));
            world.empty_folder(at);
        }
    }

    pub fn heal(mut self, world: &mut World) {
        tracing::info!("healing");
        (self.repairs.drain(..)).for_each(|(_, repair)| repair(world));
        self.check(world);
        for at in (0..MACHINES).filter(|&at| self.is_wanted[at]) {
            world.machines[at].condition.lock().fuse = None;
            world.stall_disk(at, Duration::ZERO);
            world.start(at);
        }
    }
}
