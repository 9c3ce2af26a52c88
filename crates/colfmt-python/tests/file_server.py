"""Web servers on 127.0.0.1: one for files, and one that answers as the Hugging Face Hub does."""

import hashlib
import json
import re
import ssl
import threading
from collections.abc import Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self
from urllib.parse import parse_qs, unquote, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    authorization: str | None
    range: str | None


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes = b""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "FileServer"

    def do_GET(self) -> None:
        request = Request(
            self.command, self.path, *map(self.headers.get, ["Authorization", "Range"])
        )
        self.server.requests.append(request)
        status, headers, body = self.server.answer(request)
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent.append(len(body))
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


class FileServer(ThreadingHTTPServer):
    """Serves `files` by range, with `headers`, and notes its `requests` and what it has `sent`."""

    request_queue_size = 128

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.headers = {"ETag": '"1"', "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        self.requests: list[Request] = []
        self.sent: list[int] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: Request) -> Answer:
        content = self.files.get(request.path)
        return Answer(404, {}) if content is None else by_range(request, content, self.headers)


def by_range(request: Request, content: bytes, headers: Mapping[str, str]) -> Answer:
    if not request.range:
        return Answer(200, headers, content)
    first, last = request.range.removeprefix("bytes=").split("-")
    places = range(len(content))
    places = places[int(first) : int(last) + 1] if first else places[-int(last) :]
    if not places:
        return Answer(416, {})
    span = {"Content-Range": f"bytes {places[0]}-{places[-1]}/{len(content)}"}
    return Answer(206, {**headers, **span}, content[places.start : places.stop])


class Delivery(FileServer):
    """Where the Hub sends readers of large files. It redirects once more, to itself."""

    def answer(self, request: Request) -> Answer:
        if request.method != "GET":
            return Answer(403, {})
        if request.path.startswith("/signed"):
            return Answer(302, {"Location": request.path.removeprefix("/signed")})
        return super().answer(request)


class Hub(FileServer):
    """Has the dataset `me/set`, once named `me/old`. With a `token`, it is private."""

    PAGE_ENTRIES = 2

    def __init__(self, delivery: Delivery) -> None:
        super().__init__()
        self.delivery = delivery
        self.token: str | None = None
        self.is_gated = False
        self.commits: dict[str, Mapping[str, bytes]] = {}
        self.branches: dict[str, str] = {}
        self.next_answers: list[Answer] = []
        self.pages_from = self.url

    def commit(self, files: Mapping[str, bytes], branch: str = "main") -> str:
        commit = self.branches[branch] = f"{len(self.commits) + 1:040x}"
        self.commits[commit] = files
        return commit

    def answer(self, request: Request) -> Answer:
        if self.next_answers:
            return self.next_answers.pop(0)
        if "/me/old/" in request.path:
            return Answer(307, {"Location": request.path.replace("/me/old/", "/me/set/")})
        url = urlsplit(request.path)
        routes = "api/datasets/me/set/(?:revision|tree)|datasets/me/set/resolve"
        found = re.fullmatch(rf"/({routes})/([^/]+)/?(.*)", url.path)
        if not found or (self.token and request.authorization != f"Bearer {self.token}"):
            return Answer(401, {})
        route, revision, path = map(unquote, found.groups())
        commit = self.branches.get(revision, revision)
        if commit not in self.commits:
            return Answer(404, {"X-Error-Code": "RevisionNotFound"})
        if route.endswith("revision"):
            return Answer(200, {}, json.dumps({"id": "me/set", "sha": commit}).encode())
        if route.endswith("tree"):
            return self.tree(self.commits[commit], path, url.path, parse_qs(url.query))
        return self.resolve(request, self.commits[commit], path)

    def tree(
        self, files: Mapping[str, bytes], folder: str, route: str, query: dict[str, list[str]]
    ) -> Answer:
        prefix = f"{folder}/" if folder else ""
        [recursive] = query["recursive"]
        paths = sorted(
            path
            for path in with_folders(files)
            if path.startswith(prefix) and (recursive == "true" or "/" not in path[len(prefix) :])
        )
        if folder and not paths:
            return Answer(404, {"X-Error-Code": "EntryNotFound"})
        start = int(query.get("cursor", ["0"])[0])
        end = start + self.PAGE_ENTRIES
        entries = [
            {"type": "file", "path": path, "size": len(files[path])}
            if path in files
            else {"type": "directory", "path": path}
            for path in paths[start:end]
        ]
        link = f'<{self.pages_from}{route}?recursive={recursive}&cursor={end}>; rel="next"'
        return Answer(200, {"Link": link} if paths[end:] else {}, json.dumps(entries).encode())

    def resolve(self, request: Request, files: Mapping[str, bytes], path: str) -> Answer:
        if self.is_gated:
            return Answer(403, {"X-Error-Code": "GatedRepo"})
        if path not in files:
            return Answer(404, {"X-Error-Code": "EntryNotFound"})
        content = files[path]
        digest = hashlib.sha256(content).hexdigest()
        if not path.endswith((".parquet", ".lance")):
            return by_range(request, content, {"ETag": f'"{digest}"'})
        self.delivery.files[f"/{digest}"] = content
        linked = {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": str(len(content))}
        return Answer(302, {"Location": f"{self.delivery.url}/signed/{digest}", **linked})


def with_folders(paths: Iterable[str]) -> set[str]:
    return {path[: end.start()] for path in paths for end in re.finditer("/|$", path)}
