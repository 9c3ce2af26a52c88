//! `GetFlightInfo` and `DoGet`: the endpoints of a request, and the rows of one.

use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_flight::{FlightEndpoint, FlightInfo, Ticket};
use arrow_schema::SchemaRef;
use colfmt::Error;
use colfmt_flight_client::request::Request;
use colfmt_ipc::Encoder;
use tonic::Status;

use crate::access::{Access, Opened};
use crate::call::Call;
use crate::outbox::Outbox;
use crate::query::Query;
use crate::sanitize::{Rebatcher, schema_for};
use crate::ticket::Pin;
use crate::token::fingerprint;

/// gRPC's clients take 4 MiB by default. The rest is for the framing.
const MAX_MESSAGE_BYTES: usize = (4 << 20) - 64;

pub fn parse_request(json: &[u8]) -> Result<Request, Status> {
    serde_json::from_slice(json).map_err(|error| {
        Status::invalid_argument(format!(
            "a request is JSON, as in {{\"table\": \"name\"}}: {error}"
        ))
    })
}

/// The schema and the endpoints of `request`, whose text is `json`.
pub fn info(
    access: &Access,
    opened: &Opened,
    request: &Request,
    json: &[u8],
) -> Result<FlightInfo, Status> {
    let Opened { snapshot, view, is_latest } = opened;
    let describe = || {
        let issued = SystemTime::now();
        let query = Query::new(request, view, access.grant, issued)?;
        let schema = schema_for(&query.schema()?, access.grant)?;
        let state = serde_json::to_vec(&access.state_of(snapshot)).map_err(Error::invalid)?;
        let mut info = FlightInfo::new()
            .try_with_schema(&schema)?
            .with_total_records(query.known_rows()?.map_or(-1, |rows| rows as i64))
            .with_total_bytes(-1)
            .with_ordered(true)
            .with_app_metadata(state);
        let parts = query.parts();
        for part in 0..parts {
            let pin = Pin {
                snapshot: snapshot.id,
                stamp: snapshot.stamp,
                files: snapshot.files,
                version: snapshot.dataset.version(),
                was_latest: *is_latest,
                token: fingerprint(&access.call.caller.token),
                scope: access.grant.scope,
                issued,
                part,
                parts,
            };
            let ticket = Ticket::new(access.call.state.sealer.seal(&pin, json)?);
            info = info.with_endpoint(FlightEndpoint::new().with_ticket(ticket));
        }
        Ok(info)
    };
    describe().map_err(|error| access.explain(&error, opened, request))
}

/// Sends the rows of `ticket`.
pub fn stream(call: &Call, ticket: &[u8], outbox: &Outbox) -> Result<(), Status> {
    let (pin, json) = call.state.sealer.open(ticket)?;
    let request = parse_request(json)?;
    let access = Access::new(call, &request.table)?;
    let opened = match &pin {
        Some(pin) => access.open_pinned(pin)?,
        None => access.open(&request)?,
    };
    let explain = |error: Error| access.explain(&error, &opened, &request);
    let now = pin.as_ref().map_or_else(SystemTime::now, |pin| pin.issued);
    let (part, parts) = pin.map_or((0, 1), |pin| (pin.part, pin.parts));
    let query = Query::new(&request, &opened.view, access.grant, now).map_err(explain)?;
    let (schema, batches) = query.run(part, parts).map_err(explain)?;

    let mut sender = Sender::start(&access, outbox, &schema, &explain)?;
    if access.grant.rows.is_none() {
        for batch in batches {
            sender.send(&batch.map_err(explain)?)?;
        }
    } else {
        let mut batches = Rebatcher::new(&schema, batches).map_err(explain)?;
        while let Some(batch) = batches.next_batch().map_err(explain)? {
            batches.adapt(sender.send(&batch)?);
        }
    }
    Ok(())
}

struct Sender<'a> {
    access: &'a Access<'a>,
    outbox: &'a Outbox,
    encoder: Encoder,
    explain: &'a dyn Fn(Error) -> Status,
}

impl<'a> Sender<'a> {
    fn start(
        access: &'a Access,
        outbox: &'a Outbox,
        schema: &SchemaRef,
        explain: &'a dyn Fn(Error) -> Status,
    ) -> Result<Self, Status> {
        let encoder = schema_for(schema, access.grant).and_then(Encoder::new).map_err(explain)?;
        outbox.send(encoder.schema_message(), access.call)?;
        Ok(Self { access, outbox, encoder, explain })
    }

    /// Sends `batch`, in slices if it is large, and says how many bytes its rows took.
    fn send(&mut self, batch: &RecordBatch) -> Result<usize, Status> {
        let call = self.access.call;
        self.access.check_still_granted()?;
        let (dictionaries, message) = self.encoder.encode(batch).map_err(self.explain)?;
        let mut bytes = 0;
        for dictionary in dictionaries {
            bytes += dictionary.body_len();
            self.outbox.send(dictionary, call)?;
        }
        let size = message.header.len() + message.body_len();
        let rows = batch.num_rows();
        // Slices of very many columns would only repeat the header.
        if size <= MAX_MESSAGE_BYTES || rows <= 1 || message.header.len() > MAX_MESSAGE_BYTES / 4 {
            self.outbox.send(message, call)?;
            call.record.add_rows(rows);
        } else {
            drop(message);
            let step = rows.div_ceil(size / MAX_MESSAGE_BYTES + 1);
            for start in (0..rows).step_by(step) {
                self.send(&batch.slice(start, step.min(rows - start)))?;
            }
        }
        Ok(bytes + size)
    }
}
