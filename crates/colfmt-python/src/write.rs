//! Writing files, folders and tables.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use arrow_schema::SortOptions;
use colfmt::internal::{Shuffler, StagedFolder, restrain_scan};
use colfmt::write::Mode;
use colfmt::{Error, Result, Writer};
use colfmt_io::storage::{IfExists, Location};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::dataset::{Dataset, Pairs, Scan};
use crate::error::exception;
use crate::file_object::{Method, Sink};
use crate::signals::run;
use crate::stream::BatchStream;

/// The fields of `colfmt.WriteSummary`.
type Counts = (u64, u64, u64, u64);

#[pyclass(module = "colfmt._native", frozen)]
pub struct WriteOptions(colfmt::WriteOptions);

#[pymethods]
impl WriteOptions {
    #[new]
    fn new(given: &Bound<'_, PyDict>) -> PyResult<Self> {
        let apply = |options, (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
            set(options, &name.to_string(), &value)
        };
        given.iter().try_fold(colfmt::WriteOptions::new(), apply).map(Self)
    }

    fn to_path(&self, py: Python<'_>, rows: &BatchStream, path: PathBuf) -> PyResult<Counts> {
        run(py, || drain(rows, Writer::create(path, rows.schema.clone(), self.0.clone())?))
    }

    fn to_file(&self, py: Python<'_>, rows: &BatchStream, write: Py<PyAny>) -> PyResult<Counts> {
        let sink = Sink(Method(write), None);
        run(py, || drain(rows, Writer::new(sink, rows.schema.clone(), self.0.clone())?))
    }

    fn restrain(&self, py: Python<'_>, scan: &Scan) -> PyResult<Scan> {
        let restrained = run(py, || restrain_scan((*scan.inner).clone(), &self.0))?;
        Ok(Scan { inner: Arc::new(restrained), remote: scan.remote })
    }

    /// The rows in the order that these options give them, for an output that is no `Writer`.
    fn ordered(&self, rows: &BatchStream, destination: PathBuf) -> PyResult<BatchStream> {
        let shuffler = Shuffler::new(&rows.schema, &mut self.0.clone(), Some(&destination));
        let Some(mut shuffler) = shuffler.map_err(exception)? else { return Ok(rows.clone()) };
        let (schema, rows) = (shuffler.schema(), rows.clone());
        // Only once the output is open, so that a mistake in it shows at once.
        let shuffle = std::iter::once_with(move || {
            rows.for_writing().try_for_each(|batch| shuffler.push(&batch?))?;
            shuffler.finish()
        });
        let batches = shuffle.flat_map(|outcome| -> Box<dyn Iterator<Item = _> + Send> {
            match outcome {
                Ok(batches) => Box::new(batches),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        });
        Ok(BatchStream::new(schema, batches))
    }
}

fn drain<W: std::io::Write>(rows: &BatchStream, mut writer: Writer<W>) -> Result<Counts> {
    for batch in rows.for_writing() {
        writer.write(&batch?)?;
    }
    writer.finish().map(|done| (done.rows, done.files, done.bytes, done.removed_files))
}

fn set(
    mut options: colfmt::WriteOptions,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<colfmt::WriteOptions> {
    let names = || value.extract::<Vec<String>>();
    Ok(match name {
        "compression" => options.compression(parse(&value.to_string())?),
        "profile" => options.profile(parse(&value.to_string())?),
        "page_version" => options.page_version(parse(&value.to_string())?),
        "row_group_rows" => options.row_group_rows(value.extract()?),
        "row_group_bytes" => options.row_group_bytes(value.extract()?),
        "bloom" => options.bloom(names()?),
        "partition_by" => options.partition_by(names()?),
        "max_file_size" => options.max_file_size(value.extract()?),
        "seed" => options.shuffle(value.extract()?),
        "memory_limit" => options.memory_limit(value.extract()?),
        "spill_to" => options.spill_to(value.extract::<PathBuf>()?),
        "mode" => options.mode(parse(&value.to_string())?),
        "source" => match value.cast::<Scan>() {
            Ok(scan) => options.source(scan.get().dataset()),
            Err(_) => options.source(&value.cast::<Dataset>()?.get().inner),
        },
        "threads" => options.threads(value.extract()?),
        "storage_options" => options.storage_options(value.extract::<Pairs>()?),
        "column_encoding" | "column_compression" => {
            for (column, text) in value.extract::<Pairs>()? {
                options = match name {
                    "column_encoding" => options.column_encoding(column, parse(&text)?),
                    _ => options.column_compression(column, parse(&text)?),
                };
            }
            options
        }
        "sorted_by" => names()?.iter().fold(options, |options, key| {
            let descending = key.strip_suffix(":desc");
            let order = SortOptions { descending: descending.is_some(), nulls_first: false };
            options.sorted_by(descending.unwrap_or(key), order)
        }),
        _ => return Err(PyTypeError::new_err(format!("there is no option {name:?}"))),
    })
}

fn parse<T: FromStr<Err: Into<Error>>>(text: &str) -> PyResult<T> {
    text.parse().map_err(exception)
}

pub fn if_exists(overwrite: bool) -> IfExists {
    if overwrite { IfExists::Replace } else { IfExists::Fail }
}

/// A folder that other processes fill with Parquet files, and that appears on `commit`.
#[pyclass(module = "colfmt._native", frozen)]
pub struct SharedFolder {
    folder: Mutex<Option<StagedFolder>>,
    /// What the files' paths start with. A number of six digits follows.
    #[pyo3(get)]
    start: std::ffi::OsString,
    /// What their names end in.
    #[pyo3(get)]
    ending: &'static str,
}

#[pymethods]
impl SharedFolder {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, overwrite: bool, storage: Pairs) -> PyResult<Self> {
        run(py, || {
            let location = Location::new(path, &storage.into_iter().collect())?;
            let placed = |error: Error| error.with_file(&location);
            let mode = if overwrite { Mode::Overwrite } else { Mode::Create };
            let mut folder =
                StagedFolder::new(&location, mode, None, Vec::new()).map_err(placed)?;
            let (start, ending) = folder.share()?;
            Ok(Self { folder: Mutex::new(Some(folder)), start: start.into(), ending })
        })
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let ended = || Error::invalid("this write has already ended");
        run(py, || self.take().ok_or_else(ended)?.commit().map(drop))
    }

    fn abort(&self, py: Python<'_>) {
        py.detach(|| drop(self.take()));
    }
}

impl SharedFolder {
    fn take(&self) -> Option<StagedFolder> {
        self.folder.try_lock().ok()?.take()
    }
}
