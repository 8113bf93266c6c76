//! A whole listing of keys, in a temporary file.
//!
//! Servers list in different orders, so another cannot take up a listing that broke off. A listing
//! that is spooled before any item is written can simply start again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use super::error::Error;
use crate::client::{ConnectOptions, ListedKey, Listing, with_failover};

/// The batches of keys that the listing gave, each after its length.
pub(super) struct KeySpool(BufReader<File>);

impl KeySpool {
    pub fn fill(options: &ConnectOptions, is_wanted: fn(&[u8]) -> bool) -> Result<KeySpool, Error> {
        let file = with_failover(options, || match spool(options, is_wanted) {
            Err(Error::Client(error)) => Err(error),
            outcome => Ok(outcome),
        })??;
        Ok(KeySpool(BufReader::new(file)))
    }

    pub fn next_keys(&mut self) -> Result<Option<Vec<ListedKey>>, Error> {
        read_batch(&mut self.0).map_err(Error::Spool)
    }
}

fn spool(options: &ConnectOptions, is_wanted: fn(&[u8]) -> bool) -> Result<File, Error> {
    let mut out = BufWriter::new(tempfile::tempfile().map_err(Error::Spool)?);
    let mut listing = Listing::start(options)?;
    while let Some(mut keys) = listing.next_keys()? {
        keys.retain(|listed| is_wanted(&listed.key));
        write_batch(&mut out, &keys).map_err(Error::Spool)?;
    }
    out.rewind().map_err(Error::Spool)?;
    out.into_inner().map_err(|error| Error::Spool(error.into()))
}

fn write_batch(out: &mut impl Write, keys: &[ListedKey]) -> io::Result<()> {
    let bytes = postcard::to_stdvec(keys).map_err(io::Error::other)?;
    out.write_all(&bytes.len().to_ne_bytes())?;
    out.write_all(&bytes)
}

fn read_batch(input: &mut BufReader<File>) -> io::Result<Option<Vec<ListedKey>>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut len = [0; size_of::<usize>()];
    input.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_ne_bytes(len)];
    input.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes)
        .map(Some)
        .map_err(io::Error::other)
}
