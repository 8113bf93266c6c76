//! A TCP proxy that fails at a chosen request, and from then on takes no connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

#[derive(Clone)]
pub enum Failure {
    /// The server never gets the request.
    LoseRequest,
    /// The server gets it, and the client this many bytes of the replies.
    CutReplies(usize),
    /// The server gets it, and the client these bytes in place of the replies.
    Misanswer(Vec<u8>),
    /// The server never gets it, and the client gets these bytes.
    Refuse(Vec<u8>),
    Hang,
}

pub struct Proxy {
    pub address: SocketAddr,
    has_failed: Arc<AtomicBool>,
}

impl Proxy {
    /// It fails at the first piece of a client's input that holds `trigger`.
    pub fn start(server: SocketAddr, trigger: &[u8], failure: Failure) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy {
            address: listener.local_addr().unwrap(),
            has_failed: Arc::default(),
        };
        let (has_failed, trigger) = (proxy.has_failed.clone(), trigger.to_vec());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if has_failed.load(SeqCst) {
                    return;
                }
                let (has_failed, trigger, failure) =
                    (has_failed.clone(), trigger.clone(), failure.clone());
                let server = TcpStream::connect(server).unwrap();
                thread::spawn(move || relay(&client, &server, &trigger, &failure, &has_failed));
            }
        });
        proxy
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(SeqCst)
    }
}

fn relay(
    mut client: &TcpStream,
    mut server: &TcpStream,
    trigger: &[u8],
    failure: &Failure,
    has_failed: &AtomicBool,
) {
    let is_triggered = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(move || relay_replies(server, client, failure, is_triggered));
        let mut buffer = vec![0; 1 << 16];
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            if memchr::memmem::find(&buffer[..len], trigger).is_some() {
                is_triggered.store(true, SeqCst);
                has_failed.store(true, SeqCst);
            }
            let _ = match failure {
                Failure::LoseRequest if is_triggered.load(SeqCst) => break,
                Failure::Hang if is_triggered.load(SeqCst) => Ok(()),
                Failure::Refuse(answer) if is_triggered.load(SeqCst) => client.write_all(answer),
                _ => server.write_all(&buffer[..len]),
            };
        }
        let _ = server.shutdown(Shutdown::Both);
    });
}

fn relay_replies(
    mut server: &TcpStream,
    mut client: &TcpStream,
    failure: &Failure,
    is_triggered: &AtomicBool,
) {
    let (mut buffer, mut passed) = (vec![0; 1 << 16], 0);
    while let Ok(len @ 1..) = server.read(&mut buffer) {
        let _ = match failure {
            Failure::CutReplies(limit) if is_triggered.load(SeqCst) => {
                let _ = client.write_all(&buffer[..len.min(limit - passed)]);
                passed += len;
                if passed >= *limit {
                    break;
                }
                Ok(())
            }
            Failure::Misanswer(answer) if is_triggered.load(SeqCst) => client.write_all(answer),
            _ => client.write_all(&buffer[..len]),
        };
    }
    let _ = client.shutdown(Shutdown::Both);
}
