"""Dramatiq brokers, in this process or on Redis. Nothing is retried here, because database leases handle recovery."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import dramatiq
from dramatiq.brokers.stub import StubBroker
from dramatiq.errors import QueueJoinTimeout

from shared.errors import UserError
from shared.logs import log

if TYPE_CHECKING:
    from redis import Redis

# How long an idle thread sleeps. A local message wakes it immediately, but Redis has to be polled.
LOCAL_POLL_MS = 10_000
REDIS_POLL_MS = 250


class _DropDeadLetters(dramatiq.Middleware):
    """Discards failed messages, which the in-process broker would keep forever along with their stack frames."""

    def after_nack(self, broker: Any, message: Any) -> None:
        broker.dead_letters_by_queue[message.queue_name].clear()


def refuse_cluster(client: "Redis") -> None:
    """Raise `UserError` for a Redis cluster, which forbids the undeclared keys that Dramatiq's script uses."""
    from redis import RedisError

    with suppress(RedisError):  # a restricted user may not be allowed to ask
        if client.info("cluster").get("cluster_enabled"):
            raise UserError(
                "WATCHGATE_REDIS_URL names a cluster, which Dramatiq cannot use. Set it to a single server."
            )


class RedisQueue:
    """The Redis that spreads work across workers. While it is down, each worker runs the work that it leased itself."""

    def __init__(self, url: str) -> None:
        import redis  # imported late, to save memory in processes that do not use it

        self._errors = redis.RedisError
        self._client = redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3, retry=None)
        self.is_down = False
        try:
            self._client.ping()
        except redis.RedisError as error:
            raise UserError(f"WATCHGATE_REDIS_URL: cannot reach Redis (6 or later is needed): {error}") from None
        refuse_cluster(self._client)

    def make_broker(self) -> dramatiq.Broker:
        from dramatiq.brokers.redis import RedisBroker

        return RedisBroker(  # type: ignore[no-untyped-call]
            client=self._client, namespace="watchgate", middleware=[], dead_message_ttl=1000
        )

    def check_redis(self) -> None:
        """Probe Redis with a write, since one that is out of memory or has become a replica still answers a ping."""
        if self._try_command(lambda: self._client.set("watchgate:probe", "", ex=60)) and self.is_down:
            self.is_down = False
            log.info("Redis is back")

    def try_send(self, send: Callable[[], object]) -> bool:
        return not self.is_down and self._try_command(send)

    def _try_command(self, command: Callable[[], object]) -> bool:
        try:
            command()
        except self._errors as error:
            if not self.is_down:
                log.warning("Redis is unreachable, so this worker uses its local queue", error=str(error)[:200])
            self.is_down = True
            return False
        return True


@contextmanager
def run_actor(
    name: str, work: Callable[..., None], redis_queue: RedisQueue | None, threads: int, shutdown_timeout: float
) -> Iterator[Callable[..., object]]:
    """Run `work` as an actor, and yield a function that sends it a message.

    On exit, running work gets `shutdown_timeout` seconds to finish. `name` names the actor and its queue. It must not
    change, since workers of different releases may share a Redis.
    """
    with _run_on_broker(
        name, work, StubBroker(middleware=[_DropDeadLetters()]), threads, shutdown_timeout
    ) as send_locally:
        if redis_queue is None:
            yield send_locally
            return
        with _run_on_broker(name, work, redis_queue.make_broker(), threads, shutdown_timeout) as send_to_redis:

            def send(*arguments: object) -> None:
                if not redis_queue.try_send(lambda: send_to_redis(*arguments)):
                    send_locally(*arguments)

            yield send


@contextmanager
def _run_on_broker(
    name: str, work: Callable[..., None], broker: dramatiq.Broker, threads: int, shutdown_timeout: float
) -> Iterator[Callable[..., object]]:
    actor = dramatiq.actor(actor_name=name, queue_name=name, broker=broker)(work)
    poll_ms = LOCAL_POLL_MS if isinstance(broker, StubBroker) else REDIS_POLL_MS
    worker = dramatiq.Worker(broker, worker_threads=threads, worker_timeout=poll_ms)
    worker.start()
    try:
        yield actor.send
    finally:
        timeout_ms = int(shutdown_timeout * 1000)
        if isinstance(broker, StubBroker):  # wait for the queue, since idle threads would take `LOCAL_POLL_MS` to stop
            with suppress(QueueJoinTimeout):
                broker.join(actor.queue_name, fail_fast=False, timeout=timeout_ms)
            timeout_ms = 0
        worker.stop(timeout=timeout_ms)
