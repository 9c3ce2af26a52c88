//! The body of a `DoGet`, which a blocking thread fills and the connection empties.
//!
//! tonic would copy each message into one buffer. Here the few bytes of gRPC's and Protobuf's
//! framing are written by hand, and Arrow's buffers follow as they are:
//!
//! ```text
//! 00 | length: u32, big-endian | field 2: the IPC header | field 1000: the IPC body
//! ```

use std::collections::VecDeque;
use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use colfmt_ipc::Message;
use http_body::Frame;
use prost::encoding::{WireType, encode_key, encode_varint};
use tonic::codegen::http::HeaderMap;
use tonic::{Code, Status};

use crate::call::{Call, CancelOnDrop};
use crate::lock;

/// The numbers of `FlightData`'s fields.
const DATA_HEADER: u32 = 2;
const DATA_BODY: u32 = 1000;
/// The scan waits while so much has not reached the socket.
const MAX_UNSENT_BYTES: usize = 4 << 20;
/// Copying a shorter buffer costs less than a frame of its own.
const MIN_SHARED_BYTES: usize = 16 << 10;
/// How often a thread that waits for the client looks at its cancel token.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Outbox(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Bytes>,
    /// Also those that the connection has taken, but not written.
    unsent_bytes: usize,
    /// What follows the pieces, once that is known.
    end: Option<Status>,
    is_closed: bool,
    waker: Option<Waker>,
}

impl Outbox {
    /// Queues a message, once the client has taken enough of the earlier ones.
    pub fn send(&self, message: Message, call: &Call) -> Result<(), Status> {
        let mut pieces = frame(message)?;
        self.wait_until_unsent(MAX_UNSENT_BYTES, call)?;
        let bytes = pieces.iter().map(Bytes::len).sum();
        lock(&self.0.queue).unsent_bytes += bytes;
        let last = pieces.pop().unwrap_or_default();
        pieces.push(Bytes::from_owner(LastPiece { last, bytes, outbox: self.clone() }));
        self.update(|queue| {
            if !queue.is_closed {
                queue.pieces.extend(pieces.drain(..));
            }
        });
        Ok(())
    }

    /// Ends the stream with `status`, unless it has an end.
    pub fn finish(&self, status: Status) {
        self.update(|queue| _ = queue.end.get_or_insert(status));
    }

    /// Waits until all is written to the socket, unless the client was given up.
    pub fn flush(&self, call: &Call) -> Result<(), Status> {
        let queue = lock(&self.0.queue);
        let has_failed = queue.end.as_ref().is_some_and(|end| end.code() != Code::Ok);
        let is_given_up = queue.is_closed && has_failed;
        drop(queue);
        if is_given_up { Ok(()) } else { self.wait_until_unsent(0, call) }
    }

    pub fn into_body(self, cancel: CancelOnDrop) -> OutboxBody {
        OutboxBody { outbox: self, cancel, has_ended: false }
    }

    /// If the client does not get there, what is queued is given up.
    fn wait_until_unsent(&self, max_bytes: usize, call: &Call) -> Result<(), Status> {
        let mut queue = lock(&self.0.queue);
        let mut progress = (queue.unsent_bytes, Instant::now());
        let failure = loop {
            if queue.unsent_bytes < progress.0 {
                progress = (queue.unsent_bytes, Instant::now());
            }
            if call.cancel.is_cancelled() {
                break call.interruption();
            } else if queue.unsent_bytes <= max_bytes {
                return Ok(());
            } else if progress.1.elapsed() >= call.state.options.idle_timeout {
                break call.state.too_idle();
            }
            let waited = self.0.changed.wait_timeout(queue, POLL_INTERVAL);
            queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        };
        drop(queue);
        self.close(failure.clone());
        Err(failure)
    }

    fn close(&self, status: Status) {
        // Dropped outside the lock, which each last piece takes.
        let _given_up = self.update(|queue| {
            queue.is_closed = true;
            if queue.end.is_none() || !queue.pieces.is_empty() {
                queue.end = Some(status);
            }
            mem::take(&mut queue.pieces)
        });
        self.0.changed.notify_one();
    }

    fn update<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.0.queue);
        let outcome = change(&mut queue);
        let waker = queue.waker.take();
        drop(queue);
        waker.into_iter().for_each(Waker::wake);
        outcome
    }
}

/// The end of a message. The connection drops it when it has written all of that.
struct LastPiece {
    last: Bytes,
    /// Of the whole message.
    bytes: usize,
    outbox: Outbox,
}

impl AsRef<[u8]> for LastPiece {
    fn as_ref(&self) -> &[u8] {
        &self.last
    }
}

impl Drop for LastPiece {
    fn drop(&mut self) {
        lock(&self.outbox.0.queue).unsent_bytes -= self.bytes;
        self.outbox.0.changed.notify_one();
    }
}

pub struct OutboxBody {
    outbox: Outbox,
    cancel: CancelOnDrop,
    has_ended: bool,
}

impl http_body::Body for OutboxBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let mut queue = lock(&self.outbox.0.queue);
        if let Some(piece) = queue.pieces.pop_front() {
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        let Some(end) = &queue.end else {
            queue.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        let mut trailers = HeaderMap::new();
        // Without a status, a client takes the stream for a failed one.
        drop(end.add_header(&mut trailers));
        drop(queue);
        self.has_ended = true;
        // The client has not left, so the thread goes on waiting for the last bytes to be written.
        self.cancel.0 = colfmt::CancelToken::new();
        Poll::Ready(Some(Ok(Frame::trailers(trailers))))
    }
}

impl Drop for OutboxBody {
    fn drop(&mut self) {
        self.cancel.0.cancel();
        self.outbox.close(Status::cancelled("the client has left"));
    }
}

/// The bytes of a `FlightData` in gRPC's framing. No piece is empty.
fn frame(message: Message) -> Result<Vec<Bytes>, Status> {
    let body_bytes = message.body_len();
    let mut fields = Vec::new();
    encode_key(DATA_HEADER, WireType::LengthDelimited, &mut fields);
    encode_varint(message.header.len() as u64, &mut fields);
    fields.put_slice(&message.header);
    encode_key(DATA_BODY, WireType::LengthDelimited, &mut fields);
    encode_varint(body_bytes as u64, &mut fields);
    let length = i32::try_from(fields.len() + body_bytes)
        .map_err(|_| Status::resource_exhausted("a row or a dictionary is over gRPC's 2 GiB"))?;

    let mut copied = [&[0], &length.to_be_bytes()[..], &fields].concat();
    let mut pieces = Vec::new();
    for piece in message.body {
        if piece.len() < MIN_SHARED_BYTES {
            copied.put_slice(&piece);
        } else {
            pieces.extend([mem::take(&mut copied).into(), piece]);
        }
    }
    pieces.push(copied.into());
    pieces.retain(|piece| !piece.is_empty());
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use arrow_array::{Int8Array, Int64Array, RecordBatch};
    use arrow_flight::FlightData;
    use prost::Message as _;

    use super::*;

    #[test]
    fn a_frame_is_what_protobuf_would_write_and_shares_large_buffers() {
        let wide = Int64Array::from_iter_values(0..5001);
        let address = wide.values().inner().as_ptr();
        let narrow = Int8Array::from(vec![7; 5001]);
        let columns = [("wide", Arc::new(wide) as _), ("narrow", Arc::new(narrow) as _)];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let (_, message) =
            colfmt_ipc::Encoder::new(batch.schema()).unwrap().encode(&batch).unwrap();
        let data = FlightData::new().with_data_header(message.header.clone());
        let expected = data.with_data_body(message.body.concat()).encode_to_vec();

        let pieces = frame(message).unwrap();
        assert_eq!(
            pieces.concat(),
            [&[0], &(expected.len() as u32).to_be_bytes()[..], &expected].concat()
        );
        assert_eq!(pieces[1].as_ptr(), address);
    }
}
