//! Writes a segment, a partition at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{LargeBinaryBuilder, ListBuilder, UInt32Builder};
use arrow_array::{ArrayRef, Float32Array, LargeBinaryArray, UInt32Array, UInt64Array};
use arrow_schema::{DataType, Field};
use colfmt_common::{Error, Result};
use colfmt_table::versioned::{IndexMetadata, PendingIndex, TableVersion};
use prost::Message;

use super::blocks::{BLOCK, encode_block, encode_positions};
use super::details::DETAILS_TYPE;
use super::impacts::{Frontier, GROUP_BLOCKS, encode_entry, length_code};
use super::*;
use crate::file::IndexFileWriter;
use crate::text::bm25::Corpus;

pub(crate) struct SegmentWriter<'a> {
    version: &'a TableVersion,
    pending: PendingIndex,
    metadata: Metadata,
    files: Vec<(String, u64)>,
    pending_bytes: usize,
}

/// The posting lists of a partition, which come in the order of their terms.
pub(crate) struct PartitionWriter {
    file: IndexFileWriter,
    checksums: Vec<u32>,
}

impl<'a> SegmentWriter<'a> {
    /// No more than about `pending_bytes` wait to be written.
    pub fn new(
        version: &'a TableVersion,
        metadata: Metadata,
        pending_bytes: usize,
    ) -> Result<Self> {
        let pending = version.begin_index()?;
        Ok(Self { version, pending, metadata, files: Vec::new(), pending_bytes })
    }

    pub fn start_partition(&mut self) -> Result<PartitionWriter> {
        let list = |item| DataType::new_list(item, true);
        let mut columns = vec![
            (BLOCKS, list(DataType::LargeBinary)),
            ("_max_score", DataType::Float32),
            (LIST_LENGTH, DataType::UInt32),
            (IMPACTS, list(DataType::LargeBinary)),
        ];
        if self.metadata.layout.has_positions {
            columns.push((POSITIONS, DataType::LargeBinary));
            columns.push((POSITION_STARTS, list(DataType::UInt32)));
        }
        let mut file = self.create("invert", &columns)?;
        self.metadata.layout.describe(&mut file);
        Ok(PartitionWriter { file, checksums: Vec::new() })
    }

    /// Completes a partition, whose `terms` ascend, and whose documents have `ids` and `lengths`.
    pub fn finish_partition(
        &mut self,
        lists: PartitionWriter,
        terms: &[&str],
        ids: &[u64],
        lengths: &[u32],
    ) -> Result<()> {
        let PartitionWriter { mut file, checksums } = lists;
        let checksums = [documents_checksum(ids, lengths)].into_iter().chain(checksums);
        let checksums: Vec<u8> = checksums.flat_map(u32::to_le_bytes).collect();
        let buffer = file.writer.add_global_buffer(&checksums)?;
        file.writer.set_metadata(CHECKSUMS_KEY, buffer.to_string());
        self.files.push(file.finish()?);
        self.write_terms(terms)?;
        self.write_documents(ids, lengths)?;
        self.metadata.partitions.push(self.metadata.partitions.len() as u64);
        Ok(())
    }

    /// Its files, and its entry in the manifest as far as they tell it.
    pub fn finish(mut self) -> Result<(PendingIndex, IndexMetadata)> {
        self.files.push(self.metadata.write(self.version, &mut self.pending)?);
        let entry = IndexMetadata {
            details_type: DETAILS_TYPE.into(),
            details: Details::new(&self.metadata).encode_to_vec(),
            format_version: self.metadata.layout.version as i32,
            files: self.files,
            ..IndexMetadata::default()
        };
        Ok((self.pending, entry))
    }

    fn write_terms(&mut self, terms: &[&str]) -> Result<()> {
        let map = fst::Map::from_iter(terms.iter().zip(0..)).map_err(Error::invalid)?;
        let columns = [
            (TERMS, DataType::LargeBinary),
            ("_token_next_id", DataType::UInt32),
            ("_token_total_length", DataType::UInt64),
        ];
        let mut file = self.create("tokens", &columns)?;
        file.write(vec![
            Arc::new(LargeBinaryArray::from_iter_values([map.as_fst().as_bytes()])),
            Arc::new(UInt32Array::from(vec![terms.len() as u32])),
            Arc::new(UInt64Array::from(vec![terms.iter().map(|it| it.len() as u64).sum::<u64>()])),
        ])?;
        self.files.push(file.finish()?);
        Ok(())
    }

    fn write_documents(&mut self, ids: &[u64], lengths: &[u32]) -> Result<()> {
        let columns = [(ROW_ID, DataType::UInt64), (DOCUMENT_LENGTH, DataType::UInt32)];
        let mut file = self.create("docs", &columns)?;
        let ids = UInt64Array::from(ids.to_vec());
        file.write(vec![Arc::new(ids), Arc::new(UInt32Array::from(lengths.to_vec()))])?;
        let total = Corpus::of(lengths.iter().copied()).terms;
        file.writer.set_metadata(TOTAL_LENGTH_KEY, total.to_string());
        self.files.push(file.finish()?);
        Ok(())
    }

    /// Starts a file of the next partition.
    fn create(&mut self, content: &str, columns: &[(&str, DataType)]) -> Result<IndexFileWriter> {
        let name = file_name(self.metadata.partitions.len() as u64, content);
        let fields = columns.iter().map(|(name, kind)| Field::new(*name, kind.clone(), false));
        let mut file =
            IndexFileWriter::create(self.version, &mut self.pending, &name, fields.collect())?;
        file.writer.limit_pending_bytes(self.pending_bytes);
        Ok(file)
    }
}

impl PartitionWriter {
    pub fn write(&mut self, lists: EncodedLists) -> Result<()> {
        self.checksums.extend(lists.checksums);
        self.file.write(lists.columns)
    }
}

/// Some rows of the postings' file.
pub(crate) struct EncodedLists {
    columns: Vec<ArrayRef>,
    checksums: Vec<u32>,
}

/// Encodes the lists of one partition, on any thread.
pub(crate) struct ListEncoder<'a> {
    lengths: &'a [u32],
    corpus: Corpus,
    with_positions: bool,
}

/// The columns of lists that are being encoded, and room to work in.
struct Columns {
    blocks: ListBuilder<LargeBinaryBuilder>,
    scores: Vec<f32>,
    counts: Vec<u32>,
    impacts: ListBuilder<LargeBinaryBuilder>,
    positions: LargeBinaryBuilder,
    position_starts: ListBuilder<UInt32Builder>,
    checksums: Vec<u32>,
    bytes: Vec<u8>,
    frontier: Frontier,
    pairs: Vec<(u32, u8)>,
}

impl<'a> ListEncoder<'a> {
    /// For documents of these `lengths`.
    pub fn new(lengths: &'a [u32], with_positions: bool) -> Self {
        Self { lengths, corpus: Corpus::of(lengths.iter().copied()), with_positions }
    }

    /// The lists with these `numbers`, each of which `gather` fills in.
    pub fn encode(
        &self,
        numbers: Range<usize>,
        gather: impl Fn(usize, &mut PostingList),
    ) -> Result<EncodedLists> {
        let mut out = Columns {
            blocks: ListBuilder::new(LargeBinaryBuilder::new()),
            scores: Vec::new(),
            counts: Vec::new(),
            impacts: ListBuilder::new(LargeBinaryBuilder::new()),
            positions: LargeBinaryBuilder::new(),
            position_starts: ListBuilder::new(UInt32Builder::new()),
            checksums: Vec::new(),
            bytes: Vec::new(),
            frontier: Frontier::new(),
            pairs: Vec::new(),
        };
        let mut list = PostingList::default();
        for number in numbers {
            gather(number, &mut list);
            self.add_blocks(&list, &mut out);
            self.add_impacts(&list, &mut out);
            if self.with_positions {
                add_positions(&list, &mut out)?;
            }
        }
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(out.blocks.finish()),
            Arc::new(Float32Array::from(out.scores)),
            Arc::new(UInt32Array::from(out.counts)),
            Arc::new(out.impacts.finish()),
        ];
        if self.with_positions {
            columns.push(Arc::new(out.positions.finish()));
            columns.push(Arc::new(out.position_starts.finish()));
        }
        Ok(EncodedLists { columns, checksums: out.checksums })
    }

    fn add_blocks(&self, list: &PostingList, out: &mut Columns) {
        let idf = self.corpus.idf(list.documents.len() as u64);
        let weigher = self.corpus.weigher();
        let weight = |(&document, &frequency): (&u32, &u32)| {
            weigher.weight(frequency, self.lengths[document as usize])
        };
        let mut best = 0f32;
        out.bytes.clear();
        for (documents, frequencies) in list.chunks(BLOCK) {
            let score = idf * documents.iter().zip(frequencies).map(weight).fold(0.0, f32::max);
            best = best.max(score);
            let start = out.bytes.len();
            encode_block(score, documents, frequencies, &mut out.bytes);
            out.blocks.values().append_value(&out.bytes[start..]);
        }
        out.blocks.append(true);
        out.scores.push(best);
        out.counts.push(list.documents.len() as u32);
        out.checksums.push(checksum([&out.bytes[..]]));
    }

    fn add_impacts(&self, list: &PostingList, out: &mut Columns) {
        for (documents, frequencies) in list.chunks(BLOCK).chain(list.chunks(BLOCK * GROUP_BLOCKS))
        {
            for (&document, &frequency) in documents.iter().zip(frequencies) {
                out.frontier.add(frequency, length_code(self.lengths[document as usize]));
            }
            out.frontier.take_pairs(&mut out.pairs);
            out.bytes.clear();
            encode_entry(documents[documents.len() - 1], &out.pairs, &mut out.bytes);
            out.impacts.values().append_value(&out.bytes);
        }
        out.impacts.append(true);
    }
}

fn add_positions(list: &PostingList, out: &mut Columns) -> Result<()> {
    let mut positions = &list.positions[..];
    out.bytes.clear();
    for frequencies in list.frequencies.chunks(BLOCK) {
        let start = u32::try_from(out.bytes.len());
        let too_many = |_| Error::invalid("a term has too many positions; lower the memory limit");
        out.position_starts.values().append_value(start.map_err(too_many)?);
        encode_positions(&mut positions, frequencies, &mut out.bytes);
    }
    out.position_starts.append(true);
    out.positions.append_value(&out.bytes);
    out.checksums.push(checksum([&out.bytes[..]]));
    Ok(())
}
