//! One write that several processes share, as the tasks of Ray do. It appears when one commits.

use std::path::{Path, PathBuf};

use super::WriteOptions;
use super::folder::StagedFolder;
use crate::{Error, Result};

/// A folder that other processes fill with Parquet files. If it is dropped, they are removed.
///
/// ```
/// use colfmt::write::shared::SharedFolder;
/// use colfmt::{WriteOptions, Writer};
///
/// # let root = tempfile::tempdir()?;
/// # let path = root.path().join("out");
/// let batch = colfmt::arrow_array::record_batch!(("id", Int64, [1, 2]))?;
/// let folder = SharedFolder::create(&path, &WriteOptions::new())?;
/// let (start, ending) = folder.file_pattern();
/// let file = format!("{}{:06}{ending}", start.display(), 0);
/// let mut writer = Writer::create(file, batch.schema(), WriteOptions::new())?;
/// writer.write(&batch)?;
/// writer.finish()?;
/// folder.commit()?;
/// assert_eq!(colfmt::Dataset::open(path)?.num_rows()?, 2);
/// # Ok::<(), colfmt::Error>(())
/// ```
pub struct SharedFolder {
    folder: StagedFolder,
    start: PathBuf,
    ending: &'static str,
}

impl SharedFolder {
    /// Starts it, with the mode and the storage options of `options`.
    pub fn create(path: impl AsRef<Path>, options: &WriteOptions) -> Result<Self> {
        if options.mode.keeps_rows() {
            return Err(Error::invalid("a shared folder can only be created or overwritten"));
        }
        let location = options.session.locate(path)?;
        let folder = StagedFolder::new(&location, None, options);
        let mut folder = folder.map_err(|error| error.with_file(&location))?;
        let (start, ending) = folder.share()?;
        Ok(Self { folder, start, ending })
    }

    /// What a file's path starts and ends with. Between them goes a number of six digits.
    pub fn file_pattern(&self) -> (&Path, &'static str) {
        (&self.start, self.ending)
    }

    /// Makes the files visible, all at once.
    pub fn commit(self) -> Result<()> {
        self.folder.commit().map(drop)
    }
}
