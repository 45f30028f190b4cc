"""Dramatiq's broker: in this process, or on Redis. Recovery is left to the databases, so nothing is retried here."""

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

# Milliseconds for which an idle thread sleeps. A message in this process wakes it, while Redis has to be asked again.
LOCAL_POLL_MS = 10_000
REDIS_POLL_MS = 250


class _DropDeadLetters(dramatiq.Middleware):
    """The in-process broker would keep failed messages, and their frames, for ever."""

    def after_nack(self, broker: Any, message: Any) -> None:
        broker.dead_letters_by_queue[message.queue_name].clear()


def refuse_cluster(client: "Redis") -> None:
    """Dramatiq's script uses keys that it does not declare, which a cluster forbids."""
    from redis import RedisError

    with suppress(RedisError):  # a restricted user may not be allowed to ask
        if client.info("cluster").get("cluster_enabled"):
            raise UserError(
                "WATCHGATE_REDIS_URL names a cluster, which Dramatiq cannot use. Set it to a single server."
            )


class RedisQueue:
    """The workers' Redis. It only spreads their work, so without it each worker does what it has leased itself."""

    def __init__(self, url: str) -> None:
        import redis  # a worker without Redis, and the executor, are spared its memory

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

        return RedisBroker(client=self._client, namespace="watchgate", middleware=[], dead_message_ttl=1000)  # type: ignore[no-untyped-call]

    def check_redis(self) -> None:
        """With a write, since a Redis that is out of memory or has become a replica still answers a ping."""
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
                log.warning("Redis is away, so this worker uses a queue of its own", error=str(error)[:200])
            self.is_down = True
            return False
        return True


@contextmanager
def run_actor(
    name: str, work: Callable[..., None], shared: RedisQueue | None, threads: int, shutdown_timeout: float
) -> Iterator[Callable[..., object]]:
    """Run `work` as an actor, and yield a function that sends to it.

    On leaving, work under way gets `shutdown_timeout` seconds.
    `name` names the actor and its queue. It must not change, since workers of different releases may share a Redis.
    """
    with _run_on_broker(
        name, work, StubBroker(middleware=[_DropDeadLetters()]), threads, shutdown_timeout
    ) as send_here:
        if shared is None:
            yield send_here
            return
        with _run_on_broker(name, work, shared.make_broker(), threads, shutdown_timeout) as send_to_redis:

            def send(*arguments: object) -> None:
                if not shared.try_send(lambda: send_to_redis(*arguments)):
                    send_here(*arguments)

            yield send


@contextmanager
def _run_on_broker(
    name: str, work: Callable[..., None], broker: dramatiq.Broker, threads: int, patience: float
) -> Iterator[Callable[..., object]]:
    actor = dramatiq.actor(actor_name=name, queue_name=name, broker=broker)(work)
    pause = LOCAL_POLL_MS if isinstance(broker, StubBroker) else REDIS_POLL_MS
    worker = dramatiq.Worker(broker, worker_threads=threads, worker_timeout=pause)
    worker.start()
    try:
        yield actor.send
    finally:
        most = int(patience * 1000)
        if isinstance(broker, StubBroker):  # waiting for its threads would mean waiting out their pause
            with suppress(QueueJoinTimeout):
                broker.join(actor.queue_name, fail_fast=False, timeout=most)
            most = 0
        worker.stop(timeout=most)
