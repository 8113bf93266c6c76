//! One HTTP request on a connection of its own.

use std::io::{Read, Write};

use super::{Tallyd, connect};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers, in lower case.
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn get(server: &Tallyd, path: &str, headers: &[&str]) -> Response {
        Response::get_over(connect(server.http_address()), path, headers)
    }

    pub fn get_over(stream: impl Read + Write, path: &str, headers: &[&str]) -> Response {
        Response::over(stream, &format!("GET {path}"), headers, b"")
    }

    pub fn post(server: &Tallyd, path: &str, headers: &[&str], body: &[u8]) -> Response {
        Response::over(
            connect(server.http_address()),
            &format!("POST {path}"),
            headers,
            body,
        )
    }

    /// The `Host` is `localhost`, unless `headers` has one.
    pub fn over(
        mut stream: impl Read + Write,
        line: &str,
        headers: &[&str],
        body: &[u8],
    ) -> Response {
        let length = format!("Content-Length: {}", body.len());
        let mut lines = headers.to_vec();
        lines.extend((!body.is_empty()).then_some(&*length));
        if !lines.iter().any(|line| line.starts_with("Host:")) {
            lines.push("Host: localhost");
        }
        let lines = lines.join("\r\n");
        let request = format!("{line} HTTP/1.1\r\n{lines}\r\nConnection: close\r\n\r\n");
        stream
            .write_all(&[request.as_bytes(), body].concat())
            .unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Response {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }
}
