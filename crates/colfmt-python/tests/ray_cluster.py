"""Checks `colfmt.ray` on two worker nodes. `test_examples.py` runs it in a network namespace."""

import fcntl
import http.client
import os
import runpy
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Nodes then go by 127.0.0.1, and do not look for a route to the outside.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # A busy machine must not pass for a dead node.
    "RAY_health_check_failure_threshold": "1000",
    "RAY_worker_register_timeout_seconds": "500",
    "RAY_raylet_start_wait_time_s": "120",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_memory_monitor_refresh_ms": "0",
}

import pyarrow as pa
import pyarrow.parquet as pq
import ray
from ray.cluster_utils import Cluster
from ray.data.expressions import col

import colfmt
import colfmt.ray


def bring_up_loopback() -> None:
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a new namespace"
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def in_order(data: ray.data.Dataset) -> pa.Table:
    return pa.concat_tables(data.iter_batches(batch_format="pyarrow")).sort_by("id")


def refused(act: Callable[[], object], words: str) -> bool:
    try:
        act()
    except Exception as error:
        return words in str(error)
    return False


def each_worker_reads_its_splits() -> None:
    expected = pq.read_table("shards", columns=["text", "id"], filters=[("id", ">=", 100)])
    for worker in ["a", "b"]:
        pinned = {"resources": {worker: 1}}
        data = colfmt.ray.read(
            "shards", columns=["text", "id"], filter="id >= 100", splits=3, **pinned
        )
        data = data.materialize()
        assert data.num_blocks() == 3
        assert in_order(data) == expected


def filter_is_pushed_down() -> None:
    source = colfmt.ray.read("shards", filter="id < $end", params={"end": 200}, splits=2)
    # SQL has nothing for the second part, which the tasks then test.
    for expr, count in [
        (col("id") + 1 > 150, 50),
        ((col("id") >= 150) & (col("id").sign() < 0), 0),
    ]:
        data = source.filter(expr=expr).select_columns(["text"]).materialize()
        assert "Filter" not in data.stats()
        assert data.count() == count


def select_columns_is_pushed_down() -> None:
    data = colfmt.ray.read("shards", splits=2).select_columns(["text", "id"]).materialize()
    assert "Project" not in data.stats()
    assert in_order(data) == pq.read_table("shards", columns=["text", "id"])


def sinks_write_all_or_nothing() -> None:
    data, expected = colfmt.ray.read("shards", splits=4), pq.read_table("shards")

    def fail_late(batch: pa.Table) -> pa.Table:
        if 2999 in batch["id"].to_pylist():
            raise ZeroDivisionError("the last row")
        return batch

    failing = data.map_batches(fail_late, batch_format="pyarrow")
    for name in ["copy", "copy.lance"]:
        colfmt.ray.write(data, name)
        assert refused(
            lambda name=name: colfmt.ray.write(failing, name, mode="overwrite"), "last row"
        )
        assert pa.table(colfmt.dataset(name)).sort_by("id").to_pylist() == expected.to_pylist()
    assert refused(lambda: colfmt.ray.write(data, "copy"), "not empty")
    assert len(list(Path("copy").iterdir())) == 4
    assert len(colfmt.table("copy.lance").log()) == 1


def keys_reach_the_workers() -> None:
    server = Path(__file__).parents[3] / "integration-tests" / "src" / "s3_server.py"
    with subprocess.Popen([sys.executable, server], stdin=PIPE, stdout=PIPE, text=True) as store:
        port = int(next(iter(store.stdout or [])))
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("PUT", "/bucket")
        assert connection.getresponse().status == 200
        options = {"endpoint": f"http://127.0.0.1:{port}", "region": "us-east-1"}
        options |= {"access_key_id": "test", "secret_access_key": "test"}
        colfmt.write(colfmt.dataset("shards"), "s3://bucket/t.parquet", storage_options=options)
        dataset = colfmt.dataset("s3://bucket/t.parquet", storage_options=options)
        assert in_order(colfmt.ray.read(dataset, columns=["id"], splits=2)).num_rows == 3000


def main() -> None:
    bring_up_loopback()
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        # Ray keeps its logs, its address and a token in these.
        os.environ |= {"RAY_TMPDIR": folder, "HOME": folder}
        node = {"object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        head = {"num_cpus": 0, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=node | head)
        try:
            for worker in ["a", "b"]:
                cluster.add_node(wait=False, num_cpus=1, resources={worker: 1}, **node)
            cluster.wait_for_nodes(timeout=300)
            ray.init(cluster.address, _node_ip_address="127.0.0.1")
            ray.data.DataContext.get_current().enable_progress_bars = False
            each_worker_reads_its_splits()
            select_columns_is_pushed_down()
            filter_is_pushed_down()
            sinks_write_all_or_nothing()
            keys_reach_the_workers()
            # The workers stay in the folder that they started in.
            os.mkdir("empty")
            os.chdir("empty")
            runpy.run_path("../examples.py")
        finally:
            ray.shutdown()
            cluster.shutdown()


if __name__ == "__main__":
    main()
