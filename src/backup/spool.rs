//! Values that wait in a temporary file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Error;

/// Each value comes after its length.
pub(super) struct Spool<T>(BufWriter<File>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new() -> Result<Spool<T>, Error> {
        Ok(Spool(
            BufWriter::new(tempfile::tempfile().map_err(Error::Spool)?),
            PhantomData,
        ))
    }

    pub fn push(&mut self, value: &T) -> Result<(), Error> {
        let write = |bytes: Vec<u8>| {
            self.0
                .write_all(&bytes.len().to_ne_bytes())
                .and_then(|()| self.0.write_all(&bytes))
        };
        postcard::to_stdvec(value)
            .map_err(io::Error::other)
            .and_then(write)
            .map_err(Error::Spool)
    }

    pub fn into_values(mut self) -> Result<impl Iterator<Item = Result<T, Error>>, Error> {
        self.0.rewind().map_err(Error::Spool)?;
        let mut input = BufReader::new(
            self.0
                .into_inner()
                .map_err(|error| Error::Spool(error.into()))?,
        );
        Ok(std::iter::from_fn(move || {
            read(&mut input).map_err(Error::Spool).transpose()
        }))
    }
}

fn read<T: DeserializeOwned>(input: &mut impl BufRead) -> io::Result<Option<T>> {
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
