//! Runs a block of a script as one pipeline on a connection of its own.
//!
//! A no-op goes after the block's requests. If it is answered the connection is still open and in
//! frame, so silence and closing are both seen without waiting for a timeout.

use std::collections::BTreeSet;
use std::error::Error;
use std::mem::take;

use goldenscript::{Block, Command, Context};

use super::notation::{CasNames, Placeholders, show_text};
use super::packets;
use super::target::{Options, Target};
use crate::support::{FRAMED_MAGIC, Packet, REQUEST_MAGIC};

const PROBE_OPAQUE: u32 = 0xe0d;

pub struct Runner<T> {
    target: T,
    cas: CasNames,
    requests: Vec<u8>,
    tags: BTreeSet<String>,
    /// The arguments of this block's `only`.
    wanted: Vec<String>,
}

impl<T: Target> Runner<T> {
    pub fn new(target: T) -> Self {
        Runner {
            target,
            cas: CasNames::default(),
            requests: Vec::new(),
            tags: BTreeSet::new(),
            wanted: Vec::new(),
        }
    }

    fn exchange(&mut self, mut requests: Vec<u8>) -> Vec<String> {
        let tags = take(&mut self.tags);
        let binary = matches!(requests[0], REQUEST_MAGIC | FRAMED_MAGIC);
        let (probe, answer) = if binary {
            let mut noop = Packet::request("noop", "");
            noop.opaque = PROBE_OPAQUE;
            (noop.encode(), format!("noop ok opaque={PROBE_OPAQUE}"))
        } else {
            (b"mn\r\n".into(), "MN".into())
        };
        if !tags.contains("hang-up") {
            requests.extend(probe);
        }
        let replies = self.target.exchange(&requests);
        let mut lines = if binary {
            packets::show_replies(&replies, tags.contains("cas").then_some(&mut self.cas))
        } else {
            show_text(&replies, &mut self.cas)
        };
        if lines.pop_if(|last| *last == answer).is_none() {
            lines.push("(closed)".into());
        }
        lines
    }
}

impl<T: Target> goldenscript::Runner for Runner<T> {
    type Command = Command;

    fn run(&mut self, command: &Command, context: &Context) -> Result<String, Box<dyn Error>> {
        self.tags.extend(context.tags.iter().cloned());
        let placeholders = Placeholders {
            cas: &self.cas,
            now: self.target.now(),
        };
        let mut args = command.consume_args();
        match command.name.as_str() {
            "server" => self.target.restart(Options::parse(command)?),
            "advance" if !self.requests.is_empty() => return Err("must open its block".into()),
            "advance" => self.target.advance(args.next_pos().unwrap_or("").parse()?),
            "only" => {
                self.wanted = std::iter::from_fn(|| args.next_pos().map(Into::into)).collect()
            }
            "send" => {
                let bytes = args.next_pos().ok_or("nothing to send")?;
                self.requests.extend(placeholders.expand(bytes)?);
            }
            "bin" => {
                let packet = packets::request(command, &placeholders)?;
                self.requests.extend(packet.encode());
            }
            _ if !command.args.is_empty() => return Err("a text line starts with >".into()),
            line => {
                self.requests.extend(placeholders.expand(line)?);
                self.requests.extend(b"\r\n");
            }
        }
        Ok(String::new())
    }

    fn end_block(&mut self, _: &Block) -> Result<String, Box<dyn Error>> {
        let (requests, wanted) = (take(&mut self.requests), take(&mut self.wanted));
        if requests.is_empty() {
            return Ok(String::new());
        }
        let mut lines = self.exchange(requests);
        if !wanted.is_empty() {
            let holding = |word| {
                let holds = move |line: &&String| line.split([' ', '=']).any(|w| w == word);
                lines.iter().filter(holds).cloned()
            };
            lines = wanted
                .iter()
                .map(String::as_str)
                .flat_map(holding)
                .collect();
        }
        if lines.is_empty() {
            lines.push("(silence)".into());
        }
        Ok(lines.join("\n"))
    }
}
