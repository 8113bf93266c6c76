//! What a script is played against.

use std::error::Error;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use goldenscript::Command;

pub trait Target {
    /// Marks the reply lines that only this server gives.
    const NAME: &str;

    /// Replaces the server with an empty one.
    fn restart(&mut self, options: Options);

    /// Sends `requests` on a new connection, hangs up, and returns everything that comes back.
    fn exchange(&mut self, requests: &[u8]) -> Vec<u8>;

    /// Whether it knows when an item was last read.
    fn keeps_history(&self) -> bool {
        true
    }

    /// Whether its `stats` count every command that it is sent.
    fn counts_all_commands(&self) -> bool {
        true
    }

    fn now(&self) -> u32;

    fn advance(&mut self, seconds: u32);
}

/// The arguments of `server`.
pub struct Options {
    pub cache: bool,
    pub flush_enabled: bool,
    pub megabytes: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            cache: false,
            flush_enabled: true,
            megabytes: 64,
        }
    }
}

impl Options {
    /// A script that sets the memory limit is about a server with no disk.
    pub fn allow_a_disk(&self) -> bool {
        !self.cache && self.megabytes == Options::default().megabytes
    }

    pub fn parse(command: &Command) -> Result<Options, Box<dyn Error>> {
        let mut options = Options::default();
        let mut args = command.consume_args();
        while let Some((name, value)) = args.next_key() {
            match name {
                "cache" => options.cache = value.parse()?,
                "flush" => options.flush_enabled = value.parse()?,
                "megabytes" => options.megabytes = value.parse()?,
                _ => return Err(format!("unknown option {name}").into()),
            }
        }
        args.reject_next()?;
        Ok(options)
    }
}

pub fn exchange_over_tcp(address: SocketAddr, requests: &[u8]) -> Vec<u8> {
    let stream = TcpStream::connect(address).unwrap();
    let patience = Some(Duration::from_secs(60));
    stream.set_read_timeout(patience).unwrap();
    stream.set_write_timeout(patience).unwrap();
    let mut replies = Vec::new();
    std::thread::scope(|scope| {
        // A server may close before it has read everything; the replies then show it.
        scope.spawn(|| {
            let _ = (&stream).write_all(requests);
            let _ = stream.shutdown(Shutdown::Write);
        });
        if let Err(error) = (&stream).read_to_end(&mut replies) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    });
    replies
}
