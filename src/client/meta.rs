//! The two things the binary protocol cannot do: read an expiry, and set one only if the item
//! has not changed. Keys must be free of spaces and control bytes.

use super::buckets;
use super::connection::Connection;
use super::error::{Error, Fault};
use super::failover::Link;
use super::options::ConnectOptions;
use super::replies::take_line;

#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    /// `None` if the item never expires.
    pub seconds_left: Option<u64>,
    pub cas: u64,
}

/// It has a connection of its own, since a connection's first byte fixes its protocol.
pub struct MetaClient {
    link: Link<Connection>,
}

impl MetaClient {
    pub fn connect(options: &ConnectOptions) -> Result<MetaClient, Error> {
        let link = Link::connect(options, buckets::open_text)?;
        Ok(MetaClient { link })
    }

    /// Each key's lifetime, or `None` where it is absent.
    pub fn lifetimes(&mut self, keys: &[&str]) -> Result<Vec<Option<Lifetime>>, Error> {
        let requests = keys.iter().map(|key| format!("mg {key} t c\r\n"));
        self.run(requests, |words| match words {
            ["EN"] => Some(None),
            ["HD", ttl, cas] => Some(Some(Lifetime {
                seconds_left: match ttl.strip_prefix('t')? {
                    "-1" => None,
                    seconds => Some(seconds.parse().ok()?),
                },
                cas: cas.strip_prefix('c')?.parse().ok()?,
            })),
            _ => None,
        })
    }

    /// Gives `expiry` to each counter that still has the CAS beside it.
    ///
    /// Unlike a touch, adding zero changes the CAS, so of two racing callers one fails.
    pub fn set_counter_expiry(
        &mut self,
        counters: &[(&str, u64)],
        expiry: u32,
    ) -> Result<(), Error> {
        let requests = counters
            .iter()
            .map(|(key, cas)| format!("ma {key} D0 C{cas} T{expiry}\r\n"));
        let is_outcome =
            |words: &[&str]| matches!(words, ["HD" | "EX" | "NF" | "NS"]).then_some(());
        self.run(requests, is_outcome).map(drop)
    }

    fn run<T>(
        &mut self,
        requests: impl ExactSizeIterator<Item = String>,
        parse: impl Fn(&[&str]) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let count = requests.len();
        let mut replies = Vec::with_capacity(count);
        if count == 0 {
            return Ok(replies);
        }
        let requests: String = requests.collect();
        // Each request reads or compares a CAS, so all may be sent again.
        self.link.run(|connection| {
            replies.clear();
            connection.exchange(requests.as_bytes(), |input| {
                while let Some(line) = take_line(input)? {
                    let reply = parse(&line.split(' ').collect::<Vec<_>>());
                    replies.push(reply.ok_or_else(|| Fault::not_meta(&line))?);
                }
                Ok(replies.len() >= count)
            })
        })?;
        Ok(replies)
    }
}
