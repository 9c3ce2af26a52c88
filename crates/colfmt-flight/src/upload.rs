//! The messages of a `DoPut` as the bytes of an IPC stream, for the reader that checks all of them.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use arrow_flight::FlightData;
use bytes::{Buf, Bytes};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tonic::{Status, Streaming};

use crate::call::Call;
use crate::server::State;

const CONTINUATION: [u8; 4] = [0xff; 4];

/// It blocks, and ends with the end-of-stream marker only if the client has ended it.
pub struct Upload {
    messages: Streaming<FlightData>,
    state: Arc<State>,
    pieces: VecDeque<Bytes>,
    has_ended: bool,
    /// The first reason to give it up.
    pub refusal: Arc<OnceLock<Status>>,
}

impl Upload {
    pub fn new(messages: Streaming<FlightData>, call: &Call) -> Self {
        let state = call.state.clone();
        Self { messages, state, pieces: VecDeque::new(), has_ended: false, refusal: Arc::default() }
    }

    pub fn next_message(&mut self) -> Result<Option<FlightData>, Status> {
        let next =
            async { timeout(self.state.options.idle_timeout, self.messages.message()).await };
        Handle::current().block_on(next).map_err(|_| self.state.too_idle())?
    }

    /// Adds a message to what is read.
    pub fn push(
        &mut self,
        FlightData { data_header, data_body, .. }: FlightData,
    ) -> Result<(), Status> {
        if data_header.is_empty() {
            return Ok(());
        }
        // A body of another length would be read as a part of the next message.
        let length = arrow_ipc::root_as_message(&data_header).ok().map(|it| it.bodyLength());
        let length =
            length.and_then(|it| usize::try_from(it).ok()).filter(|&it| it <= data_body.len());
        let length =
            length.ok_or_else(|| Status::invalid_argument("the upload is not Arrow IPC"))?;
        let padded = data_header.len().next_multiple_of(8);
        let mut start = [&CONTINUATION[..], &(padded as u32).to_le_bytes(), &data_header].concat();
        start.resize(8 + padded, 0);
        self.pieces.extend([start.into(), data_body.slice(..length)]);
        Ok(())
    }

    fn fill(&mut self) -> Result<(), Status> {
        self.pieces.retain(|piece| !piece.is_empty());
        while self.pieces.is_empty() && !self.has_ended {
            match self.next_message()? {
                Some(message) => self.push(message)?,
                None => {
                    self.has_ended = true;
                    self.pieces.push_back([CONTINUATION, [0; 4]].concat().into());
                }
            }
        }
        Ok(())
    }
}

impl Read for Upload {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let filled = self.fill();
        filled.map_err(|status| io::Error::other(self.refusal.get_or_init(|| status).clone()))?;
        self.pieces.front_mut().map_or(Ok(0), |piece| piece.reader().read(out))
    }
}
