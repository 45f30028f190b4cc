"""The workers' queue on a real Redis that becomes unavailable."""

from queue import SimpleQueue

import pytest
import redis

from shared.errors import UserError
from tests.support.servers import Redis, free_port
from worker.brokers import RedisQueue, run_actor


@pytest.mark.parametrize("failure", ["stopped", "full"])
def test_work_continues_without_redis_and_returns_to_it(failure, monkeypatch):
    monkeypatch.setattr("dramatiq.worker.CONSUMER_RESTART_DELAY_SECS", 0.1)
    done = SimpleQueue()

    def work(number):
        done.put(number)

    with Redis() as server, redis.Redis("127.0.0.1", server.port) as client:
        redis_queue = RedisQueue(server.new_database())
        with run_actor("work", work, redis_queue, threads=1, shutdown_timeout=1) as send:
            send(1)
            assert done.get(timeout=20) == 1

            if failure == "stopped":
                server.stop()
            else:
                client.config_set("maxmemory", 1)
            send(2)
            assert done.get(timeout=20) == 2
            redis_queue.check_redis()
            assert redis_queue.is_down

            if failure == "stopped":
                server.start()
            else:
                client.config_set("maxmemory", 0)
            redis_queue.check_redis()
            assert not redis_queue.is_down
            send(3)
            assert done.get(timeout=20) == 3
            assert not redis_queue.is_down


def test_a_cluster_is_refused(tmp_path):
    cluster = "--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--dir", str(tmp_path)
    with Redis(*cluster) as server, pytest.raises(UserError, match="names a cluster"):
        RedisQueue(server.new_database())
