//! A CSV or JSON Lines file.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use colfmt::Result;
use colfmt::internal::AtomicOutput;

use super::{Finished, Output, commit};
use crate::text::{TextFormat, TextWriter};

pub fn create(file: AtomicOutput, schema: &Schema, format: TextFormat) -> Result<Box<dyn Output>> {
    Ok(Box::new(TextWriter::new(file, schema, format)?))
}

impl Output for TextWriter<AtomicOutput> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write(batch)
    }

    fn finish(self: Box<Self>) -> Result<Finished> {
        commit(self.into_sink())
    }
}
