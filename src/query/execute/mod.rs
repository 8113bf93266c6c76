//! Running a plan. Rows are pushed from step to step through one set of variables, so a row that
//! is filtered out costs no allocation.

mod batch;
mod change;
mod distinct;
mod document;
mod eval;
mod event_range;
mod extract;
mod frame;
mod gather;
mod group;
mod helpers;
mod insert;
mod job;
mod join;
mod join_table;
mod key_range;
mod key_table;
mod large;
mod loops;
mod machine;
mod matcher;
mod merge;
mod merge_runs;
mod needles;
mod peek;
mod read;
mod select;
mod sieve;
mod sort;
mod spans;
mod spill;
mod summarize;
mod update;
mod view;
mod window;
mod write;

pub use extract::IndexExtractor;
pub use job::run_job;
pub use machine::{Flow, Machine, Sink};
use machine::{Next, Saved, SetAside, each};
pub use matcher::Matcher;
pub use summarize::ViewSummarizer;
