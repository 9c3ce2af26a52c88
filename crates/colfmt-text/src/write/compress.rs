//! Text on its way into a file, perhaps through gzip or zstd.

use std::io::{self, Write};

use flate2::write::GzEncoder;

/// A sink that must be [finished](Self::finish).
pub enum Compressor<W: Write> {
    /// It passes the text on as it is.
    None(W),
    /// One gzip member.
    Gzip(GzEncoder<W>),
    /// One zstd frame, with a checksum.
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressor<W> {
    /// Compresses with gzip.
    pub fn gzip(sink: W, level: u32) -> Self {
        Self::Gzip(GzEncoder::new(sink, flate2::Compression::new(level)))
    }

    /// Compresses with zstd.
    pub fn zstd(sink: W, level: i32) -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(sink, level)?;
        encoder.include_checksum(true)?;
        Ok(Self::Zstd(encoder))
    }

    /// Writes what is left, and gives the sink back.
    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::None(sink) => Ok(sink),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::None(sink) => sink,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
        }
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}
