//! What `colfmt-lance` defines for tables. The examples are here because they need a `Table`.

/// One value of a blob column; see [`Dataset::blobs`](crate::Dataset::blobs).
///
/// ```
/// # use colfmt::arrow_array::{LargeBinaryArray, RecordBatch, RecordBatchIterator};
/// # use colfmt::arrow_schema::{DataType, Field, Schema};
/// # let mut field = Field::new("video", DataType::LargeBinary, true);
/// # field.metadata_mut().insert("lance-encoding:blob".to_owned(), "true".to_owned());
/// # let schema = std::sync::Arc::new(Schema::new(vec![field]));
/// # let values = std::sync::Arc::new(LargeBinaryArray::from_iter_values(["", "RIFF....AVI"]));
/// # let rows = RecordBatch::try_new(schema.clone(), vec![values]);
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("videos.lance");
/// # colfmt::Table::create(&path, RecordBatchIterator::new([rows], schema))?;
/// let videos = colfmt::Dataset::open(path)?;
/// let video = videos.blobs("video", &[1])?.remove(0).expect("it is not null");
/// assert_eq!((video.size(), video.read_range(0..4)?), (11, "RIFF".into()));
/// # Ok::<(), colfmt::Error>(())
/// ```
///
pub use colfmt_lance::Blob;
/// What an append, overwrite, upsert, update or delete did.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let posts = colfmt::Dataset::open("samples/shards")?.scan();
/// # let table = colfmt::Table::create(folder.path().join("posts.lance"), posts.batches()?)?;
/// let change = table.delete(colfmt::col("id").gt(6))?;
/// assert_eq!((change.version, change.rows_deleted), (2, 3));
/// # Ok::<(), colfmt::Error>(())
/// ```
///
pub use colfmt_lance::Change;
/// What [`Table::cleanup`](super::Table::cleanup) removed.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let posts = colfmt::Dataset::open("samples/shards")?.scan();
/// # let table = colfmt::Table::create(folder.path().join("posts.lance"), posts.batches()?)?;
/// table.append(posts.batches()?)?;
/// assert_eq!(table.cleanup(std::time::Duration::ZERO)?.versions_removed, 1);
/// # Ok::<(), colfmt::Error>(())
/// ```
///
pub use colfmt_lance::Cleanup;
/// What [`Table::compact`](super::Table::compact) did.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let posts = colfmt::Dataset::open("samples/shards")?.scan();
/// # let table = colfmt::Table::create(folder.path().join("posts.lance"), posts.batches()?)?;
/// table.append(posts.batches()?)?;
/// let done = table.compact()?;
/// assert_eq!((done.fragments_removed, done.fragments_added), (2, 1));
/// # Ok::<(), colfmt::Error>(())
/// ```
///
pub use colfmt_lance::Compaction;
/// One entry of [`Table::log`](super::Table::log).
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let posts = colfmt::Dataset::open("samples/shards")?.scan();
/// # let table = colfmt::Table::create(folder.path().join("posts.lance"), posts.batches()?)?;
/// let first = &table.log()?[0];
/// assert_eq!((first.version, first.operation.as_str(), first.rows), (1, "create", 10));
/// # Ok::<(), colfmt::Error>(())
/// ```
///
pub use colfmt_lance::LogEntry;
/// Which version of a table.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let posts = colfmt::Dataset::open("samples/shards")?.scan();
/// # let table = colfmt::Table::create(folder.path().join("posts.lance"), posts.batches()?)?;
/// table.tag("training-run", colfmt::table::Version::Latest)?;
/// assert_eq!(table.dataset_at("training-run")?.version(), table.dataset_at(1)?.version());
/// # Ok::<(), colfmt::Error>(())
/// ```
///
pub use colfmt_lance::Version;
