//! Every key of a server, from `lru_crawler metadump`.

use std::thread::sleep;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::error::{Error, Fault};
use super::options::ConnectOptions;
use super::replies::take_line;
use super::{buckets, failover};

/// `all` would walk memcached's LRU lists, and miss items that move between them meanwhile.
const REQUEST: &[u8] = b"lru_crawler metadump hash\r\n";
/// memcached refuses the second class, and a tallyd that has no extended attributes ignores it.
const REQUEST_WITH_XATTRS: &[u8] = b"lru_crawler metadump hash,xattrs\r\n";
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedKey {
    pub key: Vec<u8>,
    /// A Unix time, or `None` for never.
    pub expires: Option<u32>,
    /// Only a listing [with them](Listing::with_xattrs) knows.
    pub has_xattrs: bool,
}

/// Names every key that exists for as long as the listing runs. It has a connection of its own,
/// which the server fills only as fast as it is read. No other server can take it up.
pub struct Listing {
    connection: Connection,
    request: &'static [u8],
    /// How long a busy server is asked again.
    timeout: Duration,
    /// The server has sent a key or the end, so it can no longer refuse.
    has_begun: bool,
    has_ended: bool,
}

impl Listing {
    pub fn start(options: &ConnectOptions) -> Result<Listing, Error> {
        let connection = failover::connect(options, buckets::open_text)?;
        Ok(Listing {
            connection,
            request: REQUEST,
            timeout: options.timeout,
            has_begun: false,
            has_ended: false,
        })
    }

    /// Has tallyd mark the keys with extended attributes, and add the tombstones that keep some.
    pub fn with_xattrs(mut self) -> Listing {
        self.request = REQUEST_WITH_XATTRS;
        self
    }

    /// The keys that one read brings, or `None` after the last.
    pub fn next_keys(&mut self) -> Result<Option<Vec<ListedKey>>, Error> {
        let started = Instant::now();
        let mut keys = Vec::new();
        while keys.is_empty() && !self.has_ended {
            let request = if self.has_begun { &[] } else { self.request };
            self.connection.exchange(request, |input| {
                while let Some(line) = take_line(input)? {
                    // Since 1.6.43 this line comes first, even if a refusal follows it.
                    if !self.has_begun && line == "OK" {
                        continue;
                    }
                    if request == REQUEST_WITH_XATTRS && line.starts_with("BADCLASS") {
                        self.request = REQUEST;
                        return Ok(true);
                    }
                    if !self.has_begun && is_busy(&line) && started.elapsed() < self.timeout {
                        sleep(RETRY_PAUSE);
                        return Ok(true);
                    }
                    self.has_begun = true;
                    match &line[..] {
                        "END" => self.has_ended = true,
                        line => {
                            keys.push(parse(line).ok_or_else(|| Fault::NoListing(line.into()))?)
                        }
                    }
                }
                Ok(self.has_begun)
            })?;
        }
        Ok((!keys.is_empty()).then_some(keys))
    }
}

/// memcached has one crawler, which also runs by itself, and cannot list a table that is growing.
fn is_busy(line: &str) -> bool {
    line.starts_with("BUSY") || line.starts_with("ERROR locked")
}

fn parse(line: &str) -> Option<ListedKey> {
    let mut words = line.split(' ');
    let key = percent_decode_str(words.next()?.strip_prefix("key=")?).collect();
    let expires = match words.find_map(|word| word.strip_prefix("exp="))? {
        "-1" => None,
        time => Some(time.parse().ok()?),
    };
    let has_xattrs = words.any(|word| word == "xattrs=yes");
    Some(ListedKey {
        key,
        expires,
        has_xattrs,
    })
}
