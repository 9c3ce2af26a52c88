"""Batches and map-style datasets under real PyTorch. `scripts/test-torch` runs these."""

import datetime
import hashlib
import pickle
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from table_server import serving

import colfmt

torch = pytest.importorskip("torch", reason="PyTorch is not installed; run scripts/test-torch")
data = torch.utils.data

NUMBERS = {
    **{kind: np.array([1, 0, np.iinfo(kind).max], kind) for kind in ["i1", "u1", "u2", "u4", "u8"]},
    **{kind: np.array([1, 0, 1], kind) for kind in ["f2", "f4", "bool"]},
}
TIMES = {kind: np.array([1, 2, 3], kind) for kind in ["M8[ns]", "M8[D]", "m8[us]"]}
OBJECTS = {"text": [None, "b", "c"], "price": [Decimal("1.5"), None, Decimal("2.0")]}
IMAGES = np.arange(3 * 24, dtype="u1").reshape(3, 2, 3, 4)


@pytest.fixture
def kinds(tmp_path):
    """Three rows of many types."""
    others = {
        "image": pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES),
        "meta": [{"n": n, "day": datetime.date(2026, 1, n)} for n in (1, 2, 3)],
        "tags": [["a"], [], ["b", "c"]],
        "tokens": [[1], [], [2, 3]],
        "label": [7, None, 9],
    }
    colfmt.write(pa.table(NUMBERS | TIMES | OBJECTS | others), tmp_path / "kinds.parquet")
    return colfmt.dataset(tmp_path / "kinds.parquet")


def check_kinds(batch):
    for name, expected in (NUMBERS | {"image": IMAGES}).items():
        np.testing.assert_array_equal(batch[name].numpy(), expected, strict=True)
    for name, expected in TIMES.items():
        np.testing.assert_array_equal(batch[name], expected, strict=True)
    assert {name: list(batch[name]) for name in OBJECTS} == OBJECTS
    assert batch["meta"]["n"].tolist() == [1, 2, 3]
    assert batch["meta"]["day"][2] == np.datetime64("2026-01-03")
    assert [list(tags) for tags in batch["tags"]] == [["a"], [], ["b", "c"]]
    assert batch["label"].tolist() == [7, None, 9]


def ids(batches):
    return [row for batch in batches for row in batch["id"].tolist()]


@pytest.mark.parametrize("workers", [0, 1])
def test_numpy_batches_pass_through_unharmed(kinds, workers):
    loader = kinds.loader(3, shuffle=False, format="numpy", nulls="mask")
    [batch] = data.DataLoader(loader, batch_size=None, num_workers=workers)
    check_kinds(batch)
    assert [tokens.tolist() for tokens in batch["tokens"]] == [[1], [], [2, 3]]


@pytest.mark.parametrize("workers", [0, 1])
def test_the_default_collate_takes_every_type(kinds, workers):
    rows = kinds.to_torch([name for name in kinds.schema.names if name != "tokens"], nulls="mask")
    [batch] = data.DataLoader(rows, batch_size=3, num_workers=workers)
    check_kinds(batch)
    check_kinds(data.default_collate([rows[0], rows[1], rows[-1]]))


def test_times_pass_alone_and_in_other_containers(kinds):
    rows = kinds.to_torch(["M8[ns]"])
    times = [row["M8[ns]"] for row in data.DataLoader(rows, batch_size=None)]
    [collated] = data.default_collate([(time,) for time in times])
    np.testing.assert_array_equal(collated, TIMES["M8[ns]"], strict=True)


def test_a_null_number_is_an_error(kinds):
    with pytest.raises(ValueError, match=r'"label".*nulls="mask"'):
        list(data.DataLoader(kinds.to_torch(["label"]), batch_size=3))
    with pytest.raises(ValueError, match="nulls is"):
        kinds.to_torch(nulls="zero")


def test_a_collate_of_ones_own_gets_rows(kinds):
    def pad(rows):
        tokens = [torch.as_tensor(row["tokens"]) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True)

    [batch] = data.DataLoader(kinds.to_torch(["tokens"]), batch_size=3, collate_fn=pad)
    assert batch.tolist() == [[1, 0], [0, 0], [2, 3]]


def test_rows_are_indexed_as_in_a_list(shards):
    rows = pickle.loads(pickle.dumps(colfmt.dataset(shards).to_torch(["id", "meta.source"])))
    assert isinstance(rows, data.Dataset) and len(rows) == 3000
    assert [rows[index]["id"] for index in (5, -1, np.int8(2), torch.tensor(7))] == [5, 2999, 2, 7]
    assert rows[-2:]["id"].tolist() == [2998, 2999]
    for index in (3000, -3001):
        with pytest.raises(IndexError):
            rows[index]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_give_each_row_once(shards, start):
    rows = colfmt.dataset(shards).to_torch(["id"])
    options = {"num_workers": 2, "multiprocessing_context": start}
    seen = ids(data.DataLoader(rows, batch_size=500, shuffle=True, **options))
    assert sorted(seen) == list(range(3000)) != seen


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_read_the_granted_rows_of_a_server(tmp_path, start):
    colfmt.Table.create(tmp_path / "lake" / "posts.lance", {"id": range(20)})
    grants = tmp_path / "grants.toml"
    hashed = hashlib.sha256(b"hush").hexdigest()
    grants.write_text(f"[[grant]]\ntoken_sha256 = '{hashed}'\ntables = ['*']\nrows = 'id % 2 = 0'")
    with serving(tmp_path / "lake", "--grants", grants) as url:
        rows = colfmt.dataset(f"{url}/posts", token="hush").to_torch()
        options = {"num_workers": 2, "multiprocessing_context": start}
        seen = ids(data.DataLoader(rows, batch_size=3, shuffle=True, **options))
        assert sorted(seen) == list(range(0, 20, 2))
        assert rows[-1]["id"] == 18


def test_splits_and_ranks_divide_the_rows(shards):
    splits = data.random_split(colfmt.dataset(shards).to_torch(["id"]), [0.9, 0.1])
    for split in splits:
        samplers = [data.DistributedSampler(split, 2, rank) for rank in range(2)]
        seen = [ids(data.DataLoader(split, 500, sampler=sampler)) for sampler in samplers]
        assert sorted(seen[0] + seen[1]) == sorted(split.indices)


def test_a_tensor_of_integers_is_row_numbers_and_one_of_booleans_is_not(shards):
    dataset = colfmt.dataset(shards)
    for dtype in (torch.int64, torch.int32, torch.uint8):
        assert dataset.take(torch.tensor([9, 2], dtype=dtype)).to_numpy("id").tolist() == [9, 2]
    rows, mask = dataset.to_torch(["id"]), torch.tensor([False, True])
    assert ids(data.DataLoader(data.Subset(rows, torch.tensor([9, 2])), 2)) == [9, 2]
    for take in (dataset.take, dataset.scan().take, rows.__getitem__, rows.__getitems__):
        for given in (mask, list(mask)):
            with pytest.raises(TypeError, match="not by a mask"):
                take(given)
    with pytest.raises(TypeError, match="not by a mask"):
        rows[mask[1]]


def test_the_example_of_the_manual_runs(python):
    manual = (Path(__file__).parents[3] / "docs" / "python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    [example] = [block for block in blocks if "to_torch" in block]
    assert python(f"{blocks[0]}colfmt.write(posts, 'posts.lance')\n{example}").wait() == 0


def test_the_recipe_for_training_learns_and_resumes(python, tmp_path):
    recipes = (Path(__file__).parents[3] / "docs" / "recipes.md").read_text()
    recipe = re.findall(r"```python\n(.*?)```", recipes, re.DOTALL)[-1]

    def weights_after(program):
        assert python(program).wait() == 0
        return torch.load(tmp_path / "checkpoint.pt")["model"]["weight"]

    seeded = f"import torch\ntorch.manual_seed(0)\n{recipe}"
    whole = weights_after(seeded)
    assert (whole[1] > whole[0]).all()
    (tmp_path / "checkpoint.pt").unlink()
    stop = "        if loader.state_dict()['step'] == 7: raise SystemExit\n"
    assert not torch.equal(weights_after(seeded + stop), whole)
    assert torch.equal(weights_after(recipe), whole)


def test_a_backfill_does_not_resume_with_other_weights(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", {"x": [0.0, 1.0, 2.0]})
    model = torch.nn.Linear(1, 1, bias=False)

    def predict(batch):
        x = batch.to_pylist()[0]["x"]
        if x == 2 and not (tmp_path / "fixed").exists():
            raise KeyError
        return {"y": [model(torch.tensor([x])).item()]}

    torch.nn.init.constant_(model.weight, 2)
    with pytest.raises(KeyError):
        table.add_columns(predict, batch_size=1)
    (tmp_path / "fixed").touch()
    # The first batch, which is computed again, is the same with any weight.
    torch.nn.init.constant_(model.weight, 3)
    table.add_columns(predict, batch_size=1)
    assert [row["y"] for row in table.dataset().scan().to_pylist()] == [0, 3, 6]
