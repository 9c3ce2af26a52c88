//! Runs the `colfmt` binary.

#![allow(clippy::unwrap_used, clippy::panic)]

mod cat;
mod convert;
mod encryption;
mod examine;
mod folders;
mod import;
mod limits;
mod pipes;
mod schema;
mod search;
mod sort;
mod sql;
mod table;

use std::fs::File;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

/// A folder in which the command runs.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With [`sample`] as `t.parquet` and as `t.arrow`.
    fn with_sample(rows: i64) -> Self {
        let (folder, batch) = (Self::new(), sample(rows));
        folder.save_parquet("t.parquet", &batch);
        folder.save_ipc("t.arrow", &batch);
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn save_parquet(&self, name: &str, batch: &RecordBatch) {
        let file = File::create(self.path().join(name)).unwrap();
        let options = WriterProperties::builder().set_max_row_group_row_count(Some(1000)).build();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(options)).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }

    fn save_ipc(&self, name: &str, batch: &RecordBatch) {
        let file = File::create(self.path().join(name)).unwrap();
        let mut writer = colfmt_ipc::Writer::file(file, batch.schema()).unwrap();
        for start in (0..batch.num_rows()).step_by(1000) {
            writer.write(&batch.slice(start, (batch.num_rows() - start).min(1000))).unwrap();
        }
        writer.finish().unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_colfmt"));
        command.args(arguments).current_dir(self.path()).env_remove("COLUMNS").stdin(Stdio::null());
        command
    }

    fn attempt(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The standard output of a run that must succeed.
    fn run(&self, arguments: &[&str]) -> String {
        let output = self.attempt(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The standard error of a run that must exit with `status`.
    fn fail(&self, status: i32, arguments: &[&str]) -> String {
        let output = self.attempt(arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments:?}: {message}");
        message
    }
}

/// Row `i` has `id` = i, `text` = "row i" and `meta` = {source: "web", rank: -i}.
fn sample(rows: i64) -> RecordBatch {
    let numbers = |sign: i64| Arc::new(Int64Array::from_iter_values((0..rows).map(|i| sign * i)));
    let text = StringArray::from_iter_values((0..rows).map(|i| format!("row {i}")));
    let source = Arc::new(StringArray::from(vec!["web"; rows as usize])) as ArrayRef;
    let meta = StructArray::try_from(vec![("source", source), ("rank", numbers(-1))]).unwrap();
    let columns =
        [("id", numbers(1) as ArrayRef), ("text", Arc::new(text)), ("meta", Arc::new(meta))];
    RecordBatch::try_from_iter(columns).unwrap()
}
