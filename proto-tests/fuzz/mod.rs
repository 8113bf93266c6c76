//! The fuzz targets, and a short seeded pass over them. `docs/testing.md` says how to run more.

mod mutation;
mod seeded_pass;
mod targets;
