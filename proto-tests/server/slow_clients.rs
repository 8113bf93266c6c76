//! Clients that would make the server hold large buffers.

use std::io::{BufRead, BufReader, Read, Write};
use std::thread;

use crate::support::{Tallyd, Telnet, eventually};

const VALUE_LEN: usize = 6 << 20;
/// Together they are more than the half of a 64 MiB reserve that connections may hold.
const CLIENTS: usize = 8;

fn server() -> Tallyd {
    Tallyd::start(&["--cache", "-m", "32", "-I", "6m", "-t", "2"])
}

#[test]
fn stalled_transfers_make_way_for_a_client_that_behaves() {
    let (server, value) = (server(), "x".repeat(VALUE_LEN));
    let mut client = Telnet::to(&server);
    assert_eq!(client.set("large", &value), "STORED");
    let stalled: Vec<_> = (0..CLIENTS)
        .map(|_| {
            let mut stream = server.connect();
            stream
                .write_all(b"get large large large large\r\n")
                .unwrap();
            stream
        })
        .collect();

    assert_eq!(client.set("small", "1"), "STORED");
    assert_eq!(client.get("large"), Some(value));
    eventually("some are closed", || {
        client.stat("curr_connections") as usize <= stalled.len()
    });
}

#[test]
fn more_large_transfers_than_fit_at_once_all_finish() {
    let server = server();
    thread::scope(|scope| {
        for client in 0..2 * CLIENTS as u8 {
            let mut stream = BufReader::new(server.connect());
            scope.spawn(move || {
                let header = format!("set large 0 0 {VALUE_LEN}\r\n");
                let request = [
                    header.as_bytes(),
                    &vec![client; VALUE_LEN],
                    b"\r\nget large\r\n",
                ];
                stream.get_mut().write_all(&request.concat()).unwrap();
                let (mut lines, mut value) = (String::new(), vec![0; VALUE_LEN]);
                for _ in 0..2 {
                    stream.read_line(&mut lines).unwrap();
                }
                assert_eq!(lines, format!("STORED\r\nVALUE large 0 {VALUE_LEN}\r\n"));
                stream.read_exact(&mut value).unwrap();
                assert!(value == vec![value[0]; VALUE_LEN]);
            });
        }
    });
}
