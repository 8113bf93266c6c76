mod couchbase;
mod failover;
mod journal;
mod journal_model;
mod operating;
mod planner;
mod secret;
