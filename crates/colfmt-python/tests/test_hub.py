"""`hf://datasets/…`, against a mock of the Hub."""

import io
import multiprocessing
import os
import pickle
import signal
import subprocess
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_server import Answer, Delivery, Hub

import colfmt

SET = "hf://datasets/me/set"
TOKEN = "hf_hush"


def parquet(*ids):
    file = io.BytesIO()
    pq.write_table(pa.table({"id": ids}), file)
    return file.getvalue()


def ids(source, **options):
    return ids_in(colfmt.dataset(source, **options))


def ids_in(dataset):
    return pa.table(dataset)["id"].to_pylist()


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


FILES = {
    ".gitattributes": b"*.parquet filter=lfs",
    "README.md": b"# A set",
    "data/test-0.parquet": parquet(0),
    "data/train-0.parquet": parquet(1),
    "data/train-1.parquet": parquet(2),
    "more/lang=en/a #1?%20é@.parquet": parquet(3),
    "more/lang=fr/b.parquet": parquet(4),
}


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with Delivery() as delivery, Hub(delivery) as hub:
        variables = {
            "HF_ENDPOINT": f"{hub.url}/",
            "HF_HOME": tmp_path / "home",
            "HF_TOKEN": "",
            "HF_TOKEN_PATH": "",
            "HUGGING_FACE_HUB_TOKEN": "",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "",
            "HF_HUB_OFFLINE": "",
            "TRANSFORMERS_OFFLINE": "",
            "NO_PROXY": "127.0.0.1",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        hub.commit(FILES)
        yield hub


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", [0, 1, 2, 3, 4]),
        ("/data", [0, 1, 2]),
        ("@main/data/", [0, 1, 2]),
        ("/data/train-*.parquet", [1, 2]),
        ("@main/**/*[b1].parquet", [2, 4]),
        ("/more/lang=en/a #1?%20é@.parquet", [3]),
    ],
)
def test_files_folders_and_globs(hub, path, expected):
    assert ids(SET + path) == expected
    assert sum("/revision/" in request.path for request in hub.requests) == 1


def test_partitions_text_and_tables(hub, tmp_path):
    french = colfmt.dataset(f"{SET}/more").scan(filter="lang = 'fr'")
    assert french.to_pylist() == [{"id": 4, "lang": "fr"}]
    rows = pa.table({"id": [5, 6, 7]})
    colfmt.Table.create(tmp_path / "up/t.lance", rows).delete("id = 6")
    colfmt.write(rows, tmp_path / "up/delta", format="delta")
    hub.commit(files_in(tmp_path / "up") | {"text/a.csv": b"id\n8\n", "text/b.csv": b"id\n9\n"})
    found = [ids(f"{SET}/{path}") for path in ["t.lance", "delta", "text", "text/*b.csv"]]
    assert found == [[5, 7], [5, 6, 7], [8, 9], [9]]


def test_revisions(hub):
    for number, branch in enumerate(["v1.0", "fix/typo", "refs/pr/3", "refs/convert/parquet"]):
        commit = hub.commit({"t.parquet": parquet(number)}, branch)
        assert ids(f"{SET}@{branch.replace('fix/', 'fix%2F')}/t.parquet") == [number]
    hub.requests.clear()
    assert ids(f"{SET}@{commit}") == [3]
    assert not any("/revision/" in request.path for request in hub.requests)


def test_a_dataset_stays_at_its_commit_also_in_a_pickle(hub):
    dataset = colfmt.dataset(f"{SET}/more")
    hub.commit({"more/lang=fr/b.parquet": parquet(5)})
    assert ids_in(dataset) == ids_in(pickle.loads(pickle.dumps(dataset))) == [3, 4]
    assert ids(f"{SET}/more") == [5]


def test_a_linked_table_follows_its_branch(hub, tmp_path):
    table = colfmt.Table.link(tmp_path / "t.lance", f"{SET}/data")
    hub.commit(FILES | {"data/valid.parquet": parquet(5)})
    assert ids_in(table.dataset()) == [0, 1, 2]
    table.refresh()
    assert ids_in(table.dataset()) == [0, 1, 2, 5]


def test_the_token_is_found_where_huggingface_hub_looks(hub, monkeypatch, tmp_path):
    def token_sent(**options):
        hub.requests.clear()
        ids(f"{SET}/data/test-0.parquet", **options)
        [sent] = {request.authorization for request in hub.requests}
        return sent and sent.removeprefix("Bearer ")

    assert token_sent() is None
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_HOME", "")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    for name, value, path in [
        ("HOME", tmp_path, ".cache/huggingface/token"),
        ("XDG_CACHE_HOME", tmp_path / "xdg", "xdg/huggingface/token"),
        ("HF_HOME", "~/hub", "hub/token"),
        ("HF_TOKEN_PATH", "$HOME/keys/hub", "keys/hub"),
    ]:
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(f" {name}\r\n")
        monkeypatch.setenv(name, str(value))
        assert token_sent() == name
    for name in ["HUGGING_FACE_HUB_TOKEN", "HF_TOKEN"]:
        monkeypatch.setenv(name, name)
        assert token_sent() == name
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
    assert token_sent(storage_options={"token": "of S3"}) is None
    assert token_sent(storage_options={"hf_token": TOKEN}) == TOKEN


def test_the_token_goes_only_to_the_hub(hub, monkeypatch):
    hub.token = TOKEN
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with Hub(hub.delivery) as other:
        other.commit(FILES)
        hub.pages_from = other.url
        assert ids("hf://datasets/me/old/data") == [0, 1, 2]
    for server in [hub.delivery, other]:
        assert {request.authorization for request in server.requests} == {None}


def test_only_a_pickle_for_a_worker_holds_the_token(hub):
    hub.token = TOKEN
    dataset = colfmt.dataset(f"{SET}/data", storage_options={"hf_token": TOKEN})
    saved = pickle.dumps(dataset)
    assert TOKEN.encode() not in saved
    with pytest.raises(PermissionError, match="without hf_token"):
        pickle.loads(saved)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert len(pool.apply_async(list, [dataset.scan(["id"])]).get(timeout=60)) > 0


def test_the_endpoint_may_be_an_option(hub):
    with Hub(hub.delivery) as other:
        other.commit({"t.parquet": parquet(9)})
        assert ids(SET, storage_options={"hf_endpoint": other.url}) == [9]
    assert not hub.requests


def test_a_rate_limit_is_waited_for_or_reported(hub):
    hub.next_answers = [Answer(429, {"RateLimit": '"api";r=0;t=0'}), Answer(503, {})]
    assert ids(f"{SET}/data") == [0, 1, 2]
    for headers, retries in [({"Retry-After": "86399"}, 9), ({"RateLimit": '"a";r=0;t=86399'}, 0)]:
        hub.requests.clear()
        hub.next_answers = [Answer(429, headers)]
        with pytest.raises(OSError, match="try again in 86400 s"):
            colfmt.dataset(f"{SET}/t.parquet", storage_options={"max_retries": retries})
        assert len(hub.requests) == 1


def test_ctrl_c_ends_the_wait(hub, monkeypatch, python):
    asked = threading.Event()
    monkeypatch.setattr(hub, "answer", lambda _: asked.set() or Answer(429, {"Retry-After": "800"}))
    child = python(f"""
import colfmt, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    colfmt.dataset("{SET}")
except KeyboardInterrupt:
    print("interrupted")
""")
    assert asked.wait(60)
    child.send_signal(signal.SIGINT)
    assert child.stdout.read() == b"interrupted\n"
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    ("url", "error", "words"),
    [
        (f"{SET}/data/none.parquet", FileNotFoundError, "me/set/data/none.parquet"),
        (f"{SET}/*.csv", FileNotFoundError, "no file"),
        (f"{SET}@nope/data", FileNotFoundError, "no such branch"),
        (f"{SET}@{'f' * 40}/data", FileNotFoundError, "no such branch"),
        ("hf://datasets/me/other", PermissionError, "or it is private; set HF_TOKEN"),
        (f"{SET}/../../other/t.parquet", ValueError, "cannot have the parts"),
        ("hf://me/model/t.parquet", ValueError, "hf://datasets/owner/name"),
        ("hf:/datasets/me/set", NotImplementedError, "hf://"),
    ],
)
def test_an_error_names_its_cause(url, error, words):
    with pytest.raises(error, match=words):
        colfmt.dataset(url)


def test_answers_that_make_no_sense_are_errors(hub):
    commit = hub.branches["main"]
    endless = Answer(200, {"Link": '</next>; rel="next"'}, b"[]")
    for answer, words in [
        (Answer(200, {}, b"<html>"), "not understood"),
        (Answer(302, {"Location": "/again"}), "redirects do not end"),
        (endless, "pages of a listing do not end"),
    ]:
        hub.next_answers = [answer] * 200
        with pytest.raises(OSError, match=words):
            colfmt.dataset(f"{SET}@{commit}/")


def test_nothing_is_written_and_offline_nothing_is_asked(hub, monkeypatch):
    for name in ["new.parquet", "new.lance", "new/"]:
        with pytest.raises(NotImplementedError, match="can only be read"):
            colfmt.write(pa.table({"id": [1]}), f"{SET}/{name}")
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ValueError, match="HF_HUB_OFFLINE"):
        colfmt.dataset(SET)
    assert not hub.requests


def test_a_cache_outlasts_a_commit_but_not_the_right_to_read(hub, tmp_path):
    assert ids(f"{SET}/data", cache=tmp_path) == [0, 1, 2]
    hub.commit(FILES | {"data/test-0.parquet": parquet(9)})
    hub.delivery.sent.clear()
    assert ids(f"{SET}/data", cache=tmp_path) == [9, 1, 2]
    assert sum(hub.delivery.sent) == 3 + len(parquet(9))
    hub.is_gated = True
    with pytest.raises(PermissionError, match="gated"):
        colfmt.dataset(f"{SET}/data", cache=tmp_path)


def test_the_command(hub):
    command = [os.environ["COLFMT"], "cat", f"{SET}/data/train-*", "--format", "csv"]
    assert subprocess.check_output(command) == b"id\n1\n2\n"
    subprocess.run([os.environ["COLFMT"], "verify", SET], check=True)
