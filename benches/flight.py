"""`colfmt serve` beside a pyarrow Flight server, over the same Parquet file and on loopback.

    python benches/flight.py target/bench-files/lineitem_snappy.parquet

Each server is a process of its own, reads the file for every request, and is read by pyarrow's
client. pyarrow's server streams from its C++ scanner, so no batch passes through Python. The
command is $COLFMT, or else target/release/colfmt. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import flight

COMMAND = os.environ.get("COLFMT", Path(__file__).parent.parent / "target/release/colfmt")
TAKEN_ROWS = 100
# How many times as fast as pyarrow's server.
SCAN_TARGET = 1.5
TAKE_TARGET = 3.0

PYARROW_SERVER = """
import json, sys
import pyarrow.dataset as ds
from pyarrow import flight

class Server(flight.FlightServerBase):
    def get_flight_info(self, context, descriptor):
        endpoint = flight.FlightEndpoint(descriptor.command, [])
        return flight.FlightInfo(dataset.schema, descriptor, [endpoint], -1, -1)

    def do_get(self, context, ticket):
        rows = json.loads(ticket.ticket).get("rows")
        scanner = dataset.scanner()
        return flight.RecordBatchStream(scanner.to_reader() if rows is None else scanner.take(rows))

dataset = ds.dataset(sys.argv[1])
server = Server("grpc://127.0.0.1:0")
print(f"grpc://127.0.0.1:{server.port}", flush=True)
server.serve()
"""


@contextmanager
def client_of(command: list[str | Path]) -> Iterator[flight.FlightClient]:
    """Starts a server that prints its address first."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            line = server.stdout.readline().decode() if server.stdout else ""
            url = re.search(r"grpc://[\d.:]+", line) or sys.exit(f"{command[0]} did not start")
            with flight.connect(url[0]) as client:
                yield client
        finally:
            server.kill()


def batches(client: flight.FlightClient, **request: object) -> Iterator[pa.RecordBatch]:
    info = client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(request)))
    for endpoint in info.endpoints:
        yield from (chunk.data for chunk in client.do_get(endpoint.ticket))


def race(
    clients: list[flight.FlightClient], work: Callable[[flight.FlightClient], object], rounds: int
) -> list[float]:
    """Each one's median seconds. They take turns, after a first round that must agree."""
    ours, theirs = map(work, clients)
    if ours != theirs:
        sys.exit("the servers give different results")

    def seconds(client: flight.FlightClient) -> float:
        start = time.perf_counter()
        work(client)
        return time.perf_counter() - start

    times = [[seconds(client) for client in clients] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times colfmt serve beside pyarrow's server.")
    parser.add_argument("file", type=Path, help="a Parquet file, such as TPC-H's lineitem")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    file, table = options.file.resolve(), options.file.resolve().stem
    rows = random.Random(0).choices(range(pq.read_metadata(file).num_rows), k=TAKEN_ROWS)

    def scan(client: flight.FlightClient) -> int:
        return sum(batch.num_rows for batch in batches(client, table=table))

    def take(client: flight.FlightClient) -> object:
        return pa.Table.from_batches(batches(client, table=table, rows=rows)).to_pydict()

    tasks = [("DoGet", scan, SCAN_TARGET), (f"take {TAKEN_ROWS} rows", take, TAKE_TARGET)]
    is_met = True
    with (
        client_of([COMMAND, "serve", file.parent, "--listen", "127.0.0.1:0"]) as own,
        client_of([sys.executable, "-c", PYARROW_SERVER, file]) as peer,
    ):
        print(f"{'ms':16}  {'colfmt':>8}  {'pyarrow':>8}  ratio  target")
        for name, work, target in tasks:
            ours, theirs = race([own, peer], work, options.rounds)
            is_met &= theirs / ours >= target
            times = f"{ours * 1e3:8.1f}  {theirs * 1e3:8.1f}"
            print(f"{name:16}  {times}  {theirs / ours:5.2f}  {target:6.1f}")
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
