//! Reads a file or a pipe from its start to its end, as a new source.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;

use super::Input;
use super::name::name_of;
use super::place::Place;
use super::reading::{PIECE_LEN, Reading, Step, is_readable};
use super::sink::Sink;
use crate::events::input::{as_utf8, decompressed};

pub const STDIN: &str = "-";
/// How often a wait for a quiet pipe looks whether the run is to stop, in milliseconds.
const STOP_CHECK_PERIOD: u8 = 100;

/// `on_read` is told the length of each read, before any decompression.
pub fn read_once(inputs: &[Input], sink: &Sink, on_read: impl Fn(u64) + Clone + Send + 'static) {
    let mut piece = vec![0; PIECE_LEN];
    for input in inputs.iter().take_while(|_| !sink.is_stopping()) {
        let (name, file) = match input.path.as_os_str() == STDIN {
            true => (
                "stdin".into(),
                io::stdin().as_fd().try_clone_to_owned().map(File::from),
            ),
            false => (name_of(&input.path), File::open(&input.path)),
        };
        let read = file.and_then(|file| {
            let file = Arc::new(file);
            let raw = Raw {
                file: file.clone(),
                sink: sink.clone(),
                on_read: on_read.clone(),
            };
            let text = Box::new(as_utf8(decompressed(raw)?, input.encoding));
            let place = Place::new(String::new());
            let mut reading = Reading::new(name.clone(), text, &input.options, place);
            if !file.metadata()?.is_file() {
                reading.hurry(file);
            }
            while reading.step(&mut piece, sink)? != Step::Ended {}
            Ok(())
        });
        if let Err(error) = read {
            sink.cannot_read(&name, &error);
        }
    }
}

/// Fails once the run is to stop, so that nothing is taken from a pipe and then left unstored.
struct Raw<F> {
    file: Arc<File>,
    sink: Sink,
    on_read: F,
}

impl<F: Fn(u64)> Read for Raw<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.sink.is_stopping() {
            if is_readable(&self.file, STOP_CHECK_PERIOD) {
                let len = self.file.read(buffer)?;
                (self.on_read)(len as u64);
                return Ok(len);
            }
        }
        Err(io::Error::other("the run was stopped"))
    }
}
