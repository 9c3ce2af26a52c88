"""Runs the storage tests against SeaweedFS, and then against Azurite.

    real_stores.py TOOLS COMMAND...

TOOLS has `bin/weed`, `bin/node` and Azurite's package. COMMAND runs the tests that are named after
it. `scripts/test-stores` starts this in a network namespace, so the servers can reach nothing.
"""

import base64
import hmac
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

HOST = "127.0.0.1"
START_SECONDS = 120
TESTS = [
    "s3::",
    "folder_writes::",
    "tables::writers_that_race_on_s3",
    "tables::a_catalog_on_s3",
    "delta::a_table_in_a_store",
    "formats::every_format_comes_back",
    "disk_cache::an_object_that_was_replaced",
    # Only moto's server can be made to lose an answer.
    "--skip=answer_is_lost",
]


class Store(NamedTuple):
    name: str
    command: list[str]
    port: int
    # A request that succeeds once the store takes writes.
    first_writes: list[str]
    variables: dict[str, str]


def seaweedfs(tools: Path, home: Path) -> Store:
    # Signed requests are checked against the keys. The tests make their buckets without any.
    keys = [{"accessKey": "test", "secretKey": "test"}]
    actions = ["Admin", "Read", "Write", "List"]
    identities = [
        {"name": "test", "credentials": keys, "actions": actions},
        {"name": "anonymous", "actions": actions},
    ]
    (home / "s3.json").write_text(json.dumps({"identities": identities}))
    port = 8333
    flags = {
        "dir": home,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        # Each bucket has volumes of its own.
        "master.volumeSizeLimitMB": 64,
        "volume.max": 1000,
        "s3": "true",
        "s3.port": port,
        "s3.config": home / "s3.json",
    }
    arguments = (f"-{name}={value}" for name, value in flags.items())
    command = [f"{tools}/bin/weed", "server", *arguments]
    return Store(
        "SeaweedFS", command, port, ["/ready", "/ready/file"], {"COLFMT_TEST_S3": str(port)}
    )


def azurite(tools: Path, home: Path) -> Store:
    port = 10000
    # As in `s3.rs`.
    account, key = "test", b"test"
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "st": "", "se": "2999-01-01T00:00:00Z"}
    fields |= {"sip": "", "spr": "", "sv": "2019-12-12"}
    signed = "\n".join([account, *fields.values(), ""]).encode()
    fields["sig"] = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    signature = urlencode({name: value for name, value in fields.items() if value})
    variables = {
        "AZURITE_ACCOUNTS": f"{account}:{base64.b64encode(key).decode()}",
        "COLFMT_TEST_AZURE": f"{port}?{signature}",
    }
    program = [f"{tools}/bin/node", f"{tools}/node_modules/.bin/azurite-blob"]
    flags = f"--blobHost {HOST} --blobPort {port} --disableTelemetry --inMemoryPersistence --silent"
    first_write = f"/{account}/ready?restype=container&{signature}"
    return Store("Azurite", [*program, *flags.split()], port, [first_write], variables)


def accepts(port: int, path: str) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=START_SECONDS)
    try:
        connection.request("PUT", path, b"x" if path.endswith("file") else None)
        return connection.getresponse().status < 300
    except OSError:
        return False
    finally:
        connection.close()


def passes(store: Store, home: Path, tests: list[str]) -> bool:
    print(f"Testing against {store.name}", flush=True)
    environment = os.environ | store.variables
    log = home / "log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            store.command, cwd=home, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        for path in store.first_writes:
            while not accepts(store.port, path):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{log.read_text()[-4000:]}\nerror: {store.name} did not start")
                time.sleep(0.2)
        return subprocess.run([*tests, *TESTS], env=environment, check=False).returncode == 0
    finally:
        server.kill()
        server.wait()


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("error: this needs a network namespace that has only loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    outcomes = []
    for describe in [seaweedfs, azurite]:
        with tempfile.TemporaryDirectory() as folder:
            store = describe(Path(sys.argv[1]), Path(folder))
            outcomes.append(passes(store, Path(folder), sys.argv[2:]))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
