//! Moving in from the real memcached.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;
use crate::support::Memcached;

#[test]
#[ignore = "needs memcached 1.6.18"]
fn any_bytes_flags_and_expiry_move_in() {
    assert_everything_moves(Memcached::start(&[]).address);
}

#[test]
#[ignore = "needs memcached 1.6.18"]
fn items_that_move_between_lru_lists_are_not_missed() {
    const COUNT: usize = 50_000;
    let source = Memcached::start(&[]);
    let mut reader = telnet(source.address);
    fill(&mut reader, COUNT);
    let is_done = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            while !is_done.load(Relaxed) {
                let keys = (0..100).map(|_| format!(" filler{}", random.usize(..COUNT)));
                reader.list(&format!("get{}", keys.collect::<String>()));
            }
        });
        let ran = run_at(source.address, "dump", &[], "");
        is_done.store(true, Relaxed);
        ran
    });
    let items = ran
        .expect(0, &[])
        .lines()
        .filter(|line| line.contains("filler"));
    assert_eq!(items.collect::<HashSet<_>>().len(), COUNT);
}

#[test]
#[ignore = "needs memcached 1.6.18"]
fn a_memcached_with_users_is_dumped_in_text_alone() {
    let mut users = NamedTempFile::new().unwrap();
    writeln!(users, "app:sesame").unwrap();
    let source = Memcached::start(&["-Y", users.path().to_str().unwrap()]);
    let mut telnet = telnet(source.address);
    telnet.set("login", "app sesame");
    telnet.ask("ms YSBi 1 b\r\nv");
    let as_app = |password| {
        run_at(
            source.address,
            "dump --user app",
            &[("TALLYD_PASSWORD", password)],
            "",
        )
    };
    assert!(
        as_app("sesame")
            .expect(0, &["1 dumped"])
            .contains(r#"{"key":"a b","value":"v"}"#)
    );
    as_app("wrong").expect(1, &["refused the name or password"]);
    run_at(source.address, "dump", &[], "").expect(1, &["requires a login"]);
}

#[test]
#[ignore = "needs memcached 1.6.18"]
fn a_memcached_that_cannot_list_is_an_error() {
    let source = Memcached::start(&["-o", "no_lru_crawler"]);
    run_at(source.address, "dump", &[], "").expect(1, &["cannot list", "lru crawler disabled"]);
}
