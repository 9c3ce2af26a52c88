//! The footer of a file that is being written.

use zeroize::Zeroizing;

use crate::encryption::{ColumnKey, ENCRYPTED_MAGIC, FileEncryptor, Module};
use crate::metadata::{
    ColumnChunk, ColumnOrder, MAGIC, PhysicalType, Schema, SortingColumn, Statistics,
};
use crate::thrift::{StructWriter, write_struct};
use crate::{Error, ErrorKind, Result};

/// A row group whose pages have been written.
#[derive(Clone, Debug)]
pub struct NewRowGroup {
    /// How many rows it has.
    pub rows: usize,
    /// One chunk for each leaf.
    pub chunks: Vec<ColumnChunk>,
}

/// All that goes into a `FileMetaData`.
#[derive(Clone, Debug)]
pub struct NewFooter {
    /// The fields.
    pub schema: Schema,
    /// The row groups, in file order.
    pub row_groups: Vec<NewRowGroup>,
    /// The order of the rows in every row group; empty if none is declared.
    pub sorting_columns: Vec<SortingColumn>,
    /// Free-form metadata.
    pub key_values: Vec<(String, String)>,
    /// The writer's name and version.
    pub created_by: String,
}

impl NewFooter {
    /// The footer and the trailer, which end the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        with_trailer(self.to_thrift(None)?, MAGIC)
    }

    /// [`Self::to_bytes`] for a file whose pages `encryptor` has encrypted.
    pub fn to_encrypted_bytes(&self, encryptor: &FileEncryptor) -> Result<Vec<u8>> {
        let stored = encryptor.protect_footer(&Zeroizing::new(self.to_thrift(Some(encryptor))?))?;
        with_trailer(stored, if encryptor.plaintext_footer { MAGIC } else { ENCRYPTED_MAGIC })
    }

    fn to_thrift(&self, encryptor: Option<&FileEncryptor>) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        let mut outcome = Ok(());
        let paths = self.schema.leaf_paths();
        write_struct(&mut out, |fields| {
            fields.value(1, 1_i32);
            self.schema.write(2, fields);
            fields.value(3, self.row_groups.iter().map(|group| group.rows as i64).sum::<i64>());
            fields.structs(4, 0..self.row_groups.len(), |fields, group| {
                outcome = outcome.clone().and(self.write_group(group, &paths, encryptor, fields));
            });
            fields.structs(5, self.key_values.iter(), |fields, (key, value)| {
                fields.value(1, key.as_bytes());
                fields.value(2, value.as_bytes());
            });
            fields.value(6, self.created_by.as_bytes());
            fields.structs(7, paths.iter(), |union, _| {
                union.marker(ColumnOrder::TypeDefined.code() as i16);
            });
            if let Some(encryptor) = encryptor.filter(|it| it.plaintext_footer) {
                encryptor.metadata.write(8, fields);
            }
        });
        outcome.map(|()| out)
    }

    fn write_group(
        &self,
        ordinal: usize,
        paths: &[Vec<&str>],
        encryptor: Option<&FileEncryptor>,
        fields: &mut StructWriter,
    ) -> Result<()> {
        let group = &self.row_groups[ordinal];
        let mut outcome = Ok(());
        fields.structs(1, group.chunks.iter().enumerate(), |fields, (leaf, chunk)| {
            let (physical, path) = (self.schema.leaves()[leaf].physical_type, &paths[leaf]);
            let write = |fields: &mut StructWriter| write_column(chunk, physical, path, fields);
            let hiding = encryptor.filter(|it| it.hides_from_footer(leaf));
            fields.value(2, 0_i64);
            match hiding {
                None => fields.nested(3, write),
                Some(encryptor) if encryptor.plaintext_footer => {
                    fields.nested(3, |fields| write_column(&redact(chunk), physical, path, fields));
                }
                Some(_) => {}
            }
            for (id, range) in [(4, &chunk.offset_index), (6, &chunk.column_index)] {
                if let Some(range) = range {
                    fields.value(id, range.start as i64);
                    fields.value(id + 1, (range.end - range.start) as i32);
                }
            }
            encryptor.iter().for_each(|it| write_column_key(&it.columns[leaf], path, fields));
            if let Some(cipher) = hiding.and_then(|it| it.chunk_cipher(ordinal, leaf)) {
                let (mut plain, mut module) = (Zeroizing::new(Vec::new()), Vec::new());
                write_struct(&mut plain, write);
                let encrypted = cipher.encrypt(Module::ColumnMetadata, &plain, &mut module);
                outcome = outcome.clone().and(encrypted);
                fields.value(9, &module[..]);
            }
        });
        let total = |size: fn(&ColumnChunk) -> u64| group.chunks.iter().map(size).sum::<u64>();
        fields.value(2, total(|chunk| chunk.uncompressed_bytes) as i64);
        fields.value(3, group.rows as i64);
        if !self.sorting_columns.is_empty() {
            fields.structs(4, self.sorting_columns.iter(), |fields, column| {
                fields.value(1, column.leaf);
                fields.flag(2, column.descending);
                fields.flag(3, column.nulls_first);
            });
        }
        fields.optional(5, long(group.chunks.first().map(|chunk| chunk.byte_range().start)));
        fields.value(6, total(|chunk| chunk.compressed_bytes) as i64);
        fields.optional(7, encryptor.and_then(|_| i16::try_from(ordinal).ok()));
        outcome
    }
}

fn with_trailer(mut footer: Vec<u8>, magic: [u8; 4]) -> Result<Vec<u8>> {
    let length = i32::try_from(footer.len()).map_err(|_| {
        Error::new(ErrorKind::Limit, "the footer is over 2 GiB; write larger row groups")
    })?;
    footer.extend(length.to_le_bytes().into_iter().chain(magic));
    Ok(footer)
}

/// What a plaintext footer tells of an encrypted chunk: only what readers need to pass over it.
fn redact(chunk: &ColumnChunk) -> ColumnChunk {
    ColumnChunk {
        codec: chunk.codec,
        encodings: chunk.encodings.clone(),
        levels: chunk.levels,
        compressed_bytes: chunk.compressed_bytes,
        uncompressed_bytes: chunk.uncompressed_bytes,
        dictionary_page_offset: chunk.dictionary_page_offset,
        data_page_offset: chunk.data_page_offset,
        ..ColumnChunk::default()
    }
}

fn write_column_key(key: &ColumnKey, path: &[&str], fields: &mut StructWriter) {
    match key {
        ColumnKey::None => {}
        ColumnKey::Footer => fields.nested(8, |union| union.marker(1)),
        ColumnKey::Own(_, metadata) => fields.nested(8, |union| {
            union.nested(2, |fields| {
                fields.values(1, path.iter().map(|name| name.as_bytes()));
                fields.value(2, &metadata[..]);
            });
        }),
    }
}

fn long(number: Option<u64>) -> Option<i64> {
    number.map(u64::cast_signed)
}

fn write_column(
    chunk: &ColumnChunk,
    physical: PhysicalType,
    path: &[&str],
    fields: &mut StructWriter,
) {
    fields.value(1, physical.code());
    fields.values(2, chunk.encodings.iter().map(|encoding| encoding.code()));
    fields.values(3, path.iter().map(|name| name.as_bytes()));
    fields.value(4, chunk.codec.code());
    fields.value(5, chunk.levels as i64);
    fields.value(6, chunk.uncompressed_bytes as i64);
    fields.value(7, chunk.compressed_bytes as i64);
    fields.value(9, chunk.data_page_offset as i64);
    fields.optional(11, long(chunk.dictionary_page_offset));
    if chunk.statistics != Statistics::default() {
        fields.nested(12, |fields| write_statistics(&chunk.statistics, fields));
    }
    if !chunk.page_counts.is_empty() {
        fields.structs(13, chunk.page_counts.iter(), |fields, pages| {
            fields.value(1, pages.page_type.code());
            fields.value(2, pages.encoding.code());
            fields.value(3, pages.count.cast_signed());
        });
    }
    fields.optional(14, long(chunk.bloom_filter_offset));
    fields.optional(15, chunk.bloom_filter_bytes.map(|bytes| bytes as i32));
    if let Some(bytes) = long(chunk.unencoded_bytes) {
        fields.nested(16, |sizes| sizes.value(1, bytes));
    }
    if let Some(geospatial) = &chunk.statistics.geospatial {
        fields.nested(17, |fields| geospatial.write(fields));
    }
}

fn write_statistics(statistics: &Statistics, fields: &mut StructWriter) {
    fields.optional(1, statistics.legacy_max.as_deref());
    fields.optional(2, statistics.legacy_min.as_deref());
    fields.optional(3, long(statistics.null_count));
    fields.optional(4, long(statistics.distinct_count));
    fields.optional(5, statistics.max.as_deref());
    fields.optional(6, statistics.min.as_deref());
    for (id, exact) in [(7, statistics.max_is_exact), (8, statistics.min_is_exact)] {
        if let Some(exact) = exact {
            fields.flag(id, exact);
        }
    }
    fields.optional(9, long(statistics.nan_count));
}
