//! The binary dialect: memcached's, and Couchbase's additions to it.

mod cluster;
mod decode;
mod frames;
mod items;
mod reply;
mod run;
mod sasl;
mod scan;
mod subdoc;
pub mod wire;

use super::pipeline::{Dialect, Step};
use super::service::Client;
use crate::model::Key;
use crate::protocol::users::Scram;
pub(super) use cluster::Features;
use decode::Request;

#[derive(Default)]
pub(super) struct Binary {
    /// What is left of a body that is being thrown away.
    skipping: u64,
    pending_login: Option<Box<Scram>>,
    scans: scan::Scans,
}

impl Dialect for Binary {
    type Request<'a> = Request<'a>;
    type Framing = u64;

    fn framing(&mut self) -> &mut u64 {
        &mut self.skipping
    }

    #[inline(always)]
    fn decode<'a>(
        skipping: &mut u64,
        input: &'a [u8],
        client: &Client,
    ) -> Option<(Request<'a>, usize)> {
        decode::decode(skipping, input, client)
    }

    #[inline(always)]
    fn key<'a>(request: &Self::Request<'a>) -> Option<Key<'a>> {
        match request {
            Request::OnItem(_, key) => Some(*key),
            _ => None,
        }
    }

    #[inline(always)]
    fn run(&mut self, request: &Request, client: &mut Client, out: &mut Vec<u8>) -> Step {
        self.run_request(request, client, out)
    }
}
