//! An Arrow IPC stream or file. What is accepted must be valid, and must be read back once written.

use std::io::Cursor;

use colfmt::Result;
use colfmt_ipc::{ReadOptions, Reader, Writer};

use crate::reading::{choice, limits, validate};

/// Whether it was read to its end.
pub fn run(input: &[u8]) -> bool {
    copy(input).is_ok()
}

fn copy(input: &[u8]) -> Result<()> {
    let options = ReadOptions::default().limits(limits());
    let mut reader = match choice(input) % 2 {
        0 => options.open_bytes(input.to_vec())?,
        _ => options.open_reader(Cursor::new(input.to_vec()))?,
    };
    let mut writer = Writer::stream(Vec::new(), reader.schema())?;
    let mut rows = 0;
    while let Some(batch) = reader.next_batch()? {
        validate(&batch);
        // A slice makes the writer look into the arrays.
        let half = batch.slice(batch.num_rows() / 2, batch.num_rows().div_ceil(2));
        writer.write(&half)?;
        rows += half.num_rows();
    }
    let written = Reader::from_bytes(writer.finish()?).unwrap();
    assert_eq!(written.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), rows);
    Ok(())
}
