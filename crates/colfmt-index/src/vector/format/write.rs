//! Writes a vector index, a partition at a time.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, FixedSizeListArray, Float32Array, ListArray, RecordBatch, UInt8Array, UInt32Array,
    UInt64Array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, SchemaRef};
use colfmt_common::{Error, Result};
use colfmt_lance::{FileVersion, FileWriter, Schema};
use colfmt_table::versioned::vector_details::{
    DETAILS_TYPE, DetailsMessage, GraphParameters, LIST_DETAILS_TYPE,
};
use colfmt_table::versioned::{IndexMetadata, NewFile, PendingIndex, TableVersion};
use colfmt_vector::{BUILD_EF, LINKS_PER_NODE, MAX_LEVELS, floats};
use prost::Message;
use serde::Serialize;

use super::messages::{
    FlatMetadata, GraphMetadata, Partitions, ProductMetadata, ScalarMetadata, Tensor,
};
use super::*;
use crate::vector::column::{VectorColumn, from_f32};

const GRAPH: GraphParameters = GraphParameters {
    m: LINKS_PER_NODE as u32,
    ef_construction: BUILD_EF as u32,
    max_level: MAX_LEVELS as u32,
};

/// Writes the files of one segment of an index.
pub struct VectorWriter<'a> {
    model: &'a Model,
    column: &'a VectorColumn,
    main: IndexFile,
    codes: IndexFile,
    /// For each partition, JSON about its graph, or nothing.
    graphs: Vec<String>,
    /// Dropped after the files, so that it finds their folder empty.
    pending: PendingIndex,
}

struct IndexFile {
    name: &'static str,
    writer: FileWriter<NewFile>,
    schema: SchemaRef,
    partitions: Partitions,
}

impl<'a> VectorWriter<'a> {
    /// Starts an index of a `column` of `version`. No page waits for more than `page_bytes`.
    pub fn new(
        version: &TableVersion,
        column: &'a VectorColumn,
        model: &'a Model,
        page_bytes: usize,
    ) -> Result<Self> {
        let list = |name, item| Field::new_list(name, Field::new_list_field(item, true), true);
        let main = match model.has_graphs() {
            false => vec![Field::new("__flat_marker", DataType::UInt64, false)],
            true => vec![
                Field::new(OWNERS, DataType::UInt32, true),
                list(LINKS, DataType::UInt32),
                list("_distance", DataType::Float32),
            ],
        };
        let is_flat = model.codes() == Codes::Flat;
        let code = match is_flat {
            true => {
                DataType::new_fixed_size_list(column.item.clone(), model.dimension() as i32, true)
            }
            false => {
                DataType::new_fixed_size_list(DataType::UInt8, model.code_bytes() as i32, true)
            }
        };
        let codes = vec![
            Field::new(ADDRESSES, DataType::UInt64, true),
            Field::new(codes_column(model.codes()), code, !is_flat),
        ];
        let mut pending = version.begin_index()?;
        // Each file names its own version, so a table of version 2.0 can have newer ones.
        let file_version = version.file_version()?.max(FileVersion::V2_1);
        let mut create = |name, fields| -> Result<IndexFile> {
            let schema = Arc::new(arrow_schema::Schema::new(fields));
            let file = pending.create_file(name)?;
            let writer = FileWriter::new(file, Schema::from_arrow(&schema)?, file_version)?;
            let writer = writer.with_page_bytes(page_bytes);
            Ok(IndexFile { name, writer, schema, partitions: Partitions::default() })
        };
        let main = create(INDEX_FILE, main)?;
        let codes = create(CODES_FILE, codes)?;
        Ok(Self { model, column, main, codes, graphs: Vec::new(), pending })
    }

    /// Adds the next partition. `lengths` has a distance for each link of its graph.
    pub fn write(&mut self, partition: StoredPartition, lengths: Vec<f32>) -> Result<()> {
        let StoredPartition { addresses, codes, graph } = partition;
        let rows = addresses.len();
        let codes: ArrayRef = match self.model.codes() {
            Codes::Flat => from_f32(floats(&codes), &self.column.item),
            Codes::Product => Arc::new(UInt8Array::from(transpose(&codes, rows))),
            Codes::Scalar => Arc::new(UInt8Array::from(codes)),
        };
        let width = codes.len() / rows.max(1);
        let item = Field::new_list_field(codes.data_type().clone(), true);
        let codes = FixedSizeListArray::try_new(item.into(), width as i32, codes, None)?;
        self.codes.add(rows, vec![Arc::new(UInt64Array::from(addresses)), Arc::new(codes)])?;

        let Some(Graph { entry, mut level_offsets, owners, offsets, links }) = graph else {
            self.graphs.push(String::new());
            return self.main.add(0, Vec::new());
        };
        let rows = owners.len();
        level_offsets.resize(level_offsets.len().max(MAX_LEVELS + 1), rows);
        let metadata = GraphMetadata { entry_point: entry, params: GRAPH, level_offsets };
        self.graphs.push(json(&metadata)?);
        let sizes = offsets.windows(2).map(|list| (list[1] - list[0]) as usize);
        let offsets = OffsetBuffer::<i32>::try_from_lengths(sizes).map_err(Error::invalid)?;
        let list = |values: ArrayRef| -> Result<ArrayRef> {
            let item = Field::new_list_field(values.data_type().clone(), true);
            Ok(Arc::new(ListArray::try_new(item.into(), offsets.clone(), values, None)?))
        };
        let links = list(Arc::new(UInt32Array::from(links)))?;
        let lengths = list(Arc::new(Float32Array::from(lengths)))?;
        self.main.add(rows, vec![Arc::new(UInt32Array::from(owners)), links, lengths])
    }

    /// Completes the files.
    pub fn finish(self) -> Result<WrittenIndex> {
        let Self { pending, model, column, mut main, mut codes, graphs } = self;
        let item = &column.item;
        let has_graphs = model.has_graphs();
        let dimension = model.dimension();
        let distance_type = model.metric().to_string();
        let details = DetailsMessage::new(&distance_type, has_graphs.then_some(GRAPH));
        let (quantizer, details) = match model.quantizer() {
            Quantizer::Flat => (json(&FlatMetadata { dim: dimension })?, details),
            Quantizer::Product(product) => {
                let tensor = Tensor::new(product.codebook(), dimension, item).encode_to_vec();
                let metadata = json(&ProductMetadata {
                    codebook_position: codes.writer.add_global_buffer(&tensor)?,
                    nbits: product.bits() as u8,
                    num_sub_vectors: product.sub_vectors(),
                    dimension,
                    codebook_tensor: Vec::new(),
                    transposed: true,
                })?;
                let pieces = product.sub_vectors() as u32;
                (metadata, details.with_product_codes(product.bits(), pieces))
            }
            Quantizer::Scalar(scalar) => {
                let metadata =
                    ScalarMetadata { dim: dimension, num_bits: 8, bounds: scalar.low..scalar.high };
                (json(&metadata)?, details.with_scalar_codes())
            }
        };
        codes.writer.set_metadata(QUANTIZER_KEY, json(&[quantizer])?);
        codes.writer.set_metadata("distance_type", distance_type.clone());

        let kind =
            Layout::find(|it| it.codes == model.codes() && it.has_graphs == has_graphs)?.name;
        let key = if has_graphs { GRAPHS_KEY } else { "lance:flat" };
        main.writer.set_metadata(HEADER_KEY, json(&Header { kind: kind.into(), distance_type })?);
        main.writer.set_metadata(key, json(&graphs)?);
        main.partitions.centroids = Some(Tensor::new(model.centroids(), dimension, item));
        let entry = IndexMetadata {
            id: pending.id(),
            details_type: if column.is_fixed_size { DETAILS_TYPE } else { LIST_DETAILS_TYPE }
                .into(),
            format_version: 1,
            files: vec![codes.finish()?, main.finish()?],
            ..IndexMetadata::default()
        };
        Ok(WrittenIndex { entry, pending, details })
    }
}

/// The files of a segment, which can be read but are in no version yet. Dropping it deletes them.
pub struct WrittenIndex {
    /// Its entry in the manifest, which still needs a name, a field and fragments.
    pub entry: IndexMetadata,
    pending: PendingIndex,
    details: DetailsMessage,
}

impl WrittenIndex {
    /// Makes a version that has it beside the `kept` segments, in place of any others of its name.
    pub fn commit(self, hints: Hints, kept: &[&IndexMetadata]) -> Result<TableVersion> {
        let Self { mut entry, pending, mut details } = self;
        details.hints = hints;
        entry.details = details.encode_to_vec();
        pending.commit(entry, &kept.iter().map(|segment| segment.id).collect::<Vec<_>>())
    }
}

impl IndexFile {
    fn add(&mut self, rows: usize, columns: Vec<ArrayRef>) -> Result<()> {
        self.partitions.push(self.writer.rows(), rows);
        for start in (0..rows).step_by(BATCH_ROWS) {
            let some =
                columns.iter().map(|column| column.slice(start, BATCH_ROWS.min(rows - start)));
            self.writer.write(&RecordBatch::try_new(self.schema.clone(), some.collect())?)?;
        }
        Ok(())
    }

    /// Its name and size.
    fn finish(mut self) -> Result<(String, u64)> {
        let buffer = self.writer.add_global_buffer(&self.partitions.encode_to_vec())?;
        self.writer.set_metadata(PARTITIONS_KEY, buffer.to_string());
        let (file, written) = self.writer.finish()?;
        file.commit()?;
        Ok((self.name.into(), written.size))
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::invalid)
}
