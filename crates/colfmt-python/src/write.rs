//! Writing files, folders and tables.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use colfmt::format::{Format, parse_delimiter};
use colfmt::write::{parse_sort_key, shared};
use colfmt::{Error, Result, Writer};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Pairs, parse};
use crate::dataset::Scan;
use crate::encryption;
use crate::error::{exception, spell};
use crate::file_object::{Method, Sink};
use crate::signals::run;
use crate::stream::BatchStream;

/// The fields of `colfmt.WriteSummary`, and the notes.
type Counts = ((u64, u64, u64, u64), Vec<String>);

#[pyclass(module = "colfmt._native", frozen)]
pub struct WriteOptions(colfmt::WriteOptions);

#[pymethods]
impl WriteOptions {
    #[new]
    fn new(arguments: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut options = colfmt::WriteOptions::new();
        for (name, value) in arguments {
            options = set_option(options, &name.to_string(), &value)?;
        }
        Ok(Self(options))
    }

    fn to_path(&self, py: Python<'_>, rows: &BatchStream, path: PathBuf) -> PyResult<Counts> {
        run(py, || {
            let format = self.0.format_for(&path)?.unwrap_or(Format::Parquet);
            drain(
                &self.checked(rows),
                Writer::create(path, rows.schema.clone(), self.0.clone().format(format))?,
            )
        })
    }

    fn to_file(&self, py: Python<'_>, rows: &BatchStream, write: Py<PyAny>) -> PyResult<Counts> {
        let sink = Sink(Method(write), None);
        run(py, || {
            drain(&self.checked(rows), Writer::new(sink, rows.schema.clone(), self.0.clone())?)
        })
    }

    /// These options, for a write that takes rows from these scans or their streams.
    fn reading(&self, parts: Vec<Bound<'_, PyAny>>) -> PyResult<Self> {
        let mut options = self.0.clone();
        for part in &parts {
            let dataset = match part.cast::<Scan>() {
                Ok(scan) => Some(scan.get().inner.dataset()),
                Err(_) => part.cast::<BatchStream>()?.get().dataset.as_ref(),
            };
            options = dataset.into_iter().fold(options, colfmt::WriteOptions::source);
        }
        Ok(Self(options))
    }

    /// These options and `scan`, fitted to each other.
    fn fit_scan(&self, py: Python<'_>, scan: &Scan) -> PyResult<(Self, Scan)> {
        let mut options = self.0.clone();
        let fitted = run(py, || options.fit_scan((*scan.inner).clone()))?;
        Ok((Self(options), Scan { inner: Arc::new(fitted), remote: scan.remote }))
    }
}

impl WriteOptions {
    /// An iterable shows its datasets only as it is read.
    fn checked(&self, rows: &BatchStream) -> BatchStream {
        let options = self.0.clone();
        rows.checked(move || options.check_decrypted())
    }
}

fn drain<W: std::io::Write>(rows: &BatchStream, mut writer: Writer<W>) -> Result<Counts> {
    for batch in rows.for_writing() {
        writer.write(&batch?)?;
    }
    let done = writer.finish()?;
    let notes = done.notes.iter().map(|note| note.describe(spell)).collect();
    Ok(((done.rows, done.files, done.bytes, done.removed_files), notes))
}

fn set_option(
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
        "format" => options.format(parse(&value.to_string())?),
        "delimiter" => options.delimiter(parse_delimiter(&value.to_string()).map_err(exception)?),
        "decimal_mark" => options.decimal_mark(parse(&value.to_string())?),
        "spreadsheet_safe" => options.spreadsheet_safe(value.is_truthy()?),
        "exact" => options.exact(value.is_truthy()?),
        "drop_metadata" => names()?.into_iter().fold(options, colfmt::WriteOptions::drop_metadata),
        "keys" => options.keys(encryption::key_set(value)?),
        "kms" => options.kms(encryption::KmsClient::new(value)?),
        "encryption" => options.encryption(encryption::settings(value)?),
        "decrypt" => options.decrypt(value.extract()?),
        "threads" => options.threads(value.extract()?),
        "storage_options" => options.storage_options(value.extract::<Pairs>()?),
        "column_encoding" | "column_compression" | "rename" => {
            for (column, text) in value.extract::<Pairs>()? {
                options = match name {
                    "column_encoding" => options.column_encoding(column, parse(&text)?),
                    "rename" => options.rename(column, text),
                    _ => options.column_compression(column, parse(&text)?),
                };
            }
            options
        }
        "sorted_by" | "sort_by" => {
            for (column, order) in names()?.iter().map(|key| parse_sort_key(key)) {
                options = match name {
                    "sort_by" => options.sort_by(column, order),
                    _ => options.sorted_by(column, order),
                };
            }
            options
        }
        _ => return Err(PyTypeError::new_err(format!("there is no option {name:?}"))),
    })
}

/// A folder that other processes fill with Parquet files, and that appears on `commit`.
#[pyclass(module = "colfmt._native", frozen)]
pub struct SharedFolder {
    folder: Mutex<Option<shared::SharedFolder>>,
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
            let options = colfmt::WriteOptions::new().overwrite(overwrite).storage_options(storage);
            let folder = shared::SharedFolder::create(path, &options)?;
            let (start, ending) = folder.file_pattern();
            Ok(Self { start: start.into(), ending, folder: Mutex::new(Some(folder)) })
        })
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let ended = || Error::invalid("this write has already ended");
        run(py, || self.take().ok_or_else(ended)?.commit())
    }

    fn abort(&self, py: Python<'_>) {
        py.detach(|| drop(self.take()));
    }
}

impl SharedFolder {
    fn take(&self) -> Option<shared::SharedFolder> {
        self.folder.try_lock().ok()?.take()
    }
}
