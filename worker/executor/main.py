"""The entry point of the executor process.

It gets work only by polling the gate, and queues it in memory, where no other process can add to it.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache

from shared import registry
from shared.action_handler import ACTION_TIMEOUT
from shared.config import load_config
from shared.grants import load_public_keys
from shared.jobs.lifecycle import Lifecycle
from shared.protocol.claims import GrantOffer
from shared.protocol.client import GateClient
from shared.settings import Settings
from shared.tls import shared_ssl_context
from worker.brokers import run_actor
from worker.executor.execute import Executor


def run(settings: Settings, lifecycle: Lifecycle) -> None:
    gate = GateClient(settings.gate_address, settings.token("executor"))
    load_public_keys(settings.public_keys_path)  # fail now, not at the first approval
    shared_ssl_context()
    config = load_config(settings.config_file)
    executor = Executor(gate, config, settings.public_keys_path)
    in_progress: set[str] = set()

    def execute(offer_json: str) -> None:
        offer = GrantOffer.model_validate_json(offer_json)
        try:
            if not lifecycle.stopping.is_set():
                executor.execute(offer)
        finally:
            in_progress.discard(offer.proposal)

    def renew_tokens() -> None:
        registry.renew_tokens(config.connections, "write")

    with ExitStack() as actors:

        @cache
        def queue_for(connection: str) -> Callable[[str], object]:
            """Each connection has its own threads, so that a server that hangs holds up no other."""
            actor = run_actor("execute", execute, redis_queue=None, threads=8, shutdown_timeout=ACTION_TIMEOUT + 5)
            return actors.enter_context(actor)

        def poll_for_offers() -> bool:
            for offer in gate.take_offers(wait=20):
                if offer.proposal not in in_progress:
                    in_progress.add(offer.proposal)
                    queue_for(offer.connection)(offer.model_dump_json())
            return True

        lifecycle.repeat(poll_for_offers, pause=0, wait_on_stop=False)
        lifecycle.repeat(renew_tokens, pause=86_400, wait_on_stop=False)
        lifecycle.run_until_stopped()
