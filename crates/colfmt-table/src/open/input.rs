//! What a dataset can be opened from.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use colfmt_io::Source;
use colfmt_scan::snapshot::Partition;

use crate::directory::listing::outer_partitions;

/// What `Dataset::open` takes. There is rarely a need to name it.
///
/// | From | Meaning |
/// | --- | --- |
/// | a string or a path | a file, a folder or a glob, on the local disk or at a URL |
/// | the same, for a Lance table's folder | a version of that table |
/// | `-` | text or Arrow IPC from standard input |
/// | [`Bytes`] | a file in memory |
/// | an `Arc` of a [`Source`] | a file that is read by your code |
/// | a `Vec`, array or slice of those | all of them, in that order, with any repeats |
#[derive(Clone)]
pub struct DatasetInput(pub(super) Vec<InputItem>);

/// One of the things that a [`DatasetInput`] lists.
#[derive(Clone)]
pub enum InputItem {
    /// A path, a glob or a URL.
    Place(PathBuf),
    /// A file in memory.
    Memory(Bytes),
    /// A file that the caller reads.
    Source(Arc<dyn Source>),
}

impl InputItem {
    fn place(&self) -> Option<&Path> {
        if let Self::Place(place) = self { Some(place) } else { None }
    }
}

impl DatasetInput {
    /// What it lists, in order.
    pub fn items(&self) -> &[InputItem] {
        &self.0
    }

    /// Whether reading any of it takes round trips over a network.
    pub fn is_remote(&self) -> bool {
        self.0.iter().any(|item| match item {
            InputItem::Place(place) => colfmt_common::url::split_url(place).is_some(),
            InputItem::Memory(_) => false,
            InputItem::Source(source) => source.is_remote(),
        })
    }

    /// Whether any of it can be read only once, and may wait for its producer.
    pub fn has_pipe(&self) -> bool {
        self.0.iter().filter_map(InputItem::place).any(|it| is_standard_input(it) || is_pipe(it))
    }

    /// For each item, the keys in which its place differs from the others'.
    pub fn outer_partitions(&self) -> Vec<Partition> {
        let places = self.0.iter().filter_map(InputItem::place);
        let mut found = outer_partitions(places).into_iter();
        self.0
            .iter()
            .map(|item| item.place().and_then(|_| found.next()).unwrap_or_default())
            .collect()
    }

    /// What error messages call the dataset.
    pub fn name(&self) -> String {
        let first = match self.0.first() {
            Some(InputItem::Place(place)) => shown(place),
            Some(InputItem::Memory(file)) => file.name().to_owned(),
            Some(InputItem::Source(source)) => source.name().to_owned(),
            None => return "an empty list".to_owned(),
        };
        match self.0.len() - 1 {
            0 => first,
            others => format!("{first} and {others} more"),
        }
    }
}

/// Whether it is `-`.
pub fn is_standard_input(place: &Path) -> bool {
    place.as_os_str() == "-"
}

/// Whether it is a named pipe or a device.
pub fn is_pipe(place: &Path) -> bool {
    place.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// A web address is shown without its query, which may hold a signature.
fn shown(place: &Path) -> String {
    colfmt_common::url::without_secrets(&place.to_string_lossy())
}

impl std::fmt::Debug for DatasetInput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name())
    }
}

macro_rules! from_place {
    ($($place:ty),*) => {$(
        impl From<$place> for DatasetInput {
            fn from(place: $place) -> Self {
                Self(vec![InputItem::Place(place.into())])
            }
        }
    )*};
}
from_place!(&str, String, &String, &Path, PathBuf, &PathBuf, &OsStr);

impl From<Bytes> for DatasetInput {
    fn from(file: Bytes) -> Self {
        Self(vec![InputItem::Memory(file)])
    }
}

impl From<Arc<dyn Source>> for DatasetInput {
    fn from(source: Arc<dyn Source>) -> Self {
        Self(vec![InputItem::Source(source)])
    }
}

impl<S: Source> From<Arc<S>> for DatasetInput {
    fn from(source: Arc<S>) -> Self {
        Self(vec![InputItem::Source(source)])
    }
}

impl<T: Into<Self>> FromIterator<T> for DatasetInput {
    fn from_iter<I: IntoIterator<Item = T>>(inputs: I) -> Self {
        Self(inputs.into_iter().flat_map(|input| input.into().0).collect())
    }
}

impl<T: Into<Self>> From<Vec<T>> for DatasetInput {
    fn from(inputs: Vec<T>) -> Self {
        inputs.into_iter().collect()
    }
}

impl<T: Into<Self>, const N: usize> From<[T; N]> for DatasetInput {
    fn from(inputs: [T; N]) -> Self {
        inputs.into_iter().collect()
    }
}

impl<T: Into<Self> + Clone> From<&[T]> for DatasetInput {
    fn from(inputs: &[T]) -> Self {
        inputs.iter().cloned().collect()
    }
}
