//! The writing end of a pipe.

#[cfg(target_os = "linux")]
mod linux;

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// An unbuffered [`Write`] for a pipe, which is faster than a plain file. On Linux it enlarges
/// the pipe's buffer, and lets both ends work at once. Any other file is simply written to.
///
/// ```
/// use std::io::{Read, Write};
///
/// let (mut source, sink) = std::io::pipe()?;
/// colfmt_ipc::Pipe::new(sink).write_all(b"rows")?;
/// let mut received = String::new();
/// source.read_to_string(&mut received)?;
/// assert_eq!(received, "rows");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Pipe {
    file: File,
    #[cfg(target_os = "linux")]
    splice_buffer: Option<linux::SpliceBuffer>,
}

impl Pipe {
    /// Takes over a pipe, such as a child's standard input.
    pub fn new(pipe: impl Into<OwnedFd>) -> Self {
        let file = File::from(pipe.into());
        widen_pipe(&file);
        Self {
            #[cfg(target_os = "linux")]
            splice_buffer: linux::SpliceBuffer::new(&file),
            file,
        }
    }

    /// Standard output, without the line buffer of [`io::stdout`], which searches and copies all
    /// that passes.
    pub fn stdout() -> io::Result<Self> {
        io::stdout().as_fd().try_clone_to_owned().map(Self::new)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if let Some(splice_buffer) =
            self.splice_buffer.as_mut().filter(|_| linux::is_worth_splicing(slices))
        {
            match splice_buffer.send(&self.file, slices) {
                // A sandbox may forbid a call. If the pipe is at fault, `write` will say so too.
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    self.splice_buffer = None
                }
                outcome => return outcome,
            }
        }
        self.file.write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Asks Linux to give a pipe a buffer of 1 MiB in place of 64 KiB, so that its two ends wait for
/// each other less often. On other systems and other kinds of file it does nothing.
pub fn widen_pipe(pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    linux::widen(pipe.as_fd());
    #[cfg(not(target_os = "linux"))]
    let _ = pipe;
}
