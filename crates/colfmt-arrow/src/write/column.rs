//! The options, worked out for each leaf.

use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Result};
use colfmt_core::metadata::{Codec, Encoding, Leaf, PhysicalType};

use super::schema::LeafPath;
use super::{PageVersion, ParquetOptions, Profile};

/// The most that the dictionaries of all leaves together may hold.
const ALL_DICTIONARIES_BYTES: usize = 64 << 20;

/// All that is settled about a leaf before its first value is seen.
#[derive(Clone, Debug)]
pub struct Column {
    pub leaf_path: LeafPath,
    pub leaf: Leaf,
    pub profile: Profile,
    pub version: PageVersion,
    pub codec: Codec,
    pub level: i32,
    /// A version 2 page stays compressed only at this share of its size, or less.
    pub max_compressed_ratio: f64,
    pub encoding: Option<Encoding>,
    pub bloom_filter: bool,
    pub dictionary_bytes: usize,
    /// The length to which bounds are shortened.
    pub bound_bytes: usize,
}

impl Column {
    fn new(
        leaf_path: LeafPath,
        leaf: Leaf,
        leaves: usize,
        options: &ParquetOptions,
    ) -> Result<Self> {
        let profile = options.profile;
        let random_access = profile == Profile::RandomAccess;
        let own_compression = last_for(&options.column_compressions, &leaf_path.path);
        let compression = own_compression.or(options.compression);
        let (codec, level) = compression.unwrap_or_default().checked()?;
        let encoding = last_for(&options.column_encodings, &leaf_path.path).map(|e| e.stored());
        if let Some(encoding) = encoding.filter(|&encoding| !fits(encoding, leaf.physical_type)) {
            let message = format!("{encoding} cannot encode {} values", leaf.physical_type);
            return Err(Error::invalid(message).with_column(&leaf_path.path));
        }
        let usual_version =
            if profile == Profile::Compatible { PageVersion::V1 } else { PageVersion::V2 };
        Ok(Self {
            profile,
            version: options.page_version.unwrap_or(usual_version),
            codec,
            level,
            // Decompressing takes several times as long as reading, the more so for a small page.
            max_compressed_ratio: match (profile, compression) {
                (Profile::RandomAccess, None) => 0.25,
                (Profile::Scan, None) => 0.8,
                _ => 0.97,
            },
            encoding,
            bloom_filter: leaf.physical_type != PhysicalType::Boolean
                && options.bloom_filters.iter().any(|name| covers(name, &leaf_path.path)),
            dictionary_bytes: (ALL_DICTIONARIES_BYTES / leaves)
                .clamp(16 << 10, if random_access { 16 << 10 } else { 1 << 20 }),
            bound_bytes: if random_access { 32 } else { 64 },
            leaf_path,
            leaf,
        })
    }

    /// Whether its dictionary holds declared categories.
    pub fn has_categories(&self) -> bool {
        self.leaf_path.categories.is_some_and(|categories| categories.declared)
    }

    /// The most rows of a page, and the size to aim for.
    pub fn page_size(&self, encoding: Encoding) -> (usize, usize) {
        match (self.profile, encoding) {
            (Profile::RandomAccess, Encoding::RleDictionary | Encoding::DeltaBinaryPacked) => {
                (2048, 8 << 10)
            }
            (Profile::RandomAccess, _) => (4096, 4 << 10),
            _ => (16_384, 1 << 20),
        }
    }
}

/// Applies `options` to every leaf, and refuses those that name no column.
pub fn resolve(
    paths: Vec<LeafPath>,
    leaves: &[Leaf],
    options: &ParquetOptions,
) -> Result<Vec<Column>> {
    let encodings = options.column_encodings.iter().map(|(name, _)| name);
    let compressions = options.column_compressions.iter().map(|(name, _)| name);
    for name in encodings.chain(compressions).chain(&options.bloom_filters) {
        if !paths.iter().any(|leaf_path| covers(name, &leaf_path.path)) {
            let known = paths.iter().map(|leaf_path| leaf_path.path.as_str());
            return Err(unknown_column(name, known, None));
        }
    }
    let column = |(leaf_path, &leaf)| Column::new(leaf_path, leaf, leaves.len(), options);
    paths.into_iter().zip(leaves).map(column).collect()
}

pub fn covers(name: &str, path: &str) -> bool {
    path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn last_for<T: Copy>(entries: &[(String, T)], path: &str) -> Option<T> {
    entries.iter().rfind(|(name, _)| covers(name, path)).map(|&(_, value)| value)
}

fn fits(encoding: Encoding, physical: PhysicalType) -> bool {
    use PhysicalType::*;
    match encoding {
        Encoding::RleDictionary => physical != Boolean,
        Encoding::Rle => physical == Boolean,
        Encoding::DeltaBinaryPacked => matches!(physical, Int32 | Int64),
        Encoding::DeltaLengthByteArray => physical == ByteArray,
        Encoding::DeltaByteArray => matches!(physical, ByteArray | FixedLenByteArray(_)),
        Encoding::ByteStreamSplit => physical.width().is_some(),
        Encoding::Alp => matches!(physical, Float | Double),
        _ => true,
    }
}
