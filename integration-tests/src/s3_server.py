"""Serves S3 on a free port of 127.0.0.1, prints that port, and stops when its input closes."""

import logging
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

s3, turn = create_backend_app("s3"), threading.Lock()
answers_lost: set[str] = set()
counts: dict[str, Counter[str]] = {"count-requests": Counter(), "count-bytes": Counter()}


def one_at_a_time(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    """S3's conditional writes are atomic, but moto tests and writes in two steps."""
    with turn:
        key = request["PATH_INFO"]
        bucket = key.split("/")[1]
        if request["QUERY_STRING"] in counts:
            count = str(counts[request["QUERY_STRING"]][bucket]).encode()
            respond("200 OK", [("Content-Length", str(len(count)))])
            return [count]
        counts["count-requests"][bucket] += 1
        completes = request["REQUEST_METHOD"] == "POST" and "uploadId" in request["QUERY_STRING"]
        creates = request["REQUEST_METHOD"] == "PUT" and "uploadId" not in request["QUERY_STRING"]
        if not (completes or creates) or "answer-lost" not in key or key in answers_lost:
            body = list(s3(request, respond))
            counts["count-bytes"][bucket] += sum(map(len, body))
            return body
        answers_lost.add(key)
        list(s3(request, lambda *_: print))
    respond("500 Internal Server Error", [("Content-Length", "0")])
    return []


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
