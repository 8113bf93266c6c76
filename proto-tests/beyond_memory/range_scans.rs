//! A scan of a range of keys costs by what is in the range, counted in reads of the cold files.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tallyd::engine::{Config, Engine, Handle, Maintenance, ManualClock, Storage};
use tallyd::model::{Key, PARTITIONS, Selection, Store};
use tallyd::query::{QueryRequest, compile_definition};
use tempfile::TempDir;

use crate::cold::fake_trees::{FakeTrees, Operation, TreesState};
use crate::queries::database;
use crate::support::{page_out, storage_in};

/// Of the 2,000 keys, this many start with each of `00:` to `99:`.
const IN_RANGE: usize = 20;

struct Filled {
    engine: Arc<Engine>,
    clock: Arc<ManualClock>,
    reads: Arc<AtomicUsize>,
    _folder: TempDir,
}

impl Filled {
    fn new() -> Filled {
        let (folder, reads) = (TempDir::new().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (config, counter) = (Config::store(), reads.clone());
        let hook = Arc::new(move |operation| {
            counter.fetch_add(usize::from(operation == Operation::Read), Relaxed);
            Ok(())
        });
        let storage = Storage {
            trees: Arc::new(FakeTrees::new(TreesState::default(), hook)),
            ..storage_in(folder.path(), &config)
        };
        let clock = Arc::new(ManualClock::new(1_735_689_600));
        let engine = Engine::recover(config, clock.clone(), storage, compile_definition).unwrap();
        let mut handle = Handle::new(engine.clone());
        for n in 0..100 * IN_RANGE {
            let key = format!("{:02}:{n}", n % 100);
            let key = Key::new(key.as_bytes()).unwrap();
            handle.blocking(|h| h.store(key, Store::default())).unwrap();
        }
        page_out(&engine);
        reads.store(0, Relaxed);
        Filled {
            engine,
            clock,
            reads,
            _folder: folder,
        }
    }

    fn count_keys(&self, prefix: &str, partition: usize) -> usize {
        let selection = Selection::prefix(prefix.as_bytes());
        let list = |handle: &mut Handle| handle.keys_in_partition(&selection, partition);
        let mut keys = Handle::new(self.engine.clone()).blocking(list).unwrap();
        std::iter::from_fn(|| keys.peek().is_some().then(|| keys.advance())).count()
    }
}

#[test]
fn a_query_reads_only_the_range_that_its_condition_allows() {
    for condition in ["LIKE '42:%'", "BETWEEN '42' AND '43'", "< '01'", "> '99'"] {
        let filled = Filled::new();
        let select = format!("SELECT RAW 1 FROM default WHERE META().id {condition}");
        let (rows, _) = database::run(&filled.engine, &QueryRequest::new(&select));
        assert_eq!(rows.len(), IN_RANGE);
        assert!((IN_RANGE..2 * IN_RANGE).contains(&filled.reads.load(Relaxed)));
    }
}

#[test]
fn scans_by_partition_read_their_ranges_once_even_when_they_take_turns() {
    let filled = Filled::new();
    let both =
        |partition| filled.count_keys("17:", partition) + filled.count_keys("42:", partition);
    assert_eq!((0..PARTITIONS).map(both).sum::<usize>(), 2 * IN_RANGE);
    assert!(filled.reads.load(Relaxed) < 4 * IN_RANGE);
    assert_eq!(filled.engine.reserve().taken(), 0);
}

#[test]
fn an_abandoned_scan_gives_its_memory_back() {
    let filled = Filled::new();
    filled.count_keys("42:", 0);
    assert!(filled.engine.reserve().taken() > 0);
    filled.clock.advance(60);
    Maintenance(&filled.engine).tidy();
    assert_eq!(filled.engine.reserve().taken(), 0);
}
