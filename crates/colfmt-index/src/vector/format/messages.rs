//! The protobuf and JSON messages in the files of a vector index.

use std::ops::Range;

use arrow_schema::DataType;
use colfmt_common::{Error, Result, ensure};
use colfmt_table::versioned::vector_details::GraphParameters;
use half::f16;
use prost::Message;
use serde::{Deserialize, Serialize};

/// Which rows of a file each partition has.
#[derive(Clone, PartialEq, Message)]
pub struct Partitions {
    #[prost(uint64, repeated, tag = "2")]
    pub offsets: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub lengths: Vec<u32>,
    #[prost(message, optional, tag = "4")]
    pub centroids: Option<Tensor>,
}

impl Partitions {
    pub fn push(&mut self, first_row: u64, rows: usize) {
        self.offsets.push(first_row);
        self.lengths.push(rows as u32);
    }

    /// The rows of each, which follow each other in a file of `total` rows.
    pub fn ranges(&self, total: usize) -> Result<Vec<Range<usize>>> {
        let mut end = 0;
        let range = |(index, &length): (usize, &u32)| {
            let rows = end..end + length as usize;
            end = rows.end;
            let is_next = self.offsets.get(index).is_none_or(|&start| start == rows.start as u64);
            ensure!(is_next && end <= total, "partition {index} is out of place");
            Ok(rows)
        };
        let ranges = self.lengths.iter().enumerate().map(range).collect::<Result<_>>()?;
        ensure!(end == total, "its partitions have {end} of its {total} rows");
        Ok(ranges)
    }
}

/// Rows of floats.
#[derive(Clone, PartialEq, Message)]
pub struct Tensor {
    /// The binary logarithm of a float's bytes.
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    shape: Vec<u32>,
    #[prost(bytes = "vec", tag = "3")]
    data: Vec<u8>,
}

impl Tensor {
    /// pylance wants the floats to be of the column's own type, `item`.
    pub fn new(values: &[f32], width: usize, item: &DataType) -> Self {
        let shape = vec![(values.len() / width) as u32, width as u32];
        let each = values.iter();
        let half = |value: &f32| f16::from_f32(*value).clamp(f16::MIN, f16::MAX).to_le_bytes();
        let (kind, data) = match item {
            DataType::Float16 => (1, each.flat_map(half).collect()),
            DataType::Float64 => (3, each.flat_map(|&v| f64::from(v).to_le_bytes()).collect()),
            _ => (2, each.flat_map(|value| value.to_le_bytes()).collect()),
        };
        Self { kind, shape, data }
    }

    /// The length of a row, as its shape gives it.
    pub fn width(&self) -> usize {
        self.shape.last().map_or(0, |&width| width as usize)
    }

    /// The values, of which there must be so many `rows`, each `width` long.
    pub fn values(&self, rows: usize, width: usize) -> Result<Vec<f32>> {
        fn each<const N: usize>(data: &[u8], convert: fn([u8; N]) -> f32) -> Vec<f32> {
            data.as_chunks().0.iter().copied().map(convert).collect()
        }
        let values = match self.kind {
            1 => each(&self.data, |bytes| f16::from_le_bytes(bytes).into()),
            2 => each(&self.data, f32::from_le_bytes),
            3 => each(&self.data, |bytes| f64::from_le_bytes(bytes) as f32),
            kind => return Err(Error::corrupt(format_args!("a tensor has the type {kind}"))),
        };
        let found = values.len();
        let fits = rows.checked_mul(width) == Some(found);
        ensure!(fits, "a tensor has {found} values, not {rows} times {width}");
        Ok(values)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ProductMetadata {
    /// The number of a global buffer.
    pub codebook_position: u32,
    pub nbits: u8,
    pub num_sub_vectors: usize,
    pub dimension: usize,
    /// Where older writers put the codebook.
    #[serde(default)]
    pub codebook_tensor: Vec<u8>,
    #[serde(default)]
    pub transposed: bool,
}

#[derive(Serialize)]
pub struct FlatMetadata {
    pub dim: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ScalarMetadata {
    pub dim: usize,
    pub num_bits: u8,
    pub bounds: Range<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct GraphMetadata {
    pub entry_point: u32,
    pub params: GraphParameters,
    pub level_offsets: Vec<usize>,
}
