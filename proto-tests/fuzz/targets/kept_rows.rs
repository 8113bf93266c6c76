//! Any rows that a restore adds to a view are refused, or read the same from memory, after a
//! restart, and from the cold files.

use std::sync::Arc;

use tallyd::engine::{Checkpointer, Engine, Handle, ManualClock, Views};
use tallyd::model::Refusal;
use tallyd::model::totals::{Groups, Rows};
use tallyd::query::{QueryRequest, Source};

use super::query::{DOCUMENTS, rows};
use super::shared::{clock, connect, engine_on, roomy_disk};
use crate::crash::fake_disk::FakeDisk;

pub const VIEW: &str = "CREATE MATERIALIZED VIEW v AS SELECT s, a, COUNT(*) c, SUM(n) t, AVG(n) m, \
    MIN(o) l, MAX(n) h, APPROX_PERCENTILE(n, 0.5) p FROM default GROUP BY s, a \
    WITH {\"keep_expired\": true}";

/// Also returns the view's id.
fn with_view(disk: &FakeDisk, clock: Arc<ManualClock>) -> (Arc<Engine>, u64) {
    let engine = engine_on(disk, clock);
    let (mut handle, summarizer) = (
        Handle::new(engine.clone()),
        engine.summarizer(VIEW).unwrap(),
    );
    Views(&mut handle)
        .create(("v", VIEW), summarizer, || Ok::<_, Refusal>(()))
        .unwrap();
    (engine, handle.views()[0].id)
}

fn select(engine: &Arc<Engine>) -> String {
    engine.log().unwrap().sync_everything().unwrap();
    let request = QueryRequest::new("SELECT v.* FROM v");
    format!("{:?}", rows(&Source::new(engine), engine, &request))
}

pub fn check(input: &[u8]) -> bool {
    let Some(groups) = Groups::decode(input) else {
        return false;
    };
    assert_eq!(
        Groups::decode(&groups.encode()).unwrap().totals,
        groups.totals
    );
    let disk = roomy_disk();
    let (engine, id) = with_view(&disk, clock());
    Handle::new(engine.clone())
        .blocking(|handle| Views(handle).keep(id, input))
        .unwrap();
    let in_memory = select(&engine);
    let restarted = engine_on(&disk, clock());
    assert_eq!(select(&restarted), in_memory);
    Checkpointer::new(&restarted).unwrap().run().unwrap();
    assert_eq!(select(&restarted), in_memory);
    in_memory.starts_with("Ok")
}

pub fn seeds() -> Vec<Vec<u8>> {
    let clock = clock();
    let (engine, id) = with_view(&roomy_disk(), clock.clone());
    for (number, document) in DOCUMENTS.iter().enumerate() {
        let set = format!("set k{number} 0 1 {}\r\n{document}\r\n", document.len());
        connect(&engine).send(set.as_bytes());
    }
    clock.advance(2);
    let read = |handle: &mut Handle| Views(handle).read(id, &Groups::all(), Rows::Kept);
    let kept = Handle::new(engine).blocking(read).unwrap().unwrap().totals;
    kept.chunks(2)
        .map(|some| Groups::of(some.to_vec()).encode())
        .collect()
}
