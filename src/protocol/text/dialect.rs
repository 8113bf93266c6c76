//! Handing each text request to the code that runs it.

use super::admin::{self, Sequel};
use super::decode::Framing;
use super::listing::Listing;
use super::reply::{self, Failure};
use super::request::TextRequest;
use super::table::{ItemCommand, ServerCommand};
use super::{items, meta};
use crate::engine::Stat;
use crate::model::access::Right;
use crate::model::{Halt, Key};
use crate::protocol::client_state::ClientState;
use crate::protocol::pipeline::{self, Dialect, Next, RunOutcome, Step};

#[derive(Default)]
pub struct Text {
    framing: Framing,
    /// A listing of keys under way, which must finish before the next request runs.
    listing: Option<Box<Listing>>,
}

impl Text {
    pub fn resume(
        &mut self,
        client: &mut ClientState,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> RunOutcome {
        let Some(listing) = &mut self.listing else {
            return pipeline::run(self, client, input, out);
        };
        let permitted = client.handle.require(Right::Read).map_err(Halt::from);
        let advanced = permitted.and_then(|()| listing.advance(&mut client.handle, out));
        let has_ended = advanced.or_else(|halt| {
            // An error takes the place of `END`.
            Failure::from(halt)
                .report(false, client, out)
                .map(|()| true)
        });
        self.listing.take_if(|_| has_ended == Ok(true));
        RunOutcome {
            consumed: 0,
            next: has_ended.map_or_else(Next::Wait, |_| Next::Again),
        }
    }

    /// An error ends the reply to a multiget, so the rest of its line must not run.
    #[cold]
    fn abandon_line(&mut self, halt: Halt, client: &ClientState, out: &mut Vec<u8>) -> Step {
        Failure::from(halt).report(false, client, out)?;
        if let Framing::Keys { left, ending, .. } = self.framing {
            let left = u64::from(left) + u64::from(ending);
            self.framing = Framing::Skipping { left };
        }
        Ok(Next::Again)
    }
}

impl Dialect for Text {
    type Request<'a> = TextRequest<'a>;
    type Framing = Framing;

    fn framing(&mut self) -> &mut Framing {
        &mut self.framing
    }

    #[inline(always)]
    fn decode<'a>(
        framing: &mut Framing,
        input: &'a [u8],
        client: &ClientState,
    ) -> Option<(TextRequest<'a>, usize)> {
        framing.decode(input, client)
    }

    #[inline(always)]
    fn key<'a>(request: &Self::Request<'a>) -> Option<Key<'a>> {
        use TextRequest::*;
        match request {
            Get { key, .. } => Some(*key),
            OnItem(_, line) => line.key,
            EndOfGets
            | OnServer(_)
            | Login(_)
            | Forbidden { .. }
            | Invalid(_)
            | Fatal(_)
            | Skipped => None,
        }
    }

    fn is_inert(request: &TextRequest) -> bool {
        match request {
            TextRequest::OnServer(line) => line.command == ServerCommand::MetaNoop,
            other => matches!(other, TextRequest::EndOfGets),
        }
    }

    #[inline(always)]
    fn run(&mut self, request: &TextRequest, client: &mut ClientState, out: &mut Vec<u8>) -> Step {
        use TextRequest::*;
        match *request {
            Get { key, how } => {
                if let Err(halt) = items::retrieve(key, how, &mut client.handle, out) {
                    return self.abandon_line(halt, client, out);
                }
            }
            EndOfGets => reply::line("END", out),
            OnItem(ItemCommand::Classic(command), ref line) => {
                items::run(command, line, client, out)?
            }
            OnItem(ItemCommand::Meta(command), ref line) => meta::run(command, line, client, out)?,
            OnServer(ref line) => match admin::run(line, client, out)? {
                Sequel::Nothing => {}
                Sequel::Listing(listing) => {
                    self.listing = Some(listing);
                    return Ok(Next::Again);
                }
                Sequel::Close => return Ok(Next::Close),
            },
            Login(body) => return log_in(body, client, out),
            Forbidden { right, noreply } => {
                Failure::from(client.handle.deny(right)).report(noreply, client, out)?
            }
            Invalid(message) => Failure::Invalid(message).report(false, client, out)?,
            Fatal(error) => {
                client.handle.note(Stat::BadRequests);
                error.inspect(|message| reply::line(message, out));
                return Ok(Next::Close);
            }
            Skipped => {}
        }
        Ok(Next::Read)
    }
}

fn log_in(body: &[u8], client: &mut ClientState, out: &mut Vec<u8>) -> Step {
    let mut parts = body.splitn(2, |&byte| byte == b' ');
    let [name, password] = [parts.next(), parts.next()].map(Option::unwrap_or_default);
    let (succeeded, next) = client.try_password(name, password)?;
    match succeeded {
        true => reply::line("STORED", out),
        false => reply::line("CLIENT_ERROR authentication failure", out),
    }
    Ok(next)
}
