//! `tallyd query`, given scripts.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};

use crate::events::{event, run, run_at};
use crate::support::{Tallyd, Telnet, tallyd};

#[test]
fn rows_are_a_table_or_json_lines() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    telnet.set("a", r#"{"name":"東京","n":9007199254740993}"#);
    telnet.set("b", r#"{"name":"Oslo","n":7,"tags":[null]}"#);
    let statement = "SELECT d.* FROM default d ORDER BY n";
    let table = [
        "                n │ name │ tags",
        "──────────────────┼──────┼────────",
        "                7 │ Oslo │ [null]",
        " 9007199254740993 │ 東京 │\n",
    ];
    assert_eq!(
        run(&server, "query", statement).expect(0, &["2 rows"]),
        table.join("\n")
    );
    let json = run(
        &server,
        "query --json",
        "SELECT RAW n FROM default ORDER BY n",
    );
    assert_eq!(json.expect(0, &[]), "7\n9007199254740993\n");
}

#[test]
fn columns_keep_the_order_selected_in_tables_and_csv() {
    let server = Tallyd::start(&[]);
    let mut telnet = Telnet::to(&server);
    telnet.set("a", r#"{"n":-1,"t":"=1+1"}"#);
    telnet.set("b", "{\n\"n\":2.5,\"t\":\"x,\\\"y\\\"\",\"@late\":[1]}");
    let table = run(
        &server,
        "query",
        "SELECT t, n, absent FROM default USE KEYS 'a'",
    );
    assert!(table.expect(0, &[]).starts_with(" t    │  n │ absent\n"));
    for (statement, expected) in [
        (
            "SELECT t AS `=z`, n, 1 + 1 FROM default ORDER BY n",
            "'=z,n,$1\n'=1+1,-1,2\n\"x,\"\"y\"\"\",2.5,2\n",
        ),
        (
            "SELECT 1 AS z, d.*, 2 AS a FROM default d ORDER BY n",
            "z,'@late,n,t,a\n1,,-1,'=1+1,2\n1,[1],2.5,\"x,\"\"y\"\"\",2\n",
        ),
        (
            "SELECT * FROM default d USE KEYS 'a'",
            "d.n,d.t\n-1,'=1+1\n",
        ),
        ("SELECT s.* FROM (SELECT 1 AS z, 2 AS a) s", "z,a\n1,2\n"),
        ("SELECT 1 AS z UNION ALL SELECT 2 AS a", "z,a\n1,\n,2\n"),
        ("SELECT RAW v FROM [NULL, 'a'] v", "value\n\"\"\na\n"),
        ("SELECT z, a FROM default WHERE FALSE", "z,a\n"),
        ("SELECT z FROM default WHERE FALSE", "z\n"),
        ("UPDATE default USE KEYS 'a' SET z = 1", ""),
        (
            "DELETE FROM default USE KEYS 'a' RETURNING z, n",
            "z,n\n1,-1\n",
        ),
    ] {
        let csv = run(&server, "query --csv", statement);
        assert_eq!(csv.expect(0, &[]), expected, "{statement}");
    }
    let failed = run(&server, "query --csv", "SELECT ABORT('no'), 1");
    assert_eq!(failed.expect(1, &["no"]), "");
}

#[test]
fn a_statement_and_its_parameters_can_be_arguments() {
    let server = Tallyd::start(&[]);
    for address in [server.address, server.http_address()] {
        let output = tallyd()
            .args([
                "query",
                "--json",
                "--arg",
                "-9007199254740993",
                "--param",
                r#"s="x""#,
            ])
            .args(["--server", &address.to_string(), "SELECT RAW [$1, $s]"])
            .output();
        assert_eq!(output.unwrap().stdout, b"[-9007199254740993,\"x\"]\n");
    }
}

#[test]
fn scripts_are_cut_outside_quotes_and_comments_however_they_are_saved() {
    let server = Tallyd::start(&[]);
    let script = "\u{feff}-- it's; one\r\nSELECT RAW 'a;\\'';;\r\n/* ; */ SELECT 2 AS `b;`\r\n; SELECT RAW \"--\" -- end";
    let utf16 = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [script.as_bytes().to_vec(), utf16] {
        let ran = run(&server, "query --json", saved);
        assert_eq!(ran.expect(0, &[]), "\"a;'\"\n{\"b;\":2}\n\"--\"\n");
    }
}

#[test]
fn a_script_stops_at_its_first_error_and_points_at_it() {
    let server = Tallyd::start(&[]);
    let script = "SELECT RAW 1;\n\nSELECT RAW 2; SELECT 1 + );\nSELECT RAW 4";
    let caret = format!("\n  SELECT RAW 2; SELECT 1 + );\n  {}^\n", " ".repeat(25));
    let notes = [
        "statement 3 of 4",
        "line 3, column 26",
        "error 3000",
        &caret,
    ];
    assert_eq!(
        run(&server, "query --json", script).expect(1, &notes),
        "1\n2\n"
    );
    run(&server, "query --read-only", "DELETE FROM default").expect(1, &["read-only"]);
}

#[test]
fn stored_text_cannot_steer_the_terminal() {
    let server = Tallyd::start(&[]);
    let text = r"\u001b[2J\u009b\u202e\r";
    Telnet::to(&server).set("k", &format!(r#"{{"{text}":"{text}"}}"#));
    let too_wide = format!("SELECT d, '{}' AS pad FROM default d", "x".repeat(2000));
    for command in ["query", "query --json"] {
        for statement in ["SELECT * FROM default", &too_wide, "SELECT * FROM `\x1b`"] {
            let ran = run(&server, command, statement);
            let shown = ran.out + &ran.err;
            assert!(shown.contains(r"\u001b"), "{shown}");
            assert!(!shown.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']));
        }
    }
}

#[test]
fn it_logs_in_on_either_port() {
    let login = |password| [("TALLYD_USER", "app"), ("TALLYD_PASSWORD", password)];
    let server = Tallyd::start_with(&[], &login("secret"));
    for address in [server.address, server.http_address()] {
        let ask = |variables: &[_]| run_at(address, "query --json", variables, "SELECT RAW 1");
        assert_eq!(ask(&login("secret")).expect(0, &[]), "1\n");
        ask(&login("wrong")).expect(1, &["refused the name or password"]);
        ask(&[]).expect(1, &["requires a login"]);
    }
}

#[test]
fn a_server_without_a_known_http_port_is_explained() {
    run(&Tallyd::start(&["--cache"]), "query", "SELECT 1").expect(1, &["--http-port"]);
    let mapped = Tallyd::start(&["--advertise-port", "1"]);
    run(&mapped, "query", "SELECT 1").expect(1, &["give its HTTP port"]);
}

#[test]
fn a_reply_that_is_cut_off_or_stalls_is_an_error_after_its_rows() {
    const START: &str = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{\"results\":[1,";
    for (stalls, cause) in [(false, "the connection failed"), (true, "no answer for 2s")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            // The first connection only asks which kind of port this is.
            for stream in listener.incoming().take(2) {
                let (mut stream, mut request) = (stream.unwrap(), [0; 4096]);
                assert!(stream.read(&mut request).unwrap() > 0);
                stream.write_all(START.as_bytes()).unwrap();
                if !stalls {
                    stream.shutdown(Shutdown::Write).unwrap();
                }
                let _ = stream.read_to_end(&mut Vec::new());
            }
        });
        let command = match stalls {
            true => "query --json --timeout 1 --time-limit 1",
            false => "query --json",
        };
        assert_eq!(
            run_at(address, command, &[], "SELECT 1").expect(1, &[cause]),
            "1\n"
        );
    }
}

#[test]
fn the_http_ports_url_runs_a_query_and_is_explained_elsewhere() {
    let server = Tallyd::start(&[]);
    let url = format!("http://{}/", server.http_address());
    let answer = run_at(&url, "query", &[], "SELECT RAW 6 * 7;");
    assert!(answer.expect(0, &[]).contains("42"));
    for command in [
        "ingest",
        "dump",
        "restore",
        "bucket list",
        "compact",
        "health",
        "cluster status",
    ] {
        run_at(&url, command, &[], event(1)).expect(1, &["give --server the data port"]);
    }
    run_at("https://127.0.0.1:1", "query", &[], "").expect(2, &["give --tls"]);
}
