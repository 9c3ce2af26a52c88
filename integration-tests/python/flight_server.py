"""`colfmt serve` on 127.0.0.1, and pyarrow's Flight client for it."""

import hashlib
import json
import os
import subprocess
import time

import pyarrow as pa
from pyarrow import flight

OWNER = {"tables": ["*"], "write": True, "history": True}


class Client:
    def __init__(self, url, token, **settings):
        self.flight = flight.connect(url, **settings)
        headers = [(b"authorization", f"Bearer {token}".encode())] if token else []
        self.options = flight.FlightCallOptions(headers=headers, timeout=120)

    def info(self, table, **request):
        descriptor = flight.FlightDescriptor.for_command(json.dumps({"table": table, **request}))
        return self.flight.get_flight_info(descriptor, self.options)

    def open(self, ticket):
        return self.flight.do_get(ticket, self.options)

    def fetch(self, info):
        parts = [self.open(endpoint.ticket).read_all() for endpoint in info.endpoints]
        assert all(part.schema.equals(info.schema) for part in parts)
        rows = pa.concat_tables(parts)
        assert info.total_records in (-1, sum(part.num_rows for part in parts))
        return rows

    def read(self, table, **request):
        return self.fetch(self.info(table, **request))

    def stream(self, table, **request):
        return self.open(flight.Ticket(json.dumps({"table": table, **request})))

    def names(self):
        listed = self.flight.list_flights(b"", self.options)
        return [info.descriptor.path[0].decode() for info in listed]

    def upload(self, table, schema):
        return self.flight.do_put(flight.FlightDescriptor.for_path(table), schema, self.options)

    def append(self, table, rows):
        writer, _ = self.upload(table, rows.schema)
        with writer:
            writer.write_table(rows)


class Server:
    """Serves `folder/lake`. Each of `grants` is for the token `secret-` and its name."""

    def __init__(self, folder, *flags, lake=None, env=None, **grants):
        self.grants = folder / "grants.toml"
        self.log = folder / "log"
        if grants:
            self.grant(**grants)
            flags = [*flags, "--grants", self.grants]
        command = [os.environ["COLFMT"], "serve", lake or folder / "lake", *flags]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, stderr=log, env=env
            )
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url, self.log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def grant(self, **grants):
        lines = []
        for name, grant in grants.items():
            hashed = hashlib.sha256(f"secret-{name}".encode()).hexdigest()
            settings = {"name": name, "token_sha256": hashed, **grant}
            lines += ["[[grant]]", *(f"{key} = {json.dumps(it)}" for key, it in settings.items())]
        self.grants.write_text("\n".join(lines))

    def client(self, name=None, **settings):
        return Client(self.url, name and f"secret-{name}", **settings)

    def logged(self, **wanted):
        """The first line of the log that has these values, once it is there."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            for line in map(json.loads, self.log.read_text().split("\n")[:-1]):
                if wanted.items() <= line.items():
                    return line
            time.sleep(0.02)
        raise AssertionError(f"no {wanted} in {self.log.read_text()}")


def refusal(work, *arguments, **settings):
    """The message with which `work` fails, without what gRPC adds."""
    try:
        work(*arguments, **settings)
    except (flight.FlightError, pa.ArrowException) as error:
        return str(error).split(". gRPC client debug context")[0]
    raise AssertionError("it was not refused")
