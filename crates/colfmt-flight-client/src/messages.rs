//! The messages of a `DoGet`, framed again as an IPC stream.
//!
//! arrow-flight's own decoder is not used, because it panics on some damaged messages.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_flight::{FlightData, Ticket};
use bytes::{Buf, Bytes};
use colfmt_common::process::process_id;
use colfmt_common::{Error, Result, ensure};
use tonic::Streaming;

use crate::Client;
use crate::runtime::wait;

const CONTINUATION: [u8; 4] = [0xFF; 4];
pub const END_OF_STREAM: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

/// The batches of one ticket.
pub struct TicketReader {
    reader: colfmt_ipc::Reader,
    failure: Arc<OnceLock<Error>>,
}

impl TicketReader {
    pub fn open(client: &Client, ticket: Ticket) -> Result<Self> {
        let failure = Arc::<OnceLock<Error>>::default();
        let messages = Messages {
            client: client.clone(),
            stream: Some(client.redeem(ticket)?),
            process: process_id(),
            unread: VecDeque::new(),
            failure: failure.clone(),
        };
        match client.read_options().open_reader(messages) {
            Ok(reader) => Ok(Self { reader, failure }),
            Err(error) => Err(failure.get().cloned().unwrap_or(error)),
        }
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.reader.next_batch().map_err(|error| self.failure.get().cloned().unwrap_or(error))
    }
}

struct Messages {
    client: Client,
    /// Until it ends.
    stream: Option<Streaming<FlightData>>,
    process: u32,
    /// None of these is empty.
    unread: VecDeque<Bytes>,
    /// The call's own error, without the place in the IPC stream that the reader would add.
    failure: Arc<OnceLock<Error>>,
}

impl Messages {
    fn receive(&mut self) -> Result<()> {
        if self.process != process_id() {
            return Err(Error::invalid("this stream was opened before a fork"));
        }
        let Some(mut stream) = self.stream.take() else { return Ok(()) };
        let (message, stream) = wait(async move { (stream.message().await, stream) })?;
        let Some(message) = message.map_err(|status| self.client.error(&status))? else {
            self.unread.push_back(Bytes::from_static(&END_OF_STREAM));
            return Ok(());
        };
        self.stream = Some(stream);
        self.frame(message)
    }

    fn frame(&mut self, FlightData { data_header, data_body, .. }: FlightData) -> Result<()> {
        // Flight allows a message that has only an application's metadata.
        if data_header.is_empty() && data_body.is_empty() {
            return Ok(());
        }
        ensure!(!data_header.is_empty(), "a message has a body but no header");
        // With a wrong length, the next message would pass for this one's values. The reader
        // reports a header that does not parse.
        if let Ok(header) = arrow_ipc::root_as_message(&data_header) {
            ensure!(
                header.bodyLength() == data_body.len() as i64,
                "a message's body has {} bytes, where its header says {}",
                data_body.len(),
                header.bodyLength()
            );
        }
        let prefix = [CONTINUATION, (data_header.len() as u32).to_le_bytes()].concat();
        let parts = [prefix.into(), data_header, data_body];
        self.unread.extend(parts.into_iter().filter(|part| !part.is_empty()));
        Ok(())
    }
}

impl Read for Messages {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.stream.is_some() {
            self.receive().map_err(|error| self.failure.get_or_init(|| error).clone())?;
        }
        let Some(part) = self.unread.front_mut() else { return Ok(0) };
        let count = part.len().min(out.len());
        part.copy_to_slice(&mut out[..count]);
        self.unread.pop_front_if(|part| part.is_empty());
        Ok(count)
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        // In a forked child, cancelling would take locks of threads that do not exist there.
        if self.process != process_id() {
            std::mem::forget(self.stream.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::Int64Array;
    use arrow_flight::utils::batches_to_flight_data;
    use colfmt_common::Limits;

    use super::*;
    use crate::Access;

    fn rows() -> RecordBatch {
        RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![7, 3])) as _)]).unwrap()
    }

    /// A schema, and two batches.
    fn sent() -> Vec<FlightData> {
        batches_to_flight_data(&rows().schema(), &[rows(), rows()]).unwrap()
    }

    fn decode(sent: Vec<FlightData>) -> Result<Vec<RecordBatch>> {
        let client = Client::new("grpc://localhost/t", Access::default(), Limits::default())?;
        let mut messages = Messages {
            client,
            stream: None,
            process: process_id(),
            unread: VecDeque::new(),
            failure: Arc::default(),
        };
        sent.into_iter().try_for_each(|message| messages.frame(message))?;
        messages.unread.push_back(Bytes::from_static(&END_OF_STREAM));
        Ok(colfmt_ipc::Reader::new(messages)?.collect::<Result<_, _>>()?)
    }

    #[test]
    fn a_message_of_only_metadata_is_passed_over() {
        let mut sent = sent();
        sent.insert(2, FlightData::new().with_app_metadata("progress"));
        assert_eq!(decode(sent).unwrap(), [rows(), rows()]);
    }

    #[test]
    fn a_short_body_is_not_filled_from_the_next_message() {
        let mut sent = sent();
        sent[1].data_body.truncate(8);
        let error = decode(sent).unwrap_err();
        assert!(error.message().contains("body has 8 bytes"), "{error}");
    }

    #[test]
    fn no_damage_to_a_header_panics() {
        let mut errors = 0;
        for message in 0..2 {
            for byte in 0..sent()[message].data_header.len() {
                let mut sent = sent();
                let mut header = sent[message].data_header.to_vec();
                header[byte] ^= 0xFF;
                sent[message].data_header = header.into();
                errors += usize::from(decode(sent).is_err());
            }
        }
        assert!(errors > 100, "{errors}");
    }
}
