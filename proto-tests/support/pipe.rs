//! A connection with no socket: a session, driven as the server drives it.

use std::sync::Arc;

use tallyd::protocol::{Next, Service, Session};

pub struct Pipe {
    session: Session,
    unconsumed: Vec<u8>,
    closed: bool,
}

impl Pipe {
    pub fn new(service: &Arc<Service>) -> Pipe {
        Pipe {
            session: Session::new(service.clone()),
            unconsumed: Vec::new(),
            closed: false,
        }
    }

    /// Delivers `bytes` as one read and returns all that the session then writes.
    pub fn send(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.unconsumed.extend_from_slice(bytes);
        let mut written = Vec::new();
        while !self.closed {
            let mut output = Vec::new();
            let progress = self.session.run(&self.unconsumed, &mut output);
            self.unconsumed.drain(..progress.consumed);
            written.append(&mut output);
            match progress.next {
                Next::Read => break,
                Next::Again => {}
                Next::Wait(ticket) => self.session.wait_on(ticket),
                Next::Close => self.closed = true,
            }
        }
        written
    }
}
