//! From a file's bytes to its text. Compression and UTF-16 are known by their first bytes.

use std::io::{self, Cursor, ErrorKind, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Zstd,
    /// With the advice to give.
    Other(&'static str),
}

const SIGNATURES: [(&[u8], Packing); 7] = [
    (b"\x1f\x8b", Packing::Gzip),
    (b"\x28\xb5\x2f\xfd", Packing::Zstd),
    // The skippable frame that `pzstd` starts with.
    (b"\x50\x2a\x4d\x18", Packing::Zstd),
    (b"\xfd7zXZ", Packing::Other("xz; pipe it through `xz -dc`")),
    (
        b"BZh91AY",
        Packing::Other("bzip2; pipe it through `bzip2 -dc`"),
    ),
    (
        b"\x04\x22\x4d\x18",
        Packing::Other("lz4; pipe it through `lz4 -dc`"),
    ),
    (
        b"PK\x03\x04",
        Packing::Other("zip; unpack it, or if it is a spreadsheet, save it as CSV"),
    ),
];

/// What `source` holds, with all of its members or frames if it is compressed. Everything before
/// a cut or damage is returned before the error.
pub fn decompressed<'a>(
    mut source: impl Read + Send + 'a,
) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut start = Vec::new();
    // A byte at a time, so as not to wait on a pipe for more than is needed to tell.
    let packing = loop {
        match SIGNATURES
            .iter()
            .find(|(bytes, _)| bytes.starts_with(&start))
        {
            Some((bytes, packing)) if *bytes == start => break Some(*packing),
            Some(_) if (&mut source).take(1).read_to_end(&mut start)? > 0 => {}
            _ => break None,
        }
    };
    let source = Cursor::new(start).chain(source);
    Ok(match packing {
        None => Box::new(source),
        Some(Packing::Gzip) => Box::new(Explained("gzip", MultiGzDecoder::new(source))),
        Some(Packing::Zstd) => Box::new(Explained("zstd", zstd::Decoder::new(source)?)),
        Some(Packing::Other(advice)) => {
            let message = format!("it is compressed with {advice}");
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
    })
}

/// Converts from the encoding that a byte order mark names, which is dropped, or else `encoding`.
pub fn as_utf8<R: Read>(source: R, encoding: Option<&'static Encoding>) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
}

/// Puts a decoder's errors in plain words.
struct Explained<R>(&'static str, R);

impl<R: Read> Read for Explained<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Explained(name, decoder) = self;
        decoder.read(buffer).map_err(|error| {
            let message = match error.kind() {
                ErrorKind::UnexpectedEof => format!("the {name} data is truncated"),
                ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::Other => {
                    format!("the {name} data is damaged ({error})")
                }
                _ => return error,
            };
            io::Error::new(ErrorKind::InvalidData, message)
        })
    }
}
