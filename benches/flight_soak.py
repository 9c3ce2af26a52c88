"""`colfmt serve` under many clients on loopback, of which some stall and some are killed (Linux).

    cargo build --release
    python benches/flight_soak.py [--clients 64] [--seconds 120]

It fails if a scan or a take gives other rows, if an append that was confirmed is missing, if a
killed upload has left rows, if SIGTERM does not end the server cleanly, or if memory keeps growing.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import json
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import flight

COMMAND = os.environ.get("COLFMT", Path(__file__).parent.parent / "target/release/colfmt")
IDLE_SECONDS = 10
COMPACTION_SECONDS = 10
APPENDED_ROWS = 100
# The ids of rows that must never be committed.
KILLED_ID = -1


class Client:
    """One connection. Each public method is one round of a kind of client."""

    def __init__(self, url: str, token: str, rows: int) -> None:
        self.url, self.token, self.rows = url, token, rows
        self.flight = flight.connect(url, generic_options=[("grpc.use_local_subchannel_pool", 1)])
        header = (b"authorization", f"Bearer {token}".encode())
        self.options = flight.FlightCallOptions(headers=[header])
        self.appended: list[int] = []

    def _get(self, **request: Any) -> Any:
        ticket = flight.Ticket(json.dumps({"table": "events", **request}))
        return self.flight.do_get(ticket, self.options)

    def _put(self, number: int) -> Any:
        rows = pa.table({"id": [number] * APPENDED_ROWS})
        descriptor = flight.FlightDescriptor.for_path("log")
        writer, _ = self.flight.do_put(descriptor, rows.schema, self.options)
        writer.write_table(rows, max_chunksize=APPENDED_ROWS // 4)
        return writer

    def _check_whole(self, streams: Any) -> None:
        end = 0
        for chunk in itertools.chain.from_iterable(streams):
            ids = chunk.data["id"].to_numpy()
            require(np.array_equal(ids, np.arange(end, end + len(ids))), "a scan gave other rows")
            end += len(ids)
        require(end == self.rows, f"a scan gave {end} rows of {self.rows}")

    def scan(self) -> None:
        descriptor = flight.FlightDescriptor.for_path("events")
        endpoints = self.flight.get_flight_info(descriptor, self.options).endpoints
        self._check_whole(self.flight.do_get(end.ticket, self.options) for end in endpoints)

    def take(self) -> None:
        rows = random.choices(range(self.rows), k=100)
        require(self._get(rows=rows).read_all()["id"].to_pylist() == rows, "a take gave other rows")

    def append(self) -> None:
        number = random.getrandbits(62)
        self._put(number).close()
        self.appended.append(number)
        time.sleep(0.5)

    def stall(self, until: float) -> None:
        """It gets all rows, or an error."""
        stream = self._get()
        time.sleep(min(random.uniform(0, 2 * IDLE_SECONDS), max(0, until - time.monotonic())))
        with suppress(flight.FlightError, pa.ArrowException):
            self._check_whole([stream])

    def leave(self) -> None:
        stream = self._get()
        stream.read_chunk()
        stream.cancel()

    def be_killed(self) -> None:
        command = [sys.executable, __file__, "--victim", self.url]
        environment = os.environ | {"COLFMT_TOKEN": self.token}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as victim:
            assert victim.stdout
            is_ready = bool(victim.stdout.readline())
            victim.kill()
        require(is_ready, "a client could not start its streams")

    def wait_to_be_killed(self) -> None:
        _streams = self._get(), self._put(KILLED_ID)
        time.sleep(0.2)
        print("in the middle of a scan and of an upload", flush=True)
        time.sleep(60)
        os._exit(1)


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise SystemExit(f"error: {fault}")


def resident_megabytes(process: int) -> float:
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def make_lake(lake: Path, rows: int) -> None:
    lake.mkdir()
    ids = pa.array(np.arange(rows))
    numbers = np.random.default_rng(0).random((8, rows))
    columns = {"id": ids, "text": ids.cast(pa.string())}
    events = pa.table(columns | {f"x{i}": values for i, values in enumerate(numbers)})
    pq.write_table(events, lake / "events.parquet", row_group_size=100_000)
    pq.write_table(pa.table({"id": ids[:0]}), lake.parent / "empty.parquet")
    convert = [COMMAND, "convert", lake.parent / "empty.parquet", lake / "log.lance"]
    subprocess.run(convert, check=True, capture_output=True)


def soak(clients: list[Client], server: int, log: Path, seconds: float) -> list[float]:
    """Runs the clients, and gives the server's memory over time."""
    until = time.monotonic() + seconds
    kinds: dict[str, Callable[[Client], None]] = {
        "scan": Client.scan,
        "take": Client.take,
        "append": Client.append,
        "stall": lambda client: client.stall(until),
        "leave": Client.leave,
        "kill": Client.be_killed,
    }
    mix = itertools.cycle([*kinds, "scan", "stall"])

    def repeat(client: Client, kind: str) -> Counter[str]:
        rounds: Counter[str] = Counter()
        while not rounds or time.monotonic() < until:
            kinds[kind](client)
            rounds[kind] += 1
        return rounds

    def compact() -> None:
        """Otherwise the table's own list of files would grow, and with it the memory."""
        while time.monotonic() + COMPACTION_SECONDS < until:
            time.sleep(COMPACTION_SECONDS)
            subprocess.run([COMMAND, "table", "compact", log], check=True, capture_output=True)

    memory = []
    with ThreadPoolExecutor(len(clients) + 1) as pool:
        compactions = pool.submit(compact)
        results = pool.map(repeat, clients, mix)
        while time.monotonic() < until:
            memory.append(resident_megabytes(server))
            time.sleep(0.1)
        print("rounds:", dict(sum(results, Counter[str]())))
        compactions.result()
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--max-growth", type=float, default=1.25, help="of the peak of memory")
    parser.add_argument("--victim", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.victim:
        Client(arguments.victim, os.environ["COLFMT_TOKEN"], 0).wait_to_be_killed()

    token = secrets.token_hex()
    with tempfile.TemporaryDirectory() as temporary:
        lake, grants = Path(temporary, "lake"), Path(temporary, "grants.toml")
        make_lake(lake, arguments.rows)
        hashed = hashlib.sha256(token.encode()).hexdigest()
        grants.write_text(f'[[grant]]\ntoken_sha256 = "{hashed}"\ntables = ["*"]\nwrite = true')
        flags = ["--listen", "127.0.0.1:0", "--idle-timeout", f"{IDLE_SECONDS}s"]
        command = [COMMAND, "serve", lake, "--grants", grants, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout
                url = server.stdout.readline().decode().strip()
                clients = [Client(url, token, arguments.rows) for _ in range(arguments.clients)]
                memory = soak(clients, server.pid, lake / "log.lance", arguments.seconds)
                server.terminate()
                require(server.wait(3 * IDLE_SECONDS) == 0, "SIGTERM did not end it cleanly")
            finally:
                server.kill()
        cat = [COMMAND, "cat", lake / "log.lance", "--format", "ipc"]
        stored = pa.ipc.open_stream(subprocess.check_output(cat)).read_all()["id"].to_pylist()

    confirmed = {number: APPENDED_ROWS for client in clients for number in client.appended}
    require(Counter(stored) == confirmed, "the table does not have exactly the confirmed appends")
    peaks = [max(part) for part in np.array_split(memory, 4)]
    print("peak memory in each quarter, MB:", *(f"{peak:.0f}" for peak in peaks))
    require(peaks[3] <= arguments.max_growth * peaks[1], "the server's memory keeps growing")


if __name__ == "__main__":
    main()
