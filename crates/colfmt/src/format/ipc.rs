//! Arrow IPC files, streams and pipes as a dataset's files, united by column name.

use std::io::{self, Read};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::{iter, thread};

use arrow_array::RecordBatch;
use arrow_schema::{Fields, SchemaRef};
use colfmt_common::conform::{Cast, conform_batch};
use colfmt_common::error::changed;
use colfmt_common::format::Format;
use colfmt_common::interrupt::{POLL_INTERVAL, check_interrupt, interrupted};
use colfmt_common::metadata::{self, Labeller, RowChange};
use colfmt_common::presence::{add_presence, marks_of_file};
use colfmt_common::sync::lock;
use colfmt_common::unite::unite_fields;
use colfmt_io::sequential::read_in_order;
use colfmt_ipc::{ReadOptions, Reader, widen_pipe};
use colfmt_scan::snapshot::BatchIterator;
use colfmt_table::open::OpenSettings;

use super::batch_files::FileRows;
use super::inputs::{Content, InputFile};
use super::keys::Keys;
use crate::{Error, Limits, Result};

struct IpcFile {
    name: String,
    content: Content,
    limits: Limits,
    /// Of a stored file, as it was when its schema was read.
    version: OnceLock<String>,
    /// For a pipe: its reader if its schema has been read, and nothing once its rows have.
    unread: Mutex<Option<Option<Reader>>>,
}

/// Reads the schemas. A pipe that is not first waits for its turn, since one producer may feed
/// them all, so it can add no column.
pub fn open(inputs: Vec<InputFile>, keys: &Keys, settings: &OpenSettings) -> Result<FileRows> {
    let format = inputs.iter().filter_map(|file| file.format).find(|format| format.is_ipc());
    let first = (inputs.len() > 1).then(|| inputs[0].name.clone());
    let mut files = Vec::new();
    let mut schemas = Vec::new();
    for InputFile { name, content, .. } in inputs {
        let (version, unread) = (OnceLock::new(), Some(None).into());
        let mut file = IpcFile { name, content, limits: settings.limits, version, unread };
        if files.is_empty() || !file.is_pipe() {
            let reader = file.open()?;
            let labeller = Labeller::when(&reader.schema(), |_| first.is_some());
            schemas.push((file.name.clone(), labeller.schema().clone()));
            file.unread = Some(file.is_pipe().then_some(reader)).into();
        }
        // The working directory may change. Until here, errors show the path as it was given.
        if let Content::Stored(location) = &mut file.content
            && !location.is_remote()
        {
            *location = settings.session.local(location.absolute()?);
        }
        files.push(Arc::new(file));
    }
    let mut retyped: Vec<_> = schemas.iter().map(|(_, schema)| schema.clone()).collect();
    settings.retyping.apply(retyped.iter_mut(), keys.names().cloned())?;
    let mut fields = retyped.first().map_or_else(Fields::empty, |first| first.fields().clone());
    for (schema, (name, _)) in retyped.iter().zip(&schemas) {
        if *schema.fields() != fields {
            fields = unite_fields(&fields, schema.fields(), "").map_err(|e| e.with_file(name))?;
        }
    }
    let mut schema = metadata::merge(&schemas, fields)?;
    if schemas.len() < files.len() {
        schema = metadata::with_rows(&schema, RowChange::Added);
    }
    let schema = Arc::new(schema);
    let united = schema.clone();
    let cast = settings.retyping.cast;
    let read = Box::new(move |position: usize, is_marked| -> Result<BatchIterator> {
        let file = files[position].clone();
        let batches = file.clone().start(united.clone(), first.clone())?;
        let united = united.clone();
        Ok(Box::new(batches.map(move |batch| {
            widen(&batch?, &united, cast, is_marked).map_err(|error| error.with_file(&file.name))
        })))
    });
    let format = format.unwrap_or(Format::ArrowStream);
    Ok(FileRows { format, notes: Vec::new(), schema, num_rows: None, read })
}

impl IpcFile {
    fn is_pipe(&self) -> bool {
        matches!(self.content, Content::Pipe(_) | Content::StandardInput)
    }

    fn open(&self) -> Result<Reader> {
        let options = ReadOptions::new().limits(self.limits).name(&self.name);
        let source = match &self.content {
            Content::StandardInput => {
                widen_pipe(&io::stdin());
                return options.open_reader(io::stdin());
            }
            Content::Pipe(path) => return options.open(path),
            Content::Stored(location) => {
                let file = location.open()?;
                let version = file.version()?;
                if *self.version.get_or_init(|| version.clone()) != version {
                    return Err(Error::from(changed()).with_file(&self.name));
                }
                if let Some(local) = location.open_local()? {
                    return options.open_file(local);
                }
                file
            }
            Content::Source(source) => source.clone(),
        };
        let bytes = read_in_order(source).map_err(|error| Error::from(error).with_file(&self.name));
        options.open_reader(bytes?)
    }

    /// [`Self::batches`], on another thread if they may wait for ever.
    fn start(self: Arc<Self>, united: SchemaRef, first: Option<String>) -> Result<BatchIterator> {
        let is_pipe = self.is_pipe();
        let open = move || self.batches(&united, first.as_deref());
        if is_pipe { in_background(open) } else { open() }
    }

    /// Its rows, which must fit the `united` schema. `first` names the first of several files.
    fn batches(&self, united: &SchemaRef, first: Option<&str>) -> Result<BatchIterator> {
        let unread = if self.is_pipe() { lock(&self.unread).take() } else { Some(None) };
        let spent = || Error::invalid("a pipe can be read only once").with_file(&self.name);
        let mut reader = unread.ok_or_else(spent)?.map_or_else(|| self.open(), Ok)?;
        let labeller = Labeller::when(&reader.schema(), |_| first.is_some());
        let own = labeller.schema();
        let fits = match own.fields().iter().find(|it| united.index_of(it.name()).is_err()) {
            Some(new) => {
                Err(Error::invalid("the dataset was opened without it").with_column(new.name()))
            }
            None => first.map_or(Ok(()), |first| metadata::check_crs(own, united, first)),
        };
        fits.map_err(|error| error.with_file(&self.name))?;

        // Two streams in one pipe must not pass for the first alone.
        let is_input = matches!(self.content, Content::StandardInput);
        let surplus =
            Error::corrupt("more data follows the end of the stream").with_file(&self.name);
        let has_more = move || is_input && io::stdin().read_exact(&mut [0]).is_ok();
        let end = iter::once_with(move || has_more().then_some(Err(surplus))).flatten();
        let batches = iter::from_fn(move || reader.next_batch().transpose());
        Ok(Box::new(labeller.label_all(batches).chain(end)))
    }
}

/// `batch` with the columns and types of `schema`, and perhaps with marks of those that it had.
fn widen(
    batch: &RecordBatch,
    schema: &SchemaRef,
    cast: Cast,
    is_marked: bool,
) -> Result<RecordBatch> {
    let widened = conform_batch(batch, schema, cast)?;
    if !is_marked {
        return Ok(widened);
    }
    let own = batch.schema_ref().fields();
    add_presence(&widened, marks_of_file(schema.fields(), own, batch.num_rows())?)
}

/// Opens and reads what may wait for ever on another thread, which an interrupt leaves behind.
fn in_background(
    open: impl FnOnce() -> Result<BatchIterator> + Send + 'static,
) -> Result<BatchIterator> {
    let (sender, received) = sync_channel(0);
    let send_all = move || match open() {
        Ok(mut batches) => batches.try_for_each(|batch| sender.send(batch).ok()),
        Err(error) => sender.send(Err(error)).ok(),
    };
    let mut thread = Some(thread::Builder::new().name("colfmt-input".into()).spawn(send_all)?);
    Ok(Box::new(iter::from_fn(move || {
        loop {
            match check_interrupt().map(|()| received.recv_timeout(POLL_INTERVAL)) {
                Ok(Ok(item)) => return Some(item),
                Ok(Err(RecvTimeoutError::Timeout)) => {}
                // A thread that has panicked must not pass for the end of the input.
                Ok(Err(RecvTimeoutError::Disconnected)) => {
                    return thread.take()?.join().is_err().then(|| Err(interrupted()));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    })))
}
