"""CSV, JSON Lines and Arrow IPC as datasets, and examining files."""

import os
import pickle
import signal

import pyarrow as pa
import pytest

import colfmt

pytestmark = pytest.mark.filterwarnings("error::colfmt.DataWarning")


def test_csv_is_a_dataset_with_stated_types(tmp_path):
    (tmp_path / "t.csv").write_text("id,zip,n\n1,10115,5\n2,80331,6\n3,50667,7\n")
    dataset = colfmt.dataset(tmp_path / "t.csv", types={"zip": "string", "n": pa.int8()})
    assert pa.schema(dataset.schema).types == [pa.int64(), pa.string(), pa.int8()]
    assert dataset.num_rows == 3
    scan = dataset.scan(["zip"], filter="n > 5", limit=1)
    assert scan.to_pylist() == scan.to_pylist() == [{"zip": "80331"}]
    assert dataset.take([2, 0])["id"].to_pylist() == [3, 1]
    with pytest.raises(NotImplementedError, match="Parquet or Lance first"):
        pickle.dumps(dataset)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (b"x\nK\xf6ln\n", {"encoding": "windows-1252"}, ["Köln"]),
        (b"x\n01/02/24\n", {"date_format": "%d/%m/%y"}, ["2024-02-01"]),
        (b"a title\nx\n1\nsum\n", {"skip_lines": 1, "ignore_lines": 4}, ["1"]),
        (b"x~y\n1~2\n", {"delimiter": "~"}, ["1"]),
        (b'x\n"a\\"b"\n', {"quotes": "backslash"}, ['a"b']),
        (b"7\n8\n", {"header": False}, ["7", "8"]),
        (b"x\n1\nNA\n-\n", {"null": ["NA", "x=-"]}, ["1", "None", "None"]),
        (b'x\n"1,234"\n', {"decimal_mark": "comma"}, ["1.234"]),
        (b"x\n1\n\n2\n", {"keep_empty_rows": True}, ["1", "None", "2"]),
    ],
)
def test_each_option_of_the_command_is_an_argument(text, options, expected):
    column = pa.table(colfmt.dataset(text, format="csv", **options)).column(0)
    assert [str(value) for value in column.to_pylist()] == expected


def test_notes_and_errors_name_arguments(tmp_path, shards):
    (tmp_path / "t.csv").write_text("day\n01/02/2024\n")
    with pytest.warns(colfmt.DataWarning, match='pass date_format="%d/%m/%Y" or date_f') as caught:
        colfmt.dataset(tmp_path / "t.csv")
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r'pass types=\{"x": "json"\}'):
        colfmt.dataset(b'{"x": {"a": 1, "a": 2}}', format="jsonl")
    with pytest.raises(ValueError, match="pass a larger max_record_size="):
        colfmt.dataset(b"x\n" + b"1" * 2000, format="csv", max_record_size="1kB")
    with pytest.raises(ValueError, match="the source is Parquet; leave out delimiter="):
        colfmt.dataset(shards, delimiter=";")


def test_types_cast_parquet_also_in_a_pickle(shards):
    dataset = colfmt.dataset(shards, types={"id": "u16", "meta": "string"})
    expected = [{"id": 1, "meta": '{"source":"s1","score":0.5}'}]
    for copy in dataset, pickle.loads(pickle.dumps(dataset)):
        assert copy.take([1], ["id", "meta"]).to_pylist() == expected
    with pytest.raises(ValueError, match="128"):
        colfmt.dataset(shards, types={"id": "i8"}).take([128])


def test_text_takes_a_tables_types_and_an_upsert_keeps_what_it_leaves_out(tmp_path):
    table = colfmt.Table.create(tmp_path / "t.lance", {"id": [1, 2], "zip": ["01067", "10115"]})
    (tmp_path / "new.jsonl").write_text('{"id": 1}\n{"id": 2, "zip": 80331}\n')
    table.upsert(colfmt.dataset(tmp_path / "new.jsonl", types_of=table.dataset()), on="id")
    rows = sorted(table.dataset().to_pylist(), key=lambda row: row["id"])
    assert [row["zip"] for row in rows] == ["01067", "80331"]


def test_ipc_files_are_united_by_name_wherever_the_process_goes(tmp_path, monkeypatch):
    colfmt.write({"a": [1]}, tmp_path / "1.arrow")
    colfmt.write({"b": ["x"], "a": [0.5]}, tmp_path / "2.arrows")
    monkeypatch.chdir(tmp_path)
    dataset = colfmt.dataset(["1.arrow", "2.arrows"])
    monkeypatch.chdir("/")
    assert dataset.to_pylist() == [{"a": 1.0, "b": None}, {"a": 0.5, "b": "x"}]


def test_standard_input_is_read_once_and_ctrl_c_ends_the_wait(python):
    code = """if True:
        import colfmt
        dataset = colfmt.dataset("-")
        assert dataset.scan(filter="id > 1").to_pylist() == [{"id": 2}]
        try:
            dataset.to_pylist()
        except ValueError as error:
            print(error)
    """
    child = python(code)
    colfmt.write_ipc({"id": [1, 2]}, child.stdin)
    assert b"only once" in child.communicate()[0]

    child = python("import colfmt; print(flush=True); colfmt.dataset('-')")
    child.stdout.readline()
    child.send_signal(signal.SIGINT)
    assert child.wait() == -signal.SIGINT


def test_inspect_and_verify_give_plain_data(shards):
    dataset = colfmt.dataset(shards)
    found = dataset.inspect("id", row_groups=True)
    assert (found["files"], found["rows"], len(found["row_groups"])) == (3, 3000, 12)
    assert [(it["path"], it["min"], it["max"]) for it in found["columns"]] == [("id", 0, 2999)]
    assert "tiny-row-groups" in [finding["kind"] for finding in found["findings"]]
    assert dataset.verify()["ok"]

    os.truncate(shards / "1.parquet", 100)
    assert [it["file"] for it in colfmt.inspect(shards)["unreadable"]] == [f"{shards}/1.parquet"]
    found = colfmt.verify(shards)
    assert (found["ok"], found["rows"], found["problems"][0]["kind"]) == (False, 2000, "file")
