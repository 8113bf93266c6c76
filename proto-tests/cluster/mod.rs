mod couchbase;
mod failover;
mod journal;
mod journal_model;
mod planner;
mod secret;
