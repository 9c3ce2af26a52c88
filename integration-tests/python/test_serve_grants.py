"""What a token is not granted does not exist for it."""

import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from flight_server import OWNER, Server, refusal
from pyarrow import flight

import colfmt

COLUMNS = ["id", "code", "note", "tags", "point", "user"]
ANALYST = {"tables": ["*"], "columns": COLUMNS, "rows": "team = 'data'"}
REQUESTS = [
    {},
    {"columns": ["_rownum", "code"], "filter": "_rownum % 2 = 1"},
    {"filter": "CAST(code AS INTEGER) > 0", "columns": {"n": "CAST(code AS INTEGER)", "*": "*"}},
    {"filter": "team = 'data'"},
    {"filter": "Salary > 0"},
    {"filter": "CAST(note AS INTEGER) > 0", "rows": [3]},
    {"columns": ["salry"]},
    {"columns": ["_rowid"]},
    {"columns": {"salary": "CAST(note AS INTEGER)"}, "limit": 1},
    {"dictionaries": ["salary"]},
    {"dictionaries": ["note"], "strings": "view"},
    {"rows": [599, 0, 599]},
    {"rows": [600]},
    {"row_ranges": [[590, 601]]},
    {"count": True, "filter": "id >= 0"},
    {"search": {"text": {"columns": ["note"], "query": "common 7"}}, "columns": ["_rownum"]},
    {"search": {"vector": {"column": "point", "query": [1, 1]}}},
    {"search": {"vector": {"column": "salary", "query": [1]}}},
]


def staff(ids, teams):
    """Rows whose values come from their ids. Those of other teams have text that says so."""
    shown = [team == "data" for team in teams]
    codes = pa.array([str(i % 3 + 1) if it else "hidden" for i, it in zip(ids, shown, strict=True)])
    codes = codes.dictionary_encode()
    notes = [
        f"a common note {i % 10}" if it else "hidden 7" * 3
        for i, it in zip(ids, shown, strict=True)
    ]
    return pa.table(
        {
            "team": teams,
            "id": ids,
            "code": pa.DictionaryArray.from_arrays(codes.indices, codes.dictionary, ordered=True),
            "note": pa.array(notes, pa.string_view()),
            "tags": pa.ListArray.from_arrays(range(len(ids) + 1), codes),
            "point": pa.array([[i, 1] for i in ids], pa.list_(pa.float32(), 2)),
            "user": [{"name": f"user {i}", "age": i} for i in ids],
            "salary": ids,
        }
    )


def answer(client, table, request):
    """All that a client gets, down to the bytes of each batch."""
    try:
        info = client.info(table, **request)
        chunks = [chunk for end in info.endpoints for chunk in client.open(end.ticket)]
    except (flight.FlightError, pa.ArrowException) as error:
        return str(error).split(". gRPC client debug context")[0]

    def layout(array):
        entries = array.dictionary if pa.types.is_dictionary(array.type) else None
        if pa.types.is_list(array.type):
            entries = array.values
        buffers = [buffer and buffer.to_pybytes() for buffer in array.buffers()]
        return buffers, entries is not None and layout(entries)

    batches = [(len(chunk.data), [layout(it) for it in chunk.data.columns]) for chunk in chunks]
    tickets = [len(end.ticket.ticket) for end in info.endpoints]
    return info.schema.serialize(), info.total_records, info.total_bytes, tickets, batches


def write(rows, place):
    place.parent.mkdir(parents=True)
    if place.suffix == ".lance":
        table = colfmt.Table.create(place, rows)
        table.create_index("note", type="full-text")
        table.create_index("id", type="btree")
    else:
        rows = rows.replace_schema_metadata({"about": f"{len(rows)} rows of {rows.column_names}"})
        pq.write_table(rows, place, row_group_size=170)


@pytest.mark.parametrize("name", ["staff.parquet", "staff.lance"])
def test_answers_are_the_same_whatever_is_hidden(tmp_path, name):
    ids = list(range(1799, -1, -1))
    mixed = staff(ids, ["data" if i % 3 == 0 else "legal" for i in ids])
    alone = staff([i for i in ids if i % 3 == 0], ["data"] * 600).drop_columns("salary")
    write(mixed, tmp_path / "a" / "lake" / name)
    write(alone, tmp_path / "b" / "lake" / name)
    with Server(tmp_path / "a", analyst=ANALYST) as a, Server(tmp_path / "b", analyst=ANALYST) as b:
        clients = a.client("analyst"), b.client("analyst")
        assert clients[0].read("staff").to_pylist() == alone.select(COLUMNS).to_pylist()
        refused = []
        for request in REQUESTS:
            first, second = (answer(client, "staff", request) for client in clients)
            assert first == second, request
            refused += [REQUESTS.index(request)] * isinstance(first, str)
        assert refused == [3, 4, 5, 6, 7, 8, 9, 12, 13, 17]


@pytest.fixture
def lake(tmp_path):
    (tmp_path / "lake").mkdir()
    rows = pa.table({"id": range(6), "team": ["data", "legal"] * 3, "salary": range(6)})
    colfmt.Table.create(tmp_path / "lake" / "staff.lance", rows)
    return tmp_path / "lake"


def test_no_spelling_reaches_a_hidden_column_or_field(lake):
    rows = {"pay": [9], "Pay": [1], "current_date": [9], "user": [{"name": "a", "secret": "b"}]}
    pq.write_table(pa.table(rows), lake / "t.parquet")
    pq.write_table(pa.table(rows | {"_rownum": [9]}), lake / "numbered.parquet")
    top = {"tables": ["*"], "columns": ["Pay", "absent"]}
    nested = {"tables": ["t"], "columns": ["user.name"]}
    with Server(lake.parent, top=top, nested=nested) as server:
        columns = {"a": "pay", "b": "_rownum", "c": "current_date > DATE '2020-01-01'"}
        for name in ["t", "numbered"]:
            found = server.client("top").read(name, columns=columns, filter="pay = 1")
            assert found.to_pylist() == [{"a": 1, "b": 0, "c": True}]
        client = server.client("nested")
        assert client.read("t", filter="user.name = 'a'").to_pylist() == [{"user": {"name": "a"}}]
        refusal(client.read, "t", filter="user.secret = 'b'")
        assert "secret" not in refusal(client.read, "t", columns=["user.secre"])


def test_metadata_and_partitions_tell_nothing(lake):
    frame = pd.DataFrame({"id": range(4), "kind": pd.Categorical(["a", "hidden"] * 2), "hidden": 1})
    frame.index = pd.RangeIndex(10, 14, name="hidden_label")
    frame.to_parquet(lake / "frame.parquet")
    rows = pa.table({"id": [0, 1], "kind": ["1", "hidden"]})
    pq.write_to_dataset(rows, lake / "parts", partition_cols=["kind"])
    write_deltalake(lake / "delta", rows, partition_by=["kind"])
    some = {"tables": ["*"], "columns": ["id", "kind"], "rows": "id % 2 = 0"}
    with Server(lake.parent, some=some, ids={"tables": ["*"], "columns": ["id"]}) as server:
        for name in ["frame", "parts", "delta"]:
            for token in ["some", "ids"]:
                for request in [{}, {"limit": 9}, {"rows": [0]}]:
                    got = answer(server.client(token), name, request)
                    assert "hidden" not in repr((got[0].to_pybytes(), got[1:]))
        for name in ["parts", "delta"]:
            assert len(server.client("some").read(name, filter="CAST(kind AS INTEGER) = 1")) == 1


def test_a_geometry_keeps_its_encoding_and_system_but_not_its_box(lake):
    column = {"encoding": "point", "geometry_types": ["Point"], "bbox": [1, 1, 77.5, 77.5]}
    column["crs"] = {"id": {"authority": "EPSG", "code": 3857}}
    geo = {"version": "1.1.0", "primary_column": "at", "columns": {"at": column}}
    rows = pa.table({"id": [0, 1, 2], "at": [{"x": it, "y": it} for it in [1.0, 77.5, 3.0]]})
    rows = rows.replace_schema_metadata({"geo": json.dumps(geo)})
    pq.write_table(rows, lake / "places.parquet")
    colfmt.Table.create(lake / "visits.lance", rows)
    near = "st_intersects_extent(at, st_makeenvelope(2, 2, 99, 99))"
    some = {"tables": ["*"], "rows": "id != 1", "write": True}
    with Server(lake.parent, some=some, x={"tables": ["*"], "columns": ["at.x"]}) as server:
        client = server.client("some")
        for name in ["places", "visits"]:
            found = client.read(name, filter=near)
            assert found["id"].to_pylist() == [2]
            schema = found.schema.serialize().to_pybytes()
            assert b"geoarrow.point" in schema
            assert b"3857" in schema
            assert b"77.5" not in schema
            assert not server.client("x").read(name).field("at").metadata
        client.append("visits", found)
        assert client.read("visits", filter=near)["id"].to_pylist() == [2, 2]


@pytest.mark.parametrize("name", ["staff", "staff.lance"])
def test_another_extension_does_not_lead_to_the_grant_for_all(lake, name):
    hashed = hashlib.sha256(b"secret-both").hexdigest()
    narrow = {"token_sha256": hashed, "tables": [name], "columns": ["id"]}
    with Server(lake.parent, both={"tables": ["*"]}, narrow=narrow) as server:
        client = server.client("both")

        def listed():
            return {table: client.read(table).column_names for table in client.names()}

        assert listed() == ({"staff": ["id"]} if name == "staff" else {})
        colfmt.write(colfmt.dataset(lake / "staff.lance"), lake / "staff.parquet")
        assert listed() == ({} if name == "staff" else {name: ["id"]})
        assert "no table" in refusal(client.read, "staff.parquet")


def test_endpoints_count_only_granted_rows(lake):
    pq.write_table(pa.table({"id": np.arange(600_000)}), lake / "large.parquet")
    half = {"tables": ["*"], "rows": "id % 2 = 1"}
    with Server(lake.parent, half=half, few=half | {"rows": "id < 9"}) as server:
        assert len(server.client("few").info("large").endpoints) == 1
        info = server.client("half").info("large")
        assert len(info.endpoints) == 3
        assert server.client("half").fetch(info)["id"].to_pylist() == list(range(1, 600_000, 2))
        server.grant(half=half | {"rows": "id = 1"})
        assert "another grant" in refusal(server.client("half").fetch, info)


def test_a_table_that_is_not_granted_looks_absent(lake):
    broken = {"tables": ["staff"], "columns": ["id"], "rows": "salry > 0"}
    with Server(lake.parent, other={"tables": ["other"], "write": True}, broken=broken) as server:
        client = server.client("other")

        def refusals():
            return refusal(client.read, "staff"), refusal(
                client.append, "staff", pa.table({"a": [1]})
            )

        assert client.names() == server.client("broken").names() == []
        assert "sal" not in refusal(server.client("broken").read, "staff")
        assert "salary" in server.logged(grant="broken", method="GetFlightInfo")["error"]
        there = refusals()
        (lake / "staff.lance").rename(lake / ".gone")
        assert refusals() == there


def test_a_failure_of_the_grants_own_filter_shows_no_value(lake):
    (lake / "text.csv").write_text("id,team\n1,7\n2,legal\n")
    failing = {"tables": ["*"], "columns": ["id"], "rows": "CAST(team AS INTEGER) > 0"}
    with Server(lake.parent, failing=failing) as server:
        for name in ["text", "staff"]:
            assert "cannot serve" in refusal(server.client("failing").read, name)
        assert "legal" in server.logged(table="text", status="Internal")["error"]


def test_tickets_give_no_rights(lake):
    analyst = {"tables": ["staff"], "columns": ["id"], "rows": "team = 'data'"}
    with Server(lake.parent, owner=OWNER, analyst=analyst, none={"tables": []}) as server:
        owner, client = server.client("owner"), server.client("analyst")
        ticket, own = owner.info("staff").endpoints[0].ticket, client.info("staff")

        def read(client, ticket=ticket):
            return client.open(ticket).read_all().to_pydict()

        assert read(client) == {"id": [0, 2, 4]}
        for name in [None, "guess", "none"]:
            refusal(read, server.client(name))
        assert "changed" in refusal(read, owner, flight.Ticket(ticket.ticket + b" "))

        colfmt.table(lake / "staff.lance").delete("id = 0")
        assert "has changed" in refusal(read, client)
        assert "history" in refusal(client.read, "staff", version=1)
        assert "has changed" in refusal(client.read, "staff", **json.loads(own.app_metadata))
        assert client.read("staff", version=2)["id"].to_pylist() == [2, 4]
        assert client.fetch(own)["id"].to_pylist() == [0, 2, 4]

        old = owner.info("staff", version=1).endpoints[0].ticket
        server.grant(owner={"tables": ["*"]}, analyst=analyst | {"rows": "id = 4"})
        assert read(client, own.endpoints[0].ticket) == {"id": [4]}
        refusal(read, owner, old)


def test_an_edit_counts_at_once_and_a_wrong_one_lets_nobody_in(lake):
    with Server(lake.parent, first=OWNER) as server:
        first, second = server.client("first"), server.client("second")
        assert "does not know" in refusal(second.names)
        server.grant(second=OWNER)
        assert second.names() == ["staff"]
        assert "does not know" in refusal(first.names)
        server.grant(second=OWNER | {"colums": ["id"]})
        assert "colums" not in refusal(second.names)
        assert "unknown field `colums`" in server.logged(status="Unavailable")["error"]
        server.grant(second=OWNER)
        assert len(second.read("staff")) == 6
        line = server.logged(method="DoGet", status="Ok")
        assert (line["grant"], line["table"], line["rows"]) == ("second", "staff", 6)
        assert "secret" not in server.log.read_text()


def test_a_restricted_writer_appends_only_what_it_could_read(lake):
    writer = {
        "tables": ["staff"],
        "columns": ["id", "team"],
        "rows": "team = 'data'",
        "write": True,
    }
    blind = writer | {"columns": ["id"]}
    with Server(
        lake.parent, writer=writer, blind=blind, reader=writer | {"write": False}
    ) as server:
        append = server.client("writer").append
        good = pa.table({"team": ["data"], "id": pa.array([6], pa.int8())})
        bad = pa.table({"team": ["legal"], "id": good["id"]})
        assert "not among" in refusal(append, "staff", pa.concat_tables([good, bad]))
        assert "not among" in refusal(append, "staff", good.select(["id"]))
        assert "not among" in refusal(server.client("blind").append, "staff", good.select(["id"]))
        assert "would change" in refusal(append, "staff", pa.table({"team": ["data"], "id": [0.5]}))
        hidden, absent = (
            refusal(append, "staff", good.append_column(name, [[1]])).replace(name, "")
            for name in ["salary", "absent"]
        )
        assert hidden == absent
        assert "needs a grant" in refusal(server.client("reader").append, "staff", good)
        append("staff", good)
    stored = pa.table(colfmt.dataset(lake / "staff.lance"))
    assert stored.filter(pc.field("id") > 5).to_pylist() == [
        {"id": 6, "team": "data", "salary": None}
    ]
    assert len(stored) == 7


def test_a_variant_names_no_key_of_a_hidden_row(lake):
    shared = b"\x01\x02\x00\x01\x07ahidden"
    values = [bytes([2, 1, key, 0, 2, 12, 7]) for key in [0, 1]]  # {"a": 7} and {"hidden": 7}
    parts = [pa.field(name, pa.binary(), nullable=False) for name in ["metadata", "value"]]
    variants = pa.StructArray.from_arrays([[shared] * 2, values], fields=parts)
    field = pa.field("v", variants.type, metadata={"ARROW:extension:name": "arrow.parquet.variant"})
    lists = pa.ListArray.from_arrays([0, 1, 2], variants, type=pa.list_(field))
    schema = pa.schema([("id", pa.int64()), field, ("many", lists.type)])
    colfmt.write(pa.table([[0, 1], variants, lists], schema=schema), lake / "t.arrow")
    with Server(lake.parent, some={"tables": ["*"], "rows": "id = 0"}) as server:
        client = server.client("some")
        for columns in [["v", "many"], {"x": "v", "y": "many[1]"}]:
            got = answer(client, "t", {"columns": columns})
            assert not isinstance(got, str), got
            assert "hidden" not in repr(got[1:])
        assert client.read("t", columns={"v": "v::VARCHAR"}).to_pylist() == [{"v": '{"a":7}'}]
        assert "whole" in refusal(client.read, "t", columns=["v.metadata"])
