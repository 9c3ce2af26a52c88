"""Encrypted Parquet passes between colfmt, pyarrow and DuckDB, and any change is noticed."""

import base64
import json
import re
import struct

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe
import pytest
from key_service import BY_COLUMN, KEYS, PEOPLE, UNIFORM, Kms

import colfmt

FACTORY = pe.CryptoFactory(lambda _: Kms())
CONNECTION = pe.KmsConnectionConfig()
MATERIAL = [
    {},
    {"plaintext_footer": True},
    {"double_wrapping": False, "data_key_length_bits": 192},
    {"encryption_algorithm": "AES_GCM_CTR_V1", "data_key_length_bits": 192},
    {"encryption_algorithm": "AES_GCM_CTR_V1", "data_key_length_bits": 256},
    {"encryption_algorithm": "AES_GCM_CTR_V1", "plaintext_footer": True},
    {"internal_key_material": False},
    {"internal_key_material": False, "double_wrapping": False, "plaintext_footer": True},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.parquet"


def read(path, **options):
    return pa.table(colfmt.dataset(path, **options))


def read_with_pyarrow(path):
    properties = FACTORY.file_decryption_properties(CONNECTION, parquet_file_path=path)
    return pq.read_table(path, decryption_properties=properties)


@pytest.mark.parametrize("settings", MATERIAL)
@pytest.mark.parametrize(
    "layout",
    [{"write_page_index": True}, {"data_page_version": "2.0", "write_page_checksum": True}],
)
def test_pyarrows_files_are_read(path, settings, layout):
    configuration = pe.EncryptionConfiguration(**BY_COLUMN, **settings)
    properties = FACTORY.file_encryption_properties(CONNECTION, configuration, path)
    small = {"row_group_size": 2500, "data_page_size": 1000, "write_batch_size": 100}
    pq.write_table(PEOPLE, path, encryption_properties=properties, **small, **layout)
    dataset = colfmt.dataset(path, kms=Kms())
    assert pa.table(dataset).to_pydict() == PEOPLE.to_pydict()
    assert pa.table(dataset.scan(["id"], "name = 'secret-03210'")).to_pydict() == {"id": [3210]}
    # Without a page index, the later ones go by the pages that the first has found.
    for rows in [[1200, 7], [4999, 900], [2400, 1100, 3333]]:
        assert dataset.take(rows).to_pylist() == PEOPLE.take(rows).to_pylist()
    assert dataset.verify()["problems"] == []


@pytest.mark.parametrize("settings", MATERIAL)
@pytest.mark.parametrize("profile", ["compatible", "random-access"])
def test_pyarrow_reads_our_files(path, settings, profile):
    options = {"row_group_rows": 2000, "bloom": ["name"], "encryption": BY_COLUMN | settings}
    colfmt.write(PEOPLE, path, "none", profile, kms=Kms(), **options)
    assert b"secret" not in path.read_bytes()
    assert read_with_pyarrow(path).to_pydict() == PEOPLE.to_pydict()
    assert colfmt.verify(path, kms=Kms())["problems"] == []


def test_duckdbs_files_are_read_with_whichever_key_fits(path):
    database = duckdb.connect()
    database.register("people", PEOPLE)
    database.sql(f"PRAGMA add_parquet_key('k', '{base64.b64encode(KEYS['pii']).decode()}')")
    # Without its extension httpfs, it has no other cipher to write with.
    database.sql("SET force_mbedtls_unsafe = 'true'")
    encrypted = "encryption_config {footer_key: 'k'}"
    database.sql(f"COPY people TO '{path}' ({encrypted}, row_group_size 2048)")
    dataset = colfmt.dataset(path, keys=KEYS)
    assert dataset.to_pylist() == PEOPLE.to_pylist()
    assert dataset.scan(filter="kind = 'secret-kind-1'").count() == 1667
    assert dataset.take([4000]).to_pylist() == PEOPLE.take([4000]).to_pylist()
    assert dataset.verify()["problems"] == []
    with pytest.raises(colfmt.CorruptError, match="key is wrong"):
        colfmt.dataset(path, keys={"main": KEYS["main"]})

    colfmt.write(PEOPLE, path, overwrite=True, keys=KEYS, encryption={"footer_key": "pii"})
    ours = f"read_parquet('{path}', encryption_config = {{footer_key: 'k'}})"
    assert database.sql(f"SELECT max(name) FROM {ours}").fetchall() == [("secret-04999",)]


@pytest.mark.parametrize("is_stored", [True, False])
def test_an_aad_prefix_tells_one_file_from_another(path, is_stored):
    prefix = {"aad_prefix": b"people.part0", "store_aad_prefix": is_stored}
    colfmt.write(PEOPLE, path, keys=KEYS, encryption=UNIFORM | prefix)
    theirs = pe.create_decryption_properties(KEYS["main"], aad_prefix=b"people.part0")
    assert pq.read_table(path, decryption_properties=theirs).num_rows == 5000
    properties = pe.create_encryption_properties(KEYS["main"], **prefix)
    pq.write_table(PEOPLE, path, encryption_properties=properties)
    assert read(path, keys=KEYS, aad_prefix="people.part0").num_rows == 5000
    with pytest.raises(ValueError, match="AAD prefix"):
        read(path, keys=KEYS, aad_prefix="people.part1")
    if not is_stored:
        with pytest.raises(ValueError, match="aad_prefix="):
            read(path, keys=KEYS)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_a_missing_key_fails_only_its_columns(path, plaintext_footer):
    settings = BY_COLUMN | {"plaintext_footer": plaintext_footer}
    colfmt.write(PEOPLE, path, keys=KEYS, encryption=settings)
    for keys in [{"main": KEYS["main"]}, *([None, {}] if plaintext_footer else [])]:
        dataset = colfmt.dataset(path, keys=keys)
        assert dataset.scan(["id"], "id < 10").count() == 10
        for scan in [dataset.scan(["name"]), dataset.scan(["id"], "name > 'z'")]:
            with pytest.raises(ValueError, match=r'column name: .* needs the key "pii"'):
                list(scan)
        columns = {column["path"]: column for column in dataset.inspect(pages=True)["columns"]}
        assert [columns[name]["encrypted"] for name in ["id", "name"]] == [0, 1]
        assert columns["name"]["min"] is None
        assert {problem["kind"] for problem in dataset.verify()["problems"]} == {"unchecked"}
    with pytest.raises(colfmt.CorruptError, match=r'column name: the key "pii" .* is wrong'):
        list(colfmt.dataset(path, keys=KEYS | {"pii": bytes(16)}))


def test_a_key_service_is_asked_once_and_only_for_what_is_read(tmp_path):
    writer, reader = Kms(), Kms(known=["main"])
    colfmt.write(PEOPLE, tmp_path / "t", max_file_size=9000, kms=writer, encryption=BY_COLUMN)
    assert sorted(writer.calls) == ["main", "pii"]
    dataset = colfmt.dataset(tmp_path / "t", kms=reader)
    assert len(dataset.files) > 2
    assert pa.table(dataset.scan(["id"])).num_rows == 5000
    assert set(reader.calls) == {"main"}
    with pytest.raises(PermissionError, match=r"column name: .*no access to pii"):
        list(dataset.scan(["name"]))
    reader.known.append("pii")
    # Polars holds the GIL while it reads.
    assert pl.DataFrame(dataset.scan(threads=4)).height == 5000


@pytest.mark.parametrize("settings", [UNIFORM, UNIFORM | {"plaintext_footer": True}, BY_COLUMN])
def test_no_changed_byte_goes_unnoticed(path, settings):
    rows = PEOPLE.select(["name", "visits", "kind"]).slice(0, 3)
    colfmt.write(rows, path, "none", keys=KEYS, encryption=settings, bloom=["name"])
    sound = path.read_bytes()
    assert colfmt.verify(sound, keys=KEYS)["ok"]
    unnoticed = []
    for at in range(len(sound)):
        changed = sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]
        unnoticed += [at] if colfmt.verify(changed, keys=KEYS)["ok"] else []
    # An encrypted footer follows a few bytes of plain Thrift, where a bit may have no meaning.
    footer = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    plain = range(footer, footer + 16) if sound.endswith(b"PARE") else []
    assert set(unnoticed) <= set(plain)


def test_filters_and_take_read_as_little_as_in_a_plain_file(tmp_path):
    ids = pa.array(range(200_000))
    rows = pa.table({"id": ids, "code": [f"{i * 7919 % 200_003 * 2}" for i in range(200_000)]})
    layout = {"profile": "random-access", "bloom": ["code"], "row_group_rows": 100_000}
    colfmt.write(rows, tmp_path / "plain.parquet", **layout)
    colfmt.write(rows, tmp_path / "t.parquet", keys=KEYS, encryption=UNIFORM, **layout)

    def bytes_of_columns(name):
        dataset = colfmt.dataset(tmp_path / name, keys=KEYS)
        scans = [dataset.scan(filter="id = 150000"), dataset.scan(filter="code = '12345'")]
        assert [len(scan.to_pylist()) for scan in scans] == [1, 0]
        taken = dataset.scan()
        assert taken.take([199_999]).to_pylist()[0]["id"] == 199_999
        return [sum(scan.metrics().column_bytes.values()) for scan in [*scans, taken]]

    plain, encrypted = bytes_of_columns("plain.parquet"), bytes_of_columns("t.parquet")
    assert plain[1] == 0 < plain[0] < 50_000
    assert all(ours <= theirs + 200 for ours, theirs in zip(encrypted, plain, strict=True))


def test_a_footer_tells_no_value_of_an_encrypted_column(path):
    frame = pl.DataFrame({"id": [1], "kind": pl.Series(["secret"], dtype=pl.Enum(["secret"]))})
    settings = {"footer_key": "main", "column_keys": {"pii": ["kind"]}, "plaintext_footer": True}
    colfmt.write(frame, path, keys=KEYS, encryption=settings)
    metadata = pq.read_metadata(path)
    assert b"secret" not in path.read_bytes() + base64.b64decode(metadata.metadata[b"ARROW:schema"])
    assert pq.read_table(path, columns=["id"]).to_pylist() == [{"id": 1}]
    assert read(path, keys=KEYS).to_pylist() == [{"id": 1, "kind": "secret"}]


def test_neither_a_footer_nor_a_covering_tells_where_encrypted_geometries_are(path):
    box = dict.fromkeys(["xmin", "ymin", "xmax", "ymax"], 123.456)
    covering = {"bbox": {side: ["box", side] for side in box}}
    column = {"encoding": "WKB", "geometry_types": [], "covering": covering}
    geo = {"version": "1.1.0", "primary_column": "at", "columns": {"at": column}}
    rows = pa.table({"at": [struct.pack("<BIdd", 1, 1, 123.456, 123.456)], "box": [box]})
    rows = rows.replace_schema_metadata({"geo": json.dumps(geo)})
    signed = UNIFORM | {"plaintext_footer": True}
    with pytest.raises(ValueError, match=r"box\.xmin: it has the bounds of at"):
        colfmt.write(rows, path, keys=KEYS, encryption=signed | {"column_keys": {"pii": ["at"]}})
    colfmt.write(rows, path, keys=KEYS, encryption=signed)
    told = path.read_bytes() + base64.b64decode(pq.read_metadata(path).metadata[b"ARROW:schema"])
    assert b"123.4" not in told
    assert struct.pack("<d", 123.456) not in told
    assert colfmt.verify(path, keys=KEYS)["problems"] == []


def test_a_file_with_keys_stays_within_its_size(tmp_path):
    layout = {"profile": "random-access", "row_group_rows": 300, "bloom": ["name"]}
    colfmt.write(PEOPLE, tmp_path, max_file_size=40_000, kms=Kms(), encryption=BY_COLUMN, **layout)
    assert max(file.stat().st_size for file in tmp_path.glob("*.parquet")) <= 40_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encryption": {"footer_key": "other"}}, 'needs the key "other"'),
        ({"encryption": {"footer_key": KEYS["main"].hex()}}, "looks like a key"),
        ({"encryption": {"footer_key": KEYS["main"]}}, "name must be a str, not bytes"),
        ({"encryption": {"column_keys": {"pii": ["name"]}}}, "needs a footer_key"),
        ({"encryption": UNIFORM | {"column_key": {}}}, 'no setting "column_key"'),
        ({"encryption": UNIFORM | {"column_keys": {"pii": ["nme"]}}}, 'did you mean "name"'),
        ({"encryption": UNIFORM | {"column_keys": {"pii": []}}}, "no column"),
        ({"encryption": UNIFORM | {"column_keys": {"pii": "id", "main": "id"}}}, "two keys"),
        ({"encryption": BY_COLUMN, "partition_by": ["kind"]}, "names of folders"),
        ({"encryption": UNIFORM, "format": "lance"}, "only Parquet"),
        ({"encryption": UNIFORM, "format": "delta"}, "only Parquet"),
        ({"encryption": UNIFORM, "format": "csv"}, "only Parquet"),
        ({"encryption": UNIFORM, "keys": {"main": KEYS["main"].hex()}}, "must be bytes, not str"),
        ({"encryption": UNIFORM, "keys": {"main": b"short"}}, "16, 24 or 32 bytes"),
        ({}, "without `encryption`"),
    ],
)
def test_a_mistake_writes_nothing_and_shows_no_key(tmp_path, options, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)) as raised:
        colfmt.write(PEOPLE, tmp_path / "t", **{"keys": KEYS} | options)
    assert KEYS["main"].hex() not in str(raised.value)
    assert list(tmp_path.iterdir()) == []
