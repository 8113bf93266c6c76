//! Whole nodes in one thread, on a simulated network, disk and clock.

mod commands;
mod connection;
mod copies;
mod faults;
mod history;
mod machine;
mod one_step;
mod rules_of_failover;
mod rules_of_membership;
mod rules_of_state;
mod seeds;
mod workload;
mod world;
