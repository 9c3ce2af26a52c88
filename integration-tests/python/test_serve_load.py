"""`colfmt serve` with clients that stall or leave, at its limits, and when it is stopped."""

import contextlib
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flight_server import OWNER, Client, Server, refusal

import colfmt

ROWS = 400_000
# A kilobyte for each row, which is more than the buffers between the two sides hold.
WIDE = {"columns": {"id": "id", "text": "text"}, "limit": ROWS}
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]
SOAK = Path(__file__).parents[2] / "benches" / "flight_soak.py"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "lake").mkdir()
    text = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int32), ["x" * 1000])
    rows = pa.table({"id": np.arange(ROWS), "text": text})
    pq.write_table(rows, tmp_path / "lake" / "wide.parquet", store_schema=False)
    return tmp_path


def started(server, **request):
    client = server.client("owner")
    stream = client.stream("wide", **(WIDE | request))
    return client, stream, stream.read_chunk().data.num_rows


def test_a_stalled_stream_is_ended_after_a_bounded_scan(folder):
    with Server(folder, "--idle-timeout", "500ms", owner=OWNER) as server:
        _client, stream, _ = started(server)
        line = server.logged(method="DoGet", status="DeadlineExceeded")
        assert "idle" in line["error"] and line["rows"] < ROWS / 4
        refusal(stream.read_all)


def test_one_stream_too_many_is_refused_until_a_client_leaves(folder):
    with Server(folder, "--max-streams", "1", owner=OWNER) as server:
        client, stream, _ = started(server)
        assert "all 1 streams are in use" in refusal(client.names)
        stream.cancel()
        assert server.logged(method="DoGet", status="Cancelled")["rows"] < ROWS / 4
        assert client.names() == ["wide"]


def address_of(server):
    return "127.0.0.1", int(server.url.split(":")[-1])


def connected(server):
    stranger = socket.create_connection(address_of(server), timeout=60)
    return stranger, bool(stranger.recv(1000))


def test_strangers_make_room_for_a_token_and_cut_off_no_stream(folder):
    with Server(folder, "--max-connections", "3", owner=OWNER) as server:
        _client, stream, rows = started(server)
        strangers = [connected(server)[0] for _ in range(10)]
        for stranger in strangers[:-2]:
            while stranger.recv(1000):
                pass
        assert server.client("owner", generic_options=OWN_CONNECTION).names() == ["wide"]
        assert rows + len(stream.read_all()) == ROWS
        for stranger in strangers:
            stranger.close()


def test_a_connection_is_refused_while_all_are_busy(folder):
    with Server(folder, "--max-connections", "1", owner=OWNER) as server:
        _client, stream, rows = started(server)
        stranger, was_greeted = connected(server)
        stranger.close()
        assert not was_greeted
        assert rows + len(stream.read_all()) == ROWS


def test_more_clients_than_connections_take_turns(folder):
    with Server(folder, "--max-connections", "4", owner=OWNER) as server:
        clients = [server.client("owner", generic_options=OWN_CONNECTION) for _ in range(6)]
        for client in clients * 10:
            assert len(client.read("wide", limit=1)) == 1


@contextlib.contextmanager
def slow_link(server):
    """A URL that leads to `server` at about a megabyte a second."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                sink.sendall(data)
                time.sleep(0.016)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def relay():
        near, _ = listener.accept()
        with near, socket.create_connection(address_of(server)) as far:
            threading.Thread(target=pump, args=(near, far), daemon=True).start()
            pump(far, near)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield f"grpc://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("cause", ["stranger", "signal"])
def test_the_end_of_an_answer_arrives_after_its_connection_has_to_go(folder, cause):
    server = Server(folder, "--max-connections", "1", owner=OWNER)
    with ThreadPoolExecutor() as pool, server, slow_link(server) as url:
        client = Client(url, "secret-owner")
        rows = pool.submit(lambda: client.stream("wide", columns=["id"]).read_all())
        server.logged(method="DoGet", status="Ok")
        if cause == "signal":
            server.process.terminate()
        else:
            connected(server)[0].close()
        assert len(rows.result()) == ROWS


def test_one_token_leaves_streams_to_the_others(folder):
    with Server(folder, "--max-streams", "4", owner=OWNER, other=OWNER) as server:
        stalled = [started(server) for _ in range(3)]
        assert "all 3 streams of this token" in refusal(server.client("owner").names)
        assert server.client("other").names() == ["wide"]
        server.logged(grant="other")
        server.grant(owner=OWNER)
        assert stalled[0][0].names() == ["wide"]


def test_requests_and_uploads_have_a_time_limit(folder):
    colfmt.Table.create(folder / "lake" / "table.lance", pa.table({"id": [1]}))
    with Server(folder, "--max-time", "1s", owner=OWNER) as server:
        client = server.client("owner")
        stream = client.stream("wide", **WIDE)
        writer, _ = client.upload("table", pa.schema({"id": pa.int64()}))
        writer.write_table(pa.table({"id": [2]}))
        for method in ["DoGet", "DoPut"]:
            server.logged(method=method, status="DeadlineExceeded")
        refusal(stream.read_all)
        assert "longer than the limit" in refusal(writer.close)
    assert colfmt.dataset(folder / "lake" / "table.lance").num_rows == 1


def test_a_revoked_token_loses_its_stream(folder):
    with Server(folder, owner=OWNER) as server:
        _client, stream, _ = started(server)
        server.grant(other=OWNER)
        assert "grant has changed" in refusal(stream.read_all)


def test_sigterm_lets_streams_finish(folder):
    with Server(folder, owner=OWNER) as server:
        _client, stream, rows = started(server, limit=150_000)
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(2.5)
        refusal(server.client("owner").names)
        assert rows + sum(chunk.data.num_rows for chunk in stream) == 150_000
        assert server.process.wait() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory in /proc")
def test_a_short_soak_loses_nothing():
    sizes = ["--clients", "8", "--seconds", "3", "--rows", "20000", "--max-growth", "inf"]
    subprocess.run([sys.executable, SOAK, *sizes], check=True)
