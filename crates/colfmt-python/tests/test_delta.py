"""Writes to a Delta Lake table, and beside one."""

import pandas as pd
import pytest

import colfmt


@pytest.fixture
def path(tmp_path):
    colfmt.write({"id": [1]}, tmp_path / "events", format="delta")
    return tmp_path / "events"


def test_an_append_leaves_out_an_unnamed_pandas_index(path):
    colfmt.write(pd.DataFrame({"id": [2, 3, 4]}).iloc[[2, 0, 1]], path, mode="append")
    assert colfmt.dataset(path).scan().to_pylist() == [{"id": id} for id in (1, 4, 2, 3)]


def test_no_lance_table_is_made_where_vacuum_would_remove_it(path):
    with pytest.raises(ValueError, match="would lie inside"):
        colfmt.Table.create(path / "t.lance", {"id": [2]})
    with pytest.raises(ValueError, match="would lie inside"):
        colfmt.write({"id": [2]}, path / "below/t.lance")
    assert not list(path.rglob("*.lance"))


def test_a_refused_overwrite_does_not_advise_to_overwrite(path):
    with pytest.raises(FileExistsError, match=r"a table needs its own folder$"):
        colfmt.write({"id": [2]}, path, format="lance", overwrite=True)
