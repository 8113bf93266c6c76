//! Running a plan. Rows are pushed from step to step through one set of variables, so a row that
//! is filtered out costs no allocation.

mod batch;
mod document;
mod eval;
mod extract;
mod frame;
mod gather;
mod group;
mod job;
mod join;
mod key_range;
mod large;
mod loops;
mod machine;
mod read;
mod select;
mod sort;
mod spans;
mod update;
mod window;
mod write;

pub use extract::IndexExtractor;
pub use job::run_job;
pub use machine::{Flow, Machine, Sink};
use machine::{Next, Saved, SetAside, each};
