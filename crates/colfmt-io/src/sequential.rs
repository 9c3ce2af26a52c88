//! Sources that are read from start to end, and more than once.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use colfmt_common::{Error, Result};

use crate::Source;

/// A reader that asks for so much at a time gets it without a copy.
const LOCAL_READ_BYTES: usize = 64 << 10;
const REMOTE_READ_BYTES: usize = 8 << 20;

/// The bytes of `source` in order, in reads of a size that suits it.
pub fn read_in_order(source: Arc<dyn Source>) -> io::Result<BufReader<impl Read + Send>> {
    let capacity = if source.is_remote() { REMOTE_READ_BYTES } else { LOCAL_READ_BYTES };
    Ok(BufReader::with_capacity(capacity, Cursor { size: source.size()?, position: 0, source }))
}

struct Cursor {
    source: Arc<dyn Source>,
    position: u64,
    size: u64,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = (self.size - self.position).min(out.len() as u64) as usize;
        self.source.read_at(self.position, &mut out[..count])?;
        self.position += count as u64;
        Ok(count)
    }
}

/// Copies what can be read only once, such as a pipe, to a temporary file without a name.
pub fn spool(name: String, mut input: impl Read) -> Result<Arc<dyn Source>> {
    let copied = tempfile::tempfile()
        .and_then(|mut file| io::copy(&mut input, &mut file).map(|size| (file, size)));
    match copied {
        Ok((file, size)) => Ok(Arc::new(Spooled { name, file, size })),
        Err(e) => Err(Error::from(e).context("copying it to a temporary file").with_file(name)),
    }
}

struct Spooled {
    name: String,
    file: File,
    size: u64,
}

impl Source for Spooled {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(out, offset)
    }
}
