//! `colfmt._native`, the compiled half of the Python package.
//!
//! The package's interface, with its defaults and docstrings, is the Python code in `python/colfmt`.
//! `_native.pyi` there describes what this module gives it.

mod allocator;
mod arguments;
mod backfill;
mod batch;
mod blob;
mod capsule;
mod dataset;
mod encryption;
mod error;
mod file_object;
mod import;
mod inspect;
mod ipc;
mod limits;
mod loader;
mod ndarrays;
mod numpy;
mod open;
mod search;
mod signals;
mod sql;
mod stream;
mod table;
mod tensor;
mod write;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    use crate::{
        arguments::{is_named, parse_age, parse_size},
        backfill::BackfillOptions,
        batch::{Batch, Schema, batch_from_bytes},
        blob::Blob,
        dataset::{Dataset, Scan, dataset_from_bytes, scan_from_bytes},
        error::{ConflictError, CorruptError},
        import::{import_batches, import_stream},
        inspect::{inspect, verify},
        ipc::{ipc_from_buffer, ipc_from_file, ipc_from_path, ipc_to_file, ipc_to_pipe},
        loader::{Loader, Pass, random_split, row_bytes},
        ndarrays::to_ndarrays,
        open::OpenOptions,
        search::{IndexOptions, search},
        sql::{Expression, SqlValues, expression_steps},
        stream::BatchStream,
        table::{Catalog, Table, table_from_bytes},
        write::{SharedFolder, WriteOptions},
    };

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        colfmt::interrupt::interrupt_with(crate::signals::check_at);
        Ok(())
    }
}
