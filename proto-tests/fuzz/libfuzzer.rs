//! Runs the target that `FUZZ_TARGET` names under libFuzzer, after writing its seeds to the folder
//! `FUZZ_SEEDS`. With no name, it lists the targets. `run.sh` builds and starts it.

#![no_main]

// The targets find these where the tests have them.
#[path = "../cold"]
mod cold {
    pub mod fake_trees;
}
#[allow(dead_code)]
#[path = "../crash"]
mod crash {
    pub mod fake_disk;
}
#[allow(dead_code)]
#[path = "../support"]
mod support {
    mod cold;
    mod packet;
    mod pipe;
    mod port;
    mod trio;
    mod wait;
    pub use {cold::*, packet::*, pipe::*, port::*, trio::*, wait::*};

    const SECRET: &str = "a secret for fuzzing alone";
}
mod targets;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::{env, fs, process};

use targets::{Check, TARGETS};

static CHECK: OnceLock<Mutex<Check>> = OnceLock::new();

fn start() -> Mutex<Check> {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|it| println!("{}", it.name));
        process::exit(0);
    };
    let target = TARGETS.iter().find(|target| target.name == name);
    let target = target.expect("FUZZ_TARGET names a target");
    let folder = PathBuf::from(env::var("FUZZ_SEEDS").expect("FUZZ_SEEDS names a folder"));
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
    }
    Mutex::new((target.start)())
}

libfuzzer_sys::fuzz_target!(init: CHECK.get_or_init(start), |input: &[u8]| {
    CHECK.get().unwrap().lock().unwrap()(input);
});
