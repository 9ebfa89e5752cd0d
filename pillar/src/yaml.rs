//! YAML as Salt reads it, with scalars that keep their spelling.
//!
//! Errors give the line and the cause but never quote the input, which may hold a password.

mod emit;
mod error;
mod load;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use emit::to_string;
pub(crate) use emit::to_string_within;
pub use error::{Error, Fault};

use crate::Value;
use crate::budget::Budget;

/// The largest document: room for a control pillar of tens of thousands of services.
pub const MAX_BYTES: usize = 64 << 20;

/// How deep lists and maps may nest. Real pillars stay under 20, and recursion this deep is safe.
pub const MAX_DEPTH: usize = 64;

/// How many values a document's aliases, or a look-up's references, may copy: enough for 5,000
/// services that share 200 each.
pub const MAX_EXPANDED_NODES: usize = 1_000_000;

/// How much text those copies may hold: 32 bytes a value, at [`MAX_EXPANDED_NODES`].
pub const MAX_EXPANDED_BYTES: usize = 32 << 20;

/// Parses one document. An empty one is [`Value::Null`].
pub fn parse(text: &str) -> Result<Value, Error> {
    parse_within(text, Budget::default(), usize::MAX)
}

/// Like [`parse`], with another bound on what aliases may copy, and one on all values.
pub(crate) fn parse_within(text: &str, budget: Budget, max_values: usize) -> Result<Value, Error> {
    check_size(text.len())?;
    // UTF-16 without a byte order mark can be valid UTF-8, but is full of NULs.
    if let Some(offset) = text.find('\0') {
        return Err(encoding_error(text.as_bytes(), offset));
    }
    load::document(text.strip_prefix('\u{feff}').unwrap_or(text), budget, max_values)
}

/// Parses the content of a file, which must be UTF-8.
pub fn decode(bytes: &[u8]) -> Result<Value, Error> {
    parse(utf8(bytes)?)
}

/// The content of a file as text, or an error that names the first line that is not UTF-8.
pub fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    check_size(bytes.len())?;
    str::from_utf8(bytes).map_err(|error| encoding_error(bytes, error.valid_up_to()))
}

/// Reads and parses a file. Errors name it.
pub fn read(path: &Path) -> Result<Value, Error> {
    let bytes = read_bounded(path).map_err(|error| Error::new(Fault::Read(error)));
    bytes.and_then(|bytes| decode(&bytes)).map_err(|error| error.in_file(path))
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_BYTES { Err(Error::new(Fault::TooLarge)) } else { Ok(()) }
}

fn encoding_error(bytes: &[u8], offset: usize) -> Error {
    let line = 1 + bytes[..offset].iter().filter(|&&byte| byte == b'\n').count();
    Error::at(line, Fault::Encoding)
}
