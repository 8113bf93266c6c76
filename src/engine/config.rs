//! The engine's settings.

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Refuses what would silently lose a value.
    Store,
    /// Does what memcached does, even where that loses a value.
    Cache,
}

/// What an engine with no disk does. One with a disk drops the items that its cold files hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Refuse,
    Evict,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub mode: Mode,
    /// In bytes, for items, tables, indexes and caches together.
    pub memory_limit: usize,
    pub max_value: usize,
    pub when_full: WhenFull,
    pub flush_enabled: bool,
    /// How many cores long scans spread over. With none, each stays on its statement's thread.
    pub scan_cores: usize,
}

impl Config {
    /// A data store's defaults. The caller knows the machine, and sets the memory limit.
    pub fn store() -> Config {
        Config {
            mode: Mode::Store,
            memory_limit: 1024 * MIB,
            max_value: 20 * MIB,
            when_full: WhenFull::Refuse,
            flush_enabled: true,
            scan_cores: cores(),
        }
    }

    /// The size of the [`Reserve`](super::Reserve): enough to take in, parse and answer with the
    /// largest value at once.
    pub fn reserve(&self) -> usize {
        (self.memory_limit / 4)
            .max(64 * MIB)
            .max(3 * self.max_value)
    }

    /// The part of the memory limit that caches blocks of the cold files, if there are any.
    pub fn cold_cache(&self) -> usize {
        (self.memory_limit / 8)
            .min(32 * MIB)
            .max(self.memory_limit / 32)
    }

    /// memcached's defaults.
    pub fn cache() -> Config {
        Config {
            mode: Mode::Cache,
            memory_limit: 64 * MIB,
            max_value: MIB,
            when_full: WhenFull::Evict,
            flush_enabled: true,
            scan_cores: cores(),
        }
    }
}

/// How many the process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
