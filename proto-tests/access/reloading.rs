//! SIGHUP reads the users again. `tls.rs` tests the same for certificates.

use std::fs;

use super::*;

#[test]
fn a_hangup_replaces_the_users_and_keeps_the_connections_of_those_that_stay() {
    let users = file(format!("app:{PASSWORD}"));
    let server = Tallyd::start(&["-Y", path(&users)]);
    let mut earlier = logged_in(&server);
    fs::write(&users, format!("app:new\napp:{PASSWORD}")).unwrap();
    reload(&server, "reloaded the users");
    assert!(admits(&server, "app", "new"));
    assert_eq!(earlier.set("k", "v"), "STORED");

    fs::write(&users, "bob:two").unwrap();
    reload(&server, "reloaded the users");
    eventually("the new user gets in", || admits(&server, "bob", "two"));
    assert!(!admits(&server, "app", PASSWORD));
    assert_eq!(earlier.ask("get k"), NO_LOGIN);
}

#[test]
fn a_bad_file_keeps_the_old_users() {
    let users = file("ann:one");
    let server = Tallyd::start(&["-Y", path(&users)]);
    for (content, cause) in [
        (Some("bob:two\nhalf a li"), "line 2"),
        (Some("# nobody\n"), "names no user"),
        (None, "cannot read"),
    ] {
        match content {
            Some(content) => fs::write(&users, content).unwrap(),
            None => fs::remove_file(&users).unwrap(),
        }
        reload(&server, cause);
        assert!(admits(&server, "ann", "one") && !admits(&server, "bob", "two"));
        assert_eq!(Telnet::to(&server).ask("get k"), NO_LOGIN);
    }
}
