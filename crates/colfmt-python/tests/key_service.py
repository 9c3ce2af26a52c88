"""What the tests of encryption share."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet.encryption as pe

KEYS = {"main": b"the footer's key", "pii": b"a key for the personal columns.."}
UNIFORM = {"footer_key": "main"}
BY_COLUMN = UNIFORM | {"column_keys": {"pii": ["name", "visits.list.element", "kind"]}}
PEOPLE = pa.table(
    {
        "id": range(5000),
        "name": [f"secret-{i:05}" for i in range(5000)],
        "visits": [[i] * (i % 3) if i % 7 else None for i in range(5000)],
        "kind": [f"secret-kind-{i % 3}" for i in range(5000)],
    }
)


class Kms(pe.KmsClient):
    """It wraps a key by reversing it, and unwraps for the master keys that it knows."""

    def __init__(self, known: Iterable[str] = ("main", "pii")) -> None:
        super().__init__()
        self.known, self.calls = list(known), []

    def wrap_key(self, key_bytes: bytes, master_key: str) -> bytes:
        self.calls.append(master_key)
        return base64.b64encode(key_bytes[::-1])

    def unwrap_key(self, wrapped_key: str, master_key: str) -> bytes:
        self.calls.append(master_key)
        if master_key not in self.known:
            raise PermissionError(f"no access to {master_key}")
        return base64.b64decode(wrapped_key)[::-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Kms, (self.known,)


def names_in(source: Iterable[Any]) -> list[str]:
    return sorted(name for batch in source for name in pa.record_batch(batch)["name"].to_pylist())


def use_staged(loader: Iterable[Any], scratch: Path) -> None:
    """What a worker does. A spawned one must be able to import it."""
    assert len(set(names_in(loader))) == 5000
    assert len(list(scratch.iterdir())) == 1
