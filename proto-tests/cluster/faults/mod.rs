//! Real processes under one fault after another, while clients on every node race.
//!
//! Each round has one fault and keys of its own, and is checked before the next begins.
//! `FAULT_SECONDS`, `FAULT_SEED` and `CLUSTER_BINARY` choose how long, in what order and on what.

mod counting;
mod racing;
mod stage;

use std::collections::BTreeMap;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use strum::VariantArray;

use counting::{Counting, Ledger};
use stage::{Fault, NODES, Round, Stage};

/// Before a fault and after it.
const CALM: Duration = Duration::from_millis(200);

#[test]
fn answers_stay_true_under_a_few_faults() {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|it| it.parse::<u64>().unwrap())
    };
    let seconds = setting("FAULT_SECONDS");
    let seed = setting("FAULT_SEED").unwrap_or(seconds.map_or(0, |_| fastrand::u64(..)));
    let length = Duration::from_secs(seconds.unwrap_or(10));
    run(seed, |_, elapsed| elapsed < length);
}

#[test]
#[ignore = "slow"]
fn answers_stay_true_under_each_kind_of_fault() {
    run(1, |round, _| round < Fault::VARIANTS.len());
}

/// Of one kind of fault.
#[derive(Default)]
struct Figures {
    rounds: usize,
    operations: usize,
    /// These are of the client on a node that the fault left alone.
    errors: Vec<String>,
    longest_pause: Duration,
}

fn run(seed: u64, goes_on: impl Fn(usize, Duration) -> bool) {
    println!("FAULT_SEED={seed}");
    let (mut stage, mut random) = (Stage::new(), Rng::with_seed(seed));
    let (mut ledger, mut summary) = (Ledger::default(), BTreeMap::<_, Figures>::new());
    let (began, mut deck) = (Instant::now(), Vec::new());
    for number in (0..).take_while(|&number| goes_on(number, began.elapsed())) {
        if deck.is_empty() {
            deck.extend_from_slice(Fault::VARIANTS);
            random.shuffle(&mut deck);
        }
        let round = stage.plan(deck.pop().unwrap(), &mut random);
        println!("{}: {round:?}", jiff::Timestamp::now());
        let figures = summary.entry(round.fault).or_default();
        play(
            &mut stage,
            (number, &round),
            random.fork(),
            &mut ledger,
            figures,
        );
    }
    (stage.cluster.running()).for_each(|node| ledger.check_all(stage.cluster.node(node)));

    println!(
        "FAULT_SEED={seed}, {:.0?}, {} events",
        began.elapsed(),
        ledger.len()
    );
    println!("{:<18} rounds operations errors longest pause", "fault");
    for (fault, it) in &summary {
        let (name, errors) = (format!("{fault:?}"), it.errors.len());
        println!(
            "{name:<18} {:>6} {:>10} {errors:>6} {:>10} ms",
            it.rounds,
            it.operations,
            it.longest_pause.as_millis()
        );
    }
    for (fault, figures) in summary.iter().filter(|it| *it.0 != Fault::KillAll) {
        assert_eq!(figures.errors, [""; 0], "under {fault:?}");
    }
}

fn play(
    stage: &mut Stage,
    (number, round): (usize, &Round),
    mut random: Rng,
    ledger: &mut Ledger,
    figures: &mut Figures,
) {
    let (doors, keys) = (stage.doors.clone(), racing::Keys::of_round(number));
    let (histories, countings) = thread::scope(|scope| {
        let is_open = doors.open();
        let (doors, keys) = (&*doors, &keys);
        let racers = Vec::from_iter((0..NODES).map(|node| {
            let random = random.fork();
            scope.spawn(move || racing::race(doors, node, keys, random))
        }));
        let counters =
            Vec::from_iter((0..NODES).map(|node| scope.spawn(move || Counting::run(doors, node))));
        sleep(CALM);
        stage.play(round);
        sleep(CALM);
        drop(is_open);
        (
            Vec::from_iter(racers.into_iter().flat_map(|it| it.join().unwrap())),
            Vec::from_iter(counters.into_iter().map(|it| it.join().unwrap())),
        )
    });
    let witness = &countings[round.witness];
    if round.fault != Fault::KillAll && !witness.errors.is_empty() {
        println!("node {} answered {:?}", round.witness, witness.errors);
    }
    figures.rounds += 1;
    figures.errors.extend(witness.errors.iter().cloned());
    figures.longest_pause = figures.longest_pause.max(witness.longest_pause);
    figures.operations += countings.iter().map(|it| it.operations).sum::<usize>();
    let reader = stage.cluster.node(round.witness);
    figures.operations += racing::check(histories, reader);
    ledger.add(countings, reader);
}
