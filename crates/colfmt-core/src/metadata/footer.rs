//! The footer. One skipping pass notes where each column chunk's metadata starts, and a chunk is
//! parsed when it is asked for, so five columns of 2,000 cost little more than that pass.
//!
//! ```text
//! PAR1 | pages … | indexes | FileMetaData | its length (u32) | PAR1
//! ```

use bytes::Bytes;

use super::{ColumnChunk, ColumnOrder, MAGIC, Schema, StoredChunk};
use crate::encryption::{CryptoMetadata, ENCRYPTED_MAGIC, SIGNATURE_BYTES};
use crate::error::ensure;
use crate::limits::check_limit;
use crate::thrift::{Reader, read_fields, required};
use crate::{Limits, Result};

/// The bytes after the footer: its length and the magic.
pub const TRAILER_BYTES: usize = 8;

/// The length of the footer that ends with `trailer`, or `None` if that is not Parquet's.
pub fn footer_length(trailer: [u8; TRAILER_BYTES], limits: &Limits) -> Result<Option<usize>> {
    let [a, b, c, d, magic @ ..] = trailer;
    if magic != MAGIC && magic != ENCRYPTED_MAGIC {
        return Ok(None);
    }
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    check_limit("the footer's size", length, "footer_bytes", limits.footer_bytes)?;
    Ok(Some(length))
}

/// A leaf by which a row group's rows are sorted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SortingColumn {
    /// The leaf's position in the schema.
    pub leaf: i32,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come before values.
    pub nulls_first: bool,
}

/// A run of rows that has one column chunk for each leaf.
#[derive(Clone, Debug)]
pub struct RowGroup {
    /// How many rows it has.
    pub rows: usize,
    /// The order of its rows, if the writer declared one.
    pub sorting_columns: Vec<SortingColumn>,
    chunk_positions: Vec<u32>,
}

/// A file's `FileMetaData`.
#[derive(Clone, Debug)]
pub struct Footer {
    /// The fields.
    pub schema: Schema,
    /// The row groups, in file order.
    pub row_groups: Vec<RowGroup>,
    /// The rows that the file claims. Old writers (parquet-rs 0.3) leave it wrong; the row
    /// groups' counts are the ones to use.
    pub claimed_rows: i64,
    /// Free-form metadata. A key without a value has an empty one.
    pub key_values: Vec<(String, Bytes)>,
    /// The writer's name and version.
    pub created_by: Option<String>,
    /// The order of each leaf's bounds; empty if not stored.
    pub column_orders: Vec<ColumnOrder>,
    /// How the file is encrypted, if this is a plaintext footer that is signed.
    pub encryption: Option<CryptoMetadata>,
    thrift: Bytes,
    /// The same as stored, which may be encrypted.
    bytes: Bytes,
}

impl Footer {
    /// Parses the bytes that come before the trailer.
    pub fn parse(bytes: Bytes, limits: &Limits) -> Result<Self> {
        ensure!(u32::try_from(bytes.len()).is_ok(), "the footer is longer than 4 GiB");
        let (mut schema, mut row_groups, mut created_by) = (None, None, None);
        let (mut key_values, mut column_orders, mut claimed_rows) = (Vec::new(), Vec::new(), 0);
        let (mut encryption, mut key_metadata) = (None, Bytes::new());
        let mut reader = Reader::new(&bytes);
        read_fields!(reader, {
            (2, List) => schema = Some(Schema::read(reader, limits)?),
            (3, Int) => claimed_rows = reader.int()?,
            (4, List) => row_groups = Some(reader.list(Struct, |r| read_group(r, bytes.len()))?),
            (5, List) => key_values = reader.list(Struct, |r| read_key_value(r, &bytes))?,
            (6, Binary) => created_by = Some(reader.lossy_string()?),
            (7, List) => {
                column_orders = reader.list(Struct, |reader| {
                    Ok(ColumnOrder::from_code(reader.union_member()?.into()))
                })?;
            },
            (8, Struct) => encryption = CryptoMetadata::read_algorithm(reader, &bytes)?,
            (9, Binary) => key_metadata = bytes.slice_ref(reader.binary()?),
        })?;
        let encryption = encryption.map(|known| CryptoMetadata { key_metadata, ..known });
        let signature = if encryption.is_some() { SIGNATURE_BYTES } else { 0 };
        let schema = required(schema, "schema")?;
        let row_groups = required(row_groups, "row_groups")?;
        let rows = check_groups(&row_groups, schema.leaves().len())?;
        // A wrong total alone costs no row. But a damaged list of row groups ends too early.
        let is_whole = !row_groups.is_empty() && reader.remaining() == signature;
        ensure!(
            claimed_rows <= rows as i64 || is_whole,
            "it says {claimed_rows} rows, but its row groups have {rows}"
        );
        Ok(Self {
            schema,
            row_groups,
            claimed_rows,
            key_values,
            created_by,
            column_orders,
            encryption,
            thrift: bytes.clone(),
            bytes,
        })
    }

    /// Parses the `plain` bytes of a footer that is `stored` encrypted.
    pub fn parse_decrypted(plain: Bytes, stored: Bytes, limits: &Limits) -> Result<Self> {
        Ok(Self { bytes: stored, encryption: None, ..Self::parse(plain, limits)? })
    }

    /// The footer's size in the file.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The footer as it is stored.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The value stored under `key`.
    pub fn value(&self, key: &str) -> Option<&Bytes> {
        self.key_values.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Parses the metadata of one leaf in one row group, unless that is encrypted.
    ///
    /// # Panics
    /// If there is no such row group or leaf.
    pub fn chunk(&self, row_group: usize, leaf: usize) -> Result<ColumnChunk> {
        self.stored_chunk(row_group, leaf)?.into_plain()
    }

    /// [`Self::chunk`] for a file that is encrypted.
    #[inline]
    pub fn stored_chunk(&self, row_group: usize, leaf: usize) -> Result<StoredChunk> {
        StoredChunk::read(&self.thrift, self.row_groups[row_group].chunk_positions[leaf] as usize)
    }
}

/// Returns the rows of all.
fn check_groups(groups: &[RowGroup], leaves: usize) -> Result<usize> {
    let mut rows = 0_usize;
    for (index, group) in groups.iter().enumerate() {
        let chunks = group.chunk_positions.len();
        ensure!(chunks == leaves, "row group {index} has {chunks} columns, the schema {leaves}");
        rows = rows.saturating_add(group.rows);
        ensure!(isize::try_from(rows).is_ok(), "the row groups' row counts overflow");
    }
    Ok(rows)
}

fn read_group(reader: &mut Reader, footer_bytes: usize) -> Result<RowGroup> {
    let (mut rows, mut chunk_positions, mut sorting_columns) = (None, Vec::new(), Vec::new());
    read_fields!(reader, {
        (1, List) => {
            chunk_positions = reader.list(Struct, |reader| {
                let position = (footer_bytes - reader.remaining()) as u32;
                reader.skip(Struct).map(|()| position)
            })?;
        },
        (3, Int) => rows = Some(reader.int()?),
        (4, List) => sorting_columns = reader.list(Struct, read_sorting_column)?,
    })?;
    Ok(RowGroup { rows: required(rows, "num_rows")?, sorting_columns, chunk_positions })
}

fn read_sorting_column(reader: &mut Reader) -> Result<SortingColumn> {
    let mut column = SortingColumn::default();
    read_fields!(reader, {
        (1, Int) => column.leaf = reader.int()?,
        (2, Bool(value)) => column.descending = value,
        (3, Bool(value)) => column.nulls_first = value,
    })?;
    Ok(column)
}

fn read_key_value(reader: &mut Reader, footer: &Bytes) -> Result<(String, Bytes)> {
    let (mut key, mut value) = (None, Bytes::new());
    read_fields!(reader, {
        (1, Binary) => key = Some(reader.lossy_string()?),
        (2, Binary) => value = footer.slice_ref(reader.binary()?),
    })?;
    Ok((required(key, "key")?, value))
}
