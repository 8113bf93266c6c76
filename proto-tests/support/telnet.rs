//! A text-protocol connection, a request at a time.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use super::Tallyd;

pub struct Telnet<S = TcpStream>(pub BufReader<S>);

impl Telnet {
    pub fn to(server: &Tallyd) -> Telnet {
        Telnet(BufReader::new(server.connect()))
    }
}

impl<S: Read + Write> Telnet<S> {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// The next line, without its CRLF or, in a metadump, its bare LF.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        assert!(line.ends_with('\n'), "closed after {line:?}");
        line.trim_end_matches(['\r', '\n']).to_owned()
    }

    pub fn ask(&mut self, request: &str) -> String {
        self.send(format!("{request}\r\n"));
        self.line()
    }

    /// The lines of a reply that ends in `END`.
    pub fn list(&mut self, request: &str) -> Vec<String> {
        self.send(format!("{request}\r\n"));
        std::iter::repeat_with(|| self.line())
            .take_while(|line| line != "END")
            .collect()
    }

    pub fn set(&mut self, key: &str, value: &str) -> String {
        self.ask(&format!("set {key} 0 0 {}\r\n{value}", value.len()))
    }

    pub fn get(&mut self, key: &str) -> Option<String> {
        self.list(&format!("get {key}")).pop()
    }

    pub fn stats(&mut self, group: &str) -> HashMap<String, String> {
        let pair = |line: &String| {
            let (name, value) = line.strip_prefix("STAT ").unwrap().split_once(' ').unwrap();
            (name.to_owned(), value.to_owned())
        };
        let lines = self.list(&format!("stats {group}"));
        lines.iter().map(pair).collect()
    }

    pub fn stat(&mut self, name: &str) -> u64 {
        self.stats("")[name].parse().unwrap()
    }

    /// Everything up to the server's closing of the connection.
    pub fn rest(&mut self) -> String {
        let mut rest = String::new();
        if let Err(error) = self.0.read_to_string(&mut rest) {
            // Closing with input unread sends a reset.
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        rest
    }
}
