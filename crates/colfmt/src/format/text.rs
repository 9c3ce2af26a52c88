//! CSV, TSV and JSON Lines as a dataset's files.

use std::fs::File;
use std::io;

use colfmt_common::format::Format;
use colfmt_io::sequential::spool;
use colfmt_table::open::OpenSettings;
use colfmt_text::{Import, TextFile, TextOptions};

use super::batch_files::FileRows;
use super::inputs::{Content, InputFile};
use super::keys::Keys;
use super::settings::FormatSettings;
use crate::{Error, Hint, Result};

/// Reads the files once for their types.
pub fn open(
    files: Vec<InputFile>,
    keys: &Keys,
    open: &OpenSettings,
    settings: &FormatSettings,
) -> Result<FileRows> {
    let mut options = settings.text.clone().limits(open.limits).expect_types(&settings.expected);
    for (path, field) in &open.retyping.types {
        // No file need have a column for a key.
        options = match keys.names().any(|key| key == path) {
            true => options.expect_types(&vec![field.clone().with_name(path)].into()),
            false => options.column_type(path, field.clone()),
        };
    }
    let files: Vec<_> = files
        .into_iter()
        .map(|file| open_file(file, settings.format, &options))
        .collect::<Result<_>>()?;
    let format = files.first().map_or(Format::Csv, TextFile::format);
    let import = if settings.may_widen { Import::open_fitting } else { Import::open };
    let import = import(files, options)?;
    Ok(FileRows {
        format,
        notes: import.notes().to_vec(),
        schema: import.schema(),
        num_rows: import.num_rows(),
        read: Box::new(move |file, is_marked| Ok(import.read(file, is_marked))),
    })
}

fn open_file(file: InputFile, stated: Option<Format>, options: &TextOptions) -> Result<TextFile> {
    let InputFile { name, format, content, .. } = file;
    // What text it is shows only once standard input is copied.
    let format = if matches!(content, Content::StandardInput) { stated } else { format };
    let format = format.filter(|format| format.is_text());
    let source = match content {
        Content::StandardInput => spool(name, io::stdin())?,
        Content::Pipe(path) => {
            let pipe = File::open(path).map_err(|error| Error::from(error).with_file(&name))?;
            spool(name, pipe)?
        }
        _ if format.is_none() => {
            let cause = "it is not named as CSV or JSON Lines, as other sources are";
            let hint = Hint::new("if it is text, pass", "format");
            return Err(Error::invalid(cause).with_file(name).with_hint(hint));
        }
        Content::Stored(location) => location.open()?,
        Content::Source(source) => source,
    };
    match format {
        Some(format) => Ok(TextFile::new(source, format)),
        None => TextFile::detect(source, options),
    }
}
