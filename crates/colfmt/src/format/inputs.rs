//! The files, pipes and bytes that are to be read in order, each with its format and partition.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use colfmt_common::format::Format;
use colfmt_io::storage::Location;
use colfmt_io::{Session, Source};
use colfmt_table::directory::hive::{self, Partition};
use colfmt_table::directory::listing::expand;
use colfmt_table::format::is_table_file;
use colfmt_table::open::{DatasetInput, InputItem, is_pipe, is_standard_input};

use crate::{Error, Result};

const STANDARD_INPUT: &str = "standard input";

pub struct InputFile {
    pub name: String,
    pub format: Option<Format>,
    pub partition: Partition,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Stored(Location),
    Source(Arc<dyn Source>),
    /// A named pipe or a device. It can be read only once, as can standard input.
    Pipe(PathBuf),
    StandardInput,
}

/// The format that an item has on the face of it. Only standard input is looked into, and a file
/// whose name says Arrow IPC or nothing.
pub fn format_of(item: &InputItem) -> Option<Format> {
    match item {
        InputItem::Memory(bytes) => Format::of_content(bytes),
        InputItem::Source(source) => Format::of_name(source.name()),
        InputItem::Place(path) if is_standard_input(path) => {
            let mut input = io::stdin().lock();
            let start = if input.is_terminal() { &[] } else { input.fill_buf().unwrap_or(&[]) };
            Some(Format::of_partial_content(start).map_or(Format::Csv, |_| Format::ArrowStream))
        }
        InputItem::Place(path) if is_table_file(path) => Some(Format::Parquet),
        InputItem::Place(path) => match Format::of_name(path) {
            Some(named @ (Format::Parquet | Format::Lance)) => Some(named),
            _ if path.is_dir() => None,
            Some(named) if named.is_text() => Some(named),
            _ if is_pipe(path) => Some(Format::ArrowStream),
            named => read_magic(path).or(named),
        },
    }
}

fn read_magic(path: &Path) -> Option<Format> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).ok()?;
    Format::of_content(&start)
}

/// Every file of `input`, in the `stated` format or else in its own.
pub fn list(
    input: &DatasetInput,
    session: &Session,
    stated: Option<Format>,
) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    for (item, outer) in input.items().iter().zip(input.outer_partitions()) {
        let mut add = |name: String, format: Option<Format>, mut partition, content| {
            hive::prepend(&outer, &mut partition);
            files.push(InputFile { name, format: stated.or(format), partition, content });
        };
        let (name, content) = match item {
            InputItem::Memory(bytes) => {
                (bytes.name().to_owned(), Content::Source(Arc::new(bytes.clone())))
            }
            InputItem::Source(source) => {
                (source.name().to_owned(), Content::Source(session.cached(source.clone())))
            }
            InputItem::Place(path) if is_standard_input(path) => {
                if stated.is_none() && io::stdin().is_terminal() {
                    return Err(Error::invalid("- reads standard input, but that is a terminal"));
                }
                (STANDARD_INPUT.to_owned(), Content::StandardInput)
            }
            // A pipe or a device brings bytes from elsewhere.
            InputItem::Place(path) if is_pipe(path) && !session.is_confined() => {
                (path.display().to_string(), Content::Pipe(path.clone()))
            }
            InputItem::Place(path) => {
                if let Some(entries) = expand(path, session)? {
                    for entry in entries {
                        let partition = hive::parse(&entry.name);
                        let format = Format::of_name(&entry.name);
                        let name = entry.location.to_string();
                        add(name, format, partition, Content::Stored(entry.location));
                    }
                    continue;
                }
                let location = session.locate(path)?;
                (location.to_string(), Content::Stored(location))
            }
        };
        // A file that has failed as Parquet may be Arrow IPC under that name.
        let format = match (format_of(item), item) {
            (Some(Format::Parquet), InputItem::Place(path)) if path.is_file() => read_magic(path),
            (format, _) => format,
        };
        add(name, format, Partition::new(), content);
    }
    Ok(files)
}
