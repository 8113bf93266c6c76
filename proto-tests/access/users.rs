//! `tallyd user`, and how users are stored.

use std::fs;

use super::starting::refusal;
use super::*;
use crate::events::{INGEST, Ran, lines, run, run_at};

const LINE: &str = "open:sesame now\n";

fn run_as(server: &Tallyd, name: &str, command: &str, input: &str) -> Ran {
    run_at(
        server.address,
        command,
        &[("TALLYD_USER", name), APP[1]],
        input,
    )
}

#[test]
fn a_byte_order_mark_is_no_part_of_a_new_password() {
    let marked = format!("\u{feff}{LINE}");
    let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    for input in [marked.into_bytes(), utf16] {
        let server = Tallyd::start(&[]);
        run(&server, "user add root --role admin", input).expect(0, &[]);
        run_as(&server, "root", "user list", "").expect(0, &[]);
    }
}

#[test]
fn a_server_gets_its_first_user_and_keeps_an_admin() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--data-dir", folder.path().to_str().unwrap()];
    let server = Tallyd::start(&flags);
    let mut earlier = Telnet::to(&server);
    run(&server, "user add ann --role reader:logs", LINE).expect(1, &["leave no admin"]);
    assert_eq!(earlier.set("k", "v"), "STORED");
    run(&server, "user add root --role admin", LINE).expect(0, &[]);
    assert_eq!(earlier.ask("get k"), NO_LOGIN);
    assert_eq!(earlier.rest(), "");

    let as_root = |command: &str, input| run_as(&server, "root", command, input);
    as_root(
        "user add ann --role reader:logs --role writer:users --full-name Ann",
        LINE,
    )
    .expect(0, &[]);
    for (command, input, cause) in [
        ("user drop root", "", "leave no admin"),
        ("user set root --role monitor", "", "leave no admin"),
        ("user add ann --role monitor", LINE, "already exists"),
        ("user drop bob", "", "no such user"),
        ("user add bob --role monitor", "", "no password"),
        (
            "user add bob --role monitor",
            " spaced\n",
            "space at either end",
        ),
        (
            "user add bob --role query_insert:logs,data_reader:logs",
            LINE,
            "cannot be granted alone",
        ),
        ("user import", "{}", "not an export"),
    ] {
        as_root(command, input).expect(1, &[cause]);
    }
    for (role, cause) in [
        ("bucket_admin:logs", "there is no role"),
        ("reader", "needs a bucket"),
        ("admin:logs", "takes no bucket"),
        ("reader:logs:*:errors", "name has 1 to 251"),
    ] {
        as_root(&format!("user add bob --role {role}"), LINE).expect(2, &[cause]);
    }
    let listed = as_root("user list", "").out;
    let rows = Vec::from_iter(
        listed
            .lines()
            .map(|it| Vec::from_iter(it.split_whitespace())),
    );
    assert_eq!(
        rows[1],
        ["ann", "reader:logs,writer:users", "stored", "Ann"]
    );
    assert_eq!(rows[2..], [["root", "admin", "stored"]]);
    let (export, dump) = (as_root("user export", "").out, as_root("dump", "").out);
    assert!(export.contains("scram-4096$") && !(dump + &listed).contains("scram"));

    // It is killed, and may now listen everywhere with no user among its options.
    drop(server);
    for name in ["users", "users.spare"] {
        let stored =
            String::from_utf8_lossy(&fs::read(folder.path().join(name)).unwrap()).into_owned();
        assert!(stored.contains("reader:logs") && !stored.contains("sesame"));
    }
    fs::remove_file(folder.path().join("users")).unwrap();
    assert!(!admits(&Tallyd::start(&flags), "ann", "wrong"));
    fs::write(folder.path().join("users"), "torn").unwrap();
    let server = Tallyd::start(&[&flags[..], &["-l", "0.0.0.0:0"]].concat());
    assert!(admits(&server, "ann", PASSWORD) && !admits(&server, "ann", "wrong"));
    drop(server);
    fs::write(folder.path().join("users.spare"), "torn").unwrap();
    assert!(refusal(&flags, &[]).contains("users is damaged"));

    let other = Tallyd::start(&[]);
    run(&other, "user import", &export).expect(0, &["2 imported"]);
    assert_eq!(run_as(&other, "root", "user list", "").out, listed);
}

#[test]
fn a_statement_tells_nothing_of_what_its_user_cannot_read() {
    let server = Tallyd::start_with(&["--bucket", "b:_default:hidden,b:_default:mine"], &APP);
    let mut admin = logged_in(&server);
    assert_eq!(admin.set("k", r#"{"pin":1234}"#), "STORED");
    let roles = ["query_manage_index:default", "reader:b:_default:mine"];
    assert_eq!(add_user(&mut admin, "ann", &roles), "OK");

    query_as(
        &server,
        "ann",
        "CREATE INDEX guess ON default(pin) WHERE pin = 1234",
    );
    for (name, entries) in [("app", "[1]"), ("ann", "[0]")] {
        let answer = query_as(&server, name, "SELECT RAW entries FROM system:indexes");
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(answer["results"].to_string(), entries);
    }

    let refusal_of = |name: &str| {
        let body = json!({ "statement": format!("SELECT * FROM {name}"), "query_context": "default:b._default" });
        let answer = ask_as(
            &server,
            ("ann", PASSWORD),
            "POST /query/service",
            &body.to_string(),
        );
        let answer: serde_json::Value = serde_json::from_str(&answer.body).unwrap();
        answer["errors"][0]["msg"]
            .as_str()
            .unwrap()
            .replace(name, "")
    };
    assert_eq!(refusal_of("hidden"), refusal_of("absent"));
}

#[test]
fn a_user_changes_their_password_where_no_admin_is_known() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--data-dir", folder.path().to_str().unwrap()];
    let server = Tallyd::start_with(&flags, &APP);
    assert_eq!(add_user(&mut logged_in(&server), "ann", &["monitor"]), "OK");
    drop(server);
    let server = Tallyd::start(&flags);
    run_as(&server, "ann", "user set ann --new-password", "another\n").expect(0, &[]);
    assert!(admits(&server, "ann", "another"));
}

#[test]
fn dropping_every_stored_user_does_not_open_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--data-dir", folder.path().to_str().unwrap()];
    let server = Tallyd::start_with(&flags, &APP);
    let mut admin = logged_in(&server);
    assert!(add_user(&mut admin, "app", &["monitor"]).contains("comes from -Y or TALLYD_USER"));
    assert_eq!(add_user(&mut admin, "ann", &["monitor"]), "OK");
    assert_eq!(admin.ask(r#"user {"drop":"ann"}"#), "OK");
    drop(server);
    let server = Tallyd::start(&flags);
    assert!(server.log().contains("no admin can log in"));
    assert_eq!(Telnet::to(&server).ask("get k"), NO_LOGIN);
    drop(server);
    let server = Tallyd::start(&[&flags[..], &["--no-auth"]].concat());
    assert_eq!(Telnet::to(&server).ask("get k"), "END");

    let cache = Tallyd::start(&["--cache"]);
    assert!(add_user(&mut Telnet::to(&cache), "ann", &["admin"]).contains("a cache forgets"));
}

#[test]
fn the_subcommands_work_within_a_users_roles_and_name_what_is_lacking() {
    let server = Tallyd::start_with(&["--bucket", "logs"], &APP);
    let mut admin = logged_in(&server);
    add_user(&mut admin, "writer", &["writer:logs"]);
    add_user(&mut admin, "reader", &["reader:logs"]);
    let ingest = format!("{INGEST} --bucket logs");
    run_as(&server, "writer", &ingest, &lines(1..=3)).expect(0, &["3 stored"]);
    run_as(&server, "reader", &ingest, &lines(1..=3)).expect(1, &["needs the role writer"]);
    let as_reader = |command, input| run_as(&server, "reader", command, input);
    assert!(
        as_reader("counts E --day 2015-06-22 --bucket logs", "")
            .out
            .contains("total  3")
    );
    as_reader("dump", "").expect(0, &["4 dumped"]);
    for command in [
        "counts E",
        "types",
        "tail",
        "query",
        "bucket drop logs",
        "user export",
    ] {
        as_reader(command, "SELECT * FROM default;").expect(1, &["access denied"]);
    }
    as_reader("user set writer --new-password", "stolen").expect(1, &["needs the role admin"]);
    as_reader("user set reader --role admin", "").expect(1, &["needs the role admin"]);
    as_reader("user set reader --new-password", "my own").expect(0, &[]);
    assert!(admits(&server, "reader", "my own"));
}
