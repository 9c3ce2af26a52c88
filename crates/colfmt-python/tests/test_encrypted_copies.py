"""Nothing of an encrypted file reaches a disk or a pickle in the clear unasked."""

import copy
import io
import multiprocessing
import os
import pickle
import shutil
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pyarrow as pa
import pytest
from key_service import BY_COLUMN, KEYS, PEOPLE, UNIFORM, Kms, names_in, use_staged

import colfmt

EXTERNAL = UNIFORM | {"internal_key_material": False}


@pytest.fixture
def dataset(tmp_path):
    colfmt.write(PEOPLE, tmp_path / "t.parquet", keys=KEYS, encryption=BY_COLUMN)
    return colfmt.dataset(tmp_path / "t.parquet", keys=KEYS)


def content_of(folder):
    return b"".join(file.read_bytes() for file in Path(folder).rglob("*") if file.is_file())


def test_every_copy_needs_encryption_or_decrypt(dataset, tmp_path):
    out = tmp_path / "out"
    table = colfmt.Table.create(out / "old.lance", PEOPLE.slice(0, 0))
    sources = [
        lambda: dataset,
        lambda: dataset.scan(filter="id > 5"),
        lambda: dataset.take([1, 2]),
        lambda: dataset.scan().take([1, 2]),
        lambda: pickle.loads(pickle.dumps(dataset.take([1, 2]))),
        lambda: (batch for batch in dataset),
        lambda: dataset.loader(batch_size=5000),
        lambda: [PEOPLE, dataset],
        lambda: (part for part in dataset.scan().split(2)),
    ]
    copies = [
        *(
            lambda rows, name=name: colfmt.write(rows, out / name)
            for name in ["a.parquet", "a.jsonl", "a.lance", "a.delta"]
        ),
        lambda rows: colfmt.write(rows, out / "a", partition_by=["kind"], sort_by=["id"]),
        lambda rows: colfmt.write(rows, io.BytesIO()),
        lambda rows: colfmt.write_ipc(rows, out / "a.arrow"),
        lambda rows: colfmt.write_ipc(rows, io.BytesIO()),
        lambda rows: colfmt.Table.create(out / "b.lance", rows),
        lambda rows: colfmt.catalog(out).create_table("c", rows),
        table.append,
        table.overwrite,
        lambda rows: table.upsert(rows, "id"),
    ]
    for rows in sources:
        for write in copies:
            with pytest.raises(ValueError, match="decrypt=True"):
                write(rows())
    assert b"secret" not in content_of(out)
    assert colfmt.write(dataset, out / "a.parquet", decrypt=True).rows == 5000
    assert colfmt.write(dataset, out / "b.parquet", keys=KEYS, encryption=UNIFORM).rows == 5000
    assert colfmt.table(out / "old.lance", decrypt=True).append(dataset).rows_added == 5000


def test_plain_files_are_copied_whatever_keys_their_reader_has(shards, tmp_path):
    assert colfmt.write(colfmt.dataset(shards, keys=KEYS), tmp_path / "a.parquet").rows == 3000


def test_a_delta_table_over_encrypted_files_is_read_but_not_copied(tmp_path):
    colfmt.write(PEOPLE, tmp_path / "t.delta")
    [file] = (tmp_path / "t.delta").glob("*.parquet")
    colfmt.write(PEOPLE, tmp_path / "t.parquet", keys=KEYS, encryption=UNIFORM)
    shutil.move(tmp_path / "t.parquet", file)
    with pytest.raises(ValueError, match="decrypt=True"):
        colfmt.write(colfmt.dataset(tmp_path / "t.delta", keys=KEYS), tmp_path / "a.parquet")
    assert not (tmp_path / "a.parquet").exists()
    assert names_in(colfmt.dataset(tmp_path / "t.delta", keys=KEYS)) == names_in(
        [*PEOPLE.to_batches()]
    )


def test_a_linked_table_uses_keys_only_with_decrypt_and_stores_no_bound(dataset, tmp_path):
    source, path = tmp_path / "t.parquet", tmp_path / "t.lance"
    with pytest.raises(ValueError, match="decrypt=True"):
        colfmt.Table.link(path, source, keys=KEYS)
    colfmt.Table.link(path, source, keys=KEYS, decrypt=True).delete("name < 'secret-00010'")
    table = colfmt.table(path, keys=KEYS)
    for change in [
        table.materialize,
        lambda: table.create_index("name", type="btree"),
        lambda: table.add_columns({"again": "name"}),
        lambda: table.update("id = 0", "id = 77"),
    ]:
        with pytest.raises(ValueError, match="decrypt=True"):
            change()
    assert b"secret" not in content_of(path)
    assert colfmt.dataset(path, keys=KEYS).scan(filter="name < 'secret-00020'").count() == 10
    colfmt.table(path, keys=KEYS, decrypt=True).materialize()
    assert len(names_in(colfmt.dataset(path))) == 4990


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_plain_rows_do_not_join_an_encrypted_folder(tmp_path, plaintext_footer):
    encrypted = {"keys": KEYS, "encryption": UNIFORM | {"plaintext_footer": plaintext_footer}}
    colfmt.write(PEOPLE, tmp_path, partition_by=["kind"], **encrypted)
    with pytest.raises(ValueError, match="the folder's files are encrypted"):
        colfmt.write(PEOPLE, tmp_path, mode="append")
    colfmt.write(PEOPLE, tmp_path, mode="append", **encrypted)
    assert colfmt.dataset(tmp_path, keys=KEYS).scan(filter="name = 'secret-00007'").count() == 2


@pytest.mark.parametrize("is_remote", [False, True])
def test_external_key_material_follows_its_files(tmp_path, request, is_remote):
    root = f"s3://bucket/{tmp_path.name}" if is_remote else tmp_path
    options = {
        "kms": Kms(),
        "storage_options": request.getfixturevalue("s3") if is_remote else None,
    }
    one_kind = PEOPLE.take(list(range(0, 30, 3)))
    for mode, rows, total in [
        ("create", PEOPLE, 5000),
        ("append", one_kind, 5010),
        ("overwrite-partitions", one_kind, 3343),
        ("overwrite", one_kind, 10),
    ]:
        folder = f"{root}/t/"
        colfmt.write(rows, folder, mode=mode, partition_by=["kind"], encryption=EXTERNAL, **options)
        assert len(names_in(colfmt.dataset(folder, **options))) == total
        material = {file.name for file in tmp_path.rglob("_KEY_*")}
        assert material == {
            f"_KEY_MATERIAL_FOR_{it.name}.json" for it in tmp_path.rglob("*.parquet")
        }

    file = f"{root}/one.parquet"
    for rows in [PEOPLE, one_kind]:
        colfmt.write(rows, file, overwrite=True, encryption=EXTERNAL, **options)
        with pytest.raises(FileExistsError):
            colfmt.write(PEOPLE, file, encryption=EXTERNAL, **options)
        assert len(names_in(colfmt.dataset(file, **options))) == len(rows)


def test_missing_key_material_is_named(tmp_path):
    colfmt.write(PEOPLE, tmp_path / "a.parquet", kms=Kms(), encryption=EXTERNAL)
    (tmp_path / "a.parquet").rename(tmp_path / "b.parquet")
    with pytest.raises(OSError, match=r"_KEY_MATERIAL_FOR_b\.parquet\.json"):
        colfmt.dataset(tmp_path / "b.parquet", kms=Kms())


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="a sort's files have no names")
def test_a_sort_spills_nothing_in_the_clear(tmp_path):
    (spill := tmp_path / "spill").mkdir()
    spilled = []

    def batches():
        yield from PEOPLE.to_batches() * 12
        links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
        spilled.extend(link.read_bytes() for link in links if str(spill) in os.readlink(link))

    order = {"sort_by": ["name"], "memory_limit": "1MiB", "spill_to": spill}
    colfmt.write(batches(), tmp_path / "t.parquet", keys=KEYS, encryption=UNIFORM, **order)
    assert spilled
    assert b"secret" not in b"".join(spilled)
    names = pa.table(colfmt.dataset(tmp_path / "t.parquet", keys=KEYS))["name"].to_pylist()
    assert names == sorted(PEOPLE["name"].to_pylist() * 12)


def test_a_loader_stages_nothing_in_the_clear_and_shares_it_with_its_workers(tmp_path):
    rows = pa.concat_tables([PEOPLE] * 8)
    rows = rows.set_column(3, "kind", rows["kind"].dictionary_encode())
    colfmt.write(rows, tmp_path / "t.parquet", kms=Kms(), encryption=UNIFORM)
    dataset, scratch = colfmt.dataset(tmp_path / "t.parquet", kms=Kms()), tmp_path / "scratch"
    loader = dataset.loader(batch_size=1000, memory_limit=1 << 20, scratch=scratch)
    expected = names_in(rows.to_batches())
    assert names_in(loader) == expected
    staged = content_of(scratch)
    assert len(staged) > 1 << 20
    assert b"secret" not in staged
    for method in ["fork", "spawn"]:
        worker = multiprocessing.get_context(method).Process(
            target=use_staged, args=(loader, scratch)
        )
        worker.start()
        worker.join()
        assert worker.exitcode == 0


def test_only_a_pickle_for_a_worker_holds_keys(dataset):
    for source in [dataset, dataset.scan(["name"]), dataset.loader(batch_size=100)]:
        shown = pickle.dumps(source) + repr(source).encode()
        assert not any(key in shown or key.hex().encode() in shown for key in KEYS.values())
        with pytest.raises(ValueError, match="without its keys"):
            pickle.loads(pickle.dumps(source))
    for again in [copy.copy(dataset), pickle.loads(ForkingPickler.dumps(dataset.scan()))]:
        assert len(names_in(again)) == 5000
