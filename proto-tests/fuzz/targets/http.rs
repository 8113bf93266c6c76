//! Any request gets a response, which does not blame the server, and is JSON if it says so.
//!
//! The input is a line for the method and the path, one for a header, and then the body.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::time::Duration;

use socket2::SockRef;
use tallyd::engine::Config;
use tallyd::node::{Node, NodeConfig};

use super::shared::{DOCUMENT, clock, connect, each_of, is_json, store};

/// `fuzz:secret`. A second header of this name does not count.
const LOGIN: &str = "Authorization: Basic ZnV6ejpzZWNyZXQ=";

pub fn start() -> Node {
    let mut config = NodeConfig::new(Config::store());
    config.clock = clock();
    config.http.addresses.push((Ipv4Addr::LOCALHOST, 0).into());
    config.users.add("fuzz", "secret").unwrap();
    Node::start(config).unwrap()
}

/// Returns the status and the body.
pub fn ask(node: &Node, line: &[u8], header: &[u8], body: &[u8]) -> (u16, Vec<u8>) {
    let mut stream = TcpStream::connect(node.http_addresses()[0]).unwrap();
    // Closed connections would otherwise use up the machine's ports.
    SockRef::from(&stream)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
    // HTTP/1.0 has no chunks.
    let fixed = format!(" HTTP/1.0\r\n{LOGIN}\r\nContent-Length: {}\r\n", body.len());
    let end: &[u8] = if header.is_empty() {
        b"\r\n"
    } else {
        b"\r\n\r\n"
    };
    stream
        .write_all(&[line, fixed.as_bytes(), header, end, body].concat())
        .unwrap();
    let _ = stream.shutdown(Shutdown::Write);
    let (mut reply, mut head, mut body) = (BufReader::new(stream), Vec::new(), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        assert!(
            reply.read_until(b'\n', &mut head).unwrap() > 0,
            "no response"
        );
    }
    let head = String::from_utf8_lossy(&head);
    // A tail has no end.
    if !head.contains("content-type: application/x-ndjson") {
        reply.read_to_end(&mut body).unwrap();
    }
    let is_labelled =
        head.contains("content-type: application/json") && !line.trim_ascii().starts_with(b"HEAD ");
    assert!(!is_labelled || is_json(&body), "{}", body.escape_ascii());
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    // As in Couchbase, a statement that names a missing keyspace or index gets a 500.
    let lacks_something = String::from_utf8_lossy(&body)
        .replace(' ', "")
        .contains(r#""code":120"#);
    assert!(
        status < 500 || lacks_something,
        "{head}{}",
        body.escape_ascii()
    );
    (status, body)
}

pub fn checker() -> impl FnMut(&[u8]) -> bool {
    let node = start();
    move |input| {
        let engine = &node.service().engine;
        let mut reset =
            String::from("bucket quota default none\r\nbucket retention default none\r\n");
        for bucket in engine.keyspace_names() {
            reset += &format!("bucket drop {bucket}\r\ncollection drop {bucket}\r\n");
        }
        reset += "bucket create b\r\nscope create b:s\r\ncollection create b:s:c\r\n";
        connect(engine).send(reset.as_bytes());
        for (key, value) in [
            ("A::2025010100::counter", "1"),
            ("A::2025010100::1", DOCUMENT),
        ] {
            store(engine, key, value);
        }
        let mut lines = input.splitn(3, |&byte| byte == b'\n');
        let [line, header, body] = [(); 3].map(|()| lines.next().unwrap_or_default());
        ask(&node, line, header, body).0 < 400
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "GET /?day=2025-01-01&sort=3&filter=A&offset=0",
        "GET /events?type=A&hour=2025010100&before=2&expand=true",
        "GET /api/events?type=A&hour=2025010100&limit=5&verbatim=true",
        "GET /api/counts?day=today&span=month",
        "GET /search?type=A&since=2d&field=a.n&test=at-least&value=1",
        "GET /api/search?text=%22x%22&since=2024-12-31&until=2025-01-01T16:30",
        "GET /keys?prefix=A%3A&after=A&bucket=default\nSec-Fetch-Site: same-origin",
        "GET /key?key=A::2025010100::1\nHost: localhost:1",
        "GET /api/value?key=A%3a%3a2025010100::1",
        "GET /query?statement=SELECT+META().event.hour+h,COUNT(*)+n+FROM+default+GROUP+BY+META().event.hour",
        "GET /api/tail?type=A&where=a.n+%3E+1",
        "GET /metrics\nAccept: application/openmetrics-text",
        "GET /query/service?statement=SELECT+$1,$a&args=[1]&$a=%22x%22&timeout=1.5s&pretty=true",
        "POST /query/service\n\nstatement=SELECT+*+FROM+c&query_context=default:b.s&readonly=true&scan_consistency=request_plus",
        "POST /query/service\nContent-Type: application/json\n{\"statement\":\"PREPARE p AS SELECT $a\",\"$a\":{\"b\":[1e9]},\"auto_execute\":true,\"client_context_id\":\"\\u00e9\",\"metrics\":false}",
        "POST /api/events?bucket=b:s:c&type_field=t&time_field=at.time&timezone=%2B02:00\nIdempotency-Key: 7\n{\"t\":\"A\",\"at\":{\"time\":\"2025-01-01 02:00:00\"}}",
        "PUT /api/buckets/new",
        "PUT /api/buckets/b/quota?bytes=1000",
        "PUT /api/buckets/b/retention?seconds=3600",
        "POST /pools/default/buckets\n\nname=new&ramQuotaMB=100&bucketType=ephemeral&flushEnabled=1&maxTTL=60&replicaNumber=0",
        "POST /pools/default/buckets/b/scopes/s/collections\n\nname=new&maxTTL=-1",
        "PATCH /pools/default/buckets/b/scopes/s/collections/c\n\nmaxTTL=5",
        "DELETE /pools/default/buckets/b/scopes/s",
        "PUT /settings/rbac/users/local/ann\n\nname=Ann&password=secret&roles=admin,data_reader[b:s:*]",
        "GET /settings/rbac/users/local",
    ])
}
