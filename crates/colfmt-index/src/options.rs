//! What kind of index to build, and with what means.

use std::fmt;
use std::sync::Arc;

use colfmt_common::{Error, Result};
use colfmt_vector::Metric;

use crate::text::Tokenizer;

/// The types of index, each in Lance's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum IndexType {
    /// Lance's `IVF_PQ`: many partitions of short codes. It is small, and quick to build.
    #[default]
    IvfPq,
    /// Lance's `IVF_HNSW_SQ`: graphs over a byte for each value. It slows less as a table grows.
    Hnsw,
    /// Lance's `IVF_FLAT`: many partitions of whole vectors.
    IvfFlat,
    /// Lance's `IVF_SQ`: many partitions, with a byte for each value.
    IvfSq,
    /// Lance's `IVF_HNSW_FLAT`: graphs over whole vectors.
    HnswFlat,
    /// Lance's `IVF_HNSW_PQ`: graphs over short codes.
    HnswPq,
    /// Lance's `BTREE`: sorted values, for filters on a column of many different ones.
    #[strum(serialize = "btree")]
    BTree,
    /// Lance's `BITMAP`: the rows of each value, for filters on a column of few different ones.
    Bitmap,
    /// Lance's `LABEL_LIST`: the rows of each item, for filters on a column of lists.
    LabelList,
    /// Lance's `INVERTED`: the rows of each word, for keyword searches.
    FullText,
}

/// What an index is for. Each has a module of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Vector,
    Scalar,
    Text,
}

impl IndexType {
    pub(crate) fn family(self) -> Family {
        match self {
            Self::IvfPq | Self::IvfFlat | Self::IvfSq => Family::Vector,
            Self::Hnsw | Self::HnswFlat | Self::HnswPq => Family::Vector,
            Self::BTree | Self::Bitmap | Self::LabelList => Family::Scalar,
            Self::FullText => Family::Text,
        }
    }
}

type Progress = dyn Fn(&str, u64, u64) -> Result<()> + Send + Sync;

/// The settings of `Table::create_index`. None is needed.
#[derive(Clone)]
#[must_use]
pub struct IndexOptions {
    pub(super) kind: IndexType,
    pub(super) metric: Option<Metric>,
    pub(super) name: Option<String>,
    pub(super) partitions: Option<usize>,
    pub(super) tokenizer: Option<Tokenizer>,
    pub(super) with_positions: bool,
    pub(super) memory_limit: usize,
    pub(super) threads: Option<usize>,
    pub(super) progress: Arc<Progress>,
}

impl IndexOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            kind: IndexType::default(),
            metric: None,
            name: None,
            partitions: None,
            tokenizer: None,
            with_positions: false,
            memory_limit: 1 << 30,
            threads: None,
            progress: Arc::new(|_, _, _| Ok(())),
        }
    }

    /// By default IVF_PQ.
    pub fn index_type(self, index_type: IndexType) -> Self {
        Self { kind: index_type, ..self }
    }

    /// For a vector index. By default that of the index that is replaced, or the one that the
    /// column is searched by.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// By default the column's name and `_idx`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// How many partitions a vector index has. By default that follows from the rows and the
    /// memory limit.
    pub fn partitions(self, count: usize) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// How a full-text index cuts text into terms; by default, into English words.
    pub fn tokenizer(self, tokenizer: Tokenizer) -> Self {
        Self { tokenizer: Some(tokenizer), ..self }
    }

    /// Whether a full-text index also stores where each word is; by default not. That makes it
    /// larger, and phrases quicker to find. pylance finds none without.
    pub fn positions(self, are_stored: bool) -> Self {
        Self { with_positions: are_stored, ..self }
    }

    /// About how much memory the build may take beside that of a scan; by default 1 GiB. What
    /// does not fit waits in a temporary file, and graphs are made small enough.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: bytes, ..self }
    }

    /// How many threads work at once; by default, one for each core. Results do not depend on it.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Has the calling thread tell `report` the stage's name, how much of it is done, and out of
    /// how much. An error from it ends the build, and leaves the table as it was.
    pub fn progress(
        self,
        report: impl Fn(&str, u64, u64) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Arc::new(report), ..self }
    }

    /// Refuses settings that are out of range, or are for another type of index.
    pub(crate) fn check(&self) -> Result<()> {
        if self.partitions == Some(0) || self.threads == Some(0) {
            return Err(Error::invalid("partitions and threads must be at least 1"));
        }
        let has_vector_settings = self.metric.is_some() || self.partitions.is_some();
        if has_vector_settings && self.kind.family() != Family::Vector {
            let cause = format!("a {} index has no metric and no partitions", self.kind);
            return Err(Error::invalid(cause));
        }
        if (self.tokenizer.is_some() || self.with_positions) && self.kind != IndexType::FullText {
            let cause = format!("a {} index has no tokenizer and no positions", self.kind);
            return Err(Error::invalid(cause));
        }
        Ok(())
    }
}

impl Default for IndexOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for IndexOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexOptions")
            .field("index_type", &self.kind)
            .field("metric", &self.metric)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
