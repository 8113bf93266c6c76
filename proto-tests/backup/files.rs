//! Dump files: how they are written, and what is made of damaged ones.

use std::fs::{self, File};
use std::io::BufRead;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::tallyd;

const ITEMS: [&str; 2] = [r#"{"key":"a","value":"é"}"#, r#"{"key":"b","value":"2"}"#];

/// Stands in for a server that answers successive listings with these replies. It is a memcached,
/// but for having a bucket `b`.
fn lister(replies: &'static [&'static str]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let replies = std::sync::Arc::new(std::sync::Mutex::new(replies.iter()));
    std::thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let replies = replies.clone();
            std::thread::spawn(move || {
                for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                    let reply = match line.split(' ').next().unwrap() {
                        "mn" => "MN\r\n",
                        "bucket" if line == "bucket b" => "OK\r\n",
                        "bucket" | "scope" | "collection" => "ERROR\r\n",
                        "stats" => "STAT time 1700000000\r\nSTAT curr_items 1\r\nEND\r\n",
                        "mg" => "VA 1 f0 t-1 c1\r\nv\r\n",
                        _ => replies.lock().unwrap().next().unwrap(),
                    };
                    (&stream).write_all(reply.as_bytes()).unwrap();
                    if !reply.ends_with("\r\n") {
                        break;
                    }
                }
            });
        }
    });
    address
}

#[test]
fn a_busy_crawler_is_waited_for() {
    const BUSY: &str = "BUSY currently processing crawler request\r\n";
    let server = lister(&[
        BUSY,
        "key=k exp=-1\nEND\r\n",
        BUSY,
        "ERROR locked try again later\r\n",
        "END\r\n",
    ]);
    assert!(dump(server).contains(r#"{"key":"k","value":"v"}"#));
}

#[test]
fn a_listing_may_start_with_ok_even_if_it_is_then_refused() {
    let server = lister(&[
        "OK\r\nERROR locked try again later\r\n",
        "OK\r\nkey=k exp=-1\nEND\r\n",
        "OK\r\nEND\r\n",
    ]);
    assert!(dump(server).contains(r#"{"key":"k","value":"v"}"#));
}

#[test]
fn a_catalog_that_cannot_be_carried_is_not_lost_in_silence() {
    let newer =
        lister(&["CATALOG {\"catalog\":\"bucket\",\"name\":\"b\",\"colour\":1}\r\nEND\r\n"]);
    run_at(newer, "dump --bucket b", &[], "").expect(1, &["unknown field `colour`"]);
    let older = lister(&["ERROR\r\n", "END\r\n", "END\r\n"]);
    run_at(older, "dump --bucket b", &[], "").expect(0, &["too old to list its indexes"]);
}

#[test]
fn a_failed_dump_does_not_look_complete_or_replace_the_last_one() {
    let dying = || lister(&["key=k exp=-1\n"]);
    let ran = run_at(dying(), "dump", &[], "");
    assert!(
        !ran.expect(1, &["closed the connection"])
            .contains("\"end\"")
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backup");
    fs::write(&path, "yesterday").unwrap();
    run_at(dying(), &format!("dump {}", path.display()), &[], "").expect(1, &["closed"]);
    assert_eq!(fs::read_to_string(path).unwrap(), "yesterday");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_dump_file_is_private() {
    let (server, folder) = (Tallyd::start(&[]), tempfile::tempdir().unwrap());
    let (named, redirected) = (folder.path().join("a"), folder.path().join("b"));
    run(&server, &format!("dump {}", named.display()), "").expect(0, &[]);
    let mut command = tallyd();
    command.args(["dump", "--server", &server.address.to_string()]);
    command.stdout(File::create(&redirected).unwrap());
    assert!(command.output().unwrap().status.success());
    for path in [named, redirected] {
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert!(
            fs::read_to_string(path)
                .unwrap()
                .ends_with("{\"end\":{\"items\":0}}\n")
        );
    }
}

#[test]
fn a_file_cut_off_anywhere_loads_nothing() {
    let (server, text) = (Tallyd::start(&[]), dump_of(&ITEMS));
    for len in HEADER.len()..text.trim_end().len() {
        restore_file(&server, "restore", &text.as_bytes()[..len])
            .expect(1, &["cut off", "Nothing was loaded"]);
    }
    assert_eq!(Telnet::to(&server).stat("curr_items"), 0);
}

#[test]
fn a_damaged_file_loads_nothing_and_names_the_cause() {
    let (server, text) = (Tallyd::start(&[]), dump_of(&ITEMS));
    let with = |line| dump_of(&[ITEMS[0], line]);
    for (damaged, cause) in [
        (String::new(), "it is empty"),
        (ITEMS.join("\n"), "not a dump"),
        (text.replace(":2,", ":3,"), "version 3"),
        (text.replace(ITEMS[1], ""), "counts 2 items, but it holds 1"),
        (text.replace(":1}", ":1.0}"), "line 1: invalid type"),
        (text.repeat(2), "line 6: more follows"),
        (with("oops"), "line 4"),
        (
            with(r#"{"key":"k"}"#),
            "line 4: expected exactly one of value",
        ),
        (with(r#"{"key":"","value":""}"#), "1 to 250 bytes"),
        (with(r#"{"key":"k","value_base64":"!"}"#), "value_base64"),
        (with(r#"{"key":"k","value":"","bucket":"b"}"#), "bucket"),
    ] {
        restore_file(&server, "restore", damaged).expect(1, &[cause]);
    }
    assert_eq!(Telnet::to(&server).stat("curr_items"), 0);
}

#[test]
fn a_dump_saved_on_windows_loads() {
    let text = format!("\u{feff}{}\r\n", dump_of(&ITEMS).replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, text.into_bytes()] {
        let server = Tallyd::start(&[]);
        restore_file(&server, "restore", bytes).expect(0, &["2 restored"]);
        assert_eq!(Telnet::to(&server).get("a").unwrap(), "é");
    }
}

#[test]
fn a_dump_is_compressed_by_its_name_and_restored_by_its_content() {
    let (source, folder) = (Tallyd::start(&[]), tempfile::tempdir().unwrap());
    fill(&mut telnet(source.address), 100);
    for (name, signature) in [("b.gz", &b"\x1f\x8b"[..]), ("b.zst", b"\x28\xb5\x2f\xfd")] {
        let path = folder.path().join(name);
        run(&source, &format!("dump {}", path.display()), "").expect(0, &["100 dumped"]);
        let packed = fs::read(path).unwrap();
        assert!(packed.starts_with(signature));
        let target = Tallyd::start(&[]);
        restore_file(&target, "restore", &packed[..packed.len() - 2])
            .expect(1, &["data is truncated", "Nothing was loaded"]);
        restore_file(&target, "restore", &packed).expect(0, &["100 restored"]);
        run(&target, "restore --merge", &packed).expect(0, &["100 already there"]);
    }
}
