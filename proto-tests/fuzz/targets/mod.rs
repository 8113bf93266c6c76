//! Every parser and decoder, as a function that is given any bytes and panics on a fault.

mod binary;
mod client;
mod cold;
mod commands;
mod dates;
mod dump;
mod heap;
mod http;
mod ingest;
mod intake;
mod jobs;
mod journal;
mod json;
mod kept_rows;
mod log;
mod login;
mod meta;
mod patterns;
mod peer;
mod query;
mod shared;
mod subdoc;
mod text;
mod times;
mod twin_file;
mod values;
mod words;

/// Returns whether the input was taken as valid.
pub type Check = Box<dyn FnMut(&[u8]) -> bool + Send>;

pub struct Target {
    pub name: &'static str,
    /// Inputs to start from, most of which are valid.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Makes whatever lasts from one input to the next.
    pub start: fn() -> Check,
}

/// A row has a name, the seeds, the check, and how many mutants `cargo test` tries.
macro_rules! targets {
    ($($name:ident: $seeds:expr, $check:expr, $mutants:expr;)*) => {
        pub static TARGETS: &[Target] = &[$(Target {
            name: stringify!($name),
            seeds: $seeds,
            start: || Box::new($check),
        }),*];

        $(#[test]
        fn $name() {
            super::seeded_pass::run(stringify!($name), $mutants);
        })*
    };
}

targets! {
    text:          text::seeds,          text::check,              200;
    meta:          meta::seeds,          meta::check,              200;
    binary:        binary::seeds,        binary::check,            300;
    login:         login::seeds,         login::checker(),         200;
    subdoc:        subdoc::seeds,        subdoc::check,            1000;
    http:          http::seeds,          http::checker(),          200;
    otlp_protobuf: intake::protobuf,     intake::of_protobuf(),    100;
    otlp_json:     intake::otlp_json,    intake::of_otlp_json(),   100;
    msgpack:       intake::msgpack,      intake::of_msgpack(),     100;
    posted_json:   intake::posted_json,  intake::of_posted_json(), 50;
    client:        client::seeds,        client::checker(),        200;
    peer:          peer::seeds,          peer::checker(),          100;
    commands:      commands::seeds,      commands::check,          100;
    jobs:          jobs::seeds,          jobs::checker(),          100;
    values:        values::seeds,        values::check,            2000;
    log:           log::seeds,           log::check,               200;
    journal:       journal::seeds,       journal::check,           1000;
    twin_file:     twin_file::seeds,     twin_file::check,         500;
    cold_items:    cold::items,          cold::check_items,        1000;
    cold_entries:  cold::entries,        cold::of_entries(),       1000;
    cold_manifest: cold::manifests,      cold::of_manifests(),     200;
    kept_rows:     kept_rows::seeds,     kept_rows::check,         100;
    dump:          dump::seeds,          dump::check,              1000;
    ingest:        ingest::seeds,        ingest::check,            150;
    times:         times::seeds,         times::check,             2000;
    words:         words::seeds,         words::check,             2000;
    json:          json::seeds,          json::check,              2000;
    query:         query::seeds,         query::check,             200;
    dates:         dates::seeds,         dates::check,             2000;
    patterns:      patterns::seeds,      patterns::check,          200;
    heap:          heap::seeds,          heap::check,              100;
}
