"""Dramatiq's broker: in this process, or on Redis. Recovery is left to the databases, so nothing is retried here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import dramatiq
from dramatiq.brokers.stub import StubBroker
from dramatiq.errors import QueueJoinTimeout

from shared.errors import Problem
from shared.logs import log

if TYPE_CHECKING:
    from redis import Redis

# Milliseconds for which an idle thread sleeps. A message in this process wakes it, while Redis has to be asked again.
OWN_PAUSE, REDIS_PAUSE = 10_000, 250


class _Forget(dramatiq.Middleware):
    """The in-process broker would keep failed messages, and their frames, for ever."""

    def after_nack(self, broker: Any, message: Any) -> None:
        broker.dead_letters_by_queue[message.queue_name].clear()


def refuse_cluster(client: "Redis") -> None:
    """Dramatiq's script uses keys that it does not declare, which a cluster forbids."""
    from redis import RedisError

    with suppress(RedisError):  # a restricted user may not be allowed to ask
        if client.info("cluster").get("cluster_enabled"):
            raise Problem("WATCHGATE_REDIS_URL names a cluster, which Dramatiq cannot use. Set it to a single server.")


class SharedQueue:
    """The workers' Redis. It only spreads their work, so without it each worker does what it has leased itself."""

    def __init__(self, url: str) -> None:
        import redis  # a worker without Redis, and the executor, are spared its memory

        self._errors = redis.RedisError
        self._client = redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3, retry=None)
        self.away = False
        try:
            self._client.ping()
        except redis.RedisError as error:
            raise Problem(f"WATCHGATE_REDIS_URL: cannot reach Redis (6 or later is needed): {error}") from None
        refuse_cluster(self._client)

    def broker(self) -> dramatiq.Broker:
        from dramatiq.brokers.redis import RedisBroker

        return RedisBroker(client=self._client, namespace="watchgate", middleware=[], dead_message_ttl=1000)  # type: ignore[no-untyped-call]

    def check_redis(self) -> None:
        """With a write, since a Redis that is out of memory or has become a replica still answers a ping."""
        if self._attempt(lambda: self._client.set("watchgate:probe", "", ex=60)) and self.away:
            self.away = False
            log.info("Redis is back")

    def offer(self, send: Callable[[], object]) -> bool:
        return not self.away and self._attempt(send)

    def _attempt(self, command: Callable[[], object]) -> bool:
        try:
            command()
        except self._errors as error:
            if not self.away:
                log.warning("Redis is away, so this worker uses a queue of its own", error=str(error)[:200])
            self.away = True
            return False
        return True


@contextmanager
def consuming(
    work: Callable[..., None], shared: SharedQueue | None, threads: int, patience: float
) -> Iterator[Callable[..., object]]:
    """Run `work` as an actor, and yield a way to send to it. On leaving, work under way gets `patience` seconds."""
    with _running(work, StubBroker(middleware=[_Forget()]), threads, patience) as send_here:
        if shared is None:
            yield send_here
            return
        with _running(work, shared.broker(), threads, patience) as send_to_redis:

            def send(*arguments: object) -> None:
                if not shared.offer(lambda: send_to_redis(*arguments)):
                    send_here(*arguments)

            yield send


@contextmanager
def _running(
    work: Callable[..., None], broker: dramatiq.Broker, threads: int, patience: float
) -> Iterator[Callable[..., object]]:
    actor = dramatiq.actor(actor_name=work.__name__, queue_name=work.__name__, broker=broker)(work)
    pause = OWN_PAUSE if isinstance(broker, StubBroker) else REDIS_PAUSE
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
