"""A slow function's work outlasts a failure, and never mixes with another's."""

import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pytest

import colfmt

FIXTURE = Path(__file__).parents[3] / "integration-tests/fixtures/0.2.0/backfill.lance"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.lance"


@pytest.fixture
def table(path):
    table = colfmt.Table.create(path, {"id": range(100), "x": range(100)})
    table.append({"id": range(100, 150), "x": range(100, 150)})
    return table


class Model:
    """It keeps its state in a library's object, which the fingerprint does not look into."""

    def __init__(self, factor=2, fails_at=None):
        self.state = ModuleType("library")
        vars(self.state).update(factor=factor, fails_at=fails_at, seen=[])

    def __getattr__(self, name):
        return getattr(self.state, name)

    def __call__(self, batch):
        values = batch.to_numpy("x")
        if self.fails_at in values:
            raise MemoryError
        self.seen.extend(values.tolist())
        return {"y": values * self.factor}


def fail(run, *arguments, at=125, **options):
    with pytest.raises(MemoryError):
        run(*arguments, Model(fails_at=at), inputs="x", batch_size=10, **options)


def columns(table):
    return pa.table(table.dataset()).to_pydict()


def assert_scaled(table, factor=2):
    found = columns(table)
    assert found["y"] == [x * factor for x in found["x"]]


def test_a_failed_run_resumes_after_checking_one_batch(table, path):
    fail(table.add_columns)
    assert table.dataset().version == 2
    table.cleanup("0s")
    model, reports = Model(), []
    table.add_columns(model, inputs="x", batch_size=7, progress=lambda *it: reports.append(it[1:]))
    assert model.seen == [*range(10), *range(120, 150)]
    assert reports == sorted(reports) and (reports[0], reports[-1]) == ((0, 150), (150, 150))
    assert_scaled(table)
    assert not (path / "_backfill").exists()


def test_a_killed_run_resumes_within_a_fragment(table, path, tmp_path):
    (tmp_path / "run.py").write_text(
        "import os, sys, time, colfmt\n"
        "def model(batch):\n"
        "    x = batch.to_numpy('x')\n"
        "    if 'KILL' in os.environ:\n"
        "        os._exit(9) if x[0] == 30 else time.sleep(0.25)\n"
        "    print(x[0])\n"
        "    return {'y': x * 2} if 'a' in {'a', 'b', 'c'} else None\n"
        "colfmt.table(sys.argv[1]).add_columns(model, batch_size=10)\n"
    )
    command = [sys.executable, tmp_path / "run.py", path]
    assert subprocess.run(["env", "KILL=1", *command], capture_output=True).returncode == 9
    second = subprocess.run(command, capture_output=True, text=True, check=True)
    assert list(map(int, second.stdout.split())) == [0, *range(30, 150, 10)]
    assert second.stderr == ""
    assert_scaled(table)


def test_rows_that_changed_meanwhile_are_computed_anew(table):
    fail(table.add_columns, resume="run")
    table.delete("id % 10 = 3")
    table.update("x = 1000", "id = 5")
    table.append({"id": [150], "x": [150]})
    table.add_columns({"other": "id"})
    model = Model()
    table.add_columns(model, inputs="x", resume="run")
    assert model.seen == [*(x for x in range(120, 150) if x % 10 != 3), 1000, 150]
    assert_scaled(table)


def test_rows_that_a_restore_brings_back_get_values(table):
    table.delete("id IN (0, 15)")
    fail(table.add_columns, resume="run")
    table.restore(2)
    model = Model()
    table.add_columns(model, inputs="x", resume="run")
    assert {0, 15} <= set(model.seen) and 50 not in model.seen
    assert_scaled(table)


def test_an_input_that_was_replaced_is_read_again(table):
    fail(table.add_columns, resume="run")
    table.drop_columns("x")
    table.add_columns({"x": "id + 1000"})
    table.add_columns(Model(), inputs="x", resume="run")
    assert_scaled(table)


def test_a_function_with_other_code_or_values_starts_anew(table):
    def over(threshold):
        settings = {"threshold": threshold}

        def function(batch):
            x = batch.to_numpy("x")
            return {"y": x > settings["threshold"]} if threshold > 50 or x[0] < 100 else 1 / 0

        return function

    with pytest.raises(ZeroDivisionError):
        table.add_columns(over(40), batch_size=10)
    # Its first batch is the same, so only the fingerprint can tell.
    table.add_columns(over(60), batch_size=10)
    assert sum(columns(table)["y"]) == 89


def test_a_function_that_counts_its_calls_resumes(table):
    calls = []

    def function(batch):
        calls.append(len(batch))
        return {"y": batch.to_numpy("x") * 2} if len(calls) != 3 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        table.add_columns(function, batch_size=50)
    table.add_columns(function, batch_size=50)
    assert len(calls) == 5


def test_a_model_that_changed_unseen_is_an_error_until_told_what_to_do(table):
    fail(table.add_columns)
    with pytest.raises(ValueError, match="other results") as error:
        table.add_columns(Model(3), inputs="x")
    assert "resume=False" in error.value.__notes__[0]
    table.add_columns(Model(3), inputs="x", resume=False)
    assert_scaled(table, 3)


def test_kept_work_that_is_damaged_or_abandoned_goes(table, path):
    fail(table.add_columns, resume="one")
    fail(table.add_columns, resume="two")
    for file in (path / "_backfill/one").iterdir():
        file.write_bytes(file.read_bytes()[:-30])
    table.add_columns(Model(), inputs="x", resume="one")
    assert_scaled(table)
    assert list(path.glob("_backfill/two/*"))
    table.cleanup("7d", grace="0s")
    assert not list(path.glob("_backfill/*"))
    with pytest.raises(ValueError, match="cannot name a run"):
        table.add_columns(Model(), resume="../data")


def test_work_that_an_earlier_release_kept_is_used(path):
    shutil.copytree(FIXTURE, path)
    table, model = colfmt.table(path), Model()
    table.add_columns(model, inputs="x", resume="model-1")
    assert model.seen == list(range(20, 30))
    assert_scaled(table)


def test_another_writer_during_a_run_costs_only_its_own_rows(table):
    model = Model()

    def function(batch):
        if len(model.seen) == 50:
            table.delete("id < 5")
            table.append({"id": [150], "x": [150]})
            table.add_columns({"other": "id"})
        return model(batch)

    table.add_columns(function, inputs="x", batch_size=50)
    assert model.seen == list(range(151))
    assert_scaled(table)


def test_fill_computes_only_the_nulls_and_moves_no_row(table):
    table.add_columns({"y": "CASE WHEN x % 4 = 0 THEN NULL ELSE x * 2 END"})
    table.append({"id": [150, 151, 152], "x": [150, 151, 152], "y": [None, 302, None]})
    table.append({"id": [153, 154], "x": [153, 154]})
    table.delete("id % 8 = 0")
    before, model = columns(table), Model()
    fail(table.fill_column, "y", at=150, resume="run")
    done = table.fill_column("y", model, inputs="x", resume="run")
    assert model.seen == [150, 153, 154] and done.rows_updated == before["y"].count(None)
    assert columns(table)["id"] == before["id"]
    assert_scaled(table)
    assert pa.table(table.dataset(done.version - 1)).to_pydict() == before
    assert table.fill_column("y", "1").version == done.version
    table.compact(purge=True)
    assert_scaled(table)


def test_fill_converts_values_and_leaves_an_index_right(path):
    vectors = np.random.default_rng(0).normal(size=(600, 8))
    start = [None if id % 100 == 0 else row for id, row in enumerate(vectors.tolist())]
    column = pa.array(start, pa.list_(pa.float32(), 8))
    table = colfmt.Table.create(path, {"id": range(300), "v": column[:300]})
    table.append({"id": range(301, 400), "v": column[301:400]})
    table.create_index("v", type="hnsw")
    assert table.fill_column("v", lambda batch: vectors[batch.to_numpy("id")]).rows_updated == 3
    assert table.indexes()[0].rows_unindexed == 300
    for _ in range(2):
        found = pa.table(table.dataset().search("v", vectors[100], k=50))["id"].to_pylist()
        assert found[0] == 100 and len(set(found)) == 50
        assert not table.dataset().verify()["problems"]
        table.extend_index("v_idx")
    table.append({"id": [1000]})
    with pytest.raises(ValueError, match='no column "v"'):
        table.fill_column("v", lambda batch: {"w": [1]})


def test_fill_takes_plain_values_for_structs_and_categories(path):
    kinds = pa.array(["a", None]).dictionary_encode()
    table = colfmt.Table.create(path, {"id": [0, 1], "kind": kinds, "at": [None, {"x": 1}]})
    table.fill_column("kind", lambda batch: ["b"])
    table.fill_column("at", lambda batch: [{"x": 7}])
    assert columns(table) == {"id": [0, 1], "kind": ["a", "b"], "at": [{"x": 7}, {"x": 1}]}


def test_ctrl_c_keeps_the_finished_batches(table):
    # A shell's background jobs start with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model, chain = Model(), None
    for _ in range(5000):  # Deeper than a fingerprint can follow.
        chain = [chain]

    def function(batch):
        if chain and len(model.seen) == 30:
            model.seen.append(None)
            signal.raise_signal(signal.SIGINT)
        return model(batch)

    with pytest.raises(KeyboardInterrupt):
        table.add_columns(function, batch_size=10)
    table.add_columns(function, batch_size=10)
    assert model.seen[31:] == [*range(10), *range(30, 150)]


class Slotted:
    __slots__ = ("__limit", "unset")

    def __init__(self, limit):
        self.__limit = limit

    @property
    def limit(self):
        return self.__limit


class Inheriting(Slotted):
    pass


class Listed(list):
    def __init__(self, limit):
        self.limit = limit


@dataclass
class WithoutFields:
    def __init__(self, limit):
        self.limit = limit


@pytest.mark.parametrize("kind", [Slotted, Inheriting, Listed, WithoutFields])
def test_every_attribute_of_an_own_object_tells_runs_apart(table, kind):
    def over(settings):
        def function(batch):
            values = batch.to_numpy("x")
            return (
                1 / 0 if settings.limit == 40 and 120 in values else {"y": values > settings.limit}
            )

        return function

    with pytest.raises(ZeroDivisionError):
        table.add_columns(over(kind(40)), batch_size=10)
    table.add_columns(over(kind(60)), batch_size=10)
    assert sum(columns(table)["y"]) == 89


@pytest.mark.parametrize("is_compacted_first", [False, True])
def test_a_purge_removes_the_results_of_deleted_rows(path, table, is_compacted_first):
    fail(table.add_columns)
    table.delete("id = 103")
    if is_compacted_first:
        table.compact(target_bytes=1)
    table.compact(purge=True, target_bytes=1)
    kept = [pa.ipc.open_stream(file).read_all()["y"] for file in path.glob("_backfill/*/*")]
    assert sorted(value.as_py() for values in kept for value in values) == list(range(0, 200, 2))


def test_a_first_batch_of_nones_is_named_as_the_cause(table):
    def function(batch):
        return {"y": [None if x < 10 else "text" for x in batch.to_numpy("x")]}

    with pytest.raises(ValueError, match=r"first batch gave it the type Null; .* Arrow arrays"):
        table.add_columns(function, batch_size=10)
