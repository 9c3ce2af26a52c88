"""The Flight client, against a server that stalls, fails or sends the wrong thing."""

import signal
import socket
import threading

import pyarrow as pa
import pytest
from pyarrow import flight

import colfmt

ROWS = pa.record_batch({"text": ["a", "b"]})
TOKEN = "hush-hush"
PATIENCE = 60


class Server(flight.FlightServerBase):
    """Announces `ROWS`, and sends whatever `batches` gives."""

    def __init__(self):
        super().__init__("grpc://127.0.0.1:0")
        self.url = f"grpc://127.0.0.1:{self.port}/table"
        self.schema, self.batches = ROWS.schema, lambda context: [ROWS]
        self.total, self.locations, self.state = -1, [], b""
        self.stalled, self.cancelled = threading.Event(), threading.Event()

    def get_flight_info(self, context, descriptor):
        endpoints = [flight.FlightEndpoint(b"ticket", self.locations)] * 2
        return flight.FlightInfo(
            ROWS.schema, descriptor, endpoints, self.total, app_metadata=self.state
        )

    def do_get(self, context, ticket):
        return flight.GeneratorStream(self.schema, self.batches(context))

    def stall(self, context):
        yield ROWS
        self.stalled.set()
        for _ in range(PATIENCE * 100):
            if context.is_cancelled():
                self.cancelled.set()
            if self.cancelled.wait(0.01):
                return


@pytest.fixture
def server():
    with Server() as server:
        yield server
        server.cancelled.set()


def read(server):
    return colfmt.dataset(server.url, token=TOKEN).scan().to_pylist()


def test_the_token_does_not_follow_an_endpoint_to_another_place(server):
    with socket.create_server(("127.0.0.1", 0)) as other:
        server.locations = [f"grpc://127.0.0.1:{other.getsockname()[1]}"]
        assert read(server) == ROWS.to_pylist() * 2
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_an_error_after_some_rows_is_raised_without_the_token(server):
    def failing(context):
        yield ROWS
        raise flight.FlightInternalError(f"{TOKEN} broke the disk")

    server.batches = failing
    with pytest.raises(OSError, match="table: <token> broke the disk"):
        read(server)


def test_too_many_or_too_few_rows_are_an_error(server):
    with pytest.raises(colfmt.CorruptError, match="more rows"):
        colfmt.dataset(server.url).take([0])
    server.total = 5
    with pytest.raises(colfmt.CorruptError, match="4 of 5 rows"):
        read(server)


@pytest.mark.parametrize(
    ("offsets", "text"), [([0, 1, 2], b"a\xff"), ([0, 9, 2], b"ab"), ([0, -1, 2], b"ab")]
)
def test_damaged_values_are_an_error(server, offsets, text):
    buffers = [None, pa.array(offsets, pa.int32()).buffers()[1], pa.py_buffer(text)]
    damaged = pa.record_batch({"text": pa.Array.from_buffers(pa.string(), 2, buffers)})
    server.batches = lambda context: [damaged]
    with pytest.raises(colfmt.CorruptError):
        read(server)


def test_other_columns_than_were_asked_for_are_an_error(server):
    other = ROWS.rename_columns(["other"])
    server.schema, server.batches = other.schema, lambda context: [other]
    dataset = colfmt.dataset(server.url)
    for ask in [dataset.scan().to_pylist, dataset.scan().count, lambda: dataset.take([0, 1])]:
        with pytest.raises(colfmt.CorruptError, match="other columns"):
            ask()


def test_rows_of_another_version_are_an_error(server):
    server.state = b'{"version": 1}'
    dataset = colfmt.dataset(server.url)
    server.state = b'{"version": 2}'
    with pytest.raises(colfmt.ConflictError, match="open it again"):
        dataset.scan().to_pylist()


def test_a_server_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"grpc://127.0.0.1:{closed.getsockname()[1]}/table"
        with pytest.raises(ConnectionRefusedError, match=url):
            colfmt.dataset(url)


def test_dropping_a_scan_cancels_a_stream_that_is_silent(server):
    server.batches = server.stall
    dataset = colfmt.dataset(server.url)
    batches = iter(dataset)
    next(batches)
    assert server.stalled.wait(PATIENCE)
    del batches
    assert server.cancelled.wait(PATIENCE)


@pytest.mark.parametrize("call", ["list(dataset)", "dataset.take([0, 1])"])
def test_ctrl_c_cancels_a_stream_while_the_process_lives_on(server, python, call):
    server.batches = server.stall
    code = f"""
import colfmt, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
dataset = colfmt.dataset(sys.argv[1])
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""
    client = python(code, server.url)
    assert server.stalled.wait(PATIENCE)
    client.send_signal(signal.SIGINT)
    assert client.stdout.readline() == b"interrupted\n"
    assert server.cancelled.wait(PATIENCE)
