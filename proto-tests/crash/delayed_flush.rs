//! A delayed flush is logged as soon as it is due, even while a checkpoint holds writes back.

use std::sync::Arc;

use tallyd::engine::{Checkpointer, Config, Engine, Handle, ManualClock};
use tallyd::model::{Key, Store, Ttl};
use tallyd::query::{QueryRequest, compile_definition};
use tallyd::storage::log::Fsync;

use super::fake_disk::{FakeDisk, Faults, Image};
use crate::queries::database;

#[test]
fn one_that_comes_due_at_any_step_of_a_checkpoint_leaves_a_folder_that_opens() {
    for step in 0.. {
        let clock = Arc::new(ManualClock::new(1_735_689_600));
        let recover = |disk: &FakeDisk| {
            let storage = disk.storage(Fsync::Always);
            Engine::recover(Config::store(), clock.clone(), storage, compile_definition)
                .unwrap_or_else(|error| panic!("step {step}: {error}"))
        };
        let disk = FakeDisk::new(Image::default(), Faults::default());
        let engine = recover(&disk);
        // With an index, even an empty bucket has something to store.
        let create = QueryRequest::new("CREATE INDEX i ON default (n)");
        assert_eq!(database::run(&engine, &create).1.result, Ok(()));
        let (mut handle, key) = (Handle::new(engine.clone()), Key::new(b"k").unwrap());
        handle.blocking(|h| h.store(key, Store::default())).unwrap();
        handle.blocking(|h| h.flush(Ttl(5))).unwrap();

        let (clock, mut steps) = (clock.clone(), 0..);
        disk.state().observer = Box::new(move |_| {
            if steps.next() == Some(step) {
                clock.advance(5);
                handle.tick();
            }
        });
        Checkpointer::new(&engine).unwrap().run().unwrap();
        disk.state().observer = Box::new(|_| {});
        if engine.usage().items > 0 {
            return assert!(step > 5, "the checkpoint took only {step} steps");
        }
        engine.log().unwrap().write().unwrap();
        let image = disk.state().image.clone();
        let restarted = recover(&FakeDisk::new(image, Faults::default()));
        assert_eq!(restarted.usage().items, 0, "step {step}");
    }
}
