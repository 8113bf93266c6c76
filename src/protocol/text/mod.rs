//! The text dialect. Meta commands share its connections and its framing.

mod admin;
mod decode;
mod listing;
pub(super) mod reply;
mod run;
pub(super) mod words;

pub(super) use decode::{Body, Line, Verb};
pub(super) use listing::printable;

use super::pipeline::{self, Dialect, Step};
use super::service::Client;
use super::{Next, Progress};
use crate::model::Key;
use decode::{Framing, Request};
use listing::Listing;

#[derive(Default)]
pub(super) struct Text {
    framing: Framing,
    /// A listing of keys under way, which must finish before the next request runs.
    listing: Option<Box<Listing>>,
}

impl Text {
    pub fn resume(&mut self, client: &mut Client, input: &[u8], out: &mut Vec<u8>) -> Progress {
        let Some(listing) = self.listing.take() else {
            return pipeline::run(self, client, input, out);
        };
        self.listing = listing.advance(&mut client.handle, out);
        Progress {
            consumed: 0,
            next: Next::Again,
        }
    }
}

impl Dialect for Text {
    type Request<'a> = Request<'a>;
    type Framing = Framing;

    fn framing(&mut self) -> &mut Framing {
        &mut self.framing
    }

    #[inline(always)]
    fn decode<'a>(
        framing: &mut Framing,
        input: &'a [u8],
        client: &Client,
    ) -> Option<(Request<'a>, usize)> {
        framing.decode(input, client)
    }

    #[inline(always)]
    fn key<'a>(request: &Self::Request<'a>) -> Option<Key<'a>> {
        match request {
            Request::Get { key, .. } => Some(*key),
            Request::Line(line) => line.key,
            _ => None,
        }
    }

    #[inline(always)]
    fn run(&mut self, request: &Request, client: &mut Client, out: &mut Vec<u8>) -> Step {
        self.run_request(request, client, out)
    }
}
