//! Through any node, a cluster answers as a single node does. `PARITY_SEED=n` runs another seed.

mod pipelines;
mod requests;
mod tools;
