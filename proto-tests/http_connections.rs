//! HTTP clients that idle, half-close, or ask for more than the memory reserve has left.

use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};

use tallyd::engine::Config;
use tallyd::node::{Node, NodeConfig};

use crate::query_service::{POST, endless, send};
use crate::support::{Response, Tallyd, Telnet, connect, eventually};

fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    matches!(stream.read(&mut [0]), Ok(0))
}

#[test]
fn the_connections_idle_longest_make_way_for_new_ones() {
    let server = Tallyd::start(&[]);
    let idle = Vec::from_iter((0..520).map(|_| connect(server.http_address())));
    assert_eq!(Response::get(&server, "/health", &[]).status, 200);
    // Had the request waited for their deadline instead, nearly all would be closed by now.
    let closed = idle.iter().filter(|stream| is_closed(stream)).count();
    assert!((9..20).contains(&closed), "{closed} were closed");
    assert!(!is_closed(&idle[519]));
}

#[test]
fn a_client_that_half_closes_is_answered() {
    let server = Tallyd::start(&[]);
    let mut slow = endless("COUNT(*)");
    // Long enough for the server to probe whether the client is still there.
    slow["timeout"] = "1s".into();
    for (line, body, expected) in [
        ("GET /health", String::new(), "\r\n\r\nok\n"),
        (POST, "statement=SELECT+RAW+6*7".into(), "[\n42\n]"),
        (POST, slow.to_string(), r#""status": "timeout""#),
    ] {
        let mut client = Telnet(BufReader::new(send(&server, line, body)));
        client.0.get_ref().shutdown(Shutdown::Write).unwrap();
        let reply = client.rest();
        assert!(reply.starts_with("HTTP/1.0 "), "{reply}");
        assert!(reply.contains(expected), "{reply}");
    }
}

#[test]
fn large_requests_and_replies_draw_on_the_reserve() {
    let mut config = NodeConfig::new(Config::store());
    config.http.addresses = vec![(Ipv4Addr::LOCALHOST, 0).into()];
    let node = Node::start(config).unwrap();
    let (reserve, address) = (node.service().engine.reserve(), node.http_addresses()[0]);
    let get = |path| Response::get_over(connect(address), path, &[]);
    let value = "x".repeat(20 << 20);
    let mut telnet = Telnet(BufReader::new(connect(node.addresses()[0])));
    assert_eq!(telnet.set("k", &value), "STORED");
    eventually("the reserve is free", || reserve.taken() == 0);

    let mut unread = connect(address);
    (unread.write_all(b"GET /api/value?key=k HTTP/1.0\r\n\r\n")).unwrap();
    eventually("the reply is charged", || reserve.taken() == value.len());
    drop(unread);
    eventually("the reserve is free", || reserve.taken() == 0);

    let all = reserve.take(reserve.limit()).unwrap();
    assert_eq!(get("/health").status, 200);
    for path in ["/api/value?key=k", "/key?key=k"] {
        let refused = get(path);
        assert_eq!(refused.status, 503);
        assert!(refused.body.contains("memory reserve"), "{}", refused.body);
    }
    let long_head = format!("GET /health?{} HTTP/1.0\r\n\r\n", &value[..30_000]);
    let long_body = format!(
        "{POST} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{value}",
        value.len()
    );
    for request in [long_head, long_body] {
        let mut client = Telnet(BufReader::new(connect(address)));
        client.send(request);
        let reply = client.rest();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with("HTTP/1.1 503 "), "{head}");
        assert!(head.contains(&format!("content-length: {}\r\n", body.len())));
        assert!(body.contains("memory reserve"), "{body}");
    }
    drop(all);
    assert!(get("/api/value?key=k").body == value);
}
