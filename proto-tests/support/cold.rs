//! Keeping an engine's items on disk alone.

use std::path::Path;

use tallyd::engine::{Checkpointer, Config, Engine, Maintenance, Storage};
use tallyd::storage::log::{Folder, Fsync};

use super::eventually;

pub fn storage_in(folder: &Path, config: &Config) -> Storage {
    // A process that another test is starting holds every lock of this one's for a moment.
    let mut opened = None;
    eventually("the folder is free", || {
        opened = Folder::create(folder).ok();
        opened.is_some()
    });
    Storage::in_folder(opened.unwrap(), config, Fsync::EverySecond).unwrap()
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
