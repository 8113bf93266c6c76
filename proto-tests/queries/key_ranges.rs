//! Conditions on `META().id` read a range of keys, and find what a scan of every key finds.

use fastrand::Rng;
use tallyd::engine::{Config, Handle};
use tallyd::model::{Key, Store};
use tallyd::query::{QueryRequest, Value};

use super::database::Database;

const STARTS: [&str; 5] = ["", "a", "é", "E::2025010100::", "E::2025010100::1"];
const LETTERS: [&str; 11] = [
    "a", "b", "1", "2", "é", "\u{fffd}", "😀", "%", "_", "\\", "!",
];
/// None of them is UTF-8 by itself.
const STRAY_BYTES: [u8; 4] = [0x80, 0xc3, 0xf0, 0xff];
const CONDITIONS: [&str; 10] = [
    "ID LIKE $1",
    "ID LIKE $1 || '%'",
    "ID LIKE $1 || '%' ESCAPE '!'",
    "ID < $1",
    "ID <= $1",
    "$1 < ID",
    "ID >= $1 AND ID LIKE $2 || '%'",
    "ID BETWEEN $1 AND $2",
    "ID LIKE $1 || '%' OR ID = $2",
    "ID > 5 AND ID < [] AND ID >= $1",
];

fn text(random: &mut Rng) -> String {
    let start = random.choice(STARTS).unwrap();
    let letters = (0..random.usize(..3)).map(|_| random.choice(LETTERS).unwrap());
    [start].into_iter().chain(letters).collect()
}

fn agrees_with_a_whole_scan(database: Database) {
    let (mut random, mut handle) = (Rng::with_seed(1), database.handle());
    for _ in 0..300 {
        let mut key = text(&mut random).into_bytes();
        key.extend(random.choice(STRAY_BYTES).filter(|_| random.u8(..4) == 0));
        key.extend(random.choice(*b"a1").filter(|_| random.bool()));
        let store = Store {
            value: b"1",
            ..Store::default()
        };
        if let Some(key) = Key::new(&key) {
            (handle.blocking(|handle: &mut Handle| handle.store(key, store))).unwrap();
        }
    }
    let mut found = 0;
    for condition in CONDITIONS.repeat(12) {
        let bounds = [text(&mut random), text(&mut random)].map(Value::from);
        let ids = |id: &str| {
            let condition = condition.replace("ID", id);
            let select = format!("SELECT RAW META().id FROM default WHERE {condition} ORDER BY 1");
            let mut request = QueryRequest::new(&select);
            request.positional = bounds.to_vec();
            let (mut rows, outcome) = database.run(&request);
            assert_eq!(outcome.result, Ok(()));
            rows.sort();
            rows
        };
        let expected = ids("(META().id || '')");
        assert_eq!(ids("META().id"), expected, "{condition} with {bounds:?}");
        found += expected.len();
    }
    assert!(found > 1000, "{found}");
}

#[test]
fn in_memory() {
    agrees_with_a_whole_scan(Database::new(Config::store()));
}

#[test]
fn on_disk() {
    agrees_with_a_whole_scan(Database::cold());
}
