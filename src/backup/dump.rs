//! Reads every item of a running server, holding one read's worth of keys and one value at a time.

use std::io::Write;

use super::format::Writer;
use super::{Error, Item, is_counter_key};
use crate::client::{ConnectOptions, ItemReader, Listing};

pub struct Dumper {
    options: ConnectOptions,
    reader: ItemReader,
}

impl Dumper {
    pub fn connect(options: &ConnectOptions) -> Result<Dumper, Error> {
        Ok(Dumper {
            options: options.clone(),
            reader: ItemReader::connect(options)?,
        })
    }

    /// Roughly how many items a dump will hold.
    pub fn expected_items(&mut self) -> Result<u64, Error> {
        Ok(self.reader.stat("curr_items")?)
    }

    /// Writes a whole dump, and returns the number of items. `progress` gets the number so far.
    pub fn dump(&mut self, out: impl Write, progress: impl Fn(u64)) -> Result<u64, Error> {
        let mut writer = Writer::start(out, self.reader.now())?;
        self.copy(|key| !is_counter_key(key), &mut writer, &progress)?;
        // Listed afresh: the first listing may have passed a counter's place before the counter
        // was created, and still have met its events.
        self.copy(is_counter_key, &mut writer, &progress)?;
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
                    written = writer.write(&Item {
                        key: keys[index].key.clone(),
                        value: found.value.into(),
                        flags: found.flags,
                        expires: found.expires,
                    });
                }
            })?;
            written?;
            progress(writer.items());
        }
        Ok(())
    }
}
