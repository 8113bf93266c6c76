//! Tests that drive tallyd from outside, in one binary so that it is linked once.

mod access;
mod backup;
mod beyond_memory;
mod buckets;
mod cold;
mod compact;
mod concurrency;
mod console;
mod crash;
mod durability;
mod events;
mod events_expiry;
mod http;
mod http_connections;
mod json_readers;
mod linearizability;
mod model;
mod nodes;
mod queries;
mod query_command;
mod query_service;
mod quotas;
mod scripts;
mod server;
mod subdoc;
mod support;
