//! One file of Parquet, Arrow IPC or text, in any sink.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use colfmt_arrow::write::ParquetWriter;
use colfmt_common::encryption::KeyMaterialFile;
use colfmt_common::format::Format;
#[cfg(feature = "text")]
use colfmt_text::{Compressor, TextWriter};

use super::WriteOptions;
use super::counted::Counted;
use crate::{Error, Note, Result};

pub enum FileWriter<W: Write> {
    Parquet(Box<ParquetWriter<Counted<W>>>),
    #[cfg(feature = "ipc")]
    Ipc(Box<colfmt_ipc::Writer<Counted<W>>>),
    #[cfg(feature = "text")]
    Text(Box<TextWriter<Compressor<Counted<W>>>>),
}

impl<W: Write> FileWriter<W> {
    pub fn new(sink: W, schema: SchemaRef, format: Format, options: &WriteOptions) -> Result<Self> {
        let sink = Counted::new(sink);
        Ok(match format {
            Format::Parquet => {
                Self::Parquet(ParquetWriter::new(sink, schema, &options.parquet)?.into())
            }
            _ if format.is_table() => {
                return Err(Error::invalid(format!("a {format} table needs a path, not a sink")));
            }
            #[cfg(feature = "ipc")]
            _ if format.is_ipc() => {
                Self::Ipc(colfmt_ipc::Writer::new(sink, schema, options.for_ipc(format)?)?.into())
            }
            #[cfg(feature = "text")]
            _ if format.is_text() => {
                use super::Compression::{Gzip, Zstd};
                let sink = match options.parquet.compression {
                    Some(Gzip(level)) => Compressor::gzip(sink, level.unsigned_abs()),
                    Some(Zstd(level)) => Compressor::zstd(sink, level)?,
                    _ => Compressor::None(sink),
                };
                Self::Text(TextWriter::new(sink, &schema, options.for_text(format))?.into())
            }
            _ => return Err(crate::format::registry::lacks_feature(format)),
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Parquet(writer) => writer.write(batch),
            #[cfg(feature = "ipc")]
            Self::Ipc(writer) => writer.write(batch),
            #[cfg(feature = "text")]
            Self::Text(writer) => writer.write(batch),
        }
    }

    /// What must be stored beside the file, if anything.
    pub fn key_material(&self) -> Option<&KeyMaterialFile> {
        match self {
            Self::Parquet(writer) => writer.key_material(),
            #[cfg(any(feature = "ipc", feature = "text"))]
            _ => None,
        }
    }

    pub fn finish(self) -> Result<(Counted<W>, Option<Note>)> {
        match self {
            Self::Parquet(writer) => Ok((writer.finish()?, None)),
            #[cfg(feature = "ipc")]
            Self::Ipc(writer) => Ok((writer.finish()?, None)),
            #[cfg(feature = "text")]
            Self::Text(writer) => {
                let note = writer.note();
                Ok((writer.into_sink().finish()?, note))
            }
        }
    }
}
