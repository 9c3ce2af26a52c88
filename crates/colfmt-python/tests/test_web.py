"""Files on a web server: over HTTPS, and through a cache on disk."""

import email.utils
import multiprocessing
import os
import pickle
import ssl
import subprocess
import sys
from functools import partial

import pyarrow as pa
import pytest
from file_server import FileServer

import colfmt


@pytest.fixture
def content(shards):
    return (shards / "0.parquet").read_bytes()


@pytest.fixture
def server(content):
    with FileServer() as server:
        server.files["/t.parquet"] = content
        yield server


def certificate(folder, name, address="127.0.0.1"):
    """Makes a self-signed one, and returns the settings of a server that has it."""
    key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
    subject = f"-subj /CN={name} -addext subjectAltName=IP:{address}"
    command = f"openssl req -x509 {key} {subject} -addext basicConstraints=CA:FALSE -out {name}"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / name, folder / f"{name}.key")
    return tls


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes SSL_CERT_FILE")
def test_https_needs_a_trusted_certificate_for_its_address(tmp_path, monkeypatch, content):
    def read(tls, trusted):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / trusted))
        with FileServer(tls) as server:
            server.files["/box/t"] = content
            keys = {"endpoint": server.url, "access_key_id": "a", "secret_access_key": "b"}
            datasets = [colfmt.dataset(f"{server.url}/box/t")]
            datasets.append(colfmt.dataset("s3://box/t", storage_options=keys))
            return [pa.table(dataset) for dataset in datasets]

    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    own, misnamed = certificate(tmp_path, "own"), certificate(tmp_path, "other", "127.0.0.2")
    assert read(own, "own") == [pa.table(colfmt.dataset(content))] * 2
    with pytest.raises(OSError, match=r"invalid peer certificate.*SSL_CERT_FILE"):
        read(own, "other")
    with pytest.raises(OSError, match="not valid for name"):
        read(misnamed, "other")


def fetched(server, read):
    server.sent.clear()
    read()
    return sum(server.sent)


def test_a_cache_reaches_pickles_workers_and_the_command(server, tmp_path, monkeypatch):
    url = f"{server.url}/t.parquet"
    monkeypatch.chdir(tmp_path)
    dataset = colfmt.dataset(url, cache="cache")
    expected = pa.table(dataset)
    monkeypatch.chdir("shards")
    assert fetched(server, lambda: pa.table(pickle.loads(pickle.dumps(dataset)))) == 1
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        loader = dataset.loader(batch_size=100)
        assert fetched(server, lambda: pool.apply_async(list, [loader]).get(timeout=60)) == 1
    cat = [os.environ["COLFMT"], "cat", url, "--format", "ipc", "--cache", tmp_path / "cache"]
    server.sent.clear()
    assert pa.ipc.open_stream(subprocess.check_output(cat)).read_all() == expected
    assert server.sent == [1]
    assert fetched(server, lambda: subprocess.check_output([*cat, "--cache-limit", "1kB"])) > 1000


def test_verifying_again_fetches_nothing(server, tmp_path):
    for report in [colfmt.verify, colfmt.inspect]:
        report(f"{server.url}/t.parquet", cache=tmp_path)
        assert fetched(server, partial(report, f"{server.url}/t.parquet", cache=tmp_path)) < 5


def test_a_linked_table_and_text_are_cached(server, tmp_path):
    server.files["/t.csv"] = b"id\n" + b"1\n" * 1000
    colfmt.Table.link(tmp_path / "t.lance", f"{server.url}/t.parquet")
    for read in [
        lambda: pa.table(colfmt.table(tmp_path / "t.lance", cache=tmp_path).dataset()),
        lambda: pa.table(colfmt.dataset(f"{server.url}/t.csv", cache=tmp_path)),
    ]:
        assert fetched(server, read) > 1000
        assert fetched(server, read) < 5


@pytest.mark.parametrize(
    ("headers", "is_cached"),
    [
        ({"ETag": '"1"'}, True),
        ({"Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}, True),
        ({"Last-Modified": email.utils.formatdate(2**32, usegmt=True)}, False),
        ({"ETag": 'W/"1"'}, False),
        ({}, False),
    ],
)
def test_only_a_file_with_a_lasting_version_is_cached(server, tmp_path, headers, is_cached):
    server.headers = headers
    for _ in range(2):
        sent = fetched(server, lambda: colfmt.dataset(f"{server.url}/t.parquet", cache=tmp_path))
    assert (sent == 1) == is_cached


def test_processes_share_a_cache_while_others_are_killed(server, tmp_path, python, content):
    for number in range(6):
        server.files[f"/{number}.parquet"] = content
    code = """
import colfmt, itertools, sys
for number in itertools.count():
    url = f"{sys.argv[1]}/{number % 6}.parquet"
    rows = colfmt.dataset(url, cache="cache", cache_limit=int(sys.argv[2])).scan(["id"]).to_pylist()
    print(rows == [{"id": id} for id in range(1000)], flush=True)
"""
    limit = 3 * len(content)
    for rounds, reader in enumerate([python(code, server.url, limit) for _ in range(3)], 1):
        assert {reader.stdout.readline() for _ in range(5 * rounds)} == {b"True\n"}
        reader.kill()
        reader.wait()
    assert 0 < sum(file.stat().st_size for file in tmp_path.glob("cache/*/*.blocks")) <= limit


def test_a_cache_that_cannot_be_used_is_an_error(server, tmp_path):
    url = f"{server.url}/t.parquet"
    with pytest.raises(ValueError, match=r"the cache .*0\.parquet"):
        colfmt.dataset(url, cache=tmp_path / "shards/0.parquet")
    with pytest.raises(ValueError, match="needs cache="):
        colfmt.dataset(url, cache_limit="1GB")
    with pytest.raises(TypeError):
        colfmt.dataset(url, cache=True)
