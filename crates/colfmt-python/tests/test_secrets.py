"""A store's keys, and settings that are mistyped."""

import copy
import functools
import http.server
import multiprocessing
import os
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import cloudpickle
import pyarrow as pa
import pytest

import colfmt

SECRET = "hush/hush"
URL = "s3://bucket/secret.parquet"


@pytest.fixture
def options(s3, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    return s3 | {"secret_access_key": SECRET, "session_token": SECRET}


@pytest.fixture
def dataset(options, rows):
    colfmt.write(rows, URL, storage_options=options, overwrite=True)
    return colfmt.dataset(URL, storage_options=options)


def count_rows(source):
    return sum(len(batch) for batch in source)


def test_a_plain_pickle_holds_no_secret_and_says_what_it_lacks(dataset):
    for source in [dataset, dataset.scan(["id"]), dataset.loader(batch_size=100)]:
        for saved in [pickle.dumps(source), cloudpickle.dumps(source)]:
            assert SECRET.encode() not in saved
            with pytest.raises(PermissionError, match="without access_key_id, secret_access_key"):
                pickle.loads(saved)


def test_a_table_on_disk_needs_the_keys_of_the_files_that_it_links(dataset, options, tmp_path):
    table = colfmt.Table.link(tmp_path / "t.lance", URL, storage_options=options)
    for source in [table, table.dataset(), table.dataset().scan(["id"])]:
        with pytest.raises(PermissionError, match="without access_key_id"):
            pickle.loads(pickle.dumps(source))
    for source in [table, table.dataset()]:
        assert SECRET.encode() in bytes(ForkingPickler.dumps(source))


def test_the_receiver_of_a_pickle_uses_its_environment(dataset, monkeypatch):
    saved = pickle.dumps(dataset.scan(filter="id < 5"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    assert count_rows(pickle.loads(saved)) == 5


def test_keys_reach_workers_and_copies(dataset):
    sources = [dataset, dataset.scan(["id"]), dataset.loader(batch_size=100)]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        received = pool.map_async(list, sources).get(timeout=60)
    assert [count_rows(batches) for batches in received] == [3000] * 3
    assert [count_rows(copy.deepcopy(source)) for source in sources] == [3000] * 3


def test_a_pickle_holds_no_signature_of_a_web_address(shards):
    class Signed(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if "sig=hush" in self.path else self.send_error(403)

    handler = functools.partial(Signed, directory=shards)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        dataset = colfmt.dataset(f"http://127.0.0.1:{server.server_port}/0.parquet?sig=hush")
        assert b"hush" not in pickle.dumps(dataset)
        with pytest.raises(PermissionError, match="without the URL's password or query"):
            pickle.loads(pickle.dumps(dataset))
        assert count_rows(pickle.loads(ForkingPickler.dumps(dataset))) == 1000
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("endpoint", lambda url: url.removeprefix("http://")),
        ("endpoint", lambda url: url + " /x"),
        ("session_token", lambda token: token + "\n"),
        ("session_token", lambda token: token + "é"),
        ("proxy_url", lambda _: f"http://me:{SECRET}@:x"),
        ("access_key_id", lambda key: key + " "),
        ("region", lambda region: region.replace("-", " ")),
        ("allow_http", lambda _: "ture"),
        ("read_timeout", lambda _: "soon"),
    ],
)
def test_a_mistyped_setting_is_named(options, name, change):
    with pytest.raises(ValueError, match=f"setting {name}") as caught:
        colfmt.dataset(URL, storage_options=options | {name: change(options.get(name))})
    assert SECRET not in str(caught.value)


def test_a_setting_may_be_a_number_a_boolean_or_none(dataset, options):
    typed = {"max_retries": 3, "allow_http": True, "session_token": None}
    assert colfmt.dataset(URL, storage_options=options | typed).num_rows == dataset.num_rows
    with pytest.raises(TypeError, match=r"setting session_token .* not bytes"):
        colfmt.dataset(URL, storage_options=options | {"session_token": b"x"})


@pytest.mark.parametrize(
    "url",
    [
        "http://me:x hush@127.0.0.1:1x/t.parquet",
        "http:/me:hush@127.0.0.1:1x/t.parquet",
        " s3://me:hush@bucket/t.parquet",
        "jdbc:postgresql://127.0.0.1/t?password=hush",
    ],
)
def test_a_malformed_url_is_no_path_and_shows_no_password(url, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for act in [colfmt.dataset, colfmt.table, functools.partial(colfmt.write, rows)]:
        with pytest.raises((ValueError, NotImplementedError)) as caught:
            act(url)
        assert "hush" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_a_mistyped_variable_is_named_unless_an_option_replaces_it(dataset, options, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1\r")
    assert pa.table(colfmt.dataset(URL, storage_options=options)).num_rows == 3000
    del options["region"]
    with pytest.raises(ValueError, match="setting AWS_REGION"):
        colfmt.dataset(URL, storage_options=options)


@pytest.mark.parametrize("scheme", ["s3", "HTTP", "ftp", "git+ssh"])
def test_no_error_repeats_a_password(options, scheme):
    host = options["endpoint"].removeprefix("http://")
    with pytest.raises((ValueError, NotImplementedError, OSError)) as caught:
        colfmt.dataset(f"{scheme}://me:{SECRET}@{host}/t.parquet", storage_options=options)
    assert "hush" not in str(caught.value)


def test_tables_and_blobs_keep_their_keys_for_workers(options):
    field = pa.field("video", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    videos = pa.table([[b"abc"]], schema=pa.schema([field]))
    table = colfmt.Table.create("s3://bucket/secret.lance", videos, storage_options=options)
    [blob] = table.dataset().blobs("video", [0])
    for source in [table, blob]:
        saved = pickle.dumps(source)
        assert SECRET.encode() not in saved
        with pytest.raises(PermissionError, match="without access_key_id, secret_access_key"):
            pickle.loads(saved)
    table, blob = pickle.loads(ForkingPickler.dumps([table, blob]))
    assert (table.dataset().num_rows, blob.read()) == (1, b"abc")
