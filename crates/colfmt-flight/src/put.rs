//! `DoPut`: an upload becomes one commit, once all of it has come and has passed the grant.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator, new_null_array};
use arrow_flight::FlightData;
use arrow_schema::{FieldRef, Schema, SchemaRef};
use colfmt::dataset::{BatchIterator, BatchSource};
use colfmt::format::Format;
use colfmt::write::Mode;
use colfmt::{Error, ErrorKind, Filter, Limits, WriteOptions, Writer};
use colfmt_flight_client::request::Request;
use tonic::{Status, Streaming};

use crate::access::Access;
use crate::call::Call;
use crate::gate::MAX_PUT_MESSAGE_BYTES;
use crate::sanitize::cast_batch;
use crate::server::State;
use crate::service::request_of;
use crate::tables::Snapshot;
use crate::upload::Upload;

/// Appends the upload, and says how many rows it had.
pub fn append(call: &Call, messages: Streaming<FlightData>) -> Result<usize, Status> {
    let mut upload = Upload::new(messages, call);
    let first = upload.next_message()?.unwrap_or_default();
    let name = table_of(&first)?;
    let access = Access::new(call, &name)?;
    let snapshot = access.latest()?;
    if !access.grant.write {
        return Err(Status::permission_denied("appending needs a grant that has `write`"));
    }
    let format = snapshot.dataset.format();
    if snapshot.dataset.version().is_none() || !format.is_table() {
        return Err(Status::unimplemented("only a Lance or a Delta Lake table can be appended to"));
    }

    upload.push(first)?;
    // A refusal reaches the writer as a mere error, and is then told in its place.
    let refusal = upload.refusal.clone();
    let unreadable = |error: Error| {
        let status = || Status::invalid_argument(format!("the upload: {}", error.message()));
        refusal.get_or_init(status).clone()
    };
    let mut limits = Limits::default();
    limits.page_bytes = MAX_PUT_MESSAGE_BYTES;
    let mut reader =
        colfmt_ipc::ReadOptions::new().limits(limits).open_reader(upload).map_err(unreadable)?;
    let check = RowCheck::new(&access, &snapshot, &reader.schema())?;
    let schema = check.as_ref().map_or_else(|| reader.schema(), |check| check.schema.clone());
    let mut rows = 0;
    let mut next = || {
        let batch = reader.next_batch().map_err(unreadable)?;
        access.check_still_granted()?;
        rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
        batch
            .map(|batch| check.as_ref().map_or(Ok(batch.clone()), |it| it.admit(&batch)))
            .transpose()
    };
    let refuse = |status: Status| Error::invalid(refusal.get_or_init(|| status).message());
    let batches = std::iter::from_fn(|| next().map_err(refuse).transpose());
    commit(&call.state, &snapshot, schema, batches).map_err(|error| match refusal.get() {
        Some(refusal) => refusal.clone(),
        // The writer would name the hidden columns that the rows lack.
        None if access.grant.columns.is_some() && error.kind() == ErrorKind::InvalidInput => {
            call.record.add_error(error);
            Status::invalid_argument("the table refuses these rows; the server's log says why")
        }
        None if access.grant.columns.is_some() => access.conceal(&error),
        None => access.reveal(&error, &snapshot),
    })?;
    call.record.add_rows(rows);
    call.record.finish(None);
    Ok(rows)
}

fn table_of(first: &FlightData) -> Result<String, Status> {
    let lacking = || Status::invalid_argument("an upload starts with a descriptor");
    let (request, _) = request_of(first.flight_descriptor.as_ref().ok_or_else(lacking)?)?;
    let table = request.table.clone();
    match request == (Request { table, ..Default::default() }) {
        true => Ok(request.table),
        false => Err(Status::invalid_argument("the descriptor of an upload has only a table")),
    }
}

fn commit(
    state: &State,
    snapshot: &Snapshot,
    schema: SchemaRef,
    mut batches: impl Iterator<Item = colfmt::Result<RecordBatch>>,
) -> colfmt::Result<()> {
    let options = &state.tables.folder.options;
    let place = snapshot.entry.location.absolute()?;
    if snapshot.dataset.format() == Format::Lance {
        let batches = RecordBatchIterator::new(batches.map(|batch| Ok(batch?)), schema);
        return options.open_table(place)?.append(batches).map(drop);
    }
    let append = WriteOptions::new().format(Format::Delta).mode(Mode::Append);
    let mut writer = Writer::create(place, schema, append.session(options.current_session()))?;
    batches.try_for_each(|batch| writer.write(&batch?))?;
    writer.finish().map(drop)
}

/// For a restricted grant: only what it could read again may be appended.
struct RowCheck<'a> {
    access: &'a Access<'a>,
    /// The upload's columns, in the table's types.
    schema: SchemaRef,
    /// The table's other columns, which will be null.
    absent: Vec<FieldRef>,
}

impl<'a> RowCheck<'a> {
    fn new(
        access: &'a Access,
        snapshot: &Snapshot,
        given: &Schema,
    ) -> Result<Option<Self>, Status> {
        if !access.grant.is_restricted() {
            return Ok(None);
        }
        let columns = snapshot.dataset.view(access.name, access.grant.columns.as_deref(), None);
        let schemas = columns.and_then(|view| Ok((view.schema()?, snapshot.dataset.schema()?)));
        let (granted, all) = schemas.map_err(|error| access.conceal(&error))?;
        let field_for = |given: &FieldRef| match granted.fields().find(given.name()) {
            Some((_, field)) => Ok(field.clone()),
            None => Err(Status::invalid_argument(format!("no column {:?}", given.name()))),
        };
        let fields = given.fields().iter().map(field_for).collect::<Result<Vec<_>, _>>()?;
        let absent = all.fields().iter().filter(|field| given.index_of(field.name()).is_err());
        let absent = absent.map(|it| Arc::new(it.as_ref().clone().with_nullable(true))).collect();
        Ok(Some(Self { access, schema: Arc::new(Schema::new(fields)), absent }))
    }

    /// `batch` as the table will store it, since that is what the grant's filter must pass.
    fn admit(&self, batch: &RecordBatch) -> Result<RecordBatch, Status> {
        let invalid = |error: Error| Status::invalid_argument(error.to_string());
        let stored = cast_batch(batch, &self.schema).map_err(invalid)?;
        if !cast_batch(&stored, &batch.schema()).is_ok_and(|back| back == *batch) {
            return Err(Status::invalid_argument("the table's types would change some values"));
        }
        let Some(filter) = &self.access.grant.rows else { return Ok(stored) };
        // A failure of the filter may name a hidden column, so it counts as a row that does not match.
        let matching = self.count_matching(&stored, filter);
        match matching.inspect_err(|error| self.access.call.record.add_error(error)) {
            Ok(matching) if matching == stored.num_rows() as u64 => Ok(stored),
            _ => Err(Status::permission_denied("a row is not among those of the grant")),
        }
    }

    fn count_matching(&self, batch: &RecordBatch, filter: &Filter) -> colfmt::Result<u64> {
        if filter.columns().iter().any(|name| name.eq_ignore_ascii_case("_rownum")) {
            return Err(Error::invalid("new rows have no numbers that a grant could test"));
        }
        let (schema, mut columns, rows) = batch.clone().into_parts();
        columns.extend(self.absent.iter().map(|field| new_null_array(field.data_type(), rows)));
        let fields: Vec<_> = schema.fields().iter().chain(&self.absent).cloned().collect();
        let whole = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        let options = &self.access.call.state.tables.folder.options;
        options.open_batches(Arc::new(OneBatch(whole)))?.scan().filter(filter.clone()).count()
    }
}

struct OneBatch(RecordBatch);

impl BatchSource for OneBatch {
    fn name(&self) -> &str {
        "the upload"
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn batches(&self) -> colfmt::Result<BatchIterator> {
        Ok(Box::new(std::iter::once(Ok(self.0.clone()))))
    }
}
