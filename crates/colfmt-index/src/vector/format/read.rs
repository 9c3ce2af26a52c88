//! Reads a vector index, a partition at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use colfmt_common::{Error, Result, ensure};
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_lance::{Columns, FileReader, WantedField, parse, required};
use colfmt_scan::context::ScanContext;
use colfmt_scan::selection::Selection;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
use colfmt_vector::{Metric, ProductQuantizer, ScalarQuantizer};
use serde::de::DeserializeOwned;

use super::messages::{GraphMetadata, Partitions, ProductMetadata, ScalarMetadata, Tensor};
use super::*;
use crate::vector::column::as_f32;

/// The open files of one segment of an index.
pub struct VectorReader {
    codes: IndexFile,
    /// With what it says of each partition's graph, as JSON.
    graphs: Option<(IndexFile, Vec<String>)>,
    kind: Codes,
    is_transposed: bool,
}

struct IndexFile {
    file: Arc<FileReader>,
    partitions: Vec<Range<usize>>,
}

impl VectorReader {
    /// Opens an index of vectors that are `dimension` long, if that is known.
    pub fn open(
        version: &TableVersion,
        index: &IndexMetadata,
        dimension: Option<usize>,
        metric: Option<Metric>,
        cache: &Arc<Cache>,
    ) -> Result<(Self, Model)> {
        let open = |name| version.index_reader(index, name, cache.clone()).map(IndexFile::new);
        let mut main = open(INDEX_FILE)?;
        let mut codes = open(CODES_FILE)?;
        let centroids = main.find_partitions()?;
        codes.find_partitions()?;
        let count = codes.partitions.len();
        let dimension = dimension.or(centroids.as_ref().map(Tensor::width)).unwrap_or(0);
        let (layout, metric, centroids, graphs) = main.placed(|main| {
            let Header { kind, distance_type } = main.json(HEADER_KEY)?;
            let layout = Layout::find(|layout| layout.name == kind)?;
            let graphs: Option<Vec<String>> =
                layout.has_graphs.then(|| main.json(GRAPHS_KEY)).transpose()?;
            let agree =
                graphs.iter().map(Vec::len).chain([main.partitions.len()]).all(|n| n == count);
            ensure!(agree, "it does not have the {count} partitions of {CODES_FILE}");
            let centroids = required(centroids, "the tensor of centroids")?;
            let metric = distance_type.parse().ok().filter(|&own| Some(own) == metric);
            let wrong = || Error::corrupt("its metric is not the one that the manifest gives");
            Ok((layout, metric.ok_or_else(wrong)?, centroids.values(count, dimension)?, graphs))
        })?;
        let (quantizer, is_transposed) =
            codes.placed(|codes| codes.quantizer(layout.codes, dimension))?;
        let graphs = graphs.map(|graphs| (main, graphs));
        let reader = Self { codes, graphs, kind: layout.codes, is_transposed };
        let model = Model::new(metric, dimension, centroids, quantizer, layout.has_graphs);
        let model = model.map_err(|cause| Error::corrupt(cause).with_file(reader.name()))?;
        Ok((reader, model))
    }

    /// Reads the partition with that number.
    pub fn partition(&self, number: usize) -> Result<StoredPartition> {
        let mut partition = StoredPartition { addresses: vec![], codes: vec![], graph: None };
        let rows = self.codes.partitions[number].len();
        if rows == 0 {
            return Ok(partition);
        }
        self.codes.placed(|file| {
            let names = [ADDRESSES, codes_column(self.kind)];
            file.read(number, names, |[addresses, codes]| {
                partition.addresses.extend_from_slice(numbers::<UInt64Type>(addresses)?);
                let codes = codes.as_fixed_size_list_opt().ok_or_else(wrong_type)?;
                if self.kind != Codes::Flat {
                    partition.codes.extend_from_slice(numbers::<UInt8Type>(codes.values())?);
                } else if codes.value_type().is_floating() {
                    partition
                        .codes
                        .extend_from_slice(bytemuck::cast_slice(&as_f32(codes.values())));
                } else {
                    return Err(wrong_type());
                }
                Ok(())
            })
        })?;
        if self.is_transposed {
            partition.codes = transpose(&partition.codes, partition.codes.len() / rows);
        }
        if let Some((file, graphs)) = &self.graphs {
            partition.graph = Some(file.placed(|file| file.graph(number, &graphs[number]))?);
        }
        Ok(partition)
    }

    /// What error messages call the index.
    pub fn name(&self) -> &str {
        let name = self.codes.file.name();
        name.rsplit_once('/').map_or(name, |(folder, _)| folder)
    }

    /// The partition with that number, if the cache still has it.
    pub fn cached<T: Send + Sync + 'static>(&self, number: usize) -> Option<Arc<T>> {
        self.codes.file.input().get_private(number as u64)
    }

    /// Keeps a partition, or a vector, of that many `bytes`, as far as the cache's budget allows.
    pub fn cache<T: Send + Sync + 'static>(&self, number: usize, value: Arc<T>, bytes: usize) {
        self.codes.file.input().put_private(number as u64, value, bytes);
    }

    /// What [`Self::cache`] has kept under each of `numbers`.
    pub fn all_cached<T: Send + Sync + 'static>(&self, numbers: &[u64]) -> Vec<Option<Arc<T>>> {
        self.codes.file.input().get_all_private(numbers)
    }
}

impl IndexFile {
    fn new(file: FileReader) -> Self {
        Self { file: Arc::new(file), partitions: Vec::new() }
    }

    fn placed<T>(&self, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        read(self).map_err(|error| error.with_file(self.file.name()))
    }

    fn json<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        from_json(required(self.file.schema().metadata.get(key), &format!("the key {key}"))?, key)
    }

    /// Learns where the partitions are, and gives any centroids.
    fn find_partitions(&mut self) -> Result<Option<Tensor>> {
        let (ranges, centroids) = self.placed(|this| {
            // Rows differ from each other, so they take some room, which bounds what they can claim.
            let rows = this.file.rows();
            let size = this.file.input().size();
            ensure!(rows as u64 / 8 <= size, "it claims {rows} rows in {size} bytes");
            let buffer =
                this.file.global_buffer(this.json(PARTITIONS_KEY)?, &IoCounter::default())?;
            let partitions: Partitions = parse(&buffer[..], "the list of partitions")?;
            Ok((partitions.ranges(rows)?, partitions.centroids))
        })?;
        self.partitions = ranges;
        Ok(centroids)
    }

    /// The quantizer, and whether its codes are transposed.
    fn quantizer(&self, codes: Codes, dimension: usize) -> Result<(Quantizer, bool)> {
        if codes == Codes::Flat {
            return Ok((Quantizer::Flat, false));
        }
        let texts: Vec<String> = self.json(QUANTIZER_KEY)?;
        let text = required(texts.first(), "the quantizer")?.as_bytes();
        if codes == Codes::Scalar {
            let ScalarMetadata { num_bits, bounds, .. } = from_json(text, QUANTIZER_KEY)?;
            ensure!(num_bits == 8, "its scalar codes have {num_bits} bits");
            let scalar = ScalarQuantizer { low: bounds.start, high: bounds.end };
            return Ok((Quantizer::Scalar(scalar), false));
        }
        let stored: ProductMetadata = from_json(text, QUANTIZER_KEY)?;
        let bits = u32::from(stored.nbits);
        let sub_vectors = stored.num_sub_vectors;
        ensure!(bits <= 8, "its product codes have {bits} bits");
        let tensor = match stored.codebook_tensor.is_empty() {
            true => self.file.global_buffer(stored.codebook_position, &IoCounter::default())?,
            false => stored.codebook_tensor.into(),
        };
        let codebook =
            parse::<Tensor>(&tensor[..], "the codebook")?.values(1 << bits, dimension)?;
        let product = ProductQuantizer::new(dimension, bits, sub_vectors, codebook);
        Ok((Quantizer::Product(product.map_err(Error::corrupt)?), stored.transposed))
    }

    fn graph(&self, number: usize, metadata: &str) -> Result<Graph> {
        let GraphMetadata { entry_point: entry, level_offsets, .. } =
            from_json(metadata.as_bytes(), GRAPHS_KEY)?;
        let mut owners = Vec::new();
        let mut offsets = vec![0];
        let mut links = Vec::new();
        self.read(number, [OWNERS, LINKS], |[nodes, lists]| {
            owners.extend_from_slice(numbers::<UInt32Type>(nodes)?);
            let lists = lists.as_list_opt::<i32>().ok_or_else(wrong_type)?;
            let values = numbers::<UInt32Type>(lists.values())?;
            for list in lists.offsets().windows(2) {
                links.extend_from_slice(&values[list[0] as usize..list[1] as usize]);
                offsets.push(links.len() as u32);
            }
            ensure!(links.len() <= u32::MAX as usize, "a graph has too many links");
            Ok(())
        })?;
        Ok(Graph { entry, level_offsets, owners, offsets, links })
    }

    /// Gives `take` two columns of a partition, a batch at a time.
    fn read(
        &self,
        number: usize,
        names: [&str; 2],
        mut take: impl FnMut([&ArrayRef; 2]) -> Result<()>,
    ) -> Result<()> {
        let find = |name: &str| {
            let found = self.file.schema().fields.iter().find(|field| field.name == name);
            let stored = required(found, &format!("the column {name}"))?;
            Ok::<_, Error>((stored, Arc::new(stored.to_arrow())))
        };
        let fields = [find(names[0])?, find(names[1])?];
        let wanted = fields.each_ref().map(|(stored, output)| WantedField { stored, output });
        let rows = &self.partitions[number];
        let context = ScanContext::new(Some(1));
        ensure!(!rows.is_empty(), "partition {number} has no rows");
        let columns = Columns::of_file(self.file.clone());
        let all = Selection::all(rows.len());
        let mut readers = columns.readers(&wanted, rows.start, &all, &context)?;
        for start in rows.clone().step_by(BATCH_ROWS) {
            let count = BATCH_ROWS.min(rows.end - start);
            take([&readers[0].read(count)?, &readers[1].read(count)?])?;
        }
        Ok(())
    }
}

fn from_json<T: DeserializeOwned>(text: &[u8], key: &str) -> Result<T> {
    let damaged = |error| Error::corrupt(format_args!("the key {key} is damaged ({error})"));
    serde_json::from_slice(text).map_err(damaged)
}

fn numbers<T: ArrowPrimitiveType>(array: &ArrayRef) -> Result<&[T::Native]> {
    ensure!(array.null_count() == 0, "a column of the index has nulls");
    Ok(array.as_primitive_opt::<T>().ok_or_else(wrong_type)?.values())
}

fn wrong_type() -> Error {
    Error::corrupt("a column of the index has the wrong type")
}
