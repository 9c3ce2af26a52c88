//! The settings that datasets and tables are opened with.

use std::path::PathBuf;

use arrow_schema::TimeUnit;
use colfmt::dataset::DatasetInput;
use colfmt::format::{TextOptions, parse_delimiter, parse_encoding, parse_type};
use colfmt::{Bytes, DiskCache};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};

use crate::arguments::{Pairs, choose, is_url, parse, set};
use crate::dataset::Dataset;
use crate::error::{exception, spell};
use crate::stream::BatchStream;
use crate::table::{Catalog, Table, Version};
use crate::{encryption, limits, signals};

#[pyclass(module = "colfmt._native", frozen)]
pub struct OpenOptions(pub colfmt::OpenOptions);

#[pymethods]
impl OpenOptions {
    #[new]
    #[pyo3(signature = (
        storage_options, version = None, int96_unit = None, cache_bytes = None, limits = None,
        index_cache_bytes = None, branch = None, keys = None, kms = None, aad_prefix = None,
        decrypt = false, cache = None, cache_limit = None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        storage_options: Pairs,
        version: Option<Version>,
        int96_unit: Option<&str>,
        cache_bytes: Option<usize>,
        limits: Option<limits::Settings>,
        index_cache_bytes: Option<usize>,
        branch: Option<String>,
        keys: Option<&Bound<'_, PyAny>>,
        kms: Option<&Bound<'_, PyAny>>,
        aad_prefix: Option<&Bound<'_, PyAny>>,
        decrypt: bool,
        cache: Option<PathBuf>,
        cache_limit: Option<u64>,
    ) -> PyResult<Self> {
        let mut options = colfmt::OpenOptions::new().storage_options(storage_options);
        options = options.keyring(encryption::keyring(keys, kms, aad_prefix)?).decrypt(decrypt);
        options = options.limits(limits::parse(limits)?);
        options = set(options, version, colfmt::OpenOptions::version);
        options = set(options, branch, colfmt::OpenOptions::branch);
        if let Some(unit) = int96_unit {
            let units = [("us", TimeUnit::Microsecond), ("ns", TimeUnit::Nanosecond)];
            options = options.int96_unit(choose("int96_unit", unit, units)?);
        }
        let cache = cache.map(|folder| set(DiskCache::new(folder), cache_limit, DiskCache::limit));
        options = set(options, cache, colfmt::OpenOptions::disk_cache);
        options = set(options, index_cache_bytes, colfmt::OpenOptions::index_cache_bytes);
        Ok(Self(set(options, cache_bytes, colfmt::OpenOptions::cache_bytes)))
    }

    /// The same, with the settings for a table on a server.
    fn with_access(&self, token: Option<&str>, tls_ca: Option<PathBuf>, insecure: bool) -> Self {
        let options = set(self.0.clone().insecure(insecure), token, colfmt::OpenOptions::token);
        Self(set(options, tls_ca, colfmt::OpenOptions::tls_ca))
    }

    /// The dataset, and its notes.
    fn open(
        &self,
        inputs: Vec<Bound<'_, PyAny>>,
        format: Option<&str>,
        types: &Bound<'_, PyDict>,
        types_of: Option<&Dataset>,
        text: &Bound<'_, PyDict>,
    ) -> PyResult<(Dataset, Vec<String>)> {
        let (input, may_block) = dataset_input(&inputs)?;
        let text = text_options(text)?;
        let mut options = self.0.clone().text(text.clone());
        options = set(options, format.map(parse).transpose()?, colfmt::OpenOptions::format);
        options = with_types(options, types)?;
        let may_block = may_block || types_of.is_some_and(|dataset| dataset.remote);
        let types_of = types_of.map(|dataset| dataset.inner.clone());
        let dataset = signals::read(types.py(), may_block, move || {
            if let Some(destination) = types_of {
                options = options.types_of(&destination, &[])?;
            }
            let dataset = options.open(input)?;
            text.check_format(dataset.format()).map(|()| dataset)
        })?;
        let notes = dataset.notes().iter().map(|note| note.describe(spell)).collect();
        Ok((dataset.into(), notes))
    }

    fn open_table(&self, py: Python<'_>, place: PathBuf) -> PyResult<Table> {
        let options = self.0.clone();
        let remote = is_url(&place.to_string_lossy());
        signals::read(py, remote, move || options.open_table(place)).map(Table)
    }

    fn create_table(
        &self,
        py: Python<'_>,
        place: PathBuf,
        rows: &BatchStream,
        stable_row_ids: bool,
    ) -> PyResult<Table> {
        let options = self.0.clone().stable_row_ids(stable_row_ids);
        signals::run(py, || options.create_table(place, rows.for_table(&options))).map(Table)
    }

    fn link_table(
        &self,
        place: PathBuf,
        sources: Vec<Bound<'_, PyAny>>,
        types: &Bound<'_, PyDict>,
    ) -> PyResult<Table> {
        let (sources, _) = dataset_input(&sources)?;
        let options = with_types(self.0.clone(), types)?;
        signals::run(types.py(), || options.link_table(place, sources)).map(Table)
    }

    /// One process's rows of a write that `commit_shares` completes.
    fn write_share(
        &self,
        py: Python<'_>,
        place: PathBuf,
        mode: &str,
        rows: &BatchStream,
    ) -> PyResult<Vec<u8>> {
        let mode = parse(mode)?;
        signals::run(py, || self.0.write_table_share(place, mode, rows.for_table(&self.0)))
    }

    fn commit_shares(
        &self,
        place: PathBuf,
        mode: &str,
        schema: &Bound<'_, PyAny>,
        shares: Vec<Vec<u8>>,
    ) -> PyResult<()> {
        let py = schema.py();
        let mode = parse(mode)?;
        let schema = crate::import::schema(schema)?;
        signals::run(py, || self.0.commit_table_shares(place, mode, &schema, &shares).map(drop))
    }

    fn open_catalog(&self, py: Python<'_>, root: PathBuf) -> PyResult<Catalog> {
        signals::run(py, || self.0.open_catalog(root)).map(Catalog)
    }
}

/// A type is a name, or has an Arrow schema.
fn with_types(
    mut options: colfmt::OpenOptions,
    types: &Bound<'_, PyDict>,
) -> PyResult<colfmt::OpenOptions> {
    for (path, stated) in types {
        let field = match stated.extract() {
            Ok(name) => parse_type(name).map_err(exception)?,
            Err(_) if stated.hasattr("__arrow_c_schema__")? => crate::import::field(&stated)?,
            Err(_) => {
                let expected = "an Arrow type or a name such as 'string'";
                return Err(PyTypeError::new_err(format!("{stated:?} is not {expected}")));
            }
        };
        options = options.types([(path.extract::<String>()?, field)]);
    }
    Ok(options)
}

/// The inputs, and whether reading them may wait for a network or a pipe.
pub fn dataset_input(inputs: &[Bound<'_, PyAny>]) -> PyResult<(DatasetInput, bool)> {
    let input = |input: &Bound<'_, PyAny>| -> PyResult<DatasetInput> {
        match input.cast::<PyBytes>() {
            Ok(file) => Ok(Bytes::from_owner(PyBackedBytes::from(file.clone())).into()),
            Err(_) => Ok(input.extract::<PathBuf>()?.into()),
        }
    };
    let input: DatasetInput = inputs.iter().map(input).collect::<PyResult<_>>()?;
    let may_block = input.is_remote() || input.has_pipe();
    Ok((input, may_block))
}

fn text_options(arguments: &Bound<'_, PyDict>) -> PyResult<TextOptions> {
    let mut options = TextOptions::new();
    for (name, value) in arguments {
        let text = value.to_string();
        options = match name.extract()? {
            "encoding" => options.encoding(parse_encoding(&text).map_err(exception)?),
            "delimiter" => options.delimiter(parse_delimiter(&text).map_err(exception)?),
            "quotes" => options.quotes(parse(&text)?),
            "decimal_mark" => options.decimal_mark(parse(&text)?),
            "header" => options.header(value.is_truthy()?),
            "keep_empty_rows" => options.keep_empty_rows(value.is_truthy()?),
            "skip_lines" => options.skip_lines(value.extract()?),
            "max_record_size" => options.max_record_size(value.extract()?),
            "ignore_lines" => set(options, value.extract::<Vec<u64>>()?, TextOptions::ignore_lines),
            "date_format" => {
                set(options, value.extract::<Vec<String>>()?, TextOptions::date_format)
            }
            "null" => set(options, value.extract::<Vec<String>>()?, TextOptions::null),
            other => return Err(PyValueError::new_err(format!("there is no option {other:?}"))),
        };
    }
    Ok(options)
}
