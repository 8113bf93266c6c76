//! The data folder under the real binary: kills, restarts, damage and a full disk.

pub mod client;
mod cold_damage;
mod compaction;
mod damage;
mod fixture;
mod folder;
#[cfg(target_os = "linux")]
pub mod full_disk;
pub mod indexes;
mod kill;
mod kill_cold;
mod restart;
mod starting;

const MIB: usize = 1 << 20;

/// The flags of each mode that keeps its data.
const MODES: [&[&str]; 2] = [&[], &["--fsync", "everysec"]];

/// Bytes that differ for each seed, so that one value cannot pass for another.
pub fn noise(seed: usize, len: usize) -> Vec<u8> {
    // Repeating a block is quick in a debug build, and an odd length shows a shifted copy. It
    // is longer than LZ4 looks back, so a value takes its full size on the disk.
    let mut block = vec![0; len.clamp(1, 65_537)];
    fastrand::Rng::with_seed(seed as u64).fill(&mut block);
    let mut bytes = block.repeat(len.div_ceil(block.len()));
    bytes.truncate(len);
    bytes
}

fn unix_time() -> u32 {
    jiff::Timestamp::now().as_second().try_into().unwrap()
}
