//! Tables whose data files are the Parquet files of a folder, a Delta Lake or an Iceberg table.

use std::path::{Path, PathBuf};

use colfmt_table::open::InputItem;

use super::{MaterializeSummary, RefreshOptions, RefreshSummary, Table};
use crate::dataset::DatasetInput;
use crate::{Error, OpenOptions, Result};

impl OpenOptions {
    /// [`Table::link`] with these settings. The table keeps the [types](Self::types) and the
    /// [unit of INT96](Self::int96_unit), and a [version](Self::version) is the source's.
    pub fn link_table(
        &self,
        place: impl AsRef<Path>,
        sources: impl Into<DatasetInput>,
    ) -> Result<Table> {
        let source = |item: &InputItem| match item {
            InputItem::Place(place) => Ok(place.clone()),
            _ => Err(Error::invalid("only what has a path or a URL can be linked")),
        };
        let sources: Vec<PathBuf> =
            sources.into().items().iter().map(source).collect::<Result<_>>()?;
        let mut options = self.clone();
        options.settings.version = Default::default();
        options.settings.retyping = Default::default();
        let table = Table::at(place.as_ref(), &options)?;
        let mut settings = self.settings.clone();
        settings.session = table.options.settings.session.clone();
        table.run("link", |store| store.link(&sources, &settings))?;
        table.opened()
    }
}

impl Table {
    /// Makes a table of the rows of `sources` without copying them. They are Parquet files, folders
    /// or globs, or one Delta Lake or Iceberg table. Only footers are read.
    ///
    /// Every change works on it, and writes only into the table's own folder.
    ///
    /// ```
    /// use colfmt::{Dataset, Table, col};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("posts.lance");
    /// let table = Table::link(&path, "samples/shards")?;
    /// table.delete(col("id").eq(3))?;
    /// assert_eq!(table.dataset()?.num_rows()?, 9);
    /// assert_eq!(Dataset::open("samples/shards")?.num_rows()?, 10);
    /// assert_eq!(table.refresh()?.files_added, 0);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn link(place: impl AsRef<Path>, sources: impl Into<DatasetInput>) -> Result<Self> {
        OpenOptions::new().link_table(place, sources)
    }

    /// Makes one version that follows a linked table's sources: new files come in, and gone ones
    /// leave. The deletions and added columns of the others stay.
    ///
    /// It fails, and changes nothing, if the source has rewritten a file that had any of those.
    pub fn refresh(&self) -> Result<RefreshSummary> {
        self.refresh_with(RefreshOptions::new())
    }

    /// [`Self::refresh`] that goes on in spite of such losses, or follows a source that has moved.
    pub fn refresh_with(&self, options: RefreshOptions) -> Result<RefreshSummary> {
        self.run("refresh", |store| store.refresh(&options))
    }

    /// Copies the linked rows into the table, which then needs its sources no more, and which
    /// pylance can read. Rows keep their numbers, and indexes stay.
    pub fn materialize(&self) -> Result<MaterializeSummary> {
        self.run("materialize", |store| store.materialize())
    }

    /// [`Self::materialize`], which tells `progress` how many rows are copied, and of how many. An
    /// error from that ends it, and leaves the table as it was.
    pub fn materialize_with_progress(
        &self,
        progress: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<MaterializeSummary> {
        self.run("materialize", |store| store.materialize_with_progress(progress))
    }
}
