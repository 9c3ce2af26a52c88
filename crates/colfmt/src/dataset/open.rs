//! Chooses the reader for what a dataset is opened from.
//!
//! Parquet and Lance are read by byte range, as fragments. Text and Arrow IPC are read in order, as
//! a batch source.

use colfmt_common::format::Format;
use colfmt_table::open::{DatasetInput, LazySnapshot, is_pipe};

use super::{Dataset, OpenOptions};
use crate::format::inputs::{self, InputFile};
use crate::format::registry::open_batches;
use crate::{Error, ErrorKind, Hint, Result};

impl OpenOptions {
    pub(super) fn open_by_format(&self, input: DatasetInput) -> Result<Dataset> {
        #[cfg(feature = "flight")]
        if let Some(dataset) = self.open_served(&input)? {
            return Ok(dataset);
        }
        let OpenOptions { settings: open, formats: settings, .. } = self;
        let list = || inputs::list(&input, &open.session, settings.format);
        let is_sequential = |format: Format| format.is_text() || format.is_ipc();
        let files = match settings.format {
            Some(format) if is_sequential(format) => list()?,
            None if input.items().iter().filter_map(inputs::format_of).any(is_sequential) => {
                list()?
            }
            // Fragments are tried first, so that a folder of Parquet is not listed twice.
            stated => {
                let opened = LazySnapshot::open(input.clone(), open.clone());
                // A partitioned folder opens without a look at its footers.
                let is_misread = |files: &LazySnapshot| {
                    let is_named = |name| Format::of_name(name).is_some_and(is_sequential);
                    files.known_snapshot().is_none() && files.file_names().into_iter().all(is_named)
                };
                let is_read = |file: &InputFile| file.format.is_some_and(is_sequential);
                let may_be_other = stated.is_none()
                    && opened
                        .as_ref()
                        .map_or_else(|error| error.kind() == ErrorKind::Corrupt, is_misread);
                match may_be_other.then(list).and_then(Result::ok) {
                    Some(files) if !files.is_empty() && files.iter().all(is_read) => files,
                    _ => return Ok(Dataset::of_input(opened.map_err(suggest_text)?, input, self)),
                }
            }
        };
        if let Some(option) = open.table_option() {
            let error = Error::invalid("only a table has versions").with_file(input.name());
            return Err(error.with_hint(Hint::new("leave out", option)));
        }
        let files = open_batches(files, open, settings).map_err(suggest_text)?;
        Dataset::of_batch_files(files, self)
    }
}

/// Adds what to do about a file or a pipe that was not taken for text, but may be.
fn suggest_text(error: Error) -> Error {
    let may_be_text =
        |file: &str| file.to_ascii_lowercase().ends_with(".txt") || is_pipe(file.as_ref());
    let is_unexplained = error.io_error().is_none() && error.hints().is_empty();
    match is_unexplained && error.file().is_some_and(may_be_text) {
        true => error.with_hint(Hint::new("if it is CSV or JSON Lines, pass", "format")),
        false => error,
    }
}
