"""The workers' queue on a real Redis that goes away."""

from queue import SimpleQueue

import pytest
import redis

from shared.errors import UserError
from tests.support.servers import Redis, free_port
from worker.brokers import RedisQueue, run_actor


@pytest.mark.parametrize("trouble", ["stopped", "full"])
def test_work_goes_on_without_redis_and_returns_to_it(trouble, monkeypatch):
    monkeypatch.setattr("dramatiq.worker.CONSUMER_RESTART_DELAY_SECS", 0.1)
    done = SimpleQueue()

    def work(number):
        done.put(number)

    with Redis() as server, redis.Redis("127.0.0.1", server.port) as client:
        shared = RedisQueue(server.new_database())
        with run_actor("work", work, shared, threads=1, shutdown_timeout=1) as send:
            send(1)
            assert done.get(timeout=20) == 1

            server.stop() if trouble == "stopped" else client.config_set("maxmemory", 1)
            send(2)
            assert done.get(timeout=20) == 2
            shared.check_redis()
            assert shared.is_down

            server.start() if trouble == "stopped" else client.config_set("maxmemory", 0)
            shared.check_redis()
            assert not shared.is_down
            send(3)
            assert done.get(timeout=20) == 3
            assert not shared.is_down


def test_a_cluster_is_refused(tmp_path):
    cluster = "--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--dir", str(tmp_path)
    with Redis(*cluster) as server, pytest.raises(UserError, match="names a cluster"):
        RedisQueue(server.new_database())
