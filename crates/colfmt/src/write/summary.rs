//! The result of a write.

use crate::Note;

/// What a [`Writer`](super::Writer) has written.
///
/// ```
/// # use colfmt::{WriteOptions, Writer, arrow_schema::Schema};
/// let mut bytes = Vec::new();
/// let written = Writer::new(&mut bytes, Schema::empty().into(), WriteOptions::new())?.finish()?;
/// assert_eq!((written.rows, written.files, written.bytes), (0, 1, bytes.len() as u64));
/// # Ok::<(), colfmt::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteSummary {
    /// The rows.
    pub rows: u64,
    /// The files.
    pub files: u64,
    /// The size of all files.
    pub bytes: u64,
    /// The old data files that were removed from a folder, or have left a Delta Lake table.
    pub removed_files: u64,
    /// The columns that an append has added to a folder, or given a wider type.
    pub changed_columns: Vec<String>,
    /// What the user should know, less what was [taken](super::Writer::take_notes) before.
    pub notes: Vec<Note>,
}

impl WriteSummary {
    pub(super) fn of_files(files: u64, bytes: u64) -> Self {
        Self { files, bytes, ..Self::default() }
    }
}
