//! The files of a segment of Lance's inverted index.
//!
//! ```text
//! metadata.lance       params            the tokenizer's settings, as JSON
//!                      partitions        the numbers N of the files below, as JSON
//! part_N_tokens.lance  _token_fst_bytes  one row: an FST from each term to its row of the next file
//! part_N_invert.lance  _posting          a term's documents and frequencies, as a list of `blocks`
//!                      _length           how many documents it has
//!                      _impacts          the `impacts` of its blocks, which bound their scores
//!                      _compressed_position, _position_block_offset   if there are positions
//! part_N_docs.lance    _rowid, _num_tokens   for each document, its row and its length
//! ```
//!
//! Lance's files have no checksums. colfmt adds some in a global buffer of the postings' file,
//! which Lance does not look at: a CRC-32 of the documents, and then for each term one of its
//! blocks and, if there are any, one of its positions.

mod blocks;
mod details;
mod impacts;
mod metadata;
mod read;
mod write;

pub(super) use details::Details;
pub(super) use metadata::Metadata;
pub(super) use read::PartitionReader;
pub(super) use write::{ListEncoder, SegmentWriter};

const TERMS: &str = "_token_fst_bytes";
const BLOCKS: &str = "_posting";
const LIST_LENGTH: &str = "_length";
const IMPACTS: &str = "_impacts";
const POSITIONS: &str = "_compressed_position";
const POSITION_STARTS: &str = "_position_block_offset";
const ROW_ID: &str = "_rowid";
const DOCUMENT_LENGTH: &str = "_num_tokens";

const TOTAL_LENGTH_KEY: &str = "total_tokens";
/// The number of the global buffer with the checksums.
const CHECKSUMS_KEY: &str = "colfmt:checksums";

/// The documents of a partition that have one term.
#[derive(Debug, Default, PartialEq)]
pub(super) struct PostingList {
    /// Ascending.
    pub documents: Vec<u32>,
    pub frequencies: Vec<u32>,
    /// Document after document, or none at all.
    pub positions: Vec<u32>,
}

impl PostingList {
    /// Each document with its frequency, and with its positions if the list has any.
    pub fn postings(&self) -> impl Iterator<Item = (usize, u32, &[u32])> {
        let mut positions = &self.positions[..];
        self.documents.iter().zip(&self.frequencies).map(move |(&document, &frequency)| {
            let own = positions.split_off(..frequency as usize);
            (document as usize, frequency, own.unwrap_or_default())
        })
    }

    /// The documents and the frequencies of so many postings at a time.
    fn chunks(&self, size: usize) -> impl Iterator<Item = (&[u32], &[u32])> {
        self.documents.chunks(size).zip(self.frequencies.chunks(size))
    }
}

fn file_name(partition: u64, content: &str) -> String {
    format!("part_{partition}_{content}.lance")
}

fn checksum<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    pieces.into_iter().for_each(|piece| hasher.update(piece));
    hasher.finalize()
}

fn documents_checksum(ids: &[u64], lengths: &[u32]) -> u32 {
    checksum([bytemuck::cast_slice(ids), bytemuck::cast_slice(lengths)])
}
