//! Loads an IPC file, then streams its batches to standard output a number of times.
//!
//! ```sh
//! cargo run --example replay -- data.arrow 10 | python consume.py
//! ```

use std::error::Error;

use colfmt_ipc::{Reader, Writer};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, times] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay FILE TIMES".into());
    };
    let reader = Reader::open(path)?;
    let schema = reader.schema();
    let batches = reader.collect::<Result<Vec<_>, _>>()?;

    let mut writer = Writer::stream(colfmt_ipc::Pipe::stdout()?, schema)?;
    for _ in 0..times.parse::<u64>()? {
        batches.iter().try_for_each(|batch| writer.write(batch))?;
    }
    writer.finish()?;
    Ok(())
}
