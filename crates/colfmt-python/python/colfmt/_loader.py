"""Shuffled batches for training."""

from __future__ import annotations

import json
import operator
import os
import sys
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _accelerate, _native, _ranks
from ._arguments import at_least
from ._dataset import Dataset, Format, Metrics
from ._native import Schema
from ._passes import Passes, Place, Record, Share
from ._progress import Progress

_RECIPE = (
    "for step, batch in enumerate(data_loader, start=loader.step + 1): loader.state_dict(step=step)"
)


@dataclass
class _Pass:
    """This process's part of a pass."""

    native: _native.Pass
    start: Place
    workers: int
    is_read_ahead: bool
    """Whether its batches are taken before the training loop has asked for them."""
    number: int | None = None
    """Its number in the record, once it is there."""
    batches: int = 0
    is_exhausted: bool = False
    is_closed: bool = False

    def step(self) -> int:
        return self.start.step + self.batches * self.workers


class Loader:
    """A dataset's rows in a seeded random order; see `Dataset.loader`.

    Each iteration is one pass over the current epoch, with threads that read ahead. A pass that is
    read to its end moves on to the next epoch. In a worker process of PyTorch's `DataLoader` it
    gives only that worker's batches. A pickle holds the dataset, the options, and where the next
    pass starts.

    >>> loader = colfmt.dataset("posts.parquet").loader(batch_size=2, seed=7)
    >>> [len(batch) for batch in loader], loader.dropped_rows, loader.epoch
    ([2], 1, 1)
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: dict[str, Any],
        format: Format,
        masks_nulls: bool,
        passes: Passes | None = None,
    ) -> None:
        self._dataset, self._settings = dataset, settings
        self._format, self._masks_nulls = format, masks_nulls
        is_guest = passes is not None and passes.owner != os.getpid()
        native_settings = settings | {"world_size": settings["world_size"] or 1}
        self._native = _native.Loader(dataset._native, native_settings, is_guest)
        # The staged rows must go even if the interpreter ends without freeing the loader.
        weakref.finalize(self, self._native.release)
        first = Place(settings["shuffle"], epoch=0)
        self._passes = passes or Passes.new(Record(first, requested=first))
        self._pass: _Pass | None = None
        self._worker: tuple[int, int] | None = None
        self._agreement: _ranks.Agreement | None = None
        # Its files or rows are that worker's own.
        self._is_of_a_worker = _torch_worker() is not None
        # The latest pass, if `step` was read after its last batch was made.
        self._late_step: int | None = None
        if passes is None:
            if not self._is_of_a_worker and native_settings["world_size"] > 1:
                seat = settings["rank"], settings["world_size"]
                self._agreement = _ranks.Agreement(*seat, self._shared_by_ranks(first))
            self._check_ranks()
        self._register_with_torch()

    @property
    def schema(self) -> Schema:
        """The columns of its batches."""
        return self._native.schema()

    @property
    def dropped_rows(self) -> int:
        """How many rows no rank gets in an epoch, because they do not fill a batch for each."""
        return self._native.dropped_rows(self._passes.read().upcoming().start_of(0))

    @property
    def epoch(self) -> int:
        """The epoch of the pass that is under way, or else of the next; at first 0."""
        return self._current(self._passes.read()).epoch

    @property
    def step(self) -> int:
        """The step that this pass starts from: 0, unless it goes on from a loaded state.

        Behind workers, read it before the pass: that ends when they have made the last batch.
        """
        record = self._passes.read()
        step = self._current(record).step
        self._late_step = record.number if step < record.start.step else None
        return step

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of an epoch, each of which has another order.

        It reaches workers that are running. A state that was just loaded within that very epoch
        is kept.
        """
        at_least(0, epoch=epoch)
        _accelerate.check_world_size(self._settings["world_size"])
        if _accelerate.is_iterating():
            # It counts its own passes from 0, whatever state or epoch the loader was given.
            return
        with self._own_passes().edit() as record:
            if record.requested is None or record.requested.epoch != epoch:
                record.requested = record.upcoming().start_of(operator.index(epoch))

    def set_worker(self, worker: int, num_workers: int) -> None:
        """Makes it number `worker`, from 0, of processes that take turns at its rank's steps.

        The workers of PyTorch's `DataLoader` find that out by themselves.
        """
        at_least(0, worker=worker, num_workers=num_workers)
        if worker >= num_workers:
            raise ValueError(f"worker {worker} is not below the {num_workers} workers")
        self._worker = worker, num_workers

    def state_dict(
        self, *, step: int | None = None, num_workers: int | None = None
    ) -> dict[str, Any]:
        """The position after the last batch that was handed out, as a small dict for JSON.

        One rank's state serves all. A process that leaves iterating to workers sees none of their
        batches, so it has to say how far it is.

        Args:
            step: `Loader.step` as the pass began, plus the batches that it has had since.
            num_workers: How many workers it has; by default as many as made the latest pass.
        """
        at_least(0, step=step, num_workers=num_workers)
        record = self._passes.read()
        if step is not None:
            workers = len(record.shares) if num_workers is None else operator.index(num_workers)
            # To `DataLoader`, no workers means one: its own process.
            place = self._place_of(record, operator.index(step), max(workers, 1))
        elif num_workers is not None:
            raise ValueError("num_workers is given together with step")
        else:
            place = self._place_reached(record)
        state: dict[str, Any] = json.loads(self._native.state(place))
        return state

    def load_state_dict(self, state: Mapping[str, Any], *, allow_copies: bool = False) -> None:
        """Makes the next pass go on from `state`, in its epoch.

        It raises `ValueError` if the seed, the files' metadata or the wanted rows differ. A state
        of `shuffle="windows"` also needs the same options, and the files' times of change.

        Args:
            state: What `state_dict` gave.
            allow_copies: For windows, accepts files with other times of change and the same
                metadata. It is up to you that their values are the same.
        """
        place = Place(*self._native.parse_state(json.dumps(dict(state)), allow_copies))
        with self._own_passes().edit() as record:
            record.requested = place

    def metrics(self) -> Metrics:
        """What its latest pass has read of the dataset's files so far."""
        return Metrics(*self._pass.native.metrics()) if self._pass else Metrics(0, 0, {}, "")

    def __len__(self) -> int:
        """How many batches it gives in a whole epoch."""
        worker, workers = self._worker or (0, 1)
        return len(
            range(worker, self._native.end(self._passes.read().upcoming().start_of(0)), workers)
        )

    def __iter__(self) -> Iterator[Any]:
        """Gives `Batch`es, or dicts of NumPy arrays."""
        self._check_ranks()
        self._warn_if_empty()
        sibling = _torch_worker() if self._worker is None and not self._is_of_a_worker else None
        if sibling is None:
            passes = self._own_passes()
            start, seat, number = passes.read().upcoming(), self._worker or (0, 1), None
        else:
            passes, seat = self._passes, (sibling.id, sibling.num_workers)
            with passes.edit() as record:
                record.join(*seat, token=sibling.seed - sibling.id)
            start, number = record.start, record.number
        label = f"staging for a full shuffle in {str(self._native.scratch(start))!r}"
        native, batches = self._native.start(start, seat, Progress(label, self._native.rows()))
        self._pass = _Pass(native, start, seat[1], _accelerate.is_iterating(), number)
        return self._hand_out(batches, self._pass, passes, 0 if sibling is None else sibling.id)

    def _hand_out(
        self, batches: _native.BatchStream, own: _Pass, passes: Passes, share: int
    ) -> Iterator[Any]:
        # Only now, so that an iterator that is never used does not use up a loaded state.
        if own.number is None:
            with passes.edit() as record:
                record.begin(own.start, workers=1, token=None)
                record.shares[share], own.number = Share.BEGUN, record.number
        process, count, is_numpy = os.getpid(), len(own.native), self._format == "numpy"
        try:
            for batch in batches:
                result = _native.to_ndarrays(batch, self._masks_nulls) if is_numpy else batch
                own.batches += 1
                # A consumer that knows the length may never ask for more.
                if own.batches == count:
                    passes.end_share(own.number, share, Share.FINISHED)
                yield result
            own.is_exhausted = True
        finally:
            own.is_closed = True
            if process == os.getpid() and not sys.is_finalizing():
                passes.end_share(
                    own.number, share, Share.FINISHED if own.is_exhausted else Share.LEFT
                )

    def _own_pass(self, record: Record) -> _Pass | None:
        return self._pass if self._pass and self._pass.number == record.number else None

    def _place_of(self, record: Record, step: int, workers: int) -> tuple[str, int, int, int, int]:
        if requested := record.requested:
            own = self._own_pass(record)
            was_made = step <= own.step() if own else record.token is not None
            # The step is then one of the pass that `set_epoch` has ended.
            is_past = was_made and requested.step == 0
            return self._native.advance(requested, 0 if is_past else step, workers)
        steps_left = self._native.end(record.start) - record.start.step
        if self._late_step == record.number and 0 < step <= steps_left:
            raise ValueError(
                f"this pass began at step {record.start.step}, but loader.step was read after its "
                f"last batch was made, when it is that of the next pass; read it once: {_RECIPE}"
            )
        return self._native.advance(record.start if step else self._current(record), step, workers)

    def _place_reached(self, record: Record) -> tuple[str, int, int, int, int]:
        own = self._own_pass(record)
        if record.requested or (own is None and record.token is None):
            return record.upcoming()
        if own is None or (own.is_read_ahead and not _accelerate.is_iterating()):
            raise ValueError(
                f"{'Accelerate takes' if own else 'workers make'} the batches ahead of time, so "
                f"this process must say how many it has had: {_RECIPE}; between epochs, step=0"
            )
        if own.is_exhausted:
            return record.upcoming()
        step = min(own.step(), self._native.end(own.start))
        return self._native.advance(own.start, step, own.workers)

    def _current(self, record: Record) -> Place:
        own = self._own_pass(record)
        is_open = own is not None and not own.is_closed and not record.requested
        return record.start if is_open else record.current()

    def _shared_by_ranks(self, start: Place) -> dict[str, Any]:
        state = json.loads(self._native.state(start))
        shared = {name: self._settings[name] for name in ("seed", "batch_size", "drop_last")}
        shared |= {name: state[name] for name in ("shuffle", "files", "rows")}
        if start.shuffle == "windows":
            shared |= {name: state[name] for name in ("memory_limit", "columns")}
        return shared

    def _warn_if_empty(self) -> None:
        if (rows := self._native.rows()) and self.dropped_rows == rows:
            warnings.warn(
                f"{rows} rows do not fill a batch of {self._settings['batch_size']} for each rank, "
                "so there is no batch; drop_last=False gives them",
                stacklevel=3,
            )

    def _own_passes(self) -> Passes:
        """A process that steers the loader by itself must not move its parent's."""
        if self._passes.owner != os.getpid():
            upcoming = self._passes.read().upcoming()
            self._passes, self._pass = Passes.new(Record(upcoming, upcoming)), None
        return self._passes

    def _check_ranks(self) -> None:
        """The process group may have been made after the loader."""
        _ranks.check_world_size(self._settings["world_size"])
        _accelerate.check_world_size(self._settings["world_size"])
        # A forked child must not use its parent's connection to the store.
        if self._agreement and self._passes.owner == os.getpid() and _torch_worker() is None:
            self._agreement.check()

    @staticmethod
    def _register_with_torch() -> None:
        """Or `DataLoader` would ask it for rows by number."""
        if (torch_data := sys.modules.get("torch.utils.data")) is not None:
            torch_data.IterableDataset.register(Loader)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this first, which is in time if PyTorch was imported later."""
        self._register_with_torch()
        return type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_ranks()
        arguments = self._dataset, self._settings, self._format, self._masks_nulls, self._passes
        return Loader, arguments, {"_worker": self._worker}

    def __repr__(self) -> str:
        rows = self._settings["batch_size"]
        return f"Loader({self._dataset!r}, {len(self)} batches of {rows}, epoch {self.epoch})"


def _torch_worker() -> Any:
    """Importing PyTorch takes seconds, and a program that uses it has done so."""
    torch_data = sys.modules.get("torch.utils.data")
    return None if torch_data is None else torch_data.get_worker_info()
