"""The L2 adapter, as LMCache's server makes and calls it."""

import ctypes
import select
from contextlib import ExitStack

import pytest
import torch
from comparing import crossing
from kv_caches import damage, point_at
from lmcache.v1.distributed.api import ObjectKey
from lmcache.v1.distributed.internal_api import L1MemoryDesc
from lmcache.v1.distributed.l2_adapters import create_l2_adapter
from lmcache.v1.distributed.l2_adapters.plugin_l2_adapter import PluginL2AdapterConfig
from lmcache.v1.memory_management import MemoryObjMetadata, TensorMemoryObj

from harness.objects import KIB, Bucket, random_bytes
from harness.process import PATIENCE_S

SIZE = 512 * KIB


def keys_of(model="/models/a", rank=0, salt="crowfly-1"):
    return [ObjectKey(bytes([number]) * 32, model, rank, 0, salt) for number in range(3)]


class Server:
    """The adapter, and an L1 of three chunks."""

    def __init__(self, **params):
        self.memory = torch.zeros(3, SIZE, dtype=torch.uint8)
        self.objects = [
            TensorMemoryObj(row, MemoryObjMetadata(row.shape, row.dtype, number * SIZE, SIZE, 1), None)
            for number, row in enumerate(self.memory)
        ]
        config = {"module_path": "crowfly.kv.lmcache", "class_name": "CrowflyL2Adapter", "adapter_params": params}
        l1 = L1MemoryDesc(self.memory.data_ptr(), 3 * SIZE, 64, 3 * SIZE)
        self.adapter = create_l2_adapter(PluginL2AdapterConfig.from_dict(config), l1)

    def chunks(self):
        return [ctypes.string_at(row.data_ptr(), SIZE) for row in self.memory]

    def store(self, keys):
        self.memory.view(-1).copy_(torch.frombuffer(bytearray(random_bytes(3 * SIZE)), dtype=torch.uint8))
        task = self.adapter.submit_store_task(keys, self.objects)
        self._await(self.adapter.get_store_event_fd())
        return self.adapter.pop_completed_store_tasks()[task].is_successful()

    def look_up(self, keys):
        task = self.adapter.submit_lookup_and_lock_task(keys, {})
        self._await(self.adapter.get_lookup_and_lock_event_fd())
        return self.adapter.query_lookup_and_lock_result(task).get_indices_list()

    def load(self, keys):
        task = self.adapter.submit_load_task(keys, self.objects)
        self._await(self.adapter.get_load_event_fd())
        return self.adapter.query_load_result(task).get_indices_list()

    def _await(self, event):
        assert select.select([event], [], [], PATIENCE_S)[0]
        with open(event, "rb", buffering=0, closefd=False) as file:
            file.read(8)


@pytest.fixture
def start_server(monkeypatch):
    with ExitStack() as servers:

        def start(bucket, **params):
            point_at(bucket.gateway, monkeypatch)
            server = Server(**{"url": f"s3://{bucket.name}", "timeout_s": 30} | params)
            servers.callback(lambda: server.adapter.close())
            return server

        yield start


def test_another_server_loads_the_chunks_of_the_same_identity_and_rank(start_server, bucket):
    writer, reader = start_server(bucket), start_server(bucket)
    with crossing(bucket.gateway, 0):
        assert writer.store(keys_of())
        assert reader.look_up(keys_of(model="/elsewhere/a")) == reader.load(keys_of()) == [0, 1, 2]
    assert reader.chunks() == writer.chunks()
    assert reader.look_up(keys_of(rank=1)) == reader.look_up(keys_of(salt="crowfly-2")) == []
    assert reader.adapter.report_status()["read_bytes"] == 3 * SIZE


def test_chunks_of_unknown_weights_are_not_kept(start_server, bucket, caplog):
    server = start_server(bucket)
    for keys in (keys_of(salt=""), keys_of(salt="tenant")):
        assert (server.store(keys), server.look_up(keys), server.load(keys)) == (False, [], [])
    assert bucket.keys() == []
    assert caplog.text.count('"kv_connector_module_path": "crowfly.kv.lmcache_connector"') == 1


def test_damage_and_a_lost_gateway_are_misses(start_server, start_gateway):
    bucket = Bucket(start_gateway("--embedded-size", "64MiB"))
    server = start_server(bucket)
    assert server.store(keys_of())
    damage(bucket.gateway, server.chunks()[1])
    assert server.load(keys_of()) == [0, 2]
    bucket.gateway.kill()
    assert (server.look_up(keys_of()), server.load(keys_of()), server.store(keys_of())) == ([], [], False)
    status = server.adapter.report_status()
    assert (status["is_healthy"], status["is_available"]) == (True, False)


def test_wrong_settings_stop_the_server(start_server, bucket):
    with pytest.raises(ValueError, match="NoSuchBucket"):
        start_server(bucket, url="s3://no-such-bucket")
    with pytest.raises(ValueError, match="no setting 'timeout' in adapter_params"):
        start_server(bucket, timeout=1)
