"""The executor's process. It asks the gate for work, and feeds a broker that no other process can reach."""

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


def run(settings: Settings, life: Lifecycle) -> None:
    gate = GateClient(settings.gate_address, settings.token("executor"))
    load_public_keys(settings.public_keys_path)  # fail now, not at the first approval
    shared_ssl_context()
    config = load_config(settings.config_file)
    executor = Executor(gate, config, settings.public_keys_path)
    in_hand: set[str] = set()

    def execute(offered: str) -> None:
        offer = GrantOffer.model_validate_json(offered)
        try:
            if not life.stopping.is_set():
                executor.execute(offer)
        finally:
            in_hand.discard(offer.proposal)

    def renew_tokens() -> None:
        registry.renew_tokens(config.connections, "write")

    with run_actor("execute", execute, None, threads=8, shutdown_timeout=ACTION_TIMEOUT + 5) as send:

        def ask_for_work() -> bool:
            for offer in gate.take_offers(wait=20):
                if offer.proposal not in in_hand:
                    in_hand.add(offer.proposal)
                    send(offer.model_dump_json())
            return True

        life.repeat(ask_for_work, pause=0, wait_on_stop=False)
        life.repeat(renew_tokens, pause=86_400, wait_on_stop=False)
        life.run_until_stopped()
