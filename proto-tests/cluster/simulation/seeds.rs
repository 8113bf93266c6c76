//! Random runs: clients and faults, then healing, then the checks.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

use super::faults::Faults;
use super::history::Reply;
use super::machine::Time;
use super::workload::Workload;
use super::world::{Setup, World, millis};

const QUICK_SEEDS: Range<u64> = 0..2;
const TIME_UNDER_FAULTS: Duration = Duration::from_secs(10);

#[test]
fn random_faults_lose_nothing_and_leave_the_copies_alike() {
    let seeds = std::env::var("TALLYD_SEEDS").map_or(QUICK_SEEDS, |seeds| {
        let number = |text: &str| text.parse::<u64>().expect("TALLYD_SEEDS is N or FROM..TO");
        match seeds.split_once("..") {
            Some((from, to)) => number(from)..number(to),
            None => number(&seeds)..number(&seeds) + 1,
        }
    });
    let fails = |&seed: &u64| {
        // First, in case the run hangs or aborts.
        eprint!("seed {seed}: ");
        let outcome = catch_unwind(AssertUnwindSafe(|| run(seed)));
        eprintln!("{}", outcome.as_deref().unwrap_or("FAILED"));
        outcome.is_err()
    };
    let failed = Vec::from_iter(seeds.filter(fails));
    assert!(failed.is_empty(), "these TALLYD_SEEDS failed: {failed:?}");
}

fn choose_setup(seed: u64) -> Setup {
    let mut random = Rng::with_seed(seed);
    Setup {
        seed,
        founders: random.choice([3, 3, 4, 5]).unwrap(),
        groups: random.choice([1, 1, 2, 2, 3, 4]).unwrap(),
        disk: random.choice([384 << 10, 1 << 20]).unwrap(),
        memory: random.choice([64 << 10, 4 << 20, 4 << 20]).unwrap(),
        disk_millis: random.choice([1, 4, 15]).unwrap(),
        network_millis: random.choice([5, 20, 50]).unwrap(),
        replace_after: Duration::from_secs(random.choice([1, 600]).unwrap()),
    }
}

/// Returns a summary, which is the same each time if the run is.
fn run(seed: u64) -> String {
    let mut world = World::new(choose_setup(seed));
    let _logging = EnvFilter::try_from_default_env().map(|filter| {
        let logger = tracing_subscriber::fmt().with_env_filter(filter);
        let logger = logger.with_timer(world.machines[0].time.clone());
        tracing::subscriber::set_default(logger.with_test_writer().with_ansi(false).finish())
    });
    tracing::info!("{:?}", world.setup);
    let (mut faults, mut workload) = (Faults::new(&mut world), Workload::default());
    if world.random.u8(..4) == 0 {
        workload.preload(&world, 1, 100);
    }
    // The other runs have faults in their founding.
    if world.random.u8(..3) > 0 {
        (0..world.setup.founders).for_each(|at| world.start(at));
        world.settle();
    }
    let end = world.now() + TIME_UNDER_FAULTS;
    while world.now() < end {
        faults.step(&mut world);
        workload.keep_going(&mut world);
        world.pass(millis(100));
    }
    faults.heal(&mut world);
    let history = workload.history.clone();
    workload.check(&mut world);
    let records = history.records();
    let count = |reply| records.iter().filter(|it| it.reply == reply).count();
    format!(
        "{} commands, {} refused, {} unknown, ended at {:?}",
        records.len(),
        count(Reply::Refused),
        count(Reply::Unknown),
        world.now()
    )
}

impl FormatTime for Time {
    fn format_time(&self, out: &mut Writer<'_>) -> std::fmt::Result {
        write!(out, "{:7.3}", self.now().as_secs_f64())
    }
}
