//! Arrow IPC from standard input, pipes and files.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::iter;
use std::path::{Path, PathBuf};

use arrow_schema::SchemaRef;
use colfmt::{Error, Result};
use colfmt_common::interrupt::interrupted;
use colfmt_common::metadata::{RowChange, check_crs};
use colfmt_ipc::{ReadOptions, detect_format, widen_pipe};

use super::{BatchIterator, Sequence};
use crate::signals::in_background;

pub const STANDARD_INPUT: &str = "standard input";

pub fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether `path` starts as IPC does, or is a pipe, through which no dataset can be read.
pub fn is_ipc(path: &Path) -> bool {
    let mut start = [0; 8];
    match fs::metadata(path) {
        _ if is_standard_input(path) => true,
        Ok(metadata) if metadata.is_file() => {
            let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
            read.is_ok() && detect_format(&start).is_some()
        }
        Ok(metadata) => !metadata.is_dir(),
        Err(_) => false,
    }
}

/// The batches of each path in turn. Only one is open at a time.
pub fn open(paths: &[PathBuf]) -> Result<Sequence> {
    let files = paths.iter().map(|path| path.display().to_string()).collect();
    let mut paths = paths.iter().cloned();
    let mut sequence = open_one(&paths.next().unwrap_or_default())?;
    if paths.len() > 0 {
        sequence = sequence.labelled(RowChange::Added);
    }
    let (first, schema) = (sequence.name.clone(), sequence.schema.clone());
    let later = paths.collect::<Vec<_>>().into_iter().flat_map(move |path| {
        open_later(&path, &first, &schema).unwrap_or_else(|error| Box::new(iter::once(Err(error))))
    });
    sequence.batches = Box::new(sequence.batches.chain(later));
    Ok(Sequence { files, ..sequence })
}

fn open_later(path: &Path, first: &str, schema: &SchemaRef) -> Result<BatchIterator> {
    let later = open_one(path)?.labelled(RowChange::Added);
    check_crs(&later.schema, schema, first).map_err(|error| error.with_file(&later.name))?;
    if later.schema.fields() != schema.fields() {
        let message = format_args!("its columns are not those of {first}");
        return Err(Error::invalid(message).with_file(later.name));
    }
    Ok(later.batches)
}

pub(super) fn open_one(path: &Path) -> Result<Sequence> {
    let options = ReadOptions::default().limits(crate::limits::chosen());
    let is_input = is_standard_input(path);
    if is_input && io::stdin().is_terminal() {
        return Err(Error::invalid("- reads standard input, but that is a terminal"));
    }
    let name = if is_input { STANDARD_INPUT.to_owned() } else { path.display().to_string() };
    let (is_file, path) = (!is_input && path.is_file(), path.to_owned());
    let open = move || match is_input {
        true => {
            widen_pipe(&io::stdin());
            options.name(STANDARD_INPUT).open_reader(io::stdin())
        }
        false => options.open(path),
    };
    let mut reader = match is_file {
        true => open()?,
        false => in_background(iter::once_with(open))?.next().ok_or_else(interrupted)??,
    };
    let schema = reader.schema();
    // Two streams in one pipe must not pass for the first alone.
    let check_end = iter::once_with(move || is_input && io::stdin().read_exact(&mut [0]).is_ok());
    let surplus = check_end.filter(|&has_more| has_more).map(|_| {
        Err(Error::corrupt("more data follows the end of the stream").with_file(STANDARD_INPUT))
    });
    let batches = iter::from_fn(move || reader.next_batch().transpose()).chain(surplus);
    let batches: BatchIterator =
        if is_file { Box::new(batches) } else { Box::new(in_background(batches)?) };
    Ok(Sequence { name, files: Vec::new(), rows: None, schema, numeric_keys: Vec::new(), batches })
}
