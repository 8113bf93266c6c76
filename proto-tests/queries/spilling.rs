//! Sorts and groups that pass their memory: the same rows, within the disk's limit, and nothing left behind.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tallyd::engine::{Config, Engine, Grant, ManualClock, Scratch};
use tallyd::query::{self, Budget, Code, QueryRequest, Source, Value};
use tallyd::storage::log::{Disk, File};
use tempfile::TempDir;

use super::database::run;
use crate::support::storage_in;

const MIB: usize = 1 << 20;
/// 12,000 rows that weigh over 12 MiB, with many ties.
const ROWS: &str = "SELECT RAW [n, REPEAT('x', 1000)] FROM ARRAY_RANGE(0, 12000) n ORDER BY n % 97";

/// A real folder, whose free space is what the test says.
struct SmallDisk {
    folder: Arc<dyn Disk>,
    free: Arc<AtomicU64>,
}

impl Disk for SmallDisk {
    fn free_space(&self) -> io::Result<u64> {
        Ok(self.free.load(Relaxed))
    }
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }
    fn capacity(&self) -> io::Result<u64> {
        self.folder.capacity()
    }
    fn list(&self) -> io::Result<Vec<String>> {
        self.folder.list()
    }
    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.folder.open(name)
    }
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.folder.create(name)
    }
    fn create_unnamed(&self) -> io::Result<Box<dyn File>> {
        self.folder.create_unnamed()
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.folder.rename(from, to)
    }
    fn remove(&self, name: &str) -> io::Result<()> {
        self.folder.remove(name)
    }
    fn sync(&self) -> io::Result<()> {
        self.folder.sync()
    }
}

/// An engine whose statements have 3 MiB of its reserve.
struct Cramped {
    engine: Arc<Engine>,
    scratch: Arc<Scratch>,
    free: Arc<AtomicU64>,
    folder: TempDir,
    others: Grant,
}

impl Cramped {
    fn new() -> Cramped {
        let config = Config {
            memory_limit: 64 * MIB,
            ..Config::store()
        };
        let (folder, free) = (TempDir::new().unwrap(), Arc::new(AtomicU64::new(1 << 40)));
        let mut storage = storage_in(folder.path(), &config);
        storage.disk = Arc::new(SmallDisk {
            folder: storage.disk,
            free: free.clone(),
        });
        let clock = Arc::new(ManualClock::new(1_735_689_600));
        let engine = Engine::recover(config, clock, storage, query::compile_definition).unwrap();
        Cramped {
            scratch: engine.scratch().unwrap().clone(),
            others: engine.reserve().take(45 * MIB).unwrap(),
            engine,
            free,
            folder,
        }
    }

    fn run(&self, statement: &str) -> query::Result<Vec<Value>> {
        let (rows, outcome) = run(&self.engine, &QueryRequest::new(statement));
        assert_eq!(self.scratch.used(), 0);
        assert_eq!(self.engine.reserve().taken(), self.others.bytes());
        outcome.result.map(|()| rows)
    }

    /// Shows `look` the engine each time that rows of [`ROWS`] are delivered.
    fn while_delivering(&self, mut look: impl FnMut()) -> query::Result<()> {
        let (source, budget) = (
            Source::new(&self.engine),
            Budget::new(self.engine.reserve()),
        );
        let mut deliver = |_| {
            look();
            Ok(())
        };
        query::run(&source, &QueryRequest::new(ROWS), &budget, &mut deliver).result
    }

    fn wanted_by_log(&self) -> u64 {
        let wanted = self.engine.log().unwrap().space().wanted_free;
        assert!(wanted > 0);
        wanted
    }
}

#[test]
fn a_spilled_sort_is_stable_and_keeps_to_its_limit_and_offset() {
    let cramped = Cramped::new();
    let mut ascending = Vec::from_iter(0..12_000);
    ascending.sort_by_key(|n| n % 97);
    for (tail, expected) in [
        ("", &ascending[..]),
        ("LIMIT 5000 OFFSET 10", &ascending[10..5010]),
    ] {
        let written = cramped.scratch.written();
        let rows = cramped.run(&format!("{ROWS} {tail}")).unwrap();
        let number = |row: &Value| row.as_array().unwrap()[0].as_i64().unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(number)), expected);
        assert!(cramped.scratch.written() - written > 12_000_000);
    }
    let written = cramped.scratch.written();
    cramped.run(&format!("{ROWS} LIMIT 10")).unwrap();
    assert_eq!(cramped.scratch.written(), written);
}

#[test]
fn every_kind_of_value_and_rows_longer_than_a_block_come_back_as_they_were() {
    let statement = r#"SELECT RAW [v, REPEAT('é', n * 3000)] FROM ARRAY_RANGE(0, 20) n
        UNNEST [MISSING, NULL, TRUE, 0.1234567890123456789012, 18446744073709551615, NAN(), '', [MISSING], {"a": {}}] v
        ORDER BY v DESC NULLS FIRST, n"#;
    let (cramped, clock) = (Cramped::new(), Arc::new(ManualClock::new(0)));
    let in_memory = Engine::new(Config::store(), clock);
    let (expected, spilled) = (
        run(&in_memory, &QueryRequest::new(statement)).0,
        cramped.run(statement).unwrap(),
    );
    assert!(cramped.scratch.written() > 0 && expected.len() == 180);
    assert!(spilled == expected);
    let first = |row: &Value| row.as_array().unwrap()[0].to_string();
    assert!(spilled.iter().map(first).eq(expected.iter().map(first)));
}

#[test]
fn spilled_groups_are_merged_whole() {
    let cramped = Cramped::new();
    // Each of the 3,000 groups has the rows n, n + 3000 and n + 6000, and a key of 1 KB.
    let rows = "FROM ARRAY_RANGE(0, 9000) n";
    let key = "REPEAT('x', 1000) || TO_STRING(n % 3000)";
    let results = "COUNT(*), SUM(n), MIN(n), ARRAY_AGG(n), COUNT(DISTINCT n > 0)";
    for statement in [
        format!(
            "SELECT RAW [SUBSTR({key}, 1000), {results}] {rows} GROUP BY {key} ORDER BY MIN(n)"
        ),
        format!(
            "SELECT RAW [SUBSTR(k, 1000), {results}] {rows} UNNEST [{key}] k GROUP BY k ORDER BY MIN(n)"
        ),
    ] {
        let written = cramped.scratch.written();
        let groups = cramped.run(&statement).unwrap();
        assert!(cramped.scratch.written() - written > 9_000_000);
        assert_eq!(groups.len(), 3000);
        for (n, group) in groups.iter().enumerate() {
            let (second, third, signs) = (n + 3000, n + 6000, if n == 0 { 2 } else { 1 });
            let expected = format!(
                r#"["{n}",3,{},{n},[{n},{second},{third}],{signs}]"#,
                3 * second
            );
            assert_eq!(group.to_string(), expected);
        }
    }
    let some = cramped.run(&format!(
        "SELECT RAW COUNT(*) {rows} GROUP BY {key} LIMIT 100"
    ));
    assert_eq!(some.unwrap(), vec![Value::Int(3); 100]);
}

#[test]
fn many_small_groups_count_every_row() {
    // Each of the 4,000 groups has the rows k, k + 4000 and k + 8000.
    let statement = "SELECT RAW [k, COUNT(*), SUM(n) FILTER (WHERE n >= 4000), COUNT(DISTINCT n > 0)] \
        FROM ARRAY_RANGE(0, 12000) n UNNEST [n % 4000] k GROUP BY k ORDER BY k";
    let groups = Cramped::new().run(statement).unwrap();
    let expected = |k| format!("[{k},3,{},{}]", 2 * k + 12_000, if k == 0 { 2 } else { 1 });
    let groups = Vec::from_iter(groups.iter().map(Value::to_string));
    assert_eq!(groups, Vec::from_iter((0..4000).map(expected)));
}

#[test]
fn distinct_results_that_spill_come_once_each() {
    let cramped = Cramped::new();
    let statement = "SELECT DISTINCT RAW [n % 4000, REPEAT('x', 1000)] FROM ARRAY_RANGE(0, 8000) n";
    let numbers = |tail| {
        let rows = cramped.run(&format!("{statement} {tail}")).unwrap();
        Vec::from_iter(
            rows.iter()
                .map(|row| row.as_array().unwrap()[0].as_i64().unwrap()),
        )
    };
    assert_eq!(
        numbers("ORDER BY n % 4000 DESC"),
        Vec::from_iter((0..4000).rev())
    );
    assert!(cramped.scratch.written() > 4_000_000);
    let mut all = numbers("");
    all.sort();
    assert_eq!(all, Vec::from_iter(0..4000));
    assert_eq!(numbers("LIMIT 3000").len(), 3000);
}

#[test]
fn spill_files_have_no_name_for_a_crash_to_leave() {
    let cramped = Cramped::new();
    let count_files = || cramped.folder.path().read_dir().unwrap().count();
    let before = count_files();
    let outcome = cramped.while_delivering(|| assert_eq!(count_files(), before));
    assert!(outcome.is_ok() && cramped.scratch.written() > 0);
}

#[test]
fn spilling_leaves_the_log_its_space() {
    let cramped = Cramped::new();
    cramped.free.store(cramped.wanted_by_log(), Relaxed);
    let error = cramped.run(ROWS).unwrap_err();
    assert_eq!(error.code, Code::MemoryLimit);
    assert!(error.message.contains("may spill 0 MiB"), "{error}");
    assert_eq!(cramped.scratch.written(), 0);

    // This free space does not fall as files grow, so they stop at all of it rather than half.
    (cramped.free).store(cramped.wanted_by_log() + 2 * MIB as u64, Relaxed);
    assert_eq!(cramped.run(ROWS).unwrap_err().code, Code::MemoryLimit);
    assert!((MIB..=2 * MIB).contains(&(cramped.scratch.written() as usize)));

    cramped.free.store(1 << 40, Relaxed);
    let fill_disk = || cramped.free.store(cramped.wanted_by_log() - 1, Relaxed);
    let error = cramped.while_delivering(fill_disk).unwrap_err();
    assert_eq!((error.code, cramped.scratch.used()), (Code::MemoryLimit, 0));
}
