//! With users, every path needs a login.

use super::*;
use crate::events::{INGEST, lines, run, run_at};

#[test]
fn text_and_meta_answer_only_version_before_a_login() {
    let server = Tallyd::start_with(&[], &APP);
    logged_in(&server).set("k", "1");
    let mut stranger = Telnet::to(&server);
    assert_eq!(stranger.ask("version"), "VERSION 1.6.45");
    for request in [
        "get k",
        "gets k",
        "gat 1 k",
        "incr k 1",
        "delete k",
        "touch k 1",
        "flush_all",
        "stats",
        "keys",
        "types",
        "counters",
        "help",
        "verbosity 1",
        "compact",
        "compact status",
        "bucket quota default 1",
        "lru_crawler metadump all",
        "append k 0 0 1\r\nx",
        "mg k v",
        "ms k 1\r\nx",
        "md k",
        "ma k",
        "me k",
        "mn",
    ] {
        assert_eq!(stranger.ask(request), NO_LOGIN, "{request}");
    }
    assert_eq!(
        stranger.set("k", "app wrong"),
        "CLIENT_ERROR authentication failure"
    );
    assert_eq!(stranger.set("k", &format!("app {PASSWORD}")), "STORED");
    assert_eq!(stranger.get("k").unwrap(), "1");
    assert_eq!(stranger.list("keys"), ["KEY k"]);
}

#[test]
fn binary_answers_only_version_hello_and_sasl_before_a_login() {
    let server = Tallyd::start_with(&[], &APP);
    logged_in(&server).set("k", "v");
    let open = [0x07, 0x0b, 0x17, 0x1f, 0x20, 0x21, 0x22, 0xfe];
    for opcode in (0..=255).filter(|opcode| !open.contains(opcode)) {
        let reply = call(
            &mut server.connect(),
            Packet::request(&format!("{opcode:#x}"), "k"),
        );
        assert_eq!(reply.status, AUTH_ERROR, "{opcode:#x}");
    }
    let mut stream = server.connect();
    assert_eq!(
        call(&mut stream, Packet::request("version", "")).value,
        b"1.6.45"
    );
    assert_eq!(
        call(&mut stream, Packet::request("sasl_list", "")).value,
        b"SCRAM-SHA512 SCRAM-SHA256 SCRAM-SHA1 PLAIN"
    );
    assert_eq!(
        call(&mut stream, Packet::request("sasl_auth", "CRAM-MD5")).status,
        AUTH_ERROR
    );
    assert_eq!(call(&mut stream, plain("app", "wrong")).status, AUTH_ERROR);
    assert_eq!(call(&mut stream, plain("app", PASSWORD)).status, 0);
    assert_eq!(call(&mut stream, Packet::request("get", "k")).value, b"v");
}

#[test]
fn http_answers_only_health_before_a_login() {
    let server = Tallyd::start_with(&[], &APP);
    assert_eq!(Response::get(&server, "/health", &[]).status, 200);
    // The second is `app:wrong`.
    for headers in [
        &[][..],
        &["Authorization: Basic YXBwOndyb25n"],
        &["Authorization: Basic !"],
    ] {
        for path in ["/metrics", "/", "/absent"] {
            let response = Response::get(&server, path, headers);
            assert_eq!(response.status, 401, "{path} {headers:?}");
            assert!(response.head.contains("www-authenticate: basic"));
        }
    }
    assert_eq!(Response::get(&server, "/metrics", &[BASIC]).status, 200);
    assert_eq!(
        Response::get(&server, "/metrics", &[BASIC, "Host: any.example"]).status,
        200
    );
    assert_eq!(
        Response::get(
            &server,
            "/metrics",
            &[BASIC, "Origin: http://other.example"]
        )
        .status,
        403
    );
}

#[test]
fn a_stranger_gets_small_limits_and_few_tries() {
    let server = Tallyd::start_with(&[], &APP);
    for request in [
        "set k 0 0 100000\r\n".into(),
        format!("get {}", "k ".repeat(2000)),
    ] {
        let mut stranger = Telnet::to(&server);
        stranger.send(request);
        assert_eq!(stranger.rest().trim_end(), NO_LOGIN);
    }
    let mut stranger = Telnet::to(&server);
    stranger.send(&plain("app", &"x".repeat(100_000)).encode()[..24]);
    assert_ne!(Packet::read_reply(&mut stranger.0).unwrap().status, 0);
    assert_eq!(stranger.rest(), "");

    let mut stranger = Telnet::to(&server);
    stranger.send("set k 0 0 5\r\napp x\r\n".repeat(10));
    assert_eq!(stranger.rest().lines().count(), 3);
}

#[test]
fn a_stranger_has_a_deadline_and_a_user_has_none() {
    let server = Tallyd::start_with(&[], &APP);
    let mut user = logged_in(&server);
    let strangers = [server.connect(), connect(server.http_address())];
    for mut stranger in strangers {
        stranger
            .read_to_end(&mut Vec::new())
            .expect("the server closes the connection");
    }
    assert_eq!(user.ask("mn"), "MN");
}

#[test]
fn no_secret_is_logged_or_shown() {
    let mut server = Tallyd::start_with(&["-vvv"], &APP);
    assert!(admits(&server, "app", PASSWORD));
    Response::get(&server, "/metrics", &[BASIC]);
    let settings = logged_in(&server).list("stats settings").concat();
    assert!(!admits(&server, "sesame", "sesame"));
    eventually("the failure is logged", || {
        server.log().contains("login failed")
    });
    server.child.kill().unwrap();
    let help = run_at(server.address, "dump --help", &APP, "").out;
    for text in [server.log(), settings, help] {
        assert!(
            !text.contains("sesame") && !text.contains("YXBwOm9w"),
            "{text}"
        );
    }
}

#[test]
fn the_subcommands_log_in() {
    let server = Tallyd::start_with(&[], &APP);
    let as_app = |command: &str, input: &str| run_at(server.address, command, &APP, input);
    as_app(&format!("{INGEST} --ttl 1h"), &lines(1..=3)).expect(0, &["3 stored"]);
    assert!(
        as_app("counts E --day 2015-06-22", "")
            .expect(0, &[])
            .contains("total  3")
    );
    let dump = as_app("dump", "");
    as_app("restore --merge", dump.expect(0, &["4 dumped"])).expect(0, &["4 already there"]);

    let password = file(format!("{PASSWORD}\r\n"));
    for command in ["last E --hour 2015062216", "dump"] {
        let with_file = format!("{command} --user app --password-file {}", path(&password));
        assert!(
            run(&server, &with_file, "")
                .expect(0, &[])
                .contains("1434988800")
        );
        run(&server, command, "").expect(1, &["requires a login", "--user"]);
        run(&server, &format!("{command} --user app"), "").expect(1, &["needs a password"]);
        run_at(server.address, &format!("{command} --user other"), &APP, "")
            .expect(1, &["refused"]);
    }
}

#[test]
fn a_password_is_never_stored_in_a_server_that_has_no_users() {
    let server = Tallyd::start(&[]);
    run_at(server.address, "dump", &APP, "").expect(0, &["0 dumped"]);
    run_at(server.address, "counts E --day 2015-06-22", &APP, "").expect(0, &[]);
    assert_eq!(Telnet::to(&server).stat("cmd_set"), 0);
}
