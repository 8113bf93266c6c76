//! Whatever a server answers, a client gives a result or an error that is safe to print.
//!
//! The input is a byte that picks what the client asks, and then all that a mock server sends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::thread;
use std::time::Duration;

use socket2::SockRef;
use tallyd::client::{
    BinaryClient, Buckets, ClusterClient, Compaction, ConnectOptions, Error, ItemReader, ListedKey,
    Listing, MetaClient, Pipeline, QueryClient, QueryError, SeriesClient, Servers,
    StatementRequest, Tail, UserClient,
};
use tallyd::model::Hours;

use super::shared::byte;

type Call = fn(&ConnectOptions) -> Result<(), Error>;

/// Each with a valid answer.
#[rustfmt::skip]
const CALLS: [(Call, &[u8]); 14] = [
    (|it| Buckets::connect(it)?.list().map(drop), b"BUCKET b 1\r\nEND\r\n"),
    (|it| Buckets::connect(it)?.keyspaces().map(drop), b"COLLECTION b:s:c none\r\nEND\r\n"),
    (|it| Buckets::connect(it)?.usage().map(drop), b"STAT b:items 1\r\nSTAT b:items_in_memory 1\r\nSTAT b:data_bytes 2\r\nSTAT b:memory_bytes 3\r\nSTAT b:disk_bytes 4\r\nEND\r\n"),
    (|it| Buckets::connect(it)?.catalog("b").map(drop), b"OK\r\n\0CATALOG {\"catalog\":\"bucket\",\"name\":\"b\"}\r\nEND\r\n"),
    (|it| UserClient::connect(it)?.export().map(drop), b"END\r\n"),
    (|it| ClusterClient::connect(it)?.remove("a:1"), b"OK\r\n"),
    (|it| Compaction::start(it)?.progress().map(drop), b"STARTED 1 2\r\n\0RUNNING 50\r\n"),
    (|it| Listing::start(it)?.next_keys().map(drop), b"OK\r\nkey=a%20b exp=7 xattrs=yes\r\nEND\r\n"),
    (|it| MetaClient::connect(it)?.lifetimes(&["a", "b"]).map(drop), b"HD t-1 c7\r\nEN\r\n"),
    (series, b"TYPE a%20b 2 1 2025010100 2025010101 escaped\r\nEND\r\n\0COUNTER A 2025010100 2\r\nEND\r\n"),
    (items, b"STAT time 9\r\nEND\r\n\0VA 2 f1 t30 c7\r\nhi\r\nMN\r\n"),
    (packets, b"\x81\0\0\0\x04\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\0\0\0\0\x07\0\0\0\x01v\x81\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
    (statement, b"200 OK\r\ncontent-type: application/json\r\n\r\n{\"signature\":{\"a\":\"json\"},\"results\":[{\"a\":1}],\"errors\":[{\"code\":1,\"msg\":\"m\",\"line\":1,\"column\":2}],\"metrics\":{\"resultCount\":1}}"),
    (tail, b"200 OK\r\ncontent-type: application/x-ndjson\r\n\r\n {\"key\":\"k\",\"event\":{}}\n{\"message\":\"m\"}\n"),
];
/// The calls from here on are not in the text protocol.
const FIRST_BINARY: usize = 11;
const FIRST_HTTP: usize = 12;

fn series(options: &ConnectOptions) -> Result<(), Error> {
    let mut client = SeriesClient::connect(options)?;
    client.types(Hours::all())?;
    client.series(None, Hours::all()).map(drop)
}

fn items(options: &ConnectOptions) -> Result<(), Error> {
    let key = ListedKey {
        key: b"k".into(),
        expires: Some(40),
        has_xattrs: false,
    };
    ItemReader::connect(options)?.read(&[key], |index, _| assert_eq!(index, 0))
}

fn packets(options: &ConnectOptions) -> Result<(), Error> {
    let mut pipeline = Pipeline::default();
    pipeline.get("k");
    BinaryClient::connect(options)?.stream(pipeline, |index, reply| {
        assert!(index == 0 && !reply.refusal().contains(char::is_control));
    })
}

fn statement(options: &ConnectOptions) -> Result<(), Error> {
    match QueryClient::connect(options)?.run(&StatementRequest::default(), &mut |_, _| Ok(())) {
        Err(QueryError::Server(error)) => Err(error),
        _ => Ok(()),
    }
}

fn tail(options: &ConnectOptions) -> Result<(), Error> {
    let mut tail = Tail::open(options, "A", "")?;
    (0..3).try_for_each(|_| tail.hear().map(drop))
}

/// Sends one answer for each request, and then ends its side.
fn answer<'a>(
    listener: &TcpListener,
    answers: impl IntoIterator<Item = &'a [u8]>,
) -> io::Result<()> {
    let (mut stream, _) = listener.accept()?;
    // Closed connections would otherwise use up the machine's ports.
    SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    for answer in answers {
        if stream.read(&mut [0; 4096])? > 0 {
            stream.write_all(answer)?;
        }
    }
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream, &mut io::sink()).map(drop)
}

fn serve(listener: &TcpListener, call: usize, input: &[u8]) -> io::Result<()> {
    match call {
        // A NUL ends an answer.
        ..FIRST_BINARY => answer(
            listener,
            [&b"MN\r\n"[..]]
                .into_iter()
                .chain(input.split(|&it| it == 0)),
        ),
        FIRST_BINARY..FIRST_HTTP => answer(listener, [input]),
        _ => {
            // So the client stays with this port, and no input can send it to another.
            let _ = answer(listener, [&b"HTTP/1.1 400"[..]]);
            answer(listener, [&[b"HTTP/1.1 ", input].concat()[..]])
        }
    }
}

pub fn checker() -> impl FnMut(&[u8]) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = ConnectOptions {
        servers: Servers::one(listener.local_addr().unwrap().to_string()),
        timeout: Duration::from_millis(200),
        login: None,
        tls: None,
        bucket: "default".into(),
    };
    move |mut input| {
        let call = usize::from(byte(&mut input)) % CALLS.len();
        let outcome = thread::scope(|scope| {
            scope.spawn(|| serve(&listener, call, input));
            CALLS[call].0(&options)
        });
        let message = outcome
            .as_ref()
            .err()
            .map(Error::to_string)
            .unwrap_or_default();
        assert!(!message.contains(char::is_control), "{message:?}");
        outcome.is_ok()
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..)
        .zip(CALLS)
        .map(|(call, (_, answer))| [&[call], answer].concat())
        .collect()
}
