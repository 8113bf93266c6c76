//! Reads every item of a running server, holding one read's worth of keys and one value at a time.

use std::io::Write;

use super::format::Writer;
use super::{Error, Item};
use crate::client::{Buckets, ConnectOptions, ItemReader, Listing};
use crate::model::is_counter_key;

pub struct Dumper {
    options: ConnectOptions,
    reader: ItemReader,
    buckets: Vec<String>,
}

impl Dumper {
    /// Dumps every bucket, unless `only` names one.
    pub fn connect(options: &ConnectOptions, only: Option<String>) -> Result<Dumper, Error> {
        let (options, buckets) = match only {
            Some(name) => (options.in_bucket(&name), vec![name]),
            None => (options.clone(), Buckets::connect(options)?.list()?),
        };
        Ok(Dumper {
            reader: ItemReader::connect(&options)?,
            options,
            buckets,
        })
    }

    /// Roughly how many items a dump will hold.
    pub fn expected_items(&mut self) -> Result<u64, Error> {
        Ok(self.reader.stat("curr_items")?)
    }

    /// Writes a whole dump, and returns the number of items. `progress` gets the number so far.
    pub fn dump(&mut self, out: impl Write, progress: impl Fn(u64)) -> Result<u64, Error> {
        let mut writer = Writer::start(out, self.reader.now(), &self.buckets)?;
        for bucket in self.buckets.clone() {
            if bucket != self.options.bucket {
                self.options = self.options.in_bucket(&bucket);
                self.reader.select(&bucket)?;
            }
            self.copy(|key| !is_counter_key(key), &mut writer, &progress)?;
            // Listed afresh: the first listing may have passed a counter's place before the
            // counter was created, and still have met its events.
            self.copy(is_counter_key, &mut writer, &progress)?;
        }
        Ok(writer.finish()?)
    }

    fn copy(
        &mut self,
        is_wanted: fn(&[u8]) -> bool,
        writer: &mut Writer<impl Write>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        let mut listing = Listing::start(&self.options)?;
        while let Some(mut keys) = listing.next_keys()? {
            keys.retain(|listed| is_wanted(&listed.key));
            let mut written = Ok(());
            self.reader.read(&keys, |index, found| {
                if written.is_ok() {
                    written = writer.write(
                        &self.options.bucket,
                        &Item {
                            key: keys[index].key.clone(),
                            value: found.value.into(),
                            flags: found.flags,
                            expires: found.expires,
                        },
                    );
                }
            })?;
            written?;
            progress(writer.items());
        }
        Ok(())
    }
}
