//! What a server says of a request, and the rows behind its tickets.

use std::vec;

use arrow_array::RecordBatch;
use arrow_flight::{FlightInfo, Ticket};
use arrow_schema::SchemaRef;
use colfmt_common::{Error, Result, ensure};

use crate::Client;
use crate::messages::{END_OF_STREAM, TicketReader};
use crate::request::TableState;

/// What a request gives. Iterate over it for the rows.
pub struct Answer {
    /// That of the rows.
    pub schema: SchemaRef,
    /// How many rows there are, if the server says.
    pub num_rows: Option<u64>,
    /// What the server read.
    pub state: TableState,
    client: Client,
    tickets: Vec<Ticket>,
}

impl Answer {
    pub(crate) fn new(client: Client, info: FlightInfo) -> Result<Self> {
        let stream = [&info.schema[..], &END_OF_STREAM].concat();
        let reader = client.read_options().open_bytes(stream);
        let schema = reader.map_err(|error| error.context("the server's schema"))?.schema();
        let state = match &info.app_metadata[..] {
            [] => TableState::default(),
            json => serde_json::from_slice(json)
                .map_err(|_| Error::corrupt("the server does not answer as `colfmt serve` does"))?,
        };
        // An endpoint's locations are not followed, since the token would go with the ticket.
        let tickets: Option<_> = info.endpoint.into_iter().map(|it| it.ticket).collect();
        let tickets = tickets.ok_or_else(|| Error::corrupt("an endpoint has no ticket"))?;
        Ok(Self { schema, num_rows: info.total_records.try_into().ok(), state, client, tickets })
    }
}

impl IntoIterator for Answer {
    type Item = Result<RecordBatch>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        Batches::new(self.client, self.tickets, self.num_rows)
    }
}

/// The batches of an [`Answer`], in order. They end after an error. Dropping them cancels the stream.
pub struct Batches {
    client: Client,
    tickets: vec::IntoIter<Ticket>,
    reader: Option<TicketReader>,
    expected: Option<u64>,
    rows: u64,
}

impl Batches {
    pub(crate) fn new(client: Client, tickets: Vec<Ticket>, expected: Option<u64>) -> Self {
        Self { client, tickets: tickets.into_iter(), reader: None, expected, rows: 0 }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(reader) = &mut self.reader
                && let Some(batch) = reader.next_batch()?
            {
                self.rows = self.rows.saturating_add(batch.num_rows() as u64);
                return Ok(Some(batch));
            }
            let Some(ticket) = self.tickets.next() else { break };
            self.reader = Some(TicketReader::open(&self.client, ticket)?);
        }
        let expected = self.expected.unwrap_or(self.rows);
        ensure!(expected == self.rows, "the server sent {} of {expected} rows", self.rows);
        Ok(None)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_batch().map_err(|error| error.with_file(self.client.url()));
        if next.is_err() {
            self.tickets = vec::IntoIter::default();
            self.reader = None;
            self.expected = None;
        }
        next.transpose()
    }
}
