//! A temporary file that is encrypted, if its rows were.

use std::fs::File;
use std::io::{self, Read, Write};

use colfmt_core::encryption::Keystream;

/// So much is encrypted at once, which stays in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;

/// A file that is written, or read, from its start to its end.
pub struct TemporaryFile {
    file: File,
    keystream: Option<Keystream>,
    position: u64,
    piece: Vec<u8>,
}

impl TemporaryFile {
    /// `file` is at its start. Without a `keystream`, the bytes are stored as they are.
    pub fn new(file: File, keystream: Option<Keystream>) -> Self {
        Self { file, keystream, position: 0, piece: Vec::new() }
    }

    /// The file itself.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The same file, to be read.
    pub fn rewound(mut self) -> io::Result<Self> {
        io::Seek::rewind(&mut self.file)?;
        Ok(Self::new(self.file, self.keystream))
    }
}

impl Write for TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(keystream) = &self.keystream else { return self.file.write(bytes) };
        self.piece.clear();
        self.piece.extend_from_slice(&bytes[..bytes.len().min(PIECE_BYTES)]);
        keystream.apply(self.position, &mut self.piece);
        self.file.write(&self.piece).inspect(|&written| self.position += written as u64)
    }

    fn write_vectored(&mut self, slices: &[io::IoSlice<'_>]) -> io::Result<usize> {
        match slices.iter().find(|slice| !slice.is_empty()) {
            Some(first) if self.keystream.is_some() => self.write(first),
            _ => self.file.write_vectored(slices),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Read for TemporaryFile {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(out)?;
        if let Some(keystream) = &self.keystream {
            keystream.apply(self.position, &mut out[..count]);
        }
        self.position += count as u64;
        Ok(count)
    }
}
