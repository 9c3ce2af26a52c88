"""Branches of Lance tables, beside pylance."""

import pickle
import shutil
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import colfmt


def numbered(ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids_of(rows):
    return sorted(pa.table(rows)["id"].to_pylist())


def theirs_on(path, branch):
    return lance.dataset(path).checkout_version((branch, None))


@pytest.mark.parametrize("stable", [False, True])
def test_each_tool_changes_cleans_and_deletes_the_others_branches(tmp_path, stable):
    path = tmp_path / "t.lance"
    theirs = lance.write_dataset(numbered(range(10)), path, enable_stable_row_ids=stable)
    theirs.delete("id = 0")
    theirs.create_branch("theirs/é").insert(numbered([10]))
    parent = colfmt.table(path, branch="theirs/é")
    parent.delete("id = 1")
    child = parent.create_branch("ours")
    theirs_on(path, "ours").insert(numbered([11]))
    child.tag("tagged")
    child.delete("id = 2")

    main = colfmt.table(path)
    main.overwrite(numbered([99]))
    parent.overwrite(numbered([98]))
    for table in [main, parent, child]:
        table.cleanup("0s", grace="0s")
        theirs_on(path, table.branch).cleanup_old_versions(
            timedelta(0), delete_unverified=True, error_if_tagged_old_versions=False
        )
    expected = list(range(3, 12))
    assert ids_of(colfmt.dataset(path, branch="ours")) == expected
    assert ids_of(theirs_on(path, "ours").to_table()) == expected
    tagged = lance.dataset(path).checkout_version("tagged").to_table()
    assert ids_of(colfmt.dataset(path, "tagged")) == ids_of(tagged) == [2, *expected]
    assert ids_of(colfmt.dataset(path, branch="main")) == [99]
    assert [(it.name, it.parent, it.parent_version) for it in child.branches()] == [
        ("ours", "theirs/é", 4),
        ("theirs/é", "main", 2),
    ]
    with pytest.raises(Exception, match="referenced"):
        lance.dataset(path).branches.delete("theirs/é")
    main.delete_tag("tagged")
    lance.dataset(path).branches.delete("ours")
    main.delete_branch("theirs/é")
    assert lance.dataset(path).branches.list() == {}
    with pytest.raises(FileNotFoundError, match='no branch "ours"'):
        colfmt.dataset(path, branch="ours")


def test_a_branch_of_a_copied_table_reads_the_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lance.write_dataset(numbered(range(5)), "t.lance").create_branch("a").insert(numbered([5]))
    colfmt.table("t.lance", branch="a").create_branch("b")
    shutil.move("t.lance", "moved.lance")
    monkeypatch.chdir("/")
    assert ids_of(colfmt.dataset(tmp_path / "moved.lance", branch="b")) == list(range(6))


def test_a_shallow_clone_and_its_branch_leave_the_source_alone(tmp_path):
    source = lance.write_dataset(numbered(range(5)), tmp_path / "source.lance")
    source.shallow_clone(tmp_path / "clone.lance", 1)
    clone = colfmt.table(tmp_path / "clone.lance")
    clone.append(numbered([5]))
    branch = clone.create_branch("b")
    clone.compact()
    clone.cleanup("0s", grace="0s")
    assert ids_of(branch.dataset()) == list(range(6))
    assert ids_of(colfmt.dataset(tmp_path / "source.lance")) == list(range(5))


def test_pickles_stay_on_their_branch(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", numbered(range(10)))
    branch = table.create_branch("a/b")
    branch.delete("id < 5")
    table.delete("id >= 5")
    copy = pickle.loads(pickle.dumps(branch))
    assert copy.branch == "a/b"
    assert ids_of(pickle.loads(pickle.dumps(copy.dataset()))) == [5, 6, 7, 8, 9]
    copy.tag("here")
    assert (branch.tags(), table.tags()) == ({"here": 2}, {})


def test_a_loaders_state_holds_on_its_branch_alone(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", numbered(range(10)))
    branch = table.create_branch("b")
    branch.delete("id < 2")
    table.delete("id >= 8")
    state = branch.dataset().loader(batch_size=2).state_dict()
    again = colfmt.dataset(tmp_path / "t.lance", branch="b").loader(batch_size=2)
    again.load_state_dict(state)
    with pytest.raises(ValueError, match="rows"):
        table.dataset().loader(batch_size=2).load_state_dict(state)


def test_a_branch_of_a_linked_table_follows_the_source_by_itself(tmp_path):
    (tmp_path / "shards").mkdir()
    pq.write_table(numbered(range(5)), tmp_path / "shards/a.parquet")
    table = colfmt.Table.link(tmp_path / "t.lance", tmp_path / "shards")
    table.delete("id = 0")
    branch = table.create_branch("b")
    pq.write_table(numbered([5]), tmp_path / "shards/b.parquet")
    branch.refresh()
    assert ids_of(branch.dataset()) == [1, 2, 3, 4, 5]
    assert ids_of(table.dataset()) == [1, 2, 3, 4]


def test_a_branch_inherits_an_index_and_extends_it_alone(tmp_path):
    path, vectors = tmp_path / "t.lance", np.random.default_rng(0).random((1100, 8), np.float32)
    rows = numbered(range(1100))
    rows = rows.append_column("v", pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8))
    table = colfmt.Table.create(path, rows[:1000])
    table.create_index("v")
    branch = table.create_branch("b")
    branch.append(rows[1000:])
    assert branch.extend_index("v_idx").rows_indexed == 1100
    table.drop_index("v_idx")
    table.cleanup("0s", grace="0s")
    for row in [3, 1050]:
        ask = {"column": "v", "q": vectors[row], "k": 1, "refine_factor": 20}
        assert ids_of(branch.dataset().search("v", vectors[row], k=1)) == [row]
        assert ids_of(theirs_on(path, "b").to_table(nearest=ask)) == [row]


def test_only_a_lance_table_has_branches(tmp_path):
    pq.write_table(numbered([1]), tmp_path / "a.parquet")
    for place in [tmp_path, tmp_path / "a.parquet"]:
        with pytest.raises(ValueError, match="by branch"):
            colfmt.dataset(place, branch="b")
