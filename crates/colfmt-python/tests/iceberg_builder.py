"""Writes Iceberg tables file by file, for what PyIceberg cannot write: deletes, and version 3."""

import io
import itertools
import json
import struct
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64


def field(id, name, type, required=False, **more):
    more = {key.replace("_", "-"): value for key, value in more.items()}
    return {"id": id, "name": name, "type": type, "required": required, **more}


def with_ids(columns):
    """An Arrow table from `{(id, name): values}`."""
    arrays = [pa.array(values) for values in columns.values()]
    fields = [id_field(*key, array.type) for key, array in zip(columns, arrays, strict=True)]
    return pa.table(arrays, pa.schema(fields))


def id_field(id, name, type):
    return pa.field(name, type, metadata=None if id is None else {"PARQUET:field_id": str(id)})


def _record(name, *fields):
    listed = [{"field-id": id, "name": name, "type": type} for id, name, type in fields]
    return {"type": "record", "name": name, "fields": listed}


def _pairs(id, name, type):
    items = _record(f"pair{id}", (0, "key", "int"), (1, "value", type))
    return id, name, ["null", {"type": "array", "logicalType": "map", "items": items}]


def _entry_schema(partition):
    file = _record(
        "r2",
        (134, "content", "int"),
        (100, "file_path", "string"),
        (101, "file_format", "string"),
        (102, "partition", _record("r102", *partition)),
        (103, "record_count", "long"),
        (104, "file_size_in_bytes", "long"),
        _pairs(125, "lower_bounds", "bytes"),
        _pairs(128, "upper_bounds", "bytes"),
        (131, "key_metadata", ["null", "bytes"]),
        (135, "equality_ids", ["null", {"type": "array", "items": "int"}]),
        (143, "referenced_data_file", ["null", "string"]),
        (144, "content_offset", ["null", "long"]),
        (145, "content_size_in_bytes", ["null", "long"]),
    )
    sequence = (3, "sequence_number", ["null", "long"])
    return _record("manifest_entry", (0, "status", "int"), sequence, (2, "data_file", file))


_LIST_SCHEMA = _record(
    "manifest_file",
    (500, "manifest_path", "string"),
    (502, "partition_spec_id", "int"),
    (515, "sequence_number", "long"),
    (504, "added_files_count", "int"),
    (505, "existing_files_count", "int"),
)


class Builder:
    """Each commit is a snapshot whose id is its sequence number, and updates the version hint."""

    def __init__(self, root, *fields, recorded=None, codec="deflate"):
        self.root, self.recorded, self.codec = root, recorded or f"file:{root}", codec
        self.schemas, self.specs, self.tuples, self.snapshots, self.manifests = [], [], [], [], []
        self.more, self._numbers = {}, itertools.count()
        for folder in ("data", "metadata"):
            (root / folder).mkdir(parents=True)
        self.evolve(*fields)
        self.partition_by()

    def evolve(self, *fields):
        self.schemas.append({"type": "struct", "schema-id": len(self.schemas), "fields": fields})

    def partition_by(self, *fields):
        """Each field is a source id, a transform and the Avro type of its result."""
        named = [(1000 + at, f"p{at}", *it) for at, it in enumerate(fields)]
        keys = ("field-id", "name", "source-id", "transform")
        listed = [dict(zip(keys, it[:4], strict=True)) for it in named]
        self.specs.append({"spec-id": len(self.specs), "fields": listed})
        self.tuples.append([(id, name, ["null", type]) for id, name, _, _, type in named])

    def _put(self, folder, ending, content):
        name = f"{folder}/{next(self._numbers)}.{ending}"
        (self.root / name).write_bytes(content)
        return f"{self.recorded}/{name}"

    def _avro(self, schema, records):
        out = io.BytesIO()
        fastavro.writer(out, schema, records, self.codec, sync_marker=b"sixteen byte end")
        return self._put("metadata", "avro", out.getvalue())

    def local(self, file):
        return self.root / file["file_path"].removeprefix(f"{self.recorded}/")

    def data(self, columns, *partition, **more):
        table, out = columns if isinstance(columns, pa.Table) else with_ids(columns), io.BytesIO()
        pq.write_table(table, out, store_schema=False)
        file = self._file("parquet", out.getvalue(), len(table), partition)
        return file | more

    def _file(self, format, content, rows, partition):
        return {
            "content": 0,
            "file_path": self._put("data", format, content),
            "file_format": format.upper(),
            "partition": {f"p{at}": value for at, value in enumerate(partition)},
            "record_count": rows,
            "file_size_in_bytes": len(content),
        }

    def equality(self, columns, *partition, ids=None):
        ids = ids or [id for id, _ in columns]
        return self.data(columns, *partition, content=2, equality_ids=ids)

    def positions(self, targets, *partition, **more):
        pairs = sorted((file["file_path"], row) for file, rows in targets for row in rows)
        paths, rows = zip(*pairs, strict=True)
        columns = {(2147483546, "file_path"): paths, (2147483545, "pos"): rows}
        return self.data(columns, *partition, content=1, **more)

    def vector(self, target, rows):
        """Its Puffin file has no footer, which a reader of manifests does not need."""
        body = b"\xd1\xd3\x39\x64" + BitMap64(rows).serialize()
        blob = struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        return self._file("puffin", b"PFA1" + blob, len(rows), target["partition"].values()) | {
            "content": 1,
            "referenced_data_file": target["file_path"],
            "content_offset": 4,
            "content_size_in_bytes": len(blob),
        }

    def commit(self, *files):
        number = len(self.snapshots) + 1
        for is_data in (True, False):
            some = [file for file in files if (file["content"] == 0) == is_data]
            entries = [
                {"status": 1, "sequence_number": it.get("sequence"), "data_file": it} for it in some
            ]
            if entries:
                manifest = {
                    "manifest_path": self._avro(_entry_schema(self.tuples[-1]), entries),
                    "partition_spec_id": len(self.specs) - 1,
                    "sequence_number": number,
                    "added_files_count": len(entries),
                    "existing_files_count": 0,
                }
                self.manifests.insert(0, manifest)
        listed = self._avro(_LIST_SCHEMA, self.manifests)
        snapshot = {"snapshot-id": number, "manifest-list": listed}
        self.snapshots.append(snapshot | {"schema-id": len(self.schemas) - 1})
        metadata = {
            "format-version": 3,
            "location": self.recorded,
            "schemas": self.schemas,
            "current-schema-id": len(self.schemas) - 1,
            "partition-specs": self.specs,
            "current-snapshot-id": number,
            "snapshots": self.snapshots,
        }
        path = self.root / f"metadata/v{number}.metadata.json"
        path.write_text(json.dumps(metadata | self.more))
        (self.root / "metadata/version-hint.text").write_text(f"{number}\n")
        return path
