//! Keeping an engine's items on disk alone.

use std::path::Path;

use tallyd::engine::{Checkpointer, Config, Engine, Maintenance, Storage};
use tallyd::storage::log::{Folder, Fsync};

pub fn storage_in(folder: &Path, config: &Config) -> Storage {
    Storage::in_folder(Folder::create(folder).unwrap(), config, Fsync::EverySecond).unwrap()
}

/// Leaves no item in memory but those that are leased. It does nothing without a disk.
pub fn page_out(engine: &Engine) {
    let Some(status) = engine.cold_status() else {
        return;
    };
    if status.lag_bytes > 0 {
        Checkpointer::new(engine).unwrap().run().unwrap();
    }
    Maintenance(engine).page_out_everything();
}
