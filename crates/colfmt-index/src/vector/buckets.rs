//! Sorts codes into their partitions, through a temporary file if they outgrow their budget.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use colfmt_common::{Error, Result};

pub(super) struct Buckets {
    code_bytes: usize,
    budget: usize,
    buckets: Vec<Bucket>,
    held_bytes: usize,
    /// With its length.
    spill: Option<(File, u64)>,
}

#[derive(Clone, Default)]
struct Bucket {
    addresses: Vec<u64>,
    codes: Vec<u8>,
    /// Where earlier rows lie in the file, addresses before codes, and how many they are.
    runs: Vec<(u64, usize)>,
}

impl Buckets {
    pub fn new(count: usize, code_bytes: usize, budget: usize) -> Self {
        let buckets = vec![Bucket::default(); count];
        Self { code_bytes, budget, buckets, held_bytes: 0, spill: None }
    }

    /// Adds rows, each to the bucket that `owners` names.
    pub fn add(&mut self, owners: &[u32], addresses: &[u64], codes: &[u8]) -> Result<()> {
        let rows = owners.iter().zip(addresses).zip(codes.chunks_exact(self.code_bytes));
        for ((&owner, &address), code) in rows {
            let bucket = &mut self.buckets[owner as usize];
            bucket.addresses.push(address);
            bucket.codes.extend_from_slice(code);
        }
        self.held_bytes += size_of_val(addresses) + codes.len();
        if self.held_bytes > self.budget { self.write_out().map_err(in_spill_file) } else { Ok(()) }
    }

    fn write_out(&mut self) -> io::Result<()> {
        let (file, end) = match &mut self.spill {
            Some(spill) => spill,
            None => self.spill.insert((tempfile::tempfile()?, 0)),
        };
        for bucket in self.buckets.iter_mut().filter(|bucket| !bucket.addresses.is_empty()) {
            let addresses = std::mem::take(&mut bucket.addresses);
            let codes = std::mem::take(&mut bucket.codes);
            file.write_all(bytemuck::cast_slice(&addresses))?;
            file.write_all(&codes)?;
            bucket.runs.push((*end, addresses.len()));
            *end += (size_of_val(&addresses[..]) + codes.len()) as u64;
        }
        self.held_bytes = 0;
        Ok(())
    }

    /// The addresses and the codes of a bucket, in the order in which they came.
    pub fn take(&mut self, number: usize) -> Result<(Vec<u64>, Vec<u8>)> {
        if self.spill.is_some() && self.held_bytes > 0 {
            self.write_out().map_err(in_spill_file)?;
        }
        let Bucket { addresses, codes, runs } = std::mem::take(&mut self.buckets[number]);
        let Some((file, _)) = &self.spill else { return Ok((addresses, codes)) };
        let total: usize = runs.iter().map(|run| run.1).sum();
        let (mut addresses, mut codes) = (vec![0_u64; total], vec![0; total * self.code_bytes]);
        let mut done = 0;
        for (start, rows) in runs {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut addresses[done..][..rows]);
            file.read_exact_at(bytes, start).map_err(in_spill_file)?;
            let some = &mut codes[done * self.code_bytes..][..rows * self.code_bytes];
            file.read_exact_at(some, start + bytes.len() as u64).map_err(in_spill_file)?;
            done += rows;
        }
        Ok((addresses, codes))
    }
}

fn in_spill_file(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::from(error).context("the index's temporary file").with_file(folder.display())
}
