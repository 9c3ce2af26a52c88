"""Serves S3 on a free port of 127.0.0.1, prints that port, and stops when its input closes."""

import logging
import sys
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.server import create_backend_app
from werkzeug.serving import make_server

s3, turn = create_backend_app("s3"), threading.Lock()


def one_at_a_time(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    """S3's conditional writes are atomic, but moto tests and writes in two steps."""
    with turn:
        return list(s3(request, respond))


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
