//! The readers of rows that come in order, as far as this build has them.

use colfmt_common::format::Format;
use colfmt_table::open::OpenSettings;

use super::batch_files::BatchFiles;
use super::inputs::InputFile;
use super::keys::Keys;
use super::settings::FormatSettings;
use crate::{Error, Result};

#[cfg_attr(not(all(feature = "ipc", feature = "text")), allow(unused_variables))]
pub fn open_batches(
    files: Vec<InputFile>,
    open: &OpenSettings,
    settings: &FormatSettings,
) -> Result<BatchFiles> {
    let partitions = files.iter().map(|file| file.partition.clone()).collect();
    let keys = Keys::new(partitions, &open.retyping.types, &settings.expected)?;
    let names = files.iter().map(|file| file.name.clone()).collect();
    let text = files.iter().filter_map(|file| file.format).find(|format| format.is_text());
    let rows = match text.unwrap_or(Format::ArrowStream) {
        #[cfg(feature = "text")]
        format if format.is_text() => super::text::open(files, &keys, open, settings),
        #[cfg(feature = "ipc")]
        format if format.is_ipc() => super::ipc::open(files, &keys, open),
        format => Err(lacks_feature(format)),
    };
    Ok(BatchFiles::new(names, rows?, keys))
}

pub fn lacks_feature(format: Format) -> Error {
    let feature = match format {
        Format::Lance => "lance",
        Format::Delta => "delta",
        _ if format.is_ipc() => "ipc",
        _ => "text",
    };
    Error::unsupported(format_args!("{format} needs colfmt's cargo feature `{feature}`"))
}
