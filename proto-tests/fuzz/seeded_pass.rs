//! Gives a target its seeds, and then mutants of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, thread};

use fastrand::Rng;
use tallyd::query::STACK_SIZE;

use super::mutation::mutant;
use super::targets::TARGETS;

/// `mutants` is how many the usual pass has time for.
pub fn run(name: &'static str, mutants: u64) {
    let setting = |name| env::var(name).map_or(1, |text| text.parse().expect("a number"));
    let (seed, mutants) = (setting("FUZZ_SEED"), setting("FUZZ_TIMES") * mutants);
    let target = TARGETS.iter().find(|target| target.name == name).unwrap();
    let pass = move || {
        let (seeds, mut check) = ((target.seeds)(), (target.start)());
        let mut check = |input: &[u8]| {
            catch_unwind(AssertUnwindSafe(|| check(input))).unwrap_or_else(|_| {
                panic!("with FUZZ_SEED={seed}, on \"{}\"", input.escape_ascii())
            })
        };
        let mut random = Rng::with_seed(seed);
        let tried = random.choose_multiple(&seeds, mutants as usize);
        let refused = Vec::from_iter(
            (tried.iter().filter(|input| !check(input))).map(|it| it.escape_ascii().to_string()),
        );
        // Mutants of inputs that a change of format has made invalid would reach nothing.
        assert!(3 * refused.len() < tried.len(), "refused: {refused:#?}");
        for _ in 0..mutants {
            check(&mutant(&seeds, &mut random));
        }
    };
    let thread = thread::Builder::new().stack_size(STACK_SIZE).spawn(pass);
    assert!(thread.unwrap().join().is_ok());
}
