//! Results that outlast a failed run. Each file is an Arrow IPC stream: a `UInt32` column with the
//! offsets of some rows of one fragment, ascending, and then the computed columns.
//!
//! ```text
//! _backfill/<name>/<job>-<source>-<first offset>-<run>.arrows
//!
//! job      a hash of the input columns' names, and of the field that is filled
//! source   a hash of the input fields, and of the fragment with its files that hold them
//! run      random
//! ```
//!
//! Data files never change, so results with the same `source` were made from the same values.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use colfmt_common::{Error, Result, ensure};
use colfmt_io::storage::IfExists;
use foldhash::HashMap;
use prost::Message;
use twox_hash::XxHash64;

use crate::versioned::commit::random;
use crate::versioned::fragment::TableFragment;
use crate::versioned::messages::Fragment;
use crate::versioned::store::{BACKFILL, TableStore, if_found};

/// In the metadata of the offsets: the input columns' names, each followed by a zero byte.
const INPUTS_KEY: &str = "colfmt:inputs";

/// Results are saved once they took a tenth of the run so far, but within these times.
const MIN_UNSAVED_TIME: Duration = Duration::from_millis(200);
const MAX_UNSAVED_TIME: Duration = Duration::from_secs(30);
const MAX_UNSAVED_BYTES: usize = 64 << 20;
/// Results that come faster than this are computed again sooner than they are saved and read.
const MAX_BYTES_PER_SECOND: f64 = 50e6;

/// The function's results for one batch.
#[derive(Clone)]
pub(super) struct Results {
    /// Of its rows in their fragment. There is at least one.
    pub offsets: UInt32Array,
    pub values: RecordBatch,
}

/// The results of consecutive batches of one fragment.
#[derive(Clone)]
pub(super) struct Piece {
    source: u64,
    first: u32,
    pub run: u64,
    /// Empty once it is in a file.
    unsaved: Vec<Results>,
}

/// The results so far of one job, in files and in memory.
pub(super) struct KeptResults {
    store: TableStore,
    /// Without one, nothing is saved.
    folder: Option<String>,
    job: u64,
    /// The first column of each file.
    offsets: FieldRef,
    run: u64,
    /// By source.
    pieces: HashMap<u64, Vec<Piece>>,
    /// The sources of the pieces that are in memory.
    unsaved_sources: Vec<u64>,
    unsaved_bytes: usize,
    unsaved_time: Duration,
    total_time: Duration,
}

impl KeptResults {
    pub fn open(store: &TableStore, name: Option<&str>, job: u64, inputs: &[&str]) -> Result<Self> {
        let mut offsets = Field::new("_rowoffset", DataType::UInt32, false);
        let names: String = inputs.iter().flat_map(|name| [*name, "\0"]).collect();
        offsets.metadata_mut().insert(INPUTS_KEY, names);
        let mut kept = Self {
            store: store.clone(),
            folder: name.map(folder_of).transpose()?,
            job,
            offsets: Arc::new(offsets),
            run: random(),
            pieces: HashMap::default(),
            unsaved_sources: Vec::new(),
            unsaved_bytes: 0,
            unsaved_time: Duration::ZERO,
            total_time: Duration::ZERO,
        };
        for piece in kept.list()? {
            kept.pieces.entry(piece.source).or_default().push(piece);
        }
        Ok(kept)
    }

    pub fn folder(&self) -> &str {
        self.folder.as_deref().unwrap_or(BACKFILL)
    }

    fn list(&self) -> Result<Vec<Piece>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let parse = |name: &str| {
            let [job, source, first, run] = parse_name(name)?;
            let piece = Piece { source, first: first.try_into().ok()?, run, unsaved: Vec::new() };
            (job == self.job).then_some(piece)
        };
        Ok(self.store.list(folder)?.iter().filter_map(|entry| parse(&entry.name)).collect())
    }

    fn path(&self, Piece { source, first, run, .. }: &Piece) -> String {
        format!("{}/{:016x}-{source:016x}-{first:08x}-{run:016x}.arrows", self.folder(), self.job)
    }

    /// Those of one source, by their first rows.
    pub fn pieces(&self, source: u64) -> Vec<Piece> {
        let mut pieces = self.pieces.get(&source).cloned().unwrap_or_default();
        pieces.sort_by_key(|piece| piece.first);
        pieces
    }

    /// The batches of `piece`. If a cleanup has taken its file, or that is damaged, there are none.
    pub fn read(&self, piece: &Piece) -> Result<Vec<Results>> {
        if !piece.unsaved.is_empty() {
            return Ok(piece.unsaved.clone());
        }
        let file = self.store.name(&self.path(piece));
        let bytes = if_found(self.store.call(|| file.read()))?;
        let options = colfmt_ipc::ReadOptions::new().limits(self.store.limits);
        let decode = |bytes| -> Result<Vec<Results>> {
            options.open_bytes(bytes)?.map(|batch| Results::from_stored(batch?)).collect()
        };
        Ok(bytes.map(decode).and_then(Result::ok).unwrap_or_default())
    }

    /// Notes `results`, which took so much `time`. They may be the next of the last ones.
    pub fn push(
        &mut self,
        source: u64,
        results: Results,
        is_next: bool,
        time: Duration,
    ) -> Result<()> {
        if self.unsaved_bytes >= MAX_UNSAVED_BYTES {
            self.forget_unsaved();
        }
        self.unsaved_bytes += results.values.get_array_memory_size();
        self.unsaved_time += time;
        self.total_time += time;
        let pieces = self.pieces.entry(source).or_default();
        match pieces.last_mut().filter(|last| is_next && !last.unsaved.is_empty()) {
            Some(last) => last.unsaved.push(results),
            None => {
                let first = results.offsets.value(0);
                pieces.push(Piece { source, first, run: self.run, unsaved: vec![results] });
                self.unsaved_sources.push(source);
            }
        }
        let interval = (self.total_time / 10).clamp(MIN_UNSAVED_TIME, MAX_UNSAVED_TIME);
        let is_due = self.unsaved_time >= interval || self.unsaved_bytes >= MAX_UNSAVED_BYTES;
        let is_costly =
            self.unsaved_bytes as f64 <= self.unsaved_time.as_secs_f64() * MAX_BYTES_PER_SECOND;
        if is_due && is_costly { self.save() } else { Ok(()) }
    }

    /// Writes the results that are in memory.
    pub fn save(&mut self) -> Result<()> {
        let Some(folder) = self.folder.as_ref().filter(|_| !self.unsaved_sources.is_empty()) else {
            return Ok(());
        };
        // The folder of a table that was dropped must not come back.
        if self.store.is_table()? {
            self.store.call(|| self.store.name(folder).create_folder())?;
            for source in self.unsaved_sources.clone() {
                let mut pieces = self.pieces.remove(&source).unwrap_or_default();
                for piece in pieces.iter_mut().filter(|piece| !piece.unsaved.is_empty()) {
                    let bytes = encode(&self.offsets, &std::mem::take(&mut piece.unsaved))?;
                    let file = self.store.name(&self.path(piece));
                    self.store.call(|| file.write(&bytes, IfExists::Replace))?;
                }
                self.pieces.insert(source, pieces);
            }
        }
        self.forget_unsaved();
        Ok(())
    }

    fn forget_unsaved(&mut self) {
        for source in self.unsaved_sources.drain(..) {
            self.pieces.entry(source).or_default().retain(|piece| piece.unsaved.is_empty());
        }
        self.unsaved_bytes = 0;
        self.unsaved_time = Duration::ZERO;
    }

    /// Removes all results of the job.
    pub fn clear(&mut self) -> Result<()> {
        self.forget_unsaved();
        for piece in std::mem::take(&mut self.pieces).values().flatten() {
            self.store.delete(&self.path(piece))?;
        }
        self.store.prune(self.folder());
        self.store.prune(BACKFILL);
        Ok(())
    }
}

/// A hash of all that determines the values of the `inputs` in `fragment`.
pub(super) fn source_of(fragment: &TableFragment, inputs: &[&str]) -> Result<u64> {
    let columns = &fragment.table_schema.schema.fields;
    let fields =
        inputs.iter().map(|name| Ok(columns[fragment.table_schema.position(name)?].clone()));
    let fields = fields.collect::<Result<_>>()?;
    let fields = colfmt_lance::Schema { fields, ..<_>::default() }.to_messages();
    let mut entry = Fragment { deletions: None, updated_at: None, ..fragment.entry.clone() };
    for file in &mut entry.files {
        file.fields.retain(|id| fields.iter().any(|field| field.id == *id));
    }
    entry.files.retain(|file| !file.fields.is_empty());
    let mut bytes = entry.encode_to_vec();
    bytes.extend(fields.iter().flat_map(Message::encode_length_delimited_to_vec));
    Ok(XxHash64::oneshot(0, &bytes))
}

/// The job, the source, the first offset and the run in a file's name.
pub(super) fn parse_name(name: &str) -> Option<[u64; 4]> {
    let numbers = name.strip_suffix(".arrows")?.split('-');
    let numbers: Option<Vec<_>> = numbers.map(|it| u64::from_str_radix(it, 16).ok()).collect();
    numbers?.try_into().ok()
}

/// The input columns that the file at `path` names, unless it is gone or damaged.
pub(super) fn read_inputs(store: &TableStore, path: &str) -> Result<Option<Vec<String>>> {
    let decode = |bytes| {
        let options = colfmt_ipc::ReadOptions::new().limits(store.limits);
        let schema = options.open_bytes(bytes).ok()?.next()?.ok()?.schema();
        let names = schema.fields().first()?.metadata().get(INPUTS_KEY)?;
        Some(names.split_terminator('\0').map(str::to_owned).collect())
    };
    Ok(if_found(store.call(|| store.name(path).read()))?.and_then(decode))
}

fn folder_of(name: &str) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..=200).contains(&name.len()) || name.starts_with('.') || !name.bytes().all(is_plain) {
        return Err(Error::invalid(format_args!(
            "{name:?} cannot name a run; use up to 200 ASCII letters, digits, `-`, `_` and dots, \
             and do not start with a dot"
        )));
    }
    Ok(format!("{BACKFILL}/{name}"))
}

fn encode(offsets: &FieldRef, batches: &[Results]) -> Result<Vec<u8>> {
    let fields = [std::slice::from_ref(offsets), batches[0].values.schema_ref().fields()].concat();
    let schema = Arc::new(Schema::new(fields));
    let mut writer = colfmt_ipc::Writer::stream(Vec::new(), schema.clone())?;
    for Results { offsets, values } in batches {
        let columns = [&[Arc::new(offsets.clone()) as _][..], values.columns()].concat();
        writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
    }
    writer.finish()
}

impl Results {
    fn from_stored(mut values: RecordBatch) -> Result<Self> {
        ensure!(values.num_columns() > 1 && values.num_rows() > 0, "it has no results");
        let offsets = values.remove_column(0).as_primitive_opt::<UInt32Type>().cloned();
        let offsets = offsets.filter(|it| it.values().is_sorted_by(|a, b| a < b));
        Ok(Self { offsets: offsets.ok_or_else(|| Error::corrupt("it has no offsets"))?, values })
    }

    pub fn first(&self) -> u32 {
        self.offsets.value(0)
    }

    pub fn last(&self) -> u32 {
        self.offsets.value(self.offsets.len() - 1)
    }
}
