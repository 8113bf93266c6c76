//! A client that sends binary requests a pipeline at a time.

use super::connection::Connection;
use super::display::printable;
use super::error::{Error, Fault};
use super::failover::Link;
use super::options::ConnectOptions;
use super::pipeline::Pipeline;
use super::replies::{Reply, take_reply};
use super::{buckets, login};
use crate::model::{DEFAULT_BUCKET, Events, parse_counter};
use crate::protocol::binary::wire::{Opcode, Status};
use crate::protocol::kept::KeptPage;

/// When a server fails, the requests that it has not answered go to the next. One of those may so
/// run twice, which its reply shows in [`Reply::resends`].
pub struct BinaryClient {
    link: Link<Connection>,
}

impl BinaryClient {
    pub fn connect(options: &ConnectOptions) -> Result<BinaryClient, Error> {
        let link = Link::connect(options, open)?;
        Ok(BinaryClient { link })
    }

    pub fn select(&mut self, bucket: &str) -> Result<(), Error> {
        (self.link).run(|connection| buckets::select_in_binary(connection, bucket))?;
        self.link.options.bucket = bucket.to_owned();
        Ok(())
    }

    /// The rows that a view has kept, from the group `start` on.
    pub fn read_kept(&mut self, view: &str, start: &[u8]) -> Result<KeptPage, Error> {
        self.link.run(|connection| {
            let page = ask_view(connection, Opcode::ReadKept, view, start)?;
            postcard::from_bytes(&page.value)
                .map_err(|cause| connection.error(view_fault(view, cause.to_string())))
        })
    }

    pub fn add_kept(&mut self, view: &str, groups: &[u8]) -> Result<(), Error> {
        let once = |error: Error| {
            error.not_resent("the rows may have been added, so they were not sent again")
        };
        (self.link).run(|connection| {
            ask_view(connection, Opcode::AddKept, view, groups)
                .map(drop)
                .map_err(once)
        })
    }

    /// Runs the requests and returns one slot for each, empty where a quiet one had no reply.
    pub fn run(&mut self, pipeline: Pipeline) -> Result<Vec<Option<Reply>>, Error> {
        let mut replies = vec![None; pipeline.len()];
        self.stream(pipeline, |index, reply| replies[index] = Some(reply))?;
        Ok(replies)
    }

    /// For requests that are not quiet, and do no harm if they run twice. A temporary failure of
    /// any is the server's, so that all can be sent again.
    pub fn run_resendable(&mut self, pipeline: Pipeline) -> Result<Vec<Reply>, Error> {
        let check = |reply: Option<Reply>| {
            let reply = reply.ok_or(Fault::NotBinary)?;
            reply.check_server(true).map(|()| reply)
        };
        let replies: Result<_, _> = self.run(pipeline)?.into_iter().map(check).collect();
        replies.map_err(|fault| self.link.options.error(fault))
    }

    /// Whether the server takes [`Pipeline::append_events`].
    pub fn can_append(&mut self) -> Result<bool, Error> {
        // memcached does not answer an unknown opcode that has a key, so one with none goes first.
        let ask_for_map =
            |connection: &mut Connection| connection.ask_binary(Opcode::ClusterConfig, "", "");
        match self.link.run(ask_for_map)? {
            reply if reply.is(Status::AuthError) => {
                return Err(self.link.options.error(Fault::LoginRequired));
            }
            reply if reply.is(Status::UnknownCommand) => return Ok(false),
            _ => {}
        }
        let mut empty = Pipeline::default();
        empty.append_events("none", Events::Packed(b""), 0, None);
        Ok(self.run_resendable(empty)?[0].is(Status::Invalid))
    }

    /// Runs a pipeline of adds, and returns each one's refusal. One that was sent again and finds
    /// its own item there has succeeded.
    pub fn run_adds(&mut self, mut adds: Pipeline) -> Result<Vec<Option<Reply>>, Error> {
        let mut refusals = vec![None; adds.len()];
        self.send(&mut adds, |index, reply| refusals[index] = Some(reply))?;
        let is_in_doubt = |&index: &usize| refusals[index].as_ref().is_some_and(|r| r.resends > 0);
        let in_doubt: Vec<usize> = (0..refusals.len()).filter(is_in_doubt).collect();
        let mut reads = Pipeline::default();
        for &index in &in_doubt {
            reads.get(adds.item(index).0);
        }
        let mut unreadable = None;
        self.stream(reads, |position, found| {
            let (_, value, flags) = adds.item(in_doubt[position]);
            if !found.is(Status::Success) {
                unreadable = Some(Fault::Unreadable(found.refusal()));
            } else if found.value == value && found.flags == flags {
                refusals[in_doubt[position]] = None;
            }
        })?;
        unreadable.map_or(Ok(refusals), |fault| Err(self.link.options.error(fault)))
    }

    /// Runs the requests and hands over each reply, with its request's index, as it arrives.
    pub fn stream(
        &mut self,
        mut pipeline: Pipeline,
        on_reply: impl FnMut(usize, Reply),
    ) -> Result<(), Error> {
        self.send(&mut pipeline, on_reply)
    }

    /// The Unix time on the clock by which the server expires items.
    pub fn server_time(&mut self) -> Result<Option<u64>, Error> {
        let mut pipeline = Pipeline::default();
        pipeline.stats();
        let mut time = None;
        self.stream(pipeline, |_, stat| {
            if stat.key == "time" {
                time = parse_counter(&stat.value);
            }
        })?;
        Ok(time)
    }

    fn send(
        &mut self,
        pipeline: &mut Pipeline,
        mut on_reply: impl FnMut(usize, Reply),
    ) -> Result<(), Error> {
        let count = pipeline.len();
        if count == 0 {
            return Ok(());
        }
        pipeline.finish();
        let has_others = self.link.options.servers.are_several();
        // Replies keep their order, so each one also answers the quiet requests before it.
        let (mut answered, mut resends) = (0, 0);
        self.link.run(|connection| {
            let outcome = connection.exchange(pipeline.bytes_from(answered), |input| {
                while let Some(reply) = take_reply(input)? {
                    reply.check_server(has_others)?;
                    match reply.opaque as usize {
                        _ if reply.is(Status::AuthError) => return Err(Fault::LoginRequired),
                        _ if reply.opcode == Opcode::Noop as u8 => return Ok(true),
                        index if index < count => {
                            let has_more = reply.opcode == Opcode::Stat as u8;
                            answered = index + usize::from(!has_more);
                            on_reply(index, Reply { resends, ..reply });
                        }
                        _ => return Err(Fault::NotBinary),
                    }
                }
                Ok(false)
            });
            resends += 1;
            outcome
        })
    }
}

fn ask_view(
    connection: &mut Connection,
    opcode: Opcode,
    view: &str,
    value: &[u8],
) -> Result<Reply, Error> {
    match connection.ask_binary(opcode, view, value)? {
        reply if reply.is(Status::Success) => Ok(reply),
        reply => Err(connection.error(view_fault(view, reply.refusal()))),
    }
}

fn view_fault(name: &str, cause: String) -> Fault {
    Fault::View {
        name: printable(name),
        cause,
    }
}

fn open(options: &ConnectOptions) -> Result<Connection, Error> {
    let mut connection = login::open_binary(options)?;
    if options.bucket != DEFAULT_BUCKET {
        buckets::select_in_binary(&mut connection, &options.bucket)?;
    } else if options.servers.are_several() {
        // The system accepts connections for a server that hangs. This needs no login.
        connection.ask_binary(Opcode::Version, "", "")?;
    }
    Ok(connection)
}
