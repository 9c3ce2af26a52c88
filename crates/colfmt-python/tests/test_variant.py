"""Variant columns and paths. Expected values come from Python's own reading of the JSON."""

import json
import operator
import random
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from iceberg_builder import Builder, field

import colfmt

FIXTURE = Path(__file__).parents[3] / "integration-tests/fixtures/0.2.0/variant.parquet"
MISSING = object()
ODD = [None, True, "7", 7, 7.0, 7.5, -1, 2**53 + 1, 2**70, "", [7], {"id": 7}, [], {}, "kind 1"]


def events(count, odd_share=0.3, seed=0):
    rng = random.Random(seed)

    def or_odd(usual):
        return rng.choice(ODD) if rng.random() < odd_share else usual

    def event():
        fields = {
            "n": or_odd(rng.randrange(10)),
            "value": or_odd(f"kind {rng.randrange(3)}"),
            "user": or_odd({"id": or_odd(rng.randrange(10)), "a.b": 0.5}),
            "a b": or_odd([or_odd(rng.randrange(10)) for _ in range(rng.randrange(3))]),
        }
        rare = {"N": 7, "rare": 7} if rng.random() < 0.02 else {}
        return or_odd({k: v for k, v in fields.items() if rng.random() >= odd_share / 2} | rare)

    return [event() for _ in range(count)]


def imported(folder, documents, kind="variant", first=0):
    path = folder / f"{kind}-{first}.jsonl"
    rows = ({"id": first + i, "payload": d} for i, d in enumerate(documents))
    path.write_text("\n".join(map(json.dumps, rows)))
    return colfmt.dataset(path, types={"payload": kind})


def written(folder, documents, **options):
    colfmt.write(imported(folder, documents), folder / "t.parquet", **options)
    return colfmt.dataset(folder / "t.parquet")


def values(data, expression, **options):
    return pa.table(data.scan(columns={"x": expression}, **options))["x"].to_pylist()


def documents_of(data, path="payload", **options):
    return [text and json.loads(text) for text in values(data, f"{path}::JSON", **options)]


def same(found, expected):
    """Unlike ==, it tells 7 from 7.0 and 1 from True."""
    assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True)


def at(value, steps):
    for step in steps:
        if not isinstance(value, dict if isinstance(step, str) else list):
            return MISSING
        try:
            value = value[step]
        except LookupError:
            return MISSING
    return value


def compared(test, literal):
    kinds = (str,) if isinstance(literal, str) else (int, float)
    return lambda value: test(value, literal) if type(value) in kinds else None


PATHS = {
    "payload.n": ["n"],
    "payload.N": ["N"],
    "payload.value": ["value"],
    "payload.rare": ["rare"],
    "payload.user": ["user"],
    "payload.user.id": ["user", "id"],
    "payload.user['a.b']": ["user", "a.b"],
    "payload['a b'][0]": ["a b", 0],
    "payload['a b'][-1].id": ["a b", -1, "id"],
    "payload[0]": [0],
}
TESTS = {
    "= 7": compared(operator.eq, 7),
    "> 7.25": compared(operator.gt, 7.25),
    "= 9007199254740992": compared(operator.eq, 2**53),
    "= 'kind 1'": compared(operator.eq, "kind 1"),
    "LIKE 'k%'": compared(str.startswith, "k"),
    "IN (7, '7')": lambda value: value in (7, "7") or None,
    "IS NULL": lambda value: value is None or value is MISSING,
    "IS DISTINCT FROM 7": lambda value: value != 7,
}


def stored_as(layout, folder, documents):
    target = folder / "out"
    source = imported(folder, documents)
    match layout:
        case "shredded" | "regular":
            colfmt.write(source, target, format="parquet", row_group_rows=50)
        case "plain":
            colfmt.write(source, target, format="parquet", column_encoding={"payload": "plain"})
        case "json":
            colfmt.write(imported(folder, documents, "json"), target, format="parquet")
        case "mixed":
            # Each file is shredded by its few rows.
            target.mkdir()
            for first in range(0, len(documents), 10):
                rows = imported(folder, documents[first : first + 10], first=first)
                colfmt.write(rows, target / f"{first:04}.parquet")
        case "linked":
            colfmt.write(source, folder / "files", max_file_size=1 << 20)
            colfmt.Table.link(target, folder / "files")
        case "iceberg":
            # pyarrow does not mark the column as a Variant, so only the table says that it is one.
            colfmt.write(source, folder / "t.parquet")
            rows = pq.read_table(folder / "t.parquet")
            fields = [
                f.with_metadata({"PARQUET:field_id": str(i)}) for i, f in enumerate(rows.schema, 1)
            ]
            table = Builder(target, field(1, "id", "long"), field(2, "payload", "variant"))
            table.commit(table.data(pa.table(rows.columns, pa.schema(fields))))
        case "shredded delta":
            colfmt.write(source, target, format="delta")
            [file], [log] = target.glob("*.parquet"), target.glob("_delta_log/*.json")
            assert "typed_value" not in str(pq.read_schema(file))
            size = f'"size":{file.stat().st_size}'
            colfmt.write(source, folder / "t.parquet")
            (folder / "t.parquet").replace(file)
            text = log.read_text().replace('"variantType"', '"variantType","variantShredding"')
            log.write_text(text.replace(size, f'"size":{file.stat().st_size}'))
        case _:
            colfmt.write(source, target, format=layout)
    return colfmt.dataset(target)


@pytest.mark.parametrize(
    "layout",
    [
        "shredded",
        "regular",
        "plain",
        "json",
        "mixed",
        "linked",
        "lance",
        "iceberg",
        "shredded delta",
    ],
)
def test_a_path_means_the_same_in_every_layout(tmp_path, layout):
    documents = events(120, odd_share=0.004 if layout == "regular" else 0.3)
    data = stored_as(layout, tmp_path, documents)
    same(documents_of(data), documents)
    for path, steps in PATHS.items():
        found = [at(document, steps) for document in documents]
        texts = values(data, f"{path}::JSON")
        assert [text is None for text in texts] == [value is MISSING for value in found], path
        same([json.loads(t) for t in texts if t], [v for v in found if v is not MISSING])
        for sql, test in TESTS.items():
            expected = [test(value) for value in found]
            assert values(data, f"{path} {sql}") == expected, (path, sql)
            for where, wanted in [(f"{path} {sql}", True), (f"NOT ({path} {sql})", False)]:
                rows = [row for row, result in enumerate(expected) if result is wanted]
                assert values(data, "id", filter=where) == rows, where
    together = pa.table(data.scan(columns={path: f"{path}::JSON" for path in PATHS}))
    assert together.to_pydict() == {path: values(data, f"{path}::JSON") for path in PATHS}


@pytest.mark.parametrize("kind", ["variant", "json"])
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("payload.n::BIGINT", [7, 2, 12, None, None, None, 1, None]),
        ("payload.n::VARCHAR", ["7", "1.5", "12", "Ab", '[1,"x"]', None, "true", None]),
        ("payload.n::BIGINT[]", [None, None, None, None, [1, None], None, None, None]),
        ("payload.n::BIGINT + 1 = 8", [True, False, False, None, None, None, False, None]),
        ("payload.n::DOUBLE BETWEEN 1.5 AND 7", [True, True, False, None, None, None, False, None]),
        ("upper(payload.n)", [None, None, "12", "AB", None, None, None, None]),
        ("payload.n > id + 1", [True, False, None, None, None, None, None, None]),
        ("payload.n = payload.n", [True, True, True, True, None, None, True, None]),
        ("NOT payload.n", [None, None, None, None, None, None, False, None]),
        ("coalesce(payload.x, payload.n)::INTEGER", [7, 2, 12, None, None, None, 1, None]),
    ],
)
def test_casts_and_functions_take_what_fits(tmp_path, kind, sql, expected):
    documents = [{"n": n} for n in [7, 1.5, "12", "Ab", [1, "x"], None, True]] + [{}]
    colfmt.write(imported(tmp_path, documents, kind), tmp_path / "t.parquet")
    data = colfmt.dataset(tmp_path / "t.parquet")
    assert values(data, sql) == expected
    if any(value is True or value is False for value in expected):
        assert values(data, "id", filter=sql) == [i for i, v in enumerate(expected) if v]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("payload.n + 1", "give it one with a cast"),
        ("length(payload.n)", "give it one with a cast"),
        ("payload[id]", "a key in quotes or a whole number"),
        ("payload.n::BIGINT = 'x'", "cannot be compared"),
        ("payload.n = DATE 'x'", "x"),
    ],
)
def test_what_has_no_meaning_is_refused(tmp_path, sql, message):
    with pytest.raises(ValueError, match=message):
        values(imported(tmp_path, [{"n": 1}]), sql)


def test_a_shredded_path_reads_its_own_columns_and_prunes(tmp_path):
    rng = random.Random(0)
    documents = [{"n": i or None, "note": rng.randbytes(40).hex()} for i in range(4000)]
    documents[3000]["n"] = 5.0
    data = written(tmp_path, documents, row_group_rows=1000, bloom=["payload.n"])
    size = (tmp_path / "t.parquet").stat().st_size
    chunks = pq.read_metadata(tmp_path / "t.parquet").row_group(0).to_dict()["columns"]
    bloomed = [chunk["path_in_schema"] for chunk in chunks if chunk["bloom_filter_offset"]]
    assert bloomed == ["payload.typed_value.n.typed_value"]
    for where in ["payload.n = 5", "payload.n::BIGINT = 5", "payload.n::DOUBLE = 5"]:
        scan = data.scan(columns={"id": "id", "n": "payload.n::BIGINT"}, filter=where)
        assert pa.table(scan).to_pydict() == {"id": [5, 3000], "n": [5, 5]}
        assert scan.metrics().column_bytes["payload"] < size / 15
        # The first row group has the 5, and the last a value that statistics do not cover.
        assert re.search(r"statistics +2,000 rows", str(scan.metrics())), where
    with pytest.raises(ValueError, match="select it as an expression"):
        data.scan(columns=["payload.n"]).count()


def test_rows_of_another_shape_after_the_sample_are_kept(tmp_path):
    documents = [{"n": 1}] * 17_000 + events(200)
    data = written(tmp_path, documents)
    assert pa.schema(data).field("payload").type.names == ["metadata", "value"]
    same(documents_of(data, filter="id >= 17000"), documents[17_000:])


def test_duckdb_and_colfmt_read_each_other(tmp_path):
    documents = [d for d in events(300) if "1180591620717411303424" not in json.dumps(d)]
    written(tmp_path, documents)
    theirs = duckdb.sql(f"SELECT payload::JSON FROM '{tmp_path}/t.parquet' ORDER BY id").fetchall()
    same([text and json.loads(text) for (text,) in theirs], documents)
    duckdb.sql(f"COPY (FROM '{tmp_path}/t.parquet') TO '{tmp_path}/theirs.parquet'")
    data = colfmt.dataset(tmp_path / "theirs.parquet")
    same(documents_of(data), documents)
    rows = [i for i, document in enumerate(documents) if at(document, ["user", "id"]) == 7]
    assert values(data, "id", filter="payload.user.id = 7") == rows


def test_numbers_keep_every_digit(tmp_path):
    texts = ["1", "1.0", "-9223372036854775809", "0.10000000000000000001", "1e300", "[2.50]"]
    (tmp_path / "t.csv").write_text("payload\n" + "\n".join(texts))
    colfmt.write(colfmt.dataset(tmp_path / "t.csv", types={"*": "variant"}), tmp_path / "t.parquet")
    found = values(colfmt.dataset(tmp_path / "t.parquet"), "payload::JSON")
    assert found[:4] == texts[:4]
    assert [json.loads(text, parse_float=Decimal) for text in found[4:]] == [10**300, [2.5]]


@pytest.mark.parametrize(
    ("payload", "message"), [('{"a": 1, "a": 2}', '"a" comes twice'), ("[1e999]", "fits neither")]
)
def test_what_a_variant_cannot_hold_is_refused_with_its_line(tmp_path, payload, message):
    (tmp_path / "t.jsonl").write_text(f'{{"payload": 1}}\n{{"payload": {payload}}}')
    with pytest.raises(Exception, match=f"2.*payload.*{message}"):
        pa.table(colfmt.dataset(tmp_path / "t.jsonl", types={"payload": "variant"}))


def test_variants_in_structs_lists_and_maps(tmp_path):
    documents = events(60)
    rows = [
        {"id": i, "s": {"v": d}, "l": [d, {"n": i}], "m": {"k": d}} if i % 7 else {"id": i}
        for i, d in enumerate(documents)
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    types = {"s.v": "variant", "l": "list<variant>", "m": "map<string, variant>"}
    source = colfmt.dataset(tmp_path / "t.jsonl", types=types)
    colfmt.write(source, tmp_path / "t.parquet", row_group_rows=25)
    assert str(pq.read_schema(tmp_path / "t.parquet").field("l")).count("typed_value") > 1
    data = colfmt.dataset(tmp_path / "t.parquet")
    colfmt.write(data, tmp_path / "back.jsonl")
    back = map(json.loads, (tmp_path / "back.jsonl").read_text().splitlines())
    same([{k: v for k, v in row.items() if v is not None} for row in back], rows)
    wanted = [i for i, d in enumerate(documents) if i % 7 and at(d, ["n"]) == 7]
    for path in ["s.v", "l[1]", "m['k']"]:
        assert values(data, "id", filter=f"{path}.n = 7") == wanted
        assert [i for i, v in enumerate(values(data, f"{path}.n = 7")) if v] == wanted


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.arrow", "t.lance", "u.parquet"])
def test_a_copy_in_any_format_has_the_same_values(tmp_path, name):
    documents = events(100)
    colfmt.write(written(tmp_path, documents), tmp_path / name, sort_by=["id:desc"])
    types = {"payload": "variant"} if name in ("t.csv", "t.jsonl") else None
    same(documents_of(colfmt.dataset(tmp_path / name, types=types)), documents[::-1])


def test_take_partitions_casts_and_pyarrow_keep_the_values(tmp_path):
    documents = events(100)
    data = written(tmp_path, documents)
    colfmt.write(pa.table(data.take([70, 3])), tmp_path / "taken.parquet")
    same(documents_of(colfmt.dataset(tmp_path / "taken.parquet")), [documents[70], documents[3]])
    parts = data.scan(columns={"id": "id", "payload": "payload", "part": "id // 50"})
    colfmt.write(parts, tmp_path / "parts", partition_by=["part"])
    same(documents_of(colfmt.dataset(tmp_path / "parts")), documents)
    as_json = colfmt.dataset(tmp_path / "t.parquet", types={"payload": "json"})
    colfmt.write(as_json, tmp_path / "json.parquet")
    back = colfmt.dataset(tmp_path / "json.parquet", types={"payload": "variant"})
    same(documents_of(back), documents)
    # pyarrow leaves it shredded.
    shredded = pq.read_table(tmp_path / "t.parquet")
    for name in ["again.parquet", "again.lance"]:
        colfmt.write(shredded, tmp_path / name)
        same(documents_of(colfmt.dataset(tmp_path / name)), documents)


def test_a_table_is_edited_by_paths(tmp_path):
    colfmt.write(
        imported(tmp_path, [{"n": i, "u": {"k": i}} for i in range(4)]), tmp_path / "t.lance"
    )
    table = colfmt.table(tmp_path / "t.lance")
    table.delete("payload.n = 0")
    table.update("payload = payload.u", "payload.n = 1")
    table.update("payload = '[1.0]'::JSON", "payload.n = 2")
    with pytest.raises(ValueError, match="::JSON or ::VARIANT"):
        table.update("payload = '[1]'", "id = 3")
    with pytest.raises(NotImplementedError, match="set its whole column"):
        table.update("payload.n = 1", "id = 3")
    table.upsert(imported(tmp_path, [{"k": "new"}], first=3), on="id")
    table.add_columns({"k": "payload.k"})
    data = colfmt.dataset(tmp_path / "t.lance")
    same(documents_of(data), [{"k": 1}, [1.0], {"k": "new"}])
    assert values(data, "k::VARCHAR") == ["1", None, "new"]


def test_other_engines_see_the_bytes_and_not_a_key_called_value(tmp_path):
    data = written(tmp_path, [{"a": 1}, {"value": None}, None])
    has_bytes = pc.field("payload", "value").is_valid()
    assert data.to_pyarrow_dataset().to_table(filter=has_bytes)["id"].to_pylist() == [0, 1]
    storage = pl.col("payload")
    frame = data.to_polars()
    if not isinstance(frame.collect_schema()["payload"], pl.Struct):
        storage = storage.ext.storage()
    found = frame.filter(storage.struct.field("value").is_not_null()).collect()
    assert found["id"].to_list() == [0, 1]


def test_a_file_that_0_2_0_shredded_keeps_its_values():
    documents = [{"n": 1, "tags": ["a", 2], "user": {"id": 7}}, {"n": None, "user": "x"}, 2.5, None]
    data = colfmt.dataset(FIXTURE)
    same(documents_of(data), documents)
    assert values(data, "id", filter="payload.user.id = 7") == [0]


@pytest.mark.parametrize(
    "settings", [{}, {"plaintext_footer": True}, {"column_keys": {"b": ["payload"]}}]
)
def test_the_keys_of_an_encrypted_variant_are_not_in_the_schema(tmp_path, settings):
    keys, path = {"a": b"a" * 16, "b": b"b" * 16}, tmp_path / "t.parquet"
    documents = [{"name": "a secret"}, {"name": "other"}]
    encryption = {"footer_key": "a"} | settings
    colfmt.write(imported(tmp_path, documents), path, "none", keys=keys, encryption=encryption)
    assert b"a secret" not in path.read_bytes()
    assert b"typed_value" not in path.read_bytes()
    assert values(colfmt.dataset(path, keys=keys), "id", filter="payload.name = 'other'") == [1]


@pytest.mark.parametrize(
    "options",
    [{"filter": "payload.a = 1"}, {"filter": "payload.a > id"}, {"columns": {"a": "payload.a"}}],
)
def test_a_damaged_value_is_an_error_that_names_its_file(tmp_path, options):
    schema = pa.schema(imported(tmp_path, [1]))
    rows = pa.table(
        {"id": [0], "payload": [{"metadata": b"\x01\x00\x00", "value": b"\x02\x05"}]}, schema
    )
    with pytest.raises(colfmt.CorruptError, match=r"payload.*damaged"):
        colfmt.write(rows, tmp_path / "t.parquet")
    pq.write_table(rows, tmp_path / "t.parquet")
    with pytest.raises(colfmt.CorruptError, match=r"t\.parquet.*damaged"):
        colfmt.dataset(tmp_path / "t.parquet").scan(**options).to_pylist()


@pytest.mark.parametrize("key", ["a", "b"])
@pytest.mark.parametrize("part", ["value", "metadata"])
def test_a_part_of_a_variant_cannot_be_encrypted_alone(tmp_path, key, part):
    keys, rows = {"a": b"a" * 16, "b": b"b" * 16}, imported(tmp_path, [{"name": "a secret"}])
    encryption = {"footer_key": "a", "column_keys": {key: [f"payload.{part}"]}}
    with pytest.raises(ValueError, match="column payload: a Variant is encrypted as a whole"):
        colfmt.write(rows, tmp_path / "t.parquet", keys=keys, encryption=encryption)
