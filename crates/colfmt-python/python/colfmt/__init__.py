"""An Arrow-native reader and writer of Parquet and Lance.

    >>> dataset = colfmt.dataset("shards/")
    >>> pyarrow.table(dataset.scan(columns=["text"], filter="lang = 'en'"))

Rows go in and out through the Arrow PyCapsule interface, so no other package is required.
"""

from ._arrow import ArrowData
from ._blob import Blob
from ._dataset import Dataset, Metrics, Scan, dataset
from ._index import Index
from ._ipc import read_ipc, write_ipc
from ._loader import Loader
from ._native import Batch, BatchStream, ConflictError, CorruptError, Schema, __version__
from ._table import Catalog, Change, Cleanup, Compaction, LogEntry, Table, catalog, table
from ._write import write

__all__ = [
    "ArrowData",
    "Batch",
    "BatchStream",
    "Blob",
    "Catalog",
    "Change",
    "Cleanup",
    "Compaction",
    "ConflictError",
    "CorruptError",
    "Dataset",
    "Index",
    "Loader",
    "LogEntry",
    "Metrics",
    "Scan",
    "Schema",
    "Table",
    "__version__",
    "catalog",
    "dataset",
    "read_ipc",
    "table",
    "write",
    "write_ipc",
]
