//! `metadata.lance`: how a segment's text was cut, how its postings are laid out, and where.

use std::sync::Arc;

use arrow_array::BinaryArray;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field};
use colfmt_common::{Error, Result, ensure};
use colfmt_io::cache::Cache;
use colfmt_lance::required;
use colfmt_table::versioned::{IndexMetadata, PendingIndex, TableVersion};
use roaring::RoaringBitmap;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::blocks::{BLOCK, WIDE_BLOCK};
use super::details::Details;
use super::read::{read_rows, wrong_type};
use crate::file::{IndexFile, IndexFileWriter};
use crate::text::tokenizer::Tokenizer;

const FILE: &str = "metadata.lance";
const WITHDRAWN: &str = "deleted_fragments";

const SETTINGS_KEY: &str = "params";
const PARTITIONS_KEY: &str = "partitions";
const VERSION_KEY: &str = "format_version";
const BLOCK_SIZE_KEY: &str = "posting_block_size";
/// Keys, each with the value that colfmt writes.
const TERMS_FORMAT: (&str, &str) = ("token_set_format", "fst");
const TAIL_CODEC: (&str, &str) = ("posting_tail_codec", "varint_delta_v1");
const POSITIONS_CODEC: (&str, &str) = ("positions_codec", "packed_delta_v1");
const POSITIONS_LAYOUT: (&str, &str) = ("positions_layout", "shared_stream_v2");

pub(crate) struct Metadata {
    pub tokenizer: Tokenizer,
    pub layout: Layout,
    pub partitions: Vec<u64>,
    /// Fragments whose entries are out of date, since their text was replaced.
    pub withdrawn: RoaringBitmap,
    /// What error messages call it.
    pub file_name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Layout {
    pub version: u32,
    pub block_size: usize,
    pub has_varint_tail: bool,
    /// Positions in an older layout do not count: a phrase can be found without them.
    pub has_positions: bool,
}

impl Metadata {
    /// That of a new segment, which has no partitions yet.
    pub fn new(tokenizer: Tokenizer, has_positions: bool) -> Self {
        // Version 3 has the same layout, and keeps out readers that lack the tokenizer.
        let version = if tokenizer.is_code() { 3 } else { 2 };
        Self {
            tokenizer,
            layout: Layout { version, block_size: BLOCK, has_varint_tail: true, has_positions },
            partitions: Vec::new(),
            withdrawn: RoaringBitmap::new(),
            file_name: FILE.into(),
        }
    }

    pub fn read(version: &TableVersion, entry: &IndexMetadata, cache: &Arc<Cache>) -> Result<Self> {
        if !Details::is_supported(entry) {
            return Err(Error::unsupported("colfmt does not read this kind of full-text index"));
        }
        let file = IndexFile::open(version, entry, FILE, cache)?;
        file.placed(|| {
            let settings: Map<String, Value> = json(&file, SETTINGS_KEY)?;
            let is_json = settings.get("lance_tokenizer").is_some_and(|kind| kind == "json");
            if is_json || !has(&file, TERMS_FORMAT) {
                return Err(Error::unsupported("it is not an index of plain words"));
            }
            let (tokenizer, _) =
                Tokenizer::from_settings(&settings).map_err(|it| Error::corrupt(it.message()))?;
            let agrees = Details::of(entry)?.agrees_with(&tokenizer);
            ensure!(agrees, "its tokenizer is not the one that the manifest gives");
            let block_size = file.metadata(BLOCK_SIZE_KEY).map(|_| json(&file, BLOCK_SIZE_KEY));
            let block_size = block_size.transpose()?.unwrap_or(BLOCK);
            ensure!(matches!(block_size, BLOCK | WIDE_BLOCK), "its blocks have {block_size} rows");
            let layout = Layout {
                version: entry.format_version as u32,
                block_size,
                has_varint_tail: has(&file, TAIL_CODEC),
                // Lance gives every n-gram the same position.
                has_positions: has(&file, POSITIONS_CODEC) && !tokenizer.is_ngram(),
            };
            let partitions: Vec<u64> = json(&file, PARTITIONS_KEY)?;
            let listed = entry.files.iter().filter(|(name, _)| name.ends_with("_docs.lance"));
            ensure!(listed.count() <= partitions.len(), "it lacks one of its partitions");
            let file_name = file.reader.name().into();
            Ok(Self { tokenizer, layout, partitions, withdrawn: withdrawn(&file)?, file_name })
        })
    }

    /// Writes the file, and gives its name and size.
    pub(super) fn write(
        &self,
        version: &TableVersion,
        pending: &mut PendingIndex,
    ) -> Result<(String, u64)> {
        let fields = vec![Field::new(WITHDRAWN, DataType::Binary, false)];
        let mut file = IndexFileWriter::create(version, pending, FILE, fields)?;
        let mut withdrawn = Vec::new();
        self.withdrawn.serialize_into(&mut withdrawn)?;
        file.write(vec![Arc::new(BinaryArray::from_iter_values([withdrawn]))])?;
        let mut settings = self.tokenizer.to_settings();
        settings.insert("lance_tokenizer".into(), "text".into());
        settings.insert("with_position".into(), self.layout.has_positions.into());
        settings.insert("block_size".into(), self.layout.block_size.into());
        file.writer.set_metadata(SETTINGS_KEY, Value::from(settings).to_string());
        file.writer.set_metadata(PARTITIONS_KEY, Value::from(&self.partitions[..]).to_string());
        file.writer.set_metadata(TERMS_FORMAT.0, TERMS_FORMAT.1);
        self.layout.describe(&mut file);
        file.finish()
    }
}

impl Layout {
    /// Sets the keys that both the metadata's and the postings' files have.
    pub(super) fn describe(&self, file: &mut IndexFileWriter) {
        file.writer.set_metadata(VERSION_KEY, self.version.to_string());
        file.writer.set_metadata(BLOCK_SIZE_KEY, self.block_size.to_string());
        let positions = [POSITIONS_CODEC, POSITIONS_LAYOUT].into_iter();
        for (key, value) in positions.filter(|_| self.has_positions).chain([TAIL_CODEC]) {
            file.writer.set_metadata(key, value);
        }
    }
}

pub(super) fn json<T: DeserializeOwned>(file: &IndexFile, key: &str) -> Result<T> {
    let text = required(file.metadata(key), &format!("the key {key}"))?;
    let damaged = |cause| Error::corrupt(format_args!("the key {key} is damaged ({cause})"));
    serde_json::from_slice(text).map_err(damaged)
}

fn has(file: &IndexFile, (key, value): (&str, &str)) -> bool {
    file.metadata(key) == Some(value.as_bytes())
}

fn withdrawn(file: &IndexFile) -> Result<RoaringBitmap> {
    if file.reader.rows() == 0 || file.field(WITHDRAWN).is_err() {
        return Ok(RoaringBitmap::new());
    }
    let column = read_rows(file, &[WITHDRAWN], 0..1)?.remove(0);
    let bytes = column.as_binary_opt::<i32>().ok_or_else(wrong_type)?.value(0);
    RoaringBitmap::deserialize_from(bytes).map_err(Error::corrupt)
}
