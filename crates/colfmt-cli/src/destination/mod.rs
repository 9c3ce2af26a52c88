//! What `convert` writes, which the destination's name decides.

mod ipc;
mod parquet;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};
use clap::Args;
use colfmt::filter::Column;
use colfmt::write::{Compression, Mode};
use colfmt::{Dataset, Error, ErrorKind, Result};
use colfmt_io::storage::{AtomicOutput, IfExists, Location};
pub use text::CsvFlags;

use crate::sort::Sorting;
use crate::text::{Formulas, Syntax};
use crate::{report, wrong_usage};

/// An output that appears only when it is finished.
pub trait Output {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Finished>;
}

pub struct Finished {
    pub files: usize,
    /// The size of all files, if it is known.
    pub bytes: Option<u64>,
    pub removed_files: u64,
}

#[derive(Args)]
pub struct Destination {
    #[arg(skip)]
    pub path: PathBuf,
    /// The dataset that the rows come from, if they do.
    #[arg(skip)]
    pub source: Option<Dataset>,
    /// If DEST exists: append adds the rows to a folder or a Lance table, overwrite-partitions
    /// replaces the partitions that they have, and overwrite replaces all [default: create]
    #[arg(long)]
    mode: Option<Mode>,
    /// Short for --mode overwrite; a Lance table keeps its older versions
    #[arg(long, conflicts_with = "mode")]
    overwrite: bool,
    /// none, snappy, lz4, zstd, gzip or brotli, with a level as in zstd:9 [default: zstd for
    /// Parquet, else none]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,
    /// Leave out this key of the schema's metadata, which is otherwise kept
    #[arg(long, value_name = "KEY")]
    drop_metadata: Vec<String>,
    #[command(flatten)]
    pub sorting: Sorting,
    #[command(flatten)]
    parquet: parquet::Flags,
    #[command(flatten)]
    pub csv: CsvFlags,
}

#[derive(Clone, Copy)]
pub enum Format {
    Parquet,
    Lance,
    Ipc(colfmt_ipc::Format, colfmt_ipc::Compression),
    Text(Syntax, Compression),
}

impl Format {
    pub fn is_csv(self) -> bool {
        matches!(self, Self::Text(Syntax::Csv | Syntax::Tsv, _))
    }
}

impl Destination {
    /// The format to write. It exits if the flags do not fit that.
    pub fn format(&self) -> Format {
        let extension = self.path.extension().unwrap_or_default().to_ascii_lowercase();
        let ipc = |format| Format::Ipc(format, ipc::compression(self.compression));
        let format = match extension.to_str().unwrap_or_default() {
            "parquet" | "parq" | "pq" => Format::Parquet,
            "lance" if self.compression.is_some() => {
                wrong_usage("Lance picks its own compression for each page")
            }
            "lance" => Format::Lance,
            "arrow" | "feather" | "ipc" => ipc(colfmt_ipc::Format::File),
            "arrows" => ipc(colfmt_ipc::Format::Stream),
            _ if let Some(syntax) = text::syntax(&self.path) => {
                Format::Text(syntax, text::compression(&self.path, self.compression))
            }
            _ if self.is_table() => Format::Lance,
            _ if self.is_folder() => Format::Parquet,
            _ => wrong_usage(
                "DEST must end in .parquet, .lance, .arrow, .arrows, .csv, .tsv or .jsonl, the last three \
                 perhaps with .gz or .zst; a folder needs --partition-by, --max-file-size, --mode append or \
                 --mode overwrite-partitions; for standard output, use colfmt cat",
            ),
        };
        if let Some(flag) = self.parquet.first_given()
            && !matches!(format, Format::Parquet)
        {
            wrong_usage(&format!("{flag} is for a Parquet destination"));
        }
        if self.mode().keeps_rows() && !matches!(format, Format::Parquet | Format::Lance) {
            wrong_usage("only a folder of Parquet or a Lance table can keep its old rows");
        }
        if let Some(flag) = self.csv.first_given().filter(|_| !format.is_csv()) {
            wrong_usage(&format!("{flag} is for a CSV destination"));
        }
        format
    }

    fn mode(&self) -> Mode {
        if self.overwrite { Mode::Overwrite } else { self.mode.unwrap_or_default() }
    }

    /// Whether a table is there to be changed, whatever its name.
    fn is_table(&self) -> bool {
        matches!(self.mode(), Mode::Append | Mode::Overwrite)
            && !self.parquet.is_folder()
            && crate::limits::open_options().open_table(&self.path).is_ok()
    }

    fn is_folder(&self) -> bool {
        self.parquet.is_folder() || self.mode().keeps_rows()
    }

    /// The types that text is read as, because the rows that stay in DEST have them.
    pub fn expected_columns(&self, renames: &[(String, String)]) -> Fields {
        // Whatever is wrong with DEST, the writer will say.
        let open = || crate::limits::open_options().open(&self.path).ok();
        let Some(dataset) = self.mode().keeps_rows().then(open).flatten() else {
            return Fields::empty();
        };
        // A column of text without values may only have got that type for want of any.
        let is_typed = |field: &Field| {
            let values = dataset.scan().filter(Column::named(field.name()).is_not_null());
            !field.data_type().is_string() || values.limit(1).count().is_ok_and(|rows| rows > 0)
        };
        let as_read = |field: &FieldRef| match renames.iter().find(|(_, new)| new == field.name()) {
            Some((old, _)) => Field::clone(field).with_name(old),
            None => Field::clone(field),
        };
        let schema = dataset.schema();
        let fields = schema.fields().iter();
        fields.filter(|field| dataset.version().is_some() || is_typed(field)).map(as_read).collect()
    }

    pub fn create(
        &self,
        format: Format,
        schema: SchemaRef,
        threads: Option<usize>,
    ) -> Result<Box<dyn Output>> {
        let schema = self.without_dropped_metadata(Arc::unwrap_or_clone(schema));
        match format {
            Format::Parquet | Format::Lance => parquet::create(self, schema, threads),
            Format::Ipc(format, codec) => {
                self.file().and_then(|file| ipc::create(file, schema, format, codec))
            }
            Format::Text(syntax, codec) => {
                let format = self.csv.format(syntax, Formulas::Refuse);
                self.file().and_then(|file| text::create(file, &schema, format, codec))
            }
        }
        .map_err(|error| self.advise(format, error))
    }

    fn without_dropped_metadata(&self, mut schema: Schema) -> SchemaRef {
        for key in &self.drop_metadata {
            // No error, since only the first file's metadata comes this far, and only if it is text.
            if schema.metadata.remove(key).is_none() {
                report(&format!("note: the metadata has no key {key:?} to drop"));
            }
        }
        Arc::new(schema)
    }

    fn file(&self) -> Result<AtomicOutput> {
        let replaces = self.mode() == Mode::Overwrite;
        let location = Location::new(&self.path, &Default::default())?;
        location.create_parent()?;
        location.create(if replaces { IfExists::Replace } else { IfExists::Fail })
    }

    /// Says in flags what to do about an output that exists.
    pub fn advise(&self, format: Format, error: Error) -> Error {
        let advised = |message| Error::new(ErrorKind::AlreadyExists, message);
        match format {
            _ if error.kind() != ErrorKind::AlreadyExists => error,
            Format::Lance => advised(format!(
                "{error}; pass --mode append to add the rows, or --overwrite to replace all"
            )),
            Format::Parquet if self.is_folder() => advised(
                "the folder is not empty; pass --mode append to add the rows, --mode \
                 overwrite-partitions to replace the partitions that they have, or --overwrite \
                 to replace all of it"
                    .to_owned(),
            )
            .with_file(error.file().unwrap_or_default()),
            _ => advised(format!("{error}; pass --overwrite to replace it")),
        }
    }
}

fn commit(file: AtomicOutput) -> Result<Finished> {
    let location = file.location().clone();
    file.commit()?;
    Ok(Finished { files: 1, bytes: location.as_path().and_then(local_size), removed_files: 0 })
}

/// The size of a regular file on the local disk.
pub fn local_size(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len())
}
