//! Where a file's bytes come from.

use std::io;

use bytes::Bytes;

/// One file, read by byte range. Implement it to read from a place that colfmt does not know.
///
/// Calls may block, and come from several threads at once. The content must not change while it
/// is open; a source that can tell that it has should fail rather than mix old and new bytes.
///
/// ```
/// # use colfmt_io::Source;
/// /// A file that is stored after a header of so many bytes.
/// struct Embedded<S>(S, u64);
///
/// impl<S: Source> Source for Embedded<S> {
///     fn name(&self) -> &str {
///         self.0.name()
///     }
///     fn size(&self) -> std::io::Result<u64> {
///         Ok(self.0.size()?.saturating_sub(self.1))
///     }
///     fn read_at(&self, offset: u64, out: &mut [u8]) -> std::io::Result<()> {
///         self.0.read_at(self.1 + offset, out)
///     }
/// }
///
/// let file = Embedded(bytes::Bytes::from("headerPAR1"), 6);
/// assert_eq!(file.read_tail(8)?, (4, "PAR1".into()));
/// # Ok::<(), std::io::Error>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// What error messages call the file.
    fn name(&self) -> &str;

    /// The file's size in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills all of `out`, which holds stale bytes, with those from `offset` on. The range lies
    /// within the file.
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    /// The file's size and its last `length` bytes, or all of them if there are fewer. Override
    /// it where one request can give both.
    fn read_tail(&self, length: usize) -> io::Result<(u64, Bytes)> {
        let size = self.size()?;
        let mut tail = vec![0; size.min(length as u64) as usize];
        self.read_at(size - tail.len() as u64, &mut tail)?;
        Ok((size, tail.into()))
    }

    /// Whether a read takes a round trip over a network. If so, nearby ranges are merged, and are
    /// requested side by side ahead of their use.
    fn is_remote(&self) -> bool {
        false
    }

    /// Text that tells this file, with its present content, from every other: a place and a version.
    /// Datasets that share a cache then share what is cached of it, and a disk cache keeps only a
    /// remote source that has one. It is asked after the first read.
    fn identity(&self) -> Option<String> {
        None
    }
}

impl Source for Bytes {
    fn name(&self) -> &str {
        "<memory>"
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let bytes = usize::try_from(offset).ok().and_then(|at| self.get(at..)?.get(..out.len()));
        out.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}
