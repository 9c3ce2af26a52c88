"""Arrow IPC through pipes, sockets, files and shared memory."""

from __future__ import annotations

import io
import os
import stat
import weakref
from typing import IO, TYPE_CHECKING, Any, Literal

from . import _native
from ._arguments import Limits, Place, StorageOptions, checked_limits
from ._arrow import ArrowData, as_stream
from ._write import write

if TYPE_CHECKING:
    from socket import socket

    from typing_extensions import Buffer


def read_ipc(
    source: Place | IO[bytes] | socket | Buffer, *, memory_map: bool = False, limits: Limits = None
) -> _native.BatchStream:
    """Reads Arrow IPC in the stream or the file format, whichever it finds.

    Data that stops before its end, as when its producer has died, raises an error.

    Args:
        source: The path of a file or a named pipe, an open binary file or pipe, a socket, or bytes
            in memory. Arrays point into those bytes, which must then stay as they are. What you
            opened is yours to close.
        memory_map: Map the file at the path, so that arrays point into the mapping. It may then be
            deleted or replaced, but not changed in place.
        limits: As for `colfmt.dataset`.
    """
    bounds = checked_limits(limits)
    if isinstance(source, str | os.PathLike):
        if not _is_pipe(source):
            return _native.ipc_from_path(source, memory_map, bounds)
        return _native.ipc_from_file(_NamedPipe(source).readinto, os.fsdecode(source), bounds)
    if memory_map:
        raise ValueError("only a path can be mapped")
    _refuse_text(source)
    readinto = getattr(source, "readinto", None) or getattr(source, "recv_into", None)
    if readinto is None:
        return _native.ipc_from_buffer(memoryview(source).cast("B"), bounds)  # type: ignore[arg-type]
    name = getattr(source, "name", None)
    return _native.ipc_from_file(readinto, name if isinstance(name, str) else "the stream", bounds)


def write_ipc(
    data: ArrowData,
    destination: Place | IO[bytes] | socket,
    *,
    format: Literal["stream", "file"] | None = None,
    compression: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
    decrypt: bool = False,
) -> None:
    """Writes Arrow IPC. If it fails, no reader takes the output for complete.

    It waits while the consumer is behind, and raises `BrokenPipeError` once that has gone.

    Args:
        data: As for `colfmt.write`.
        destination: An open binary file or pipe, a socket, a named pipe, or a path or URL, at which
            the file appears when it is whole.
        format: By default a path that ends in `.arrow`, `.feather` or `.ipc` gets the file format,
            and anything else a stream.
        compression: `lz4` or `zstd`. Without it, neither side copies.
        overwrite: Whether to replace a file at the path.
        storage_options: Settings of the object store.
        decrypt: Whether rows of encrypted files may go to a file. A pipe or a socket takes them.
    """
    if format not in (None, "stream", "file"):
        raise ValueError(f'format is "stream" or "file", not {format!r}')
    rows = as_stream(data)
    layout = (format == "file", compression or "none")
    if not isinstance(destination, str | os.PathLike):
        _send(rows, layout, destination, decrypt)
    elif _is_pipe(destination):
        with open(destination, "wb", buffering=0) as pipe:
            _send(rows, layout, pipe, decrypt)
    else:
        is_file = format == "file" if format else _native.is_named(destination, "arrow")
        write(
            rows,
            destination,
            compression or "none",
            overwrite=overwrite,
            format="arrow" if is_file else "arrows",
            storage_options=storage_options,
            decrypt=decrypt,
        )


def _send(rows: _native.BatchStream, layout: tuple[bool, str], sink: Any, decrypt: bool) -> None:
    _refuse_text(sink)
    # Another kind of file may change the bytes on their way to its descriptor, as gzip's does.
    raw = sink.raw if type(sink) is io.BufferedWriter else sink
    if type(raw) is io.FileIO and stat.S_ISFIFO(os.fstat(raw.fileno()).st_mode):
        sink.flush()
        _native.ipc_to_pipe(rows, layout, raw.fileno())
    else:
        is_file = hasattr(sink, "write")
        rows = rows._unless_decrypted() if is_file and not decrypt else rows
        transfer = sink.write if is_file else sink.send
        _native.ipc_to_file(rows, layout, transfer, getattr(sink, "flush", None))


class _NamedPipe:
    """It closes as soon as the reader lets go of it, which stops the producer."""

    def __init__(self, path: Place) -> None:
        self._file = io.FileIO(path)
        weakref.finalize(self, self._file.close)

    def readinto(self, buffer: memoryview) -> int:
        return self._file.readinto(buffer)


def _is_pipe(path: Place) -> bool:
    """Whatever may block is left to Python's files, in which Ctrl-C ends the wait."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _refuse_text(file: object) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError("Arrow IPC needs a binary file, such as `sys.stdout.buffer`")
