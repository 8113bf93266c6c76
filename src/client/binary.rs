//! A client that sends binary requests a pipeline at a time.

use super::connection::Connection;
use super::error::{Error, Fault};
use super::options::ConnectOptions;
use super::pipeline::Pipeline;
use super::replies::{Reply, take_reply};
use super::{buckets, login};
use crate::model::{DEFAULT_BUCKET, parse_counter};
use crate::protocol::binary::wire::{Opcode, Status};

pub struct BinaryClient {
    connection: Connection,
}

impl BinaryClient {
    pub fn connect(options: &ConnectOptions) -> Result<BinaryClient, Error> {
        let connection = login::open_binary(options)?;
        let mut client = BinaryClient { connection };
        if options.bucket != DEFAULT_BUCKET {
            client.select(&options.bucket)?;
        }
        Ok(client)
    }

    pub fn select(&mut self, bucket: &str) -> Result<(), Error> {
        buckets::select_in_binary(&mut self.connection, bucket)
    }

    /// Runs the requests and returns one slot for each, empty where a quiet one had no reply.
    pub fn run(&mut self, pipeline: Pipeline) -> Result<Vec<Option<Reply>>, Error> {
        let mut replies = vec![None; pipeline.len()];
        self.stream(pipeline, |index, reply| replies[index] = Some(reply))?;
        Ok(replies)
    }

    /// Runs the requests and hands over each reply, with its request's index, as it arrives.
    pub fn stream(
        &mut self,
        pipeline: Pipeline,
        mut on_reply: impl FnMut(usize, Reply),
    ) -> Result<(), Error> {
        let count = pipeline.len();
        if count == 0 {
            return Ok(());
        }
        self.connection.exchange(&pipeline.finish(), |input| {
            while let Some(reply) = take_reply(input)? {
                match reply.opaque as usize {
                    _ if reply.is(Status::AuthError) => return Err(Fault::LoginRequired),
                    _ if reply.opcode == Opcode::Noop as u8 => return Ok(true),
                    index if index < count => on_reply(index, reply),
                    _ => return Err(Fault::NotBinary),
                }
            }
            Ok(false)
        })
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
}
