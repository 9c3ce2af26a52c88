"""Tables with stable row ids, and with deletions in their manifests, beside pylance."""

import random
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

import colfmt

CREATED, UPDATED = "_row_created_at_version", "_row_last_updated_at_version"


def scored(ids, score=0):
    return pa.table({"id": pa.array(ids, pa.int64()), "score": pa.array([score] * len(ids))})


def lineage(path: Path) -> dict[int, tuple[int, int, int]]:
    """What pylance reads of each row: its stable id, and its two versions."""
    theirs = lance.dataset(path)
    theirs.validate()
    rows = theirs.to_table(columns=["id", "_rowid", CREATED, UPDATED]).to_pydict()
    assert theirs._take_rows(rows["_rowid"], columns=["id"])["id"].to_pylist() == rows["id"]
    values = zip(rows["_rowid"], rows[CREATED], rows[UPDATED], strict=True)
    return dict(zip(rows["id"], values, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_ids_and_versions_hold_through_the_changes_of_both_tools(tmp_path, seed):
    path, rng = tmp_path / "t.lance", random.Random(seed)
    table = colfmt.Table.create(path, scored(range(300)), stable_row_ids=True)
    expected = {row: (row, 1, 1) for row in range(300)}
    given, next_row = set(range(300)), 300
    for step in range(25):
        theirs, is_ours = lance.dataset(path), rng.random() < 0.7
        some = rng.sample(sorted(expected), rng.choice([1, 5, 40]))
        where, new = f"id IN ({', '.join(map(str, some))})", [next_row, next_row + 1]
        next_row += 2
        match change := rng.choice(["append", "delete", "update", "upsert", "compact"]):
            case "append":
                (table.append if is_ours else theirs.insert)(scored(new))
            case "delete":
                (table if is_ours else theirs).delete(where)
            case "update" if is_ours:
                table.update(f"score = {step}", where)
            case "update":
                theirs.update({"score": str(step)}, where)
            case "upsert":
                rows = scored(rng.sample(some + new, len(some) + 2), step)
                table.upsert(rows.select(rng.choice([["id"], ["id", "score"]])), "id")
            case "compact":
                (table.compact if is_ours else theirs.optimize.compact_files)()
        found, now = lineage(path), lance.dataset(path).version
        for row in some:
            if change == "delete":
                del expected[row]
            elif change in ("update", "upsert"):
                expected[row] = (*expected[row][:2], now)
        for row in new if change in ("append", "upsert") else []:
            assert found[row][0] not in given
            given.add(found[row][0])
            expected[row] = (found[row][0], now, now)
        assert found == expected, f"step {step}: {change}"


def test_changes_of_columns_mark_the_rows_that_pylance_marks(tmp_path):
    for name in ["ours", "theirs"]:
        lance.write_dataset(scored(range(4)), tmp_path / name, enable_stable_row_ids=True)
    ours, theirs = colfmt.table(tmp_path / "ours"), lance.dataset(tmp_path / "theirs")
    for our_change, their_change in [
        (lambda: ours.add_columns({"x": "id + 1"}), lambda: theirs.add_columns({"x": "id + 1"})),
        (lambda: ours.drop_columns("score"), lambda: theirs.drop_columns(["score"])),
        (
            lambda: ours.cast_column("x", "int32"),
            lambda: theirs.alter_columns({"path": "x", "data_type": pa.int32()}),
        ),
    ]:
        our_change()
        their_change()
        assert lineage(tmp_path / "ours") == lineage(tmp_path / "theirs")
    ours.update("x = NULL", "id = 1")
    ours.compact()
    filled = ours.fill_column("x", "0").version
    assert [updated for _, (_, _, updated) in sorted(lineage(tmp_path / "ours").items())] == [
        4,
        filled,
        4,
        4,
    ]


@pytest.mark.parametrize("builder", ["colfmt", "pylance"])
def test_both_tools_find_each_row_once_through_an_index_of_stable_ids(tmp_path, builder):
    path, rng = tmp_path / "t.lance", np.random.default_rng(0)
    vectors = rng.random((3000, 8), np.float32)

    def rows(ids):
        values = pa.FixedSizeListArray.from_arrays(vectors[ids].ravel(), 8)
        return scored(ids).append_column("v", values)

    options = {"enable_stable_row_ids": True, "max_rows_per_file": 2700}
    theirs = lance.write_dataset(rows(np.arange(2999, -1, -1)), path, **options)
    theirs.create_scalar_index("score", "BTREE")
    table = colfmt.table(path)
    if builder == "colfmt":
        table.create_index("v", partitions=2)
    else:
        theirs.create_index("v", "IVF_PQ", num_partitions=2, num_sub_vectors=4)
    query = vectors[7].copy()

    def move_away():
        vectors[7] = 1 - vectors[7]
        table.upsert(rows([7]), "id")

    for step, change in enumerate(
        [
            lambda: table.delete("id = 0"),
            move_away,
            lambda: table.update("score = 1", "id BETWEEN 100 AND 199"),
            lambda: table.extend_index("v_idx"),
            lambda: table.compact(target_bytes=100_000),
            table.compact,
            lambda: lance.dataset(path).optimize.optimize_indices(),
            lambda: table.compact(purge=True),
        ]
    ):
        change()
        for near in [query, vectors[150], vectors[250]]:
            exact = (1 + np.argsort(((vectors[1:] - near) ** 2).sum(axis=1))[:5]).tolist()
            ours = pa.table(table.dataset().search("v", near, k=5, probes=99, refine=50))
            ask = {"column": "v", "q": near, "k": 5, "nprobes": 99, "refine_factor": 50}
            assert ours["id"].to_pylist() == exact, step
            assert lance.dataset(path).to_table(nearest=ask)["id"].to_pylist() == exact, step
        updated = table.dataset().scan(filter="score + 0 = 1").count()
        assert lance.dataset(path).count_rows("score = 1") == updated
        assert lance.dataset(path).count_rows("score = 0") == 2999 - updated
    [index] = [index for index in table.indexes() if index.name == "v_idx"]
    assert (index.type, index.rows_unindexed) == ("ivf-pq", 0)


def test_inline_deletions_are_read_and_written(tmp_path):
    path = tmp_path / "t.lance"
    theirs = lance.write_dataset(scored(range(100)), path, max_rows_per_file=50)
    theirs.delete("id < 10")
    theirs.update_config({"lance.deletions.inline_max_bytes": "1000"})
    assert theirs.optimize.inline_deletions() == 1
    table = colfmt.table(path)
    table.delete("id = 10 OR id >= 90")
    table.cleanup("0s")
    assert not list(path.glob("_deletions/*"))
    expected = scored(range(11, 90))
    assert pa.table(table.dataset()) == lance.dataset(path).to_table() == expected
    table.compact()
    assert pa.table(table.dataset()) == lance.dataset(path).to_table() == expected
