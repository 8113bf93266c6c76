//! How much memory the process may use, and how much of that can hold data.

use std::fs;
use std::path::Path;

use crate::engine::Config;

const MIB: usize = 1 << 20;
/// Code, stacks and idle connections take about 30 MiB, and the log's queue up to 16 MiB.
const PROGRAM: usize = 46 * MIB;
/// The heap is defragmented once its holes pass this fraction of the data.
const HOLES_DIVISOR: usize = 16;
const SMALLEST_LIMIT: usize = 8 * MIB;

/// The most that a process uses when its node is full and has the whole reserve in use.
fn peak(config: &Config) -> usize {
    let data = config.memory_limit + config.memory_limit / HOLES_DIVISOR;
    // One transfer may overdraw the reserve, a new value is built before the old one is freed, and
    // a checkpoint or a merge holds three copies of what it moves.
    let in_transit = 5 * config.max_value;
    data + config.reserve() + in_transit + PROGRAM
}

/// The largest limit in whole MiB whose [`peak`] fits in `available`, up to three quarters of it.
pub fn default_limit(config: &Config, available: usize) -> usize {
    let fits = |&memory_limit: &usize| {
        let config = Config {
            memory_limit,
            ..config.clone()
        };
        peak(&config) <= available
    };
    let candidates = (SMALLEST_LIMIT / MIB..=available / MIB * 3 / 4).rev();
    (candidates.map(|mebibytes| mebibytes * MIB).find(fits)).unwrap_or(SMALLEST_LIMIT)
}

/// The host's memory, or less if a container or a systemd unit limits this process.
pub fn available() -> usize {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let host = system.total_memory() as usize;
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(&memberships, Path::new("/sys/fs/cgroup")).map_or(host, |limit| limit.min(host))
}

/// The lowest limit on the process's cgroup or on any above it. `sysinfo` reads only the root's.
///
/// A container may have its own cgroup mounted as the root while `memberships` gives the host's
/// path to it. The folders on that path are then missing, and the root's limit is the one found.
fn cgroup_limit(memberships: &str, mount: &Path) -> Option<usize> {
    let lowest_limit = |membership: &str| {
        let (controllers, group) = membership.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limits = Path::new(group).ancestors().filter_map(|group| {
            let text = fs::read_to_string(root.join(group).join(file)).ok()?;
            text.trim().parse().ok()
        });
        limits.min()
    };
    memberships.lines().filter_map(lowest_limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_limit_leaves_room_for_everything_else() {
        // 43 + 43/16 + 64 + 100 + 46 is 255.7, and 278 + 278/16 + 278/4 + 100 + 46 is 510.9.
        for (available, limit) in [(64, 8), (256, 43), (512, 278), (16384, 12288)] {
            let found = default_limit(&Config::store(), available * MIB);
            assert_eq!(found, limit * MIB, "in {available} MiB");
        }
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("system.slice/memory.max", "3000\n"),
            ("system.slice/open.service/memory.max", "max\n"),
            ("system.slice/small.service/memory.max", "2000\n"),
            ("memory/memory.limit_in_bytes", "9000\n"),
            ("memory/pod/memory.limit_in_bytes", "5000\n"),
            (
                "memory/pod/app/memory.limit_in_bytes",
                "9223372036854771712\n",
            ),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        for (memberships, limit) in [
            ("0::/system.slice/open.service\n", Some(3000)),
            ("0::/system.slice/small.service/child\n", Some(2000)),
            ("0::/user.slice\n", None),
            ("5:cpu:/other\n4:memory:/pod/app\n0::/\n", Some(5000)),
            ("4:memory:/docker/4f1c\n", Some(9000)),
            ("", None),
        ] {
            assert_eq!(
                cgroup_limit(memberships, mount.path()),
                limit,
                "{memberships}"
            );
        }
    }
}
