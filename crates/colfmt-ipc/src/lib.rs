//! Arrow record batches out over Arrow IPC without copies, and in again.
//!
//! A [`Writer`] hands the batches' own buffers to any [`Write`](std::io::Write), in the stream or
//! the file format. A [`Reader`] takes either format, checks all of it, and can map a file so that
//! the arrays point into the mapping. Output that was not finished never passes for complete.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{Int64Array, RecordBatch};
//! use colfmt_ipc::{Reader, Writer};
//!
//! let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![7, 3])) as _)])?;
//! let mut writer = Writer::stream(Vec::new(), batch.schema())?;
//! writer.write(&batch)?;
//! let bytes = writer.finish()?;
//!
//! let batches = Reader::from_bytes(bytes)?.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(batches, [batch]);
//! # Ok::<(), colfmt_ipc::Error>(())
//! ```

mod framing;
mod map;
mod pipe;
mod read;
mod types;
mod write;

pub use bytes::Bytes;
pub use colfmt_common::{Error, ErrorKind, Limits, Result};
pub use pipe::{Pipe, widen_pipe};
pub use read::{ReadOptions, Reader};
pub use write::{Compression, Encoder, Format, Message, WriteOptions, Writer, abort_stream};
pub use {arrow_array, arrow_schema};
