//! `/query/service`: its requests, its envelope and its limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Response, Tallyd, connect, eventually};

/// HTTP/1.0, so that a long reply comes without chunk headers.
pub fn send(server: &Tallyd, line: &str, body: impl AsRef<[u8]>) -> TcpStream {
    let (mut stream, body) = (connect(server.http_address()), body.as_ref());
    let head = format!("{line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    stream
}

fn receive(mut stream: TcpStream) -> (u16, Value) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    (
        head[9..12].parse().unwrap(),
        serde_json::from_str(body).unwrap(),
    )
}

pub const POST: &str = "POST /query/service";

pub fn post(server: &Tallyd, request: Value) -> (u16, Value) {
    receive(send(server, POST, request.to_string()))
}

fn refusal((status, reply): (u16, Value)) -> (u16, u64) {
    assert_ne!(reply["status"], "success");
    (status, reply["errors"][0]["code"].as_u64().unwrap())
}

/// A request that yields 10^12 rows to `select`.
pub fn endless(select: &str) -> Value {
    let from = "FROM $n a UNNEST $n b UNNEST $n c UNNEST $n d";
    json!({"statement": format!("SELECT {select} {from}"), "$n": Vec::from_iter(0..1000), "timeout": "1h"})
}

fn await_metric(server: &Tallyd, line: &str) {
    let line = format!("\ntallyd_{line}\n");
    eventually(&line, || {
        Response::get(server, "/metrics", &[]).body.contains(&line)
    });
}

#[test]
fn the_envelope_carries_rows_metrics_and_the_clients_id() {
    let server = Tallyd::start(&[]);
    let insert = "INSERT INTO default (KEY, VALUE) VALUES ($1, $doc) RETURNING n";
    let request = json!({"statement": insert, "args": ["k"], "$doc": {"n": i64::MAX}, "client_context_id": "a\"b"});
    let (status, reply) = post(&server, request.clone());
    assert_eq!((status, &reply["status"]), (200, &json!("success")));
    assert_eq!(reply["results"], json!([{"n": i64::MAX}]));
    assert_eq!(reply["clientContextID"], "a\"b");
    assert_eq!(reply["metrics"]["resultCount"], 1);
    assert_eq!(reply["metrics"]["mutationCount"], 1);

    let error = &post(&server, request).1["errors"][0];
    assert_eq!(
        (&error["code"], &error["reason"]["code"]),
        (&json!(12009), &json!(17012))
    );
    let request = json!({"statement": "SELECT n FROM _default", "query_context": "default:`default`.`_default`", "metrics": false, "pretty": true});
    let (_, reply) = post(&server, request);
    assert_eq!(
        (&reply["results"], reply.get("metrics")),
        (&json!([{"n": i64::MAX}]), None)
    );
    await_metric(&server, r#"statements_total{outcome="success"} 2"#);
    await_metric(&server, "statement_duration_seconds_count 3");
    assert_eq!(Response::get(&server, "/admin/ping", &[]).status, 200);
}

#[test]
fn forms_and_urls_work_but_a_get_cannot_write() {
    let server = Tallyd::start(&[]);
    let form = r#"statement=SELECT+RAW+[$1%2B1,$s]&args=[9007199254740992]&$s="%C3%A9""#;
    let get = |fields: &str| {
        send(
            &server,
            &format!("GET /query/service?{}", fields.replace('"', "%22")),
            "",
        )
    };
    for stream in [send(&server, POST, form), get(form)] {
        assert_eq!(
            receive(stream).1["results"],
            json!([[9007199254740993_u64, "é"]])
        );
    }
    let write = "statement=DELETE+FROM+default&readonly=false";
    assert_eq!(refusal(receive(get(write))), (403, 1000));
    assert_eq!(receive(send(&server, POST, write)).1["status"], "success");
    assert_eq!(
        refusal(receive(send(&server, "PUT /query/service", write))),
        (405, 1010)
    );
}

#[test]
fn field_names_ignore_case_and_those_of_the_sdks_are_accepted() {
    let server = Tallyd::start(&[]);
    let request = json!({
        "Statement": "PREPARE SELECT RAW [$1, $a, $A]", "ARGS": [1], "$a": 2, "@A": 3,
        "auto_execute": true, "timeout": "0", "scan_consistency": "AT_PLUS", "scan_vectors": {},
        "scan_wait": "1s", "profile": "off", "max_parallelism": "2", "scan_cap": 1,
        "pipeline_cap": 1, "pipeline_batch": 1, "use_fts": true, "use_replica": "on",
        "tximplicit": false, "txid": "", "format": "json", "memory_quota": 0,
    });
    assert_eq!(post(&server, request).1["results"], json!([[1, 2, 3]]));
    let delete = json!({"statement": "PREPARE DELETE FROM default", "auto_execute": true});
    assert_eq!(post(&server, delete).1["status"], "success");
    for timeout in [
        "0", "0s", "-1s", "75000ms", "1m30.5s", "1.5h30m", "90", "1:30",
    ] {
        let form = format!("STATEMENT=SELECT+RAW+$1&Args=[1]&timeout={timeout}");
        assert_eq!(
            receive(send(&server, POST, form)).1["results"],
            json!([1]),
            "{timeout}"
        );
    }
}

#[test]
fn a_returned_name_works_on_any_server_and_with_any_context() {
    let (first, second) = (Tallyd::start(&[]), Tallyd::start(&["--bucket", "shop"]));
    let statement = "PREPARE UPSERT INTO _default VALUES ($1, 1) RETURNING RAW META().id";
    let request = json!({"statement": statement, "auto_execute": true, "args": ["a"], "query_context": "default"});
    let mut text = String::new();
    send(&first, POST, request.to_string())
        .read_to_string(&mut text)
        .unwrap();
    assert!(text.find(r#""prepared""#).unwrap() < text.find(r#""results""#).unwrap());

    let name = &post(&first, request).1["prepared"];
    let again =
        json!({"prepared": name, "encoded_plan": "x", "args": ["b"], "query_context": "shop"});
    assert_eq!(post(&second, again).1["results"], json!(["b"]));
    let stored = json!({"statement": "SELECT RAW META().id FROM shop"});
    assert_eq!(post(&second, stored).1["results"], json!(["b"]));
}

#[test]
fn a_given_name_belongs_to_one_user_and_one_context() {
    let users = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&users, "ann:one\nbob:two").unwrap();
    let server = Tallyd::start(&["-Y", users.path().to_str().unwrap()]);
    let (ann, bob) = ("YW5uOm9uZQ==", "Ym9iOnR3bw==");
    let ask = |login: &str, form: &str| {
        let mut stream = connect(server.http_address());
        let head = format!("{POST} HTTP/1.0\r\nAuthorization: Basic {login}");
        write!(
            stream,
            "{head}\r\nContent-Length: {}\r\n\r\n{form}",
            form.len()
        )
        .unwrap();
        receive(stream)
    };
    assert_eq!(ask(ann, "statement=PREPARE+p+AS+SELECT+RAW+1").0, 200);
    assert_eq!(refusal(ask(bob, "prepared=p")), (404, 4040));
    assert_eq!(
        refusal(ask(ann, "prepared=p&query_context=default")),
        (404, 4040)
    );
    assert_eq!(ask(bob, "statement=PREPARE+p+AS+SELECT+RAW+2").0, 200);
    assert_eq!(ask(ann, r#"prepared="p""#).1["results"], json!([1]));
    assert_eq!(ask(bob, "statement=EXECUTE+p").1["results"], json!([2]));
}

#[test]
fn a_cache_refuses_a_durability_level_before_it_writes() {
    let server = Tallyd::start(&["--cache", "--http-address", "127.0.0.1:0"]);
    let insert = |level| {
        let statement = "INSERT INTO default VALUES ('k', 1)";
        post(
            &server,
            json!({"statement": statement, "durability_level": level}),
        )
    };
    assert_eq!(refusal(insert("persistToMajority")), (400, 1065));
    assert_eq!(insert("none").1["status"], "success");
}

#[test]
fn upsert_keeps_the_expiry_only_if_asked_and_given_no_other() {
    let server = Tallyd::start(&[]);
    let upsert = |values: &str, preserve: bool| {
        let statement =
            format!("UPSERT INTO default VALUES {values} RETURNING RAW META().expiration");
        let returned = post(
            &server,
            json!({"statement": statement, "preserve_expiry": preserve}),
        )
        .1;
        let read = "SELECT RAW META().expiration FROM default ORDER BY META().id";
        assert_eq!(
            returned["results"],
            post(&server, json!({"statement": read})).1["results"]
        );
        returned["results"].clone()
    };
    let later = 4_000_000_000_u32;
    assert_eq!(
        upsert(&format!("('a', 1, {{'expiration': {later}}})"), true),
        json!([later])
    );
    assert_eq!(upsert("('a', 2), ('b', 2)", true), json!([later, 0]));
    let both = format!("('a', 3, {{'expiration': 0}}), ('b', 3, {{'expiration': {later}}})");
    assert_eq!(upsert(&both, true), json!([0, later]));
    assert_eq!(upsert("('a', 4), ('b', 4)", false), json!([0, 0]));
}

#[test]
fn bad_requests_get_their_codes() {
    let server = Tallyd::start(&[]);
    for (body, expected) in [
        ("", (400, 1065)),
        (r#"{"statement": "SELECT 1""#, (400, 1065)),
        (r#"{"statement": 1}"#, (400, 1065)),
        (r#"{"prepared": "p"}"#, (404, 4040)),
        ("statement=SELECT+1&statement=SELECT+2", (400, 1065)),
        ("statement=SELECT+'%FF'", (400, 1065)),
        ("statement=SELECT+1&args=1", (400, 1065)),
        ("statement=SELECT+1&timeout=soon", (400, 1065)),
        ("statement=SELECT+1&readonly=maybe", (400, 1065)),
        ("statement=SELECT+1&tximplicit=true", (400, 1065)),
        ("statement=SELECT+1&prepared=p", (400, 1065)),
        ("statement=SELECT+1&durability_level=all", (400, 1065)),
        ("statement=SELECT+1&format=XML", (400, 1065)),
        ("statement=SELECT+1&namespace=other", (400, 1065)),
        ("statement=SELECT+1&memory_quota=5", (400, 1065)),
        ("statement=SELECT+1&scan_consistency=soon", (400, 1065)),
        ("statement=SELECT+$a&$a=1&@a=2", (400, 1065)),
        ("statement=/**/execute+p", (400, 4060)),
        ("statement=DELETE+FROM+default&read_only=true", (400, 1065)),
        (
            "statement=SELECT+1&readonly=true&READONLY=false",
            (400, 1065),
        ),
        (
            r#"{"statement":"DELETE FROM default","readOnly":true}"#,
            (403, 1000),
        ),
        (
            "statement=SELECT+1+FROM+carts&query_context=default.shop",
            (500, 12021),
        ),
        ("statement=SELECT+*+FROM+absent", (500, 12003)),
        ("statement=SELECT+(", (400, 3000)),
        ("statement=DELETE+FROM+default&readonly=true", (403, 1000)),
    ] {
        assert_eq!(
            refusal(receive(send(&server, POST, body))),
            expected,
            "{body}"
        );
    }
    let too_long = vec![b' '; (32 << 20) + 1];
    assert_eq!(refusal(receive(send(&server, POST, too_long))), (413, 1065));
}

#[test]
fn the_console_writes_only_on_a_post_and_then_to_the_end() {
    let server = Tallyd::start(&[]);
    let page = |line: &str, form: &str| std::io::read_to_string(send(&server, line, form)).unwrap();
    let count = || {
        post(
            &server,
            json!({"statement": "SELECT RAW COUNT(*) FROM default"}),
        )
        .1["results"][0]
            .clone()
    };
    let write = "statement=INSERT+INTO+default+(KEY+TO_STRING(n),VALUE+n)+SELECT+n+FROM+ARRAY_RANGE(0,9000)+n+RETURNING+*";
    assert!(page(&format!("GET /query?{write}"), "").contains("was not run"));
    assert_eq!(count(), 0);
    assert!(page("POST /query", write).contains("9,000 documents changed"));
    assert_eq!(count(), 9000);
    let read = page("GET /query?statement=SELECT+'%3Cb%3E'+FROM+default", "");
    assert!(read.contains("1,000 rows") && read.contains("There is more"));
    assert!(
        read.contains("&lt;b&gt;") && !read.contains("<b>") && !read.contains("role=\"alert\"")
    );
}

#[test]
fn a_refused_login_has_its_code() {
    let server = Tallyd::start_with(
        &[],
        &[("TALLYD_USER", "app"), ("TALLYD_PASSWORD", "secret")],
    );
    assert_eq!(
        refusal(post(&server, json!({"statement": "SELECT 1"}))),
        (401, 13014)
    );
}

#[test]
fn a_long_result_arrives_whole() {
    let server = Tallyd::start(&[]);
    let numbers = json!(Vec::from_iter(0..50_000));
    let (_, reply) = post(
        &server,
        json!({"statement": "SELECT RAW n FROM $1 n", "args": [numbers]}),
    );
    assert!(reply["results"] == numbers);
    assert_eq!(reply["metrics"]["resultCount"], 50_000);
}

#[test]
fn a_timeout_ends_a_statement_even_if_nobody_reads() {
    let server = Tallyd::start(&[]);
    for select in ["COUNT(*)", "RAW $wide"] {
        let mut request = endless(select);
        (request["timeout"], request["$wide"]) = (json!("1500ms"), json!("x".repeat(100_000)));
        let failed = if select == "COUNT(*)" { 1 } else { 2 };
        let stream = send(&server, POST, request.to_string());
        await_metric(
            &server,
            &format!(r#"statements_total{{outcome="error"}} {failed}"#),
        );
        let (status, reply) = receive(stream);
        assert_eq!(reply["status"], "timeout");
        assert_eq!(refusal((status, reply)), (200, 1080));
    }
}

#[test]
fn a_statement_stops_when_its_client_leaves() {
    let server = Tallyd::start(&[]);
    for select in ["COUNT(*)", "a"] {
        let stream = send(&server, POST, endless(select).to_string());
        await_metric(&server, "statements_running 1");
        drop(stream);
        await_metric(&server, "statements_running 0");
    }
}

#[test]
fn statements_beyond_the_queue_are_turned_away() {
    let server = Tallyd::start(&[]);
    let mut wide = endless("RAW $wide");
    wide["$wide"] = json!("x".repeat(100_000));
    let running = [(); 16].map(|()| send(&server, POST, wide.to_string()));
    await_metric(&server, "statements_running 16");
    let waiting = [(); 256].map(|()| send(&server, POST, "statement=SELECT+1"));
    await_metric(&server, "statements_waiting 256");
    assert_eq!(
        refusal(post(&server, json!({"statement": "SELECT 1"}))),
        (503, 5000)
    );
    drop(running);
    assert!(waiting.into_iter().all(|stream| receive(stream).0 == 200));
}

#[test]
fn stopping_the_server_cancels_statements() {
    let mut server = Tallyd::start(&[]);
    let stream = send(&server, POST, endless("COUNT(*)").to_string());
    await_metric(&server, "statements_running 1");
    kill(Pid::from_raw(server.child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(refusal(receive(stream)), (503, 5000));
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn a_syntax_error_gives_its_line_and_column() {
    let statement = "SELECT 1,\n  'é' + )";
    let (_, reply) = post(&Tallyd::start(&[]), json!({ "statement": statement }));
    assert_eq!(reply["errors"][0]["line"], 2);
    assert_eq!(reply["errors"][0]["column"], 9);
}

#[test]
fn arguments_that_would_outgrow_the_reserve_are_refused() {
    let server = Tallyd::start(&["-m", "64"]);
    let body = format!(
        r#"{{"statement":"SELECT 1","args":[{}0]}}"#,
        "0,".repeat(2 << 20)
    );
    let (status, reply) = receive(send(&server, POST, body));
    let message = reply["errors"][0]["msg"].as_str().unwrap();
    assert!(message.contains("reserve of 64 MiB"), "{message}");
    assert_eq!(refusal((status, reply)), (200, 5500));
}

#[test]
fn a_row_longer_than_a_piece_arrives_whole_even_if_time_runs_out() {
    let server = Tallyd::start(&[]);
    let mut request = endless("RAW [REPEAT('x', 3000000)]");
    (request["timeout"], request["pretty"]) = (json!("1s"), json!(true));
    let unread = send(&server, POST, request.to_string());
    await_metric(&server, r#"statements_total{outcome="error"} 1"#);
    let (_, reply) = receive(unread);
    assert_eq!(reply["status"], "timeout");
    let rows = reply["results"].as_array().unwrap();
    assert_eq!(reply["metrics"]["resultCount"], rows.len());
    assert!(
        !rows.is_empty()
            && rows
                .iter()
                .all(|row| *row == json!(["x".repeat(3_000_000)]))
    );
}
