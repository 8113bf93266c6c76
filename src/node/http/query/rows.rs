//! Writing rows as the JSON of `results`, in pieces, so that a large row is never held twice.

use std::io::{self, Write};
use std::mem::take;

use super::statements::Encoder;
use crate::engine::Grant;
use crate::query::{self, Budget, Error, Value};

const MAX_PIECE: usize = 128 << 10;
const INDENT: &[u8] = b"    ";

pub struct Piece {
    pub text: Vec<u8>,
    /// How many rows end in it.
    pub rows: usize,
    /// The reply is not JSON if it ends after such a piece.
    pub may_split_a_row: bool,
    pub grant: Grant,
}

pub fn encoder(pretty: bool) -> impl Encoder<Piece> {
    let mut is_first = true;
    move |rows: Vec<Value>, budget: &Budget, send: &mut dyn FnMut(Piece)| {
        let mut out = Pieces {
            text: Vec::new(),
            rows: 0,
            budget,
            send,
        };
        for row in &rows {
            write_row(&mut out, row, take(&mut is_first), pretty).map_err(|error| {
                (error.downcast::<Error>()).expect("every value has a JSON form")
            })?;
            out.rows += 1;
        }
        out.send_piece(false)
    }
}

fn write_row(out: &mut Pieces, row: &Value, is_first: bool, pretty: bool) -> io::Result<()> {
    out.write_all(if is_first { b"" } else { b"," })?;
    if pretty {
        Indented(&mut *out).write_all(b"\n")?;
        serde_json::to_writer_pretty(Indented(&mut *out), row)?;
    } else {
        out.write_all(b"\n")?;
        serde_json::to_writer(out, row)?;
    }
    Ok(())
}

struct Pieces<'a> {
    text: Vec<u8>,
    rows: usize,
    budget: &'a Budget,
    send: &'a mut dyn FnMut(Piece),
}

impl Pieces<'_> {
    fn send_piece(&mut self, may_split_a_row: bool) -> query::Result<()> {
        let grant = self.budget.hand_over(self.text.capacity())?;
        let (text, rows) = (take(&mut self.text), take(&mut self.rows));
        (self.send)(Piece {
            text,
            rows,
            may_split_a_row,
            grant,
        });
        Ok(())
    }

    #[cold]
    fn write_across_pieces(&mut self, bytes: &[u8]) -> query::Result<()> {
        for part in bytes.chunks(MAX_PIECE) {
            self.send_piece(true)?;
            self.text.reserve_exact(MAX_PIECE);
            self.text.extend_from_slice(part);
        }
        Ok(())
    }
}

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.text.len() + bytes.len() > MAX_PIECE {
            return self.write_across_pieces(bytes).map_err(io::Error::other);
        }
        self.text.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts each line with [`INDENT`].
struct Indented<W>(W);

impl<W: Write> Write for Indented<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.0.write_all(line)?;
            if line.ends_with(b"\n") {
                self.0.write_all(INDENT)?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
